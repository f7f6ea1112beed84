"""Extracting i-vectors."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from svda.io.kaldi.features import Utterance
from svda.maths.ivector import BATCH, Extractor, Statistics, ivectors, statistics
from svda.options import Options, option
from svda.stages.alignment import Aligner
from svda.stages.batches import batches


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
        summarise = partial(statistics, gaussians=len(self.extractor.weights))
        return extract(self.extractor, self.aligner.map(summarise, utterances, self.most_frames))

    def of_windows(self, utterance: Utterance, starts: np.ndarray, size: int) -> np.ndarray:
        """Return the i-vectors of `size` frames of speech from each start. The frames are aligned once."""
        ((frames, posteriors),) = self.aligner.aligned([utterance])
        bounds = np.searchsorted(posteriors[:, 0], [starts, starts + size]).T
        windows = (statistics(frames, posteriors[first:last], len(self.extractor.weights)) for first, last in bounds)
        return np.array(list(extract(self.extractor, windows)))


def extract(extractor: Extractor, utterances: Iterable[Statistics]) -> Iterator[np.ndarray]:
    for batch in batches(utterances, itertools.repeat(1), BATCH):
        yield from ivectors(extractor, batch)
