"""Made conversations: read speech of several people, cut into turns, with overlap, noise and rooms."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.signal
import soundfile
import soxr

from svda.io.audio.sound import is_audio

RATE = 16000
FRAME = RATE // 100
CONDITIONS = ("clean", "noise", "room")
BACKGROUNDS = ("rain", "sea-waves", "helicopter", "fire-crackling")  # of ESC-10

Turn = tuple[str, float, float]  # speaker, start, end


class Conversation(NamedTuple):
    samples: np.ndarray
    turns: list[Turn]


def people_in(folder: Path) -> dict[str, list[Path]]:
    """List the files of FOLDER/person/chapter/."""
    return {
        person.name: sorted(filter(is_audio, person.glob("*/*")))
        for person in sorted(folder.iterdir())
        if person.is_dir()
    }


def read(path: Path, level: float | None = 0.05) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32")
    return soxr.resample(samples, rate, RATE) * np.float32(level / samples.std() if level else 1)


def converse(people: Mapping[str, Sequence[Path]], seconds: float, draw: np.random.Generator) -> Conversation:
    """Everyone speaks twice, and then some more than others. One change of turn in seven overlaps."""
    names, samples, turns = list(people), np.zeros(int((seconds + 30) * RATE), np.float32), list[Turn]()
    sayings = {name: _sayings(people[name], 10 ** draw.uniform(-0.15, 0.15), draw) for name in names}
    shares, now = draw.dirichlet(np.full(len(names), 3.0)), 0.5
    while now < seconds:
        if len(turns) < 2 * len(names) or len(names) == 1:
            name = names[len(turns) % len(names)]
        else:
            others = shares * [name != turns[-1][0] for name in names]
            name = names[draw.choice(len(names), p=others / others.sum())]
        said = next(sayings[name])
        samples[int(now * RATE) :][: len(said)] += said
        turns.append((name, now, end := now + len(said) / RATE))
        overlaps = len(names) > 1 and draw.random() < 1 / 7
        now = end - draw.uniform(0, min(1, (end - now) / 2)) if overlaps else end + draw.exponential(0.4)
    return Conversation(samples[: int((max(end for *_, end in turns) + 0.5) * RATE)], turns)


def degrade(samples: np.ndarray, condition: str, noises: Path, draw: np.random.Generator) -> np.ndarray:
    """Add a recorded background 15 dB down, or a made room that rings for 0.4 s."""
    if condition == "noise":
        clips = sorted(path for kind in BACKGROUNDS for path in noises.glob(f"{kind}-*"))
        noise = np.resize(read(clips[draw.integers(len(clips))]), len(samples))
        return samples + noise * (samples.std() / noise.std() * 10 ** (-15 / 20))
    if condition == "room":
        echo = draw.standard_normal(length := int(0.4 * RATE)) * 10 ** (-3 * np.arange(length) / length)
        echo[0] = np.linalg.norm(echo)
        return scipy.signal.oaconvolve(samples, echo / np.linalg.norm(echo))[: len(samples)].astype(np.float32)
    return samples


def _sayings(files: Sequence[Path], gain: float, draw: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield turns of 0.7 to 12 s, half of them under 3 s. Each starts and ends with speech."""
    for number in itertools.cycle(draw.permutation(len(files))):
        left = gain * read(files[number])
        quiet = 0.1 * left.std()
        while len(left) > 0.7 * RATE:
            said, left = np.split(left, [int(RATE * np.clip(draw.lognormal(np.log(4), 0.7), 1, 12))])
            loud = np.flatnonzero(said[: len(said) // FRAME * FRAME].reshape(-1, FRAME).std(axis=1) > quiet)
            if len(loud) > 50 and loud[-1] - loud[0] >= 70:
                yield said[loud[0] * FRAME : (loud[-1] + 1) * FRAME]
