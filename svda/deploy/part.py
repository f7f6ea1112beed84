"""One system of a packed model: an embedder, and the back end that scores its vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from svda import conf, embedders
from svda.embedders.base import Embedder, Embedding
from svda.io.audio.sound import Sound
from svda.io.kaldi import models
from svda.io.lineage import Lineage
from svda.maths.scoring import BackEnd, ScoreOptions


@dataclass(frozen=True)
class Part:
    embedder: Embedder
    back_end: BackEnd
    energy_vad: bool = False  # it was trained so, and the first release would have heard other frames than we do

    @staticmethod
    def load(folder: Path, options: Mapping[str, str]) -> "Part":
        embedder = embedders.load(folder, options)
        scoring = conf.build(ScoreOptions, conf.as_settings(options))
        plda, transform = None, None  # a network alone has neither
        if scoring.scoring != "cosine" or (folder / "plda").exists():
            names = str(folder / "plda"), str(folder / "transform.mat")
            plda, transform = models.read_back_end(*names, embedder.dim, Lineage())
        cohort = None if scoring.score_norm == "none" else models.read_matrix(str(folder / "cohort.mat"))
        return Part(embedder, BackEnd(plda, transform, scoring, cohort), options.get("detector", "energy") == "energy")

    def embed(self, sound: Sound, channel: int = -1) -> Embedding:
        return self.embedder.embed(sound, channel)
