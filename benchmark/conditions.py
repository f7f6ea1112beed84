#!/usr/bin/env python3
"""Measure packed models through recorded noise, music and codecs. docs/using.md has the results.

PEOPLE/person/[recording/]* are speakers whom the model has not heard. NOISES holds ESC-10's clips, named by their kind,
and MUSIC any tunes. Several models must share their embedders, since each file is heard once.

e.g.: benchmark/conditions.py people ESC-10 music model
"""

import contextlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

from svda import cli
from svda.api import Model, Voice
from svda.corpora.layout import audio_under
from svda.deploy.copies import voice_in
from svda.deploy.model import SomebodyElse
from svda.deploy.voice import joined
from svda.io.audio.codecs import Codec, through_codec
from svda.kernels import cores
from svda.options import Options, option

GROUP = 5  # people who are enrolled at a time, to see who is named
Change = Callable[[np.ndarray, int, int], np.ndarray]  # of samples, their rate, and which recorded sound to add
People = list[list[Voice | None]]  # None where a file was refused


@dataclass(frozen=True)
class ConditionOptions(Options):
    files: int = option(6, "Files of each person", at_least=4)
    seconds: float = option(10.0, "Use only this much of each", above=1)
    sounds: int = option(3, "Recorded sounds of each kind; the people take turns among them", at_least=1)
    only_clean: bool = option(False, "Change nothing")


def conditions(noises: Path, music: Path) -> dict[str, Change]:
    @cache
    def read(path: Path, rate: int) -> np.ndarray:
        samples, own_rate = soundfile.read(path, frames=1_500_000, always_2d=True)
        return soxr.resample(samples[:, 0], own_rate, rate)[-10 * rate :]

    def adding(paths: list[Path]) -> Change:
        def add(samples: np.ndarray, rate: int, which: int) -> np.ndarray:
            sound = np.resize(read(paths[which * 3 % len(paths)], rate), len(samples))
            return samples + sound * samples.std() / sound.std() / math.sqrt(10)

        return add

    def coding(codec: Codec) -> Change:
        return lambda samples, rate, _: through_codec(samples, rate, codec)

    def telephone(samples: np.ndarray, rate: int, _: int) -> np.ndarray:
        band = scipy.signal.sosfilt(scipy.signal.butter(4, (300, 3400), "band", fs=rate, output="sos"), samples)
        return through_codec(band, rate, Codec("pcm_alaw", "wav", 8000, 64000))

    clips = audio_under(noises)[1::2]  # the settings were chosen on the other half
    return {
        **{kind: adding([clip for clip in clips if kind in clip.name]) for kind in ("rain", "sea-waves", "helicopter")},
        "music": adding(audio_under(music)),
        "clipping": lambda samples, *_: np.clip(10 * samples / np.abs(samples).max(), -1, 1),
        "telephone": telephone,
        "Opus, 6 kbit/s": coding(Codec("libopus", "ogg", 16000, 6000)),
        "RealAudio, 8 kbit/s": coding(Codec("real_144", "rm", 8000, 8000)),
        "Nellymoser, 16 kbit/s": coding(Codec("nellymoser", "flv", 8000, 16000)),
    }


def hear(model: Model, people: list[list[Path]], change: Change, options: ConditionOptions) -> People:
    def one(path: Path, which: int) -> Voice | None:
        samples, rate = soundfile.read(path)
        changed = change(samples[: int(options.seconds * rate)], rate, which)
        return voice_in(model, (np.rint(changed.clip(-1, 1) * 32767).astype(np.int16), rate))

    return list(cores.imap(lambda n: [one(path, n % options.sounds) for path in people[n]], range(len(people))))


def llrs(model: Model, enrolled: People, tested: People, files: int) -> np.ndarray:
    """Return (speakers, enrolments, tested people, tests), with NaN where a file is refused or is on both sides."""
    count = len(enrolled[0])
    rows = [(who, np.arange(start, start + files) % count) for who in range(len(enrolled)) for start in range(count)]
    voices = [[voice for n in own if (voice := enrolled[who][n])] for who, own in rows]
    tests = [voice for own in tested for voice in own]
    found = np.full((len(rows), len(tests)), np.nan)
    heard = np.ix_(list(map(bool, voices)), list(map(bool, tests)))
    found[heard] = model.llrs([joined(own) for own in voices if own], list(filter(None, tests)))
    for row, (who, own) in enumerate(rows):
        found[row, who * count + own] = np.nan
    return found.reshape(len(enrolled), count, len(tested), count)


