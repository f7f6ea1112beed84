"""Telling apart the voices in one recording."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.deploy.audio import opened
from svda.deploy.part import Part
from svda.deploy.screening import Llrs
from svda.deploy.voice import Voice
from svda.errors import InputError
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import WHOLE, AudioOptions, ChannelsDiffer, channels_of
from svda.kernels import cores
from svda.maths.linkage import link
from svda.maths.projection import project
from svda.maths.turns import find_speakers, in_order, join

# In seconds:
BREATH = 0.75  # a turn goes on through a pause this long
BRIEF, LONG = 15, 120  # fine windows take a second to set up. Rough ones serve below BRIEF, and go first below LONG
SLIGHT = 2.5  # rough windows cannot vouch for a voice that says less
TO_NAME, TO_COMPARE = 300, 20  # the most of a voice that is embedded

ALIKE = 0.5  # the windows may split more freely than in cluster-segments, as the model then judges their voices
SAME, DOUBT = 1.5, 5.0  # two voices are one if their LLR passes SAME - DOUBT / the seconds of the briefer
ECHO = 0.8  # a voice that is heard for this share of its time on a louder channel too has leaked from there

UNHEARD = Voice("", (), ())  # for too little speech to judge; as it has no recordings, it is false


class TooLittleSpeech(InputError):
    pass


class Talk(NamedTuple):
    """What one person said."""

    turns: np.ndarray  # (turns, 2): starts and ends
    channel: int  # -1 unless one was chosen, or they were heard apart
    voice: Voice = UNHEARD
    level: float = 0.0

    @staticmethod
    def of(voice: Voice, channel: int) -> "Talk":
        """A recording that is all one person's needs no turns."""
        return Talk(np.empty((0, 2)), channel, voice)

    @property
    def seconds(self) -> float:
        return float(np.diff(self.turns).sum()) if len(self.turns) else self.voice.sources[0].seconds


@dataclass(frozen=True)
class Separator:
    part: Part  # which finds the turns
    llrs: Llrs
    hear: Callable[[Sound], Voice]
    channel: int
    to_name: bool  # every voice is wanted, and not just what it takes to compare them

    def several(self, sound: Sound) -> list[Talk]:
        """Return the voices that can be judged, or nothing if the recording is one person's."""
        if not hasattr(self.part.embedder, "windows"):
            return []
        seconds = sound.frames / sound.samplerate
        try:
            if BRIEF <= seconds < LONG and not self._speakers(sound, self.channel, rough=True)[1].any():
                return []
            talks = self._of_channel(sound, self.channel, None, alone=False, rough=seconds < BRIEF)
        except ChannelsDiffer:
            if judged := [talk for talk in self.talks(sound, None) if talk.voice]:
                return judged
            raise TooLittleSpeech("too little speech on each channel. Use a longer or clearer recording.") from None
        judged = [talk for talk in talks if talk.voice and (seconds >= BRIEF or talk.seconds >= SLIGHT)]
        return judged if len(judged) > 1 else []

    def talks(self, sound: Sound, count: int | None) -> list[Talk]:
        """Return everyone's turns. The sides of a call are heard apart."""
        if not hasattr(self.part.embedder, "windows"):
            raise InputError("this model's embedder has no `windows`, so it cannot find turns. Add that method to it.")
        try:
            channels_of(sound, WHOLE, AudioOptions(channel=self.channel))
            return self._of_channel(sound, self.channel, count, alone=self.to_name)
        except ChannelsDiffer:
            if count and count != sound.channels:
                raise InputError(
                    f"its {sound.channels} channels are heard apart, so --num-speakers must be {sound.channels}, for "
                    "one on each. Leave it out, or choose a --channel."
                ) from None
        sides = (self._of_channel(sound, side, count and 1, alone=True) for side in range(sound.channels))
        talks = sorted((talk for side in sides for talk in side), key=lambda talk: talk.turns[0, 0])
        return talks if count else [talk for talk in talks if not any(self._echoes(talk, one) for one in talks)]

    def _speakers(
        self, sound: Sound, channel: int, count: int | None = None, rough: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        windows, back_end = self.part.embedder.windows(sound, channel, rough), self.part.back_end
        if len(windows.spans) and back_end.transform is not None:
            windows = windows._replace(vectors=project(back_end.transform, windows.vectors))
        plda = back_end.plda if back_end.options.scoring == "plda" else None
        return windows.spans, find_speakers(windows, plda, count, ALIKE)

    def _of_channel(
        self, sound: Sound, channel: int, count: int | None, alone: bool, rough: bool = False
    ) -> list[Talk]:
        """A voice that is the only one is embedded just if `alone` asks for it."""
        spans, speakers = self._speakers(sound, channel, count, rough)
        while True:
            talks = [Talk(turns, channel) for turns in join(spans, speakers, BREATH)]
            if len(talks) > 1 or alone:
                excerpts = ((talk, self._excerpt(sound, talk)) for talk in talks)
                talks = list(cores.imap(lambda pair: self._with_voice(*pair, sound.samplerate), excerpts))
            if count or len(talks) < 2 or (same := self._same_people(talks)).max() + 1 == len(talks):
                return talks
            speakers = in_order(same[speakers])

    def _same_people(self, talks: list[Talk]) -> np.ndarray:
        """Join the voices that the model would verify as one. Windows alone take a new room for a new person."""
        voices = {number: talk.voice for number, talk in enumerate(talks) if talk.voice}
        llrs = np.full((len(talks), len(talks)), -1e6)
        if voices:
            llrs[np.ix_(list(voices), list(voices))] = self.llrs(list(voices.values()), list(voices.values()))
        seconds = np.array([talk.seconds for talk in talks])
        return link((llrs + llrs.T) / 2 + DOUBT / np.minimum.outer(seconds, seconds), SAME)

    def _excerpt(self, sound: Sound, talk: Talk) -> np.ndarray:
        lengths = np.diff(talk.turns)[:, 0]
        # Of more speech than is wanted, turns are taken from all along the recording.
        order = np.random.default_rng(0).permutation(len(lengths))
        taken = np.empty_like(lengths)
        taken[order] = np.diff(np.cumsum(lengths[order]).clip(max=TO_NAME if self.to_name else TO_COMPARE), prepend=0)
        channels, blocks = [talk.channel] if talk.channel >= 0 else sound.mix, []
        for start, length in np.column_stack((talk.turns[:, 0], taken))[taken > 0] * sound.samplerate:
            sound.seek(int(start))
            block = sound.read(math.ceil(length), "float32", True)
            blocks.append(block[:, channels].mean(axis=1, keepdims=True) if channels else block)
        return np.vstack(blocks)

    def _with_voice(self, talk: Talk, samples: np.ndarray, rate: int) -> Talk:
        with opened((samples, rate)) as excerpt:
            return talk._replace(voice=self.hear(excerpt), level=float(samples.std()))

    def _echoes(self, talk: Talk, other: Talk) -> bool:
        if talk.channel == other.channel or talk.level >= other.level or not other.voice:
            return False
        moments = np.concatenate([np.arange(start, end, 0.1) for start, end in talk.turns])
        is_shared = np.searchsorted(other.turns.ravel(), moments) % 2  # after a start, and before its end
        return is_shared.mean() > ECHO and (not talk.voice or self.llrs([other.voice], [talk.voice])[0, 0] > 0)
