#!/usr/bin/env python3
"""Build the benchmark's data folder from LibriSpeech and speechocean762, as they unpack from OpenSLR.

It trains on train-clean-5, dev-clean, dev-other and all of speechocean762. A trial pairs two utterances of test-clean
that have one gender and different chapters. The published figures use --opus --wav.

e.g.: benchmark/make_data.py --opus --wav corpora/LibriSpeech corpora/speechocean762 data/benchmark
"""

import io
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from svda import cli, progress
from svda.corpora.layout import Clip, Trial, audio_under, write_corpus
from svda.errors import InputError
from svda.io import files, text
from svda.kernels import cores
from svda.options import Options, option

TRAINING, EVALUATION = ("train-clean-5", "dev-clean", "dev-other"), "test-clean"
MOST_TRIALS = {True: 20_000, False: 180_000}
RATE = 8000
OPUS = {"format": "OGG", "subtype": "OPUS", "compression_level": 0.98}  # about 11 kbit/s


@dataclass(frozen=True)
class DataOptions(Options):
    opus: bool = option(False, "Code the audio as 8 kHz Opus at about 11 kbit/s")
    wav: bool = option(False, "Store it as 8 kHz 16-bit WAV, which Kaldi reads; after the coding, with --opus")
    every: int = option(1, "Keep every Nth utterance, for a quick run", at_least=1)


def librispeech(root: Path, subset: str) -> Iterator[Clip]:
    rows = (line.split("|") for _, line in text.lines(root / "SPEAKERS.TXT") if not line.startswith(";"))
    genders = {row[0].strip(): row[1].strip().lower() for row in rows if len(row) > 1}
    for path in audio_under(root / subset):
        reader, chapter = path.parts[-3:-1]
        if reader not in genders:
            raise InputError(f"{path} is not by a reader in {root / 'SPEAKERS.TXT'}. Unpack the corpus again.")
        speaker = f"ls{reader:0>4}"
        key = speaker + path.stem.removeprefix(reader)
        yield Clip(key, speaker, f"{speaker}-{chapter}", path, genders[reader])


def speechocean(root: Path, part: str) -> Iterator[Clip]:
    paths, speakers, genders = (text.read_table(root / part / name) for name in ("wav.scp", "utt2spk", "spk2gender"))
    for key, row in paths.items():
        number = speakers[key].value
        yield Clip(f"so{number}-{key}", f"so{number}", f"so{number}", root / row.value, genders[number].value)


def draw_trials(clips: list[Clip]) -> list[Trial]:
    pairs = [(a, b) for a, b in itertools.combinations(clips, 2) if a.gender == b.gender and a.session != b.session]
    draw, trials = random.Random(0), []
    for same, most in MOST_TRIALS.items():
        kind = [(a.key, b.key, same) for a, b in pairs if (a.speaker == b.speaker) == same]
        trials += draw.sample(kind, min(most, len(kind)))
    return sorted(trials)


def convert(source: Path, target: Path, options: DataOptions) -> None:
    samples, rate = soundfile.read(io.BytesIO(source.read_bytes()), dtype="float32")
    samples = np.clip(soxr.resample(samples, rate, RATE) if rate != RATE else samples, -1, 1)
    if options.opus:
        soundfile.write(target, samples, RATE, **OPUS)
    if options.opus and options.wav:
        samples = np.clip(soundfile.read(io.BytesIO(target.read_bytes()), dtype="float32")[0], -1, 1)
    if options.wav:
        soundfile.write(target, samples, RATE, "PCM_16")


def main(librispeech_dir: str, speechocean_dir: str, data: str, options: DataOptions) -> None:
    books, learners = Path(librispeech_dir).absolute(), Path(speechocean_dir).absolute()
    train = [clip for subset in TRAINING for clip in librispeech(books, subset)]
    train += [clip for part in ("train", "test") for clip in speechocean(learners, part)]
    train, test = train[:: options.every], list(librispeech(books, EVALUATION))[:: options.every]
    with files.create_folder(data) as folder:

        def converted(clip: Clip) -> Clip:
            name = f"audio/{clip.key}.{'wav' if options.wav else 'opus'}"
            convert(clip.path, folder / name, options)
            return clip._replace(path=Path(data, name).absolute())

        if options.opus or options.wav:
            (folder / "audio").mkdir()
            train, test = (list(progress.bar(cores.imap(converted, s), "converting", len(s))) for s in (train, test))
        alone, trials = [clip.alone() for clip in test], draw_trials(test)
        write_corpus(folder, "the benchmark", {"trials": trials}, train=train, enroll=alone, test=alone)
    cli.log.info("%d training utterances, and %d trials among %d others", len(train), len(trials), len(test))


if __name__ == "__main__":
    cli.run(main)