def figures(found: np.ndarray, sounds: int) -> tuple[float, float, float]:
    """Return Cllr, and the shares accepted and missed. An impostor has the very same sound as the speaker."""
    apart = np.subtract.outer(*[np.arange(len(found))] * 2)
    pairs = found.transpose(0, 2, 1, 3)
    targets, impostors = (
        own[~np.isnan(own)] for own in (pairs[apart == 0], pairs[(apart != 0) & (apart % sounds == 0)])
    )
    cllr = (np.logaddexp(0, -targets).mean() + np.logaddexp(0, impostors).mean()) / math.log(4)
    return cllr, 100 * np.mean(impostors > 0), 100 * np.mean(targets <= 0)


def named(found: np.ndarray) -> tuple[float, float]:
    """Return the shares of files named rightly and of strangers' files named, with a few people enrolled at a time."""
    rightly, strangers = [], []
    for start in range(0, len(found) - GROUP + 1, GROUP):
        known = np.nan_to_num(found[start : start + GROUP, 0], nan=-np.inf)
        names = np.where(known.max(axis=0) > math.log(GROUP), start + known.argmax(axis=0), -1)
        for who, own in enumerate(names):
            if start <= who < start + GROUP:
                rightly.extend(own[np.isfinite(known[who - start, who])] == who)
            else:
                strangers.extend(own >= 0)
    return 100 * float(np.mean(rightly)), 100 * float(np.mean(strangers))


def enrolments_refused(model: Model, clean: People) -> tuple[float, float]:
    """Return the shares refused, when a speaker with three files gains their others, and two of somebody else's."""

    def is_refused(*voices: Voice) -> bool:
        with contextlib.suppress(SomebodyElse):
            return not model.enroll(*voices)
        return True

    people = [list(filter(None, own)) for own in clean]
    wrong = [is_refused(joined(own[:3]), *other[:2]) for own in people for other in people if other is not own]
    return 100 * float(np.mean([is_refused(joined(own[:3]), *own[3:]) for own in people])), 100 * float(np.mean(wrong))


def report(model: Model, heard: dict[str, People], sounds: int) -> None:
    print("condition | Cllr, accepted %, missed %: one file | three files | named rightly, strangers named | unlike %")
    table = []
    for name, tested in heard.items():
        unlike = [bool(model.calibration.unlike(model.parts[0], v.vectors[0])) for own in tested for v in own if v]
        for side, enrolled in {"both": tested, "test": heard["clean"]}.items():
            if (name, side) != ("clean", "test"):
                one, three = (llrs(model, enrolled, tested, files) for files in (1, 3))
                table.append((*figures(one, sounds), *figures(three, sounds), *named(three), 100 * np.mean(unlike)))
                print(f"{name}, {side}".ljust(28), _cells(table[-1]), f"  largest {np.nanmax(np.abs(one)):.1f}")
    print("mean".ljust(28), _cells(np.mean(table, axis=0)))
    print(
        "enrolments refused: {:.1f} % of right ones, {:.1f} % of wrong".format(
            *enrolments_refused(model, heard["clean"])
        )
    )


def _cells(row: tuple[float, ...] | np.ndarray) -> str:
    return "{:.3f} {:5.1f} {:5.1f} | {:.3f} {:5.1f} {:5.1f} | {:5.1f} {:5.1f} | {:5.1f}".format(*row)


def main(people: str, noises: str, music: str, *models: str, options: ConditionOptions) -> None:
    logging.disable(logging.WARNING)
    loaded, found = list(map(Model.load, models)), map(audio_under, sorted(Path(people).iterdir()))
    long = ([path for path in own if soundfile.info(path).duration > 2.5] for own in found)
    chosen = [own[:: len(own) // options.files][: options.files] for own in long if len(own) >= options.files]
    changes = {} if options.only_clean else conditions(Path(noises), Path(music))
    heard = {
        name: hear(loaded[0], chosen, change, options)
        for name, change in {"clean": lambda samples, *_: samples, **changes}.items()
    }
    refused = sum(own.count(None) for voices in heard.values() for own in voices)
    print(f"{len(chosen)} people; {refused} of {len(heard) * len(chosen) * options.files} files had too little speech")
    for name, model in zip(models, loaded):
        print(name)
        report(model, heard, 1 if options.only_clean else options.sounds)


if __name__ == "__main__":
    cli.run(main)
