#!/usr/bin/env python3
"""Measure the way from a few memos to names, over many draws of people from a LibriSpeech subset.

Each draw packs the network on five people with three files each, and enrols them. It then identifies files from their
other chapters, and files of everyone else.

e.g.: benchmark/memos.py network.onnx LibriSpeech/test-clean
"""

import logging
import random
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from svda import cli, embedders
from svda.corpora.layout import audio_under
from svda.deploy.calibration import Calibration
from svda.deploy.copies import Heard
from svda.deploy.fitting import FitOptions, calibrate_on
from svda.deploy.model import ListenOptions, Model, TooLittleSpeech
from svda.deploy.part import Part
from svda.deploy.voice import joined
from svda.kernels import cores
from svda.maths.scoring import BackEnd, ScoreOptions
from svda.options import Options, option


@dataclass(frozen=True)
class MemoOptions(Options):
    draws: int = option(10, "Sets of people to try", at_least=1)
    files: int = option(5, "Files used from each chapter", at_least=3)


def one_draw(model: Model, heard: list[Heard], one_chapter: bool, draw: random.Random) -> tuple[float, float, float]:
    """Return the shares of new files named rightly, of strangers' files named, and of those said to be unlike."""
    chapters = defaultdict(set)
    for one in heard:
        chapters[one.person].add(one.recording)
    people, memos, new = draw.sample(sorted(p for p in chapters if len(chapters[p]) > 1), 5), [], []
    for person in people:
        first, *others = draw.sample(sorted(chapters[person]), len(chapters[person]))
        own = [one for one in heard if one.person == person]
        pool = [one for one in own if (one.recording == first if one_chapter else one.recording != others[-1])]
        chosen = draw.sample(pool, min(3, len(pool)))
        new += [one for one in own if one.recording not in {memo.recording for memo in chosen}]
        memos += [memo._replace(recording=str(number)) for number, memo in enumerate(chosen)]  # loose in their folder
    packed = replace(model, calibration=calibrate_on(model, memos, "the memos", FitOptions()))
    known = {person: joined([memo.voice for memo in memos if memo.person == person]) for person in people}
    strangers = [one for one in heard if one.person not in people]
    return (
        float(np.mean([packed.identify(known, one.voice).speaker == one.person for one in new])),
        float(np.mean([packed.identify(known, one.voice).speaker is not None for one in strangers])),
        float(np.mean([bool(packed.calibration.unlike(model.parts[0], one.voice.vectors[0])) for one in strangers])),
    )


def main(network: str, subset: str, options: MemoOptions) -> None:
    embedder = embedders.KINDS["network"].build({"network": Path(network)}, {"trim_zeros": "true"})
    part = Part(embedder, BackEnd(None, None, ScoreOptions(scoring="cosine")))
    model, draw, by_chapter = (
        Model((part,), Calibration(np.array([1.0, 0.0])), "", ListenOptions()),
        random.Random(0),
        defaultdict(list),
    )
    for path in audio_under(Path(subset)):
        by_chapter[path.parent].append(path)

    def hear(path: Path) -> Heard | None:
        try:
            voice = model.enroll(path, force=True)
            return Heard(path.parts[-3], path.parts[-2], voice, str(path), partial(soundfile.read, path))
        except TooLittleSpeech:
            return None

    paths = [
        path for own in by_chapter.values() if len(own) >= options.files for path in draw.sample(own, options.files)
    ]
    heard = list(filter(None, cores.imap(hear, paths)))
    print(f"{len(heard)} files of {len({one.person for one in heard})} people; {len(paths) - len(heard)} refused")
    logging.disable(logging.WARNING)
    for one_chapter, title in ((False, "any chapters but one"), (True, "one chapter")):
        shares = 100 * np.array([one_draw(model, heard, one_chapter, draw) for _ in range(options.draws)])
        low, high = np.percentile(shares, (10, 90), axis=0)
        cells = (f"{mean:.1f} ({a:.0f} to {b:.0f})" for mean, a, b in zip(shares.mean(axis=0), low, high))
        print("Memos from {}: named rightly {}; strangers named {}; called unlike {}".format(title, *cells))


if __name__ == "__main__":
    cli.run(main)
