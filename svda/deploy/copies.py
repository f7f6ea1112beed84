"""Labelled recordings, and their copies through made channels."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.deploy import channels
from svda.deploy.audio import Samples, opened
from svda.deploy.model import Model
from svda.deploy.voice import Source, Voice
from svda.kernels import cores

CLEAN = -1  # in place of a channel's number
MOST_PEOPLE = 8  # who go through each channel, with two recordings each
SECONDS = (2.5, 7.0)  # the shortest and the longest excerpt


class Heard(NamedTuple):
    person: str
    recording: str  # files of one recording share its channel, and are never tried against each other
    voice: Voice
    name: str  # of the file, for messages
    read: Callable[[], Samples]
    pool: int = 0  # impostors come from the same one, as where trials keep the sexes apart
    channel: int = CLEAN
    before: Voice | None = None  # of a copy: the excerpt as it went into the channel


Person = list[Heard]


def has_two(person: Person) -> bool:
    """Only those with two recordings give target trials."""
    return len({one.recording for one in person}) > 1


def voice_in(model: Model, audio: Samples) -> Voice | None:
    """Return None where there is too little speech."""
    with opened(audio) as sound:
        vectors, seconds = zip(*(part.embed(sound) for part in model.parts))
    if min(seconds) < model.options.min_speech:
        return None
    return Voice(model.identity, tuple(vector[None] for vector in vectors), (Source(seconds=min(seconds)),))


def make_copies(model: Model, groups: Sequence[Sequence[Person]], rounds: int) -> list[Heard]:
    """Make each kind of channel so many times. The groups and their people take turns to go through them."""
    groups = [able for group in groups if len(able := list(filter(has_two, group))) > 1] or groups
    turns = [itertools.cycle(group) for group in groups]
    wanted: dict[str, tuple[Heard, list[int]]] = {}
    for channel in range(rounds * len(channels.KINDS)):
        number = channel % len(groups)
        for person in itertools.islice(turns[number], max(2, min(MOST_PEOPLE, len(groups[number]) - 1))):
            for one in person[:2]:
                wanted.setdefault(one.name, (one, []))[1].append(channel)

    def excerpts() -> Iterator[tuple[Heard, Samples]]:
        for (one, own), seconds in zip(wanted.values(), np.random.default_rng(0).uniform(*SECONDS, len(wanted))):
            excerpt = _excerpt(*one.read(), seconds)
            if before := voice_in(model, excerpt):
                yield from ((one._replace(channel=channel, before=before), excerpt) for channel in own)

    def copy(task: tuple[Heard, Samples]) -> Heard | None:
        one, (samples, rate) = task
        voice = voice_in(model, (channels.through(one.channel, samples, rate), rate))
        return one._replace(voice=voice) if voice else None

    count = sum(len(own) for _, own in wanted.values())
    return list(filter(None, progress.bar(cores.imap(copy, excerpts()), "making channels", count)))


def _excerpt(samples: np.ndarray, rate: int, seconds: float) -> Samples:
    """Return the stretch whose level varies most, as that of speech does."""
    step = rate // 10
    levels = samples[: len(samples) // step * step].reshape(-1, step).std(axis=1)
    changes = np.abs(np.diff(np.sqrt(levels)))
    start = int(np.convolve(changes, np.ones(min(len(changes), int(10 * seconds))), "valid").argmax()) * step
    return samples[start : start + int(seconds * rate)], rate
