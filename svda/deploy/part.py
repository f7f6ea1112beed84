"""One system of a packed model: an embedder, and the back end that scores its vectors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from svda import conf, embedders
from svda.embedders.base import Embedder, Embedding
from svda.errors import InputError
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import AudioOptions
from svda.io.kaldi import models
from svda.io.lineage import Lineage
from svda.maths.projection import Labelled, project
from svda.maths.scoring import BackEnd, ScoreOptions


@dataclass(frozen=True)
class Part:
    embedder: Embedder
    back_end: BackEnd
    audio: AudioOptions = field(default_factory=AudioOptions)
    energy_vad: bool = False  # it was trained so, and the first release would have heard other frames than we do

    @staticmethod
    def load(folder: Path, options: Mapping[str, str]) -> "Part":
        embedder, settings = embedders.load(folder, options), conf.as_settings(options)
        scoring, audio = conf.build(ScoreOptions, settings), conf.build(AudioOptions, settings)
        plda, transform = None, None  # a network alone has neither
        if scoring.scoring != "cosine" or (folder / "plda").exists():
            names = str(folder / "plda"), str(folder / "transform.mat")
            plda, transform = models.read_back_end(*names, embedder.dim, Lineage())
        cohort = None if scoring.score_norm == "none" else models.read_matrix(str(folder / "cohort.mat"))
        energy_vad = options.get("detector", "energy") == "energy"
        return Part(embedder, BackEnd(plda, transform, scoring, cohort), audio, energy_vad)

    @property
    def dim(self) -> int:
        """The size of its vectors after the projection."""
        return self.embedder.dim if self.back_end.transform is None else len(self.back_end.transform)

    def embed(self, sound: Sound, channel: int = -1) -> Embedding:
        return self.embedder.embed(sound, channel)

    def scores(self, speakers: Sequence[np.ndarray], tests: Sequence[np.ndarray]) -> np.ndarray:
        """Take each voice's (recordings, R) vectors, and return the (speakers, tests) scores."""
        if any(len(rows) != 1 for rows in tests):
            raise InputError("a test is one recording. Put the voice that has several first, as the speaker.")
        enrolled = Labelled(np.vstack(speakers), np.array(list(map(len, speakers))))
        return self.back_end.scorer(enrolled, np.vstack(tests)).grid(slice(None), slice(None))

    def units(self, vectors: np.ndarray) -> np.ndarray:
        """Project (N, R) vectors, and give them length 1."""
        return _to_unit(project(self.back_end.transform, vectors))

    def directions(self, voices: Sequence[np.ndarray]) -> np.ndarray:
        """Return one such vector for each voice's (recordings, R) vectors."""
        starts = np.cumsum([0, *map(len, voices[:-1])])
        return _to_unit(np.add.reduceat(self.units(np.vstack(voices)), starts))

    def then(self, matrix: np.ndarray) -> "Part":
        """Return this part with a further map after its projection."""
        transform = matrix if self.back_end.transform is None else matrix @ self.back_end.transform
        return replace(self, back_end=replace(self.back_end, transform=transform))


def _to_unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
