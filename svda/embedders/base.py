"""What every embedder offers."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol, Self

import numpy as np

from svda.io.audio.sound import Sound
from svda.maths.turns import Windows


class Embedding(NamedTuple):
    vector: np.ndarray  # zeros if there is no speech
    seconds: float  # of the speech that it rests on


class Embedder(Protocol):
    """Options are text, by name, as in a conf file or model.json. An embedder passes over those of others."""

    @classmethod
    def build(cls, files: Mapping[str, Path], options: Mapping[str, str]) -> Self:
        """Make one from an experiment's model files, given by their role, and the options that it ran with."""

    @classmethod
    def load(cls, folder: Path, options: Mapping[str, str]) -> Self:
        """Read what `save` wrote and returned."""

    def save(self, folder: Path) -> dict[str, str]:
        """Write the model's files into a folder that exists, and return the options."""

    @property
    def dim(self) -> int:
        """The size of its vectors."""

    def embed(self, sound: Sound, channel: int = -1) -> Embedding:
        """Embed a whole recording. Channel -1 is the one that training used."""

    def windows(self, sound: Sound, channel: int = -1, rough: bool = False) -> Windows:
        """Embed short windows all along a recording's speech. Rough ones are enough to count its voices.

        An embedder may lack this. It then takes every recording for one person's.
        """
