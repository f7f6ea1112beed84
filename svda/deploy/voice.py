"""A voice: one speaker's recordings as vectors, and where each came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Source(NamedTuple):
    """The first releases kept none of this, and samples have no file."""

    file: str = ""
    sha1: str = ""  # of the file's content
    seconds: float = 0.0  # of speech
    channel: int = -1  # if one was chosen


@dataclass(frozen=True)
class Voice:
    model: str  # the identity of the model that made the vectors
    vectors: tuple[np.ndarray, ...]  # (recordings, R) for each of its parts
    sources: tuple[Source, ...]  # one for each recording
    unlike: str = ""  # how they differ from the audio that the model was calibrated on; not stored

    def __len__(self) -> int:
        return len(self.sources)

    def only(self, rows: Sequence[int] | np.ndarray) -> "Voice":
        """Return the voice in some of the recordings."""
        vectors = tuple(part[np.asarray(rows, int)] for part in self.vectors)
        return Voice(self.model, vectors, tuple(self.sources[row] for row in rows), self.unlike)

    def each(self) -> list["Voice"]:
        return [self.only([row]) for row in range(len(self))]


def joined(voices: Sequence[Voice]) -> Voice:
    """Return one voice with all the recordings of these, which one model made."""
    vectors = tuple(map(np.vstack, zip(*(voice.vectors for voice in voices))))
    sources = tuple(source for voice in voices for source in voice.sources)
    return Voice(voices[0].model, vectors, sources, next((voice.unlike for voice in voices if voice.unlike), ""))
