"""The total-variability model of Eq. (1), and i-vectors by Eq. (2).

The model has Kaldi's form: w ~ N(offset * e0, I) and supervector = T w. So the paper's m is offset times the
first column of T, and the paper's i-vector is w less its prior mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svda.kernels import cores, packed, products
from svda.kernels.sums import centre_into, of_used_gaussians

BATCH = 512  # utterances per matrix product


class Statistics(NamedTuple):
    """The Baum-Welch statistics of one utterance, for the K Gaussians that it uses."""

    gaussians: np.ndarray  # (K,)
    counts: np.ndarray  # (K,): the sums of their posteriors
    sums: np.ndarray  # (K, F): of the frames, weighted by those posteriors


@dataclass(frozen=True)
class Extractor:
    weights: np.ndarray  # (C,)
    loadings: np.ndarray  # (C, F, R) float32: T
    precisions: np.ndarray  # (C, F, F): the inverse of Sigma
    offset: float

    @cached_property
    def means(self) -> np.ndarray:
        return np.ascontiguousarray(self.offset * self.loadings[:, :, 0], np.float32)

    def prepare(self) -> None:
        """Build the tables now, before threads share them."""
        _ = self._tables

    def evidence(self, sums: np.ndarray) -> np.ndarray:
        """Return T' inv(Sigma) S(u) for each utterance."""
        return products.multiply(sums, self._tables[0])

    def information(self, counts: np.ndarray) -> np.ndarray:
        """Return T' inv(Sigma) N(u) T for each utterance, packed."""
        return products.multiply(counts, self._tables[1])

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """inv(Sigma) T as (C F, R), and each Gaussian's packed T' inv(Sigma) T."""
        count, _, dim = self.loadings.shape
        weighted, grams = np.empty_like(self.loadings), np.empty((count, packed.length(dim)), np.float32)

        def fill(c: int) -> None:
            root = np.linalg.cholesky(self.precisions[c]).astype(np.float32)
            white = root.T @ self.loadings[c]
            np.matmul(root, white, out=weighted[c])
            packed.gram_into(grams[c], white)

        cores.each(fill, count)
        return weighted.reshape(-1, dim), grams


def ivectors(extractor: Extractor, utterances: Sequence[Statistics]) -> np.ndarray:
    """Eq. (2): w = inv(I + T' inv(Sigma) N(u) T) T' inv(Sigma) S(u), for each utterance u."""
    counts, sums = stack(utterances, extractor.means)
    return packed.solve(extractor.information(counts), extractor.evidence(sums), ridge=1.0)


def statistics(frames: np.ndarray, posteriors: np.ndarray, gaussians: int) -> Statistics:
    return Statistics(*of_used_gaussians(frames, posteriors, gaussians))


def stack(utterances: Sequence[Statistics], means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return N(u) as (N, C), and S(u), which is centred on the means, as (N, C F)."""
    counts = np.zeros((len(utterances), len(means)), np.float32)
    sums = np.zeros((len(utterances), *means.shape), np.float32)
    for u, utterance in enumerate(utterances):
        counts[u, utterance.gaussians] = utterance.counts
        centre_into(sums[u], *utterance, means)
    return counts, sums.reshape(len(utterances), -1)


def extraction_bytes(count: int, size: int, dim: int) -> int:
    """The memory of a model, its tables and one batch."""
    model = count * (packed.length(dim) + 2 * size * dim + 8 * size * size)
    return 4 * (model + BATCH * (packed.length(dim) + 2 * count * size))
