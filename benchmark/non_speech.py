#!/usr/bin/env python3
"""Measure how far sounds other than speech sway a packed model. docs/speech.md has the results.

e.g.: benchmark/non_speech.py model data/benchmark/test ESC-10/audio
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import sounds
import soxr
from sounds import RATE

from svda.api import InputError, Model, Voice

GROUPS = 8  # of speakers. All the files of a group get the very same sound, and trials stay within a group

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def read(path: str | Path) -> np.ndarray:
    samples, rate = soundfile.read(path, always_2d=True)
    return soxr.resample(samples[:, 0], rate, RATE)


def read_speakers(data: Path, most: int, files: int) -> list[list[np.ndarray]]:
    """Return some files of 4 s or more for each speaker, spread over the speaker's recordings."""
    paths = dict(line.split(maxsplit=1) for line in (data / "wav.scp").read_text().splitlines())
    speakers = []
    # A test set's utt2spk need not name the speakers, so they come from the start of the keys.
    for _, keys in itertools.groupby(sorted(paths), key=lambda key: key.split("-")[0]):
        long = [paths[key] for key in keys if soundfile.info(paths[key]).duration >= 4]
        if len(long) >= files:
            speakers.append([read(long[i * len(long) // files]) for i in range(files)])
        if len(speakers) == most:
            break
    return speakers


def changes(clips: list[Path]) -> dict[str, Change]:
    def middle(speech: np.ndarray, sound: np.ndarray) -> np.ndarray:
        return np.insert(speech, len(speech) // 2, sound)

    def clip(kind: str, random: np.random.Generator) -> np.ndarray:
        chosen = [path for path in clips if kind in path.name]
        sound = read(chosen[random.integers(len(chosen))])
        return 0.05 * sound / sound.std()

    return {
        "nothing": lambda x, _: x,
        "a 7 s pause, noise at -50 dBFS": lambda x, r: middle(x, 0.003 * sounds.noise(7, r)),
        "a 20 s tail, noise at -40 dBFS": lambda x, r: np.r_[x, 0.01 * sounds.noise(20, r)],
        "a 5 s mute": lambda x, _: middle(x, np.zeros(5 * RATE)),
        "8 s of ringing first": lambda x, r: np.r_[0.08 * sounds.ringing(8, r), x],
        "a gain of -30 dB": lambda x, _: x * 10**-1.5,
        "a gain of -40 dB": lambda x, _: x * 10**-2,
        "a 5 s tune first": lambda x, r: np.r_[0.05 * sounds.tune(5, r), x],
        "barks first": lambda x, r: np.r_[clip("dog", r), x],
        "a baby's cries last": lambda x, r: np.r_[x, clip("baby", r)],
    }


def enroll(model: Model, samples: np.ndarray) -> Voice | None:
    """Return the voice in a 16-bit recording of the samples, or None if the model refuses it."""
    try:
        return model.enroll((np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16), RATE), force=True)
    except InputError:
        return None


def accepted(model: Model, voices: list) -> np.ndarray:
    """Return the decision on each pair. A refused file is never accepted."""
    known = {str(i): voice for i, voice in enumerate(voices) if voice}
    decisions = np.zeros((len(voices), len(voices)), bool)
    for test, voice in known.items():
        for name, llr in model.identify(known, voice).llrs.items():
            decisions[int(name), int(test)] = llr > 0
    return decisions


def trials(model: Model, speakers: list[list[np.ndarray]], change: Change, seed: int) -> Iterator[tuple[bool, bool]]:
    """Yield whether each trial is a target, and whether it is accepted."""
    for group in range(GROUPS):
        files = [(who, x) for who, own in enumerate(speakers[group::GROUPS]) for x in own]
        decisions = accepted(model, [enroll(model, change(x, np.random.default_rng([seed, group]))) for _, x in files])
        for a, b in itertools.combinations(range(len(files)), 2):
            yield files[a][0] == files[b][0], decisions[a, b]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path, help="a data directory whose keys start with the speaker and a hyphen")
    parser.add_argument("clips", type=Path, help="a folder of non-speech clips, some named after dogs and babies")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1, help="the settings were chosen on half 0")
    parser.add_argument("--speakers", type=int, default=40)
    parser.add_argument("--files", type=int, default=6, help="for each speaker")
    args = parser.parse_args()
    model, random = Model.load(args.model), np.random.default_rng(args.half)
    speakers = read_speakers(args.data, args.speakers, args.files)
    clips = sorted(path for path in args.clips.iterdir() if path.suffix != ".txt")[args.half :: 2]

    made = [kind(8, random) * 10 ** random.uniform(-3, -1) for kind in sounds.KINDS for _ in range(16)]
    for name, signals in (("recorded", list(map(read, clips))), ("made", made)):
        voices = [enroll(model, signal) for signal in signals]
        share = accepted(model, voices)[np.triu_indices(len(voices), 1)].mean()
        print(f"{len(voices)} {name} sounds: {voices.count(None)} refused, {100 * share:.2f} % of pairs accepted")
    # The first 4 s, as the shortest files are the hardest.
    short = [x[: 4 * RATE] for own in speakers for x in own]
    noisy = [x + x.std() * 10**-0.5 * sounds.noise(4, random) for x in short]
    for name, signals in (("clean", short), ("with noise 10 dB down", noisy)):
        print(f"{len(signals)} files of speech, {name}: {sum(not enroll(model, x) for x in signals)} refused")
    for name, change in changes(clips).items():
        target, decision = np.array(list(trials(model, speakers, change, args.half))).T
        shares = (f"{100 * decision[kind].mean():5.1f} % of {kind.sum()}" for kind in (~target, target))
        print("{:32} accepted {} impostors and {} targets".format(name, *shares), flush=True)


if __name__ == "__main__":
    main()
