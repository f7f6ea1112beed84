"""Extracting i-vectors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from svda.io.speech import Utterance
from svda.kernels import cores
from svda.maths.ivector import BATCH, Batch, Extractor
from svda.options import Options, option
from svda.stages.alignment import Aligner, load_alignment


@dataclass(frozen=True)
class ExtractOptions(Options):
    max_speech: float = option(0.0, "Use only the first this many seconds of speech, after VAD; 0 for all", at_least=0)


@dataclass(frozen=True)
class Extraction:
    extractor: Extractor
    aligner: Aligner
    most_frames: int | None = None

    def __call__(self, utterances: Sequence[Utterance]) -> Iterator[np.ndarray]:
        """Yield each utterance's i-vector. One without speech gets the prior's mean, which is zero."""
        batch = Batch(self.extractor, min(BATCH, len(utterances)))
        for block in cores.slices(len(utterances), BATCH):
            part = utterances[block]
            fresh = [] if part[0].alignment else list(self.aligner(part))
            batch.infer(partial(self._load, part, fresh), len(part))
            yield from batch.ivectors.copy()

    def _load(self, part: Sequence[Utterance], fresh: list[np.ndarray], u: int) -> tuple[np.ndarray, np.ndarray]:
        frames = self.aligner.speech.frames(part[u], slice(self.most_frames))
        posteriors = fresh[u] if fresh else load_alignment(part[u], len(self.extractor.weights))
        return frames, posteriors if len(frames) == part[u].speech else posteriors[posteriors[:, 0] < len(frames)]
