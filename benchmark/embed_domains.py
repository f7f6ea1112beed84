#!/usr/bin/env python3
"""Embed the benchmark's training speakers in four domains, for scoring.py. Its test speakers play no part.

The domains are LibriSpeech, speechocean762, and LibriSpeech's speakers with two chapters through a handset and a room.
The embedder is a packed model's, or an ONNX network.

e.g.: benchmark/embed_domains.py --most=16 --seconds=4 campplus.onnx data/benchmark campplus.npz
"""

import json
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from change_channel import RATE, handset, room

from svda import cli, embedders
from svda.deploy.audio import opened
from svda.embedders.base import Embedder
from svda.io import text
from svda.options import Options, option

CHANNELS = {"handset": handset, "room": room}


@dataclass(frozen=True)
class SampleOptions(Options):
    most: int = option(40, "Utterances of a LibriSpeech speaker; half as many of the others", at_least=4)
    seconds: float = option(15.0, "Hear no more of an utterance", above=0)


def load_embedder(path: Path) -> Embedder:
    if path.is_file():
        return embedders.KINDS["network"].build({"network": path}, {"trim_zeros": "true"})
    name, options = next(iter(json.loads((path / "model.json").read_text())["parts"].items()))
    return embedders.load(path / name, options)


def main(model: str, data: str, output: str, options: SampleOptions) -> None:
    embedder = load_embedder(Path(model))
    audio, speaker_of, session_of = (
        text.read_map(Path(data, "train", n)) for n in ("wav.scp", "utt2spk", "utt2session")
    )
    keys_of, rows = defaultdict(list), []
    for key, speaker in speaker_of.items():
        keys_of[speaker].append(key)
    for speaker, keys in keys_of.items():
        corpus, most = ("librispeech", options.most) if speaker[:2] == "ls" else ("speechocean", options.most // 2)
        chosen = [keys[place] for place in np.linspace(0, len(keys) - 1, min(most, len(keys)), dtype=int)]
        channels = CHANNELS if len({session_of[key] for key in chosen}) > 1 else {}
        for key in chosen:
            clean, _ = soundfile.read(audio[key], round(options.seconds * RATE))
            random = np.random.default_rng(zlib.crc32(key.encode()))
            for domain, samples in {corpus: clean, **{name: f(clean, random) for name, f in channels.items()}}.items():
                with opened((samples * min(clean.std() / samples.std(), 1 / np.abs(samples).max()), RATE)) as sound:
                    if (vector := embedder.embed(sound).vector).any():
                        rows.append((vector, domain, speaker, session_of[key]))
    vectors, domains, speakers, sessions = map(np.array, zip(*rows))
    np.savez(output, vectors=vectors, domains=domains, speakers=speakers, sessions=sessions)


if __name__ == "__main__":
    cli.run(main)
