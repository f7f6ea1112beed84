"""The total-variability model of Eq. (1), and i-vectors by Eq. (2).

The model has Kaldi's form: w ~ N(offset * e0, I) and supervector = T w. So the paper's m is offset times the
first column of T, and the paper's i-vector is w less its prior mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svda.kernels import blas, cores
from svda.maths.moments import add_sums

BATCH = 256  # utterances per matrix product

# Gives the frames and posteriors of the utterance with this number.
Loader = Callable[[int], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Extractor:
    weights: np.ndarray  # (C,)
    loadings: np.ndarray  # (C, F, R) float32: T
    precisions: np.ndarray  # (C, F, F): the inverse of Sigma
    offset: float

    @cached_property
    def means(self) -> np.ndarray:
        return np.ascontiguousarray(self.offset * self.loadings[:, :, 0], np.float32)

    @cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """inv(Sigma) T as (C F, R), and each Gaussian's packed T' inv(Sigma) T."""
        count, _, dim = self.loadings.shape
        linear, quadratic = np.empty_like(self.loadings), np.empty((count, dim * (dim + 1) // 2), np.float32)
        nothing = np.zeros(dim, np.float32)

        def fill(c: int) -> None:
            np.matmul(self.precisions[c].astype(np.float32), self.loadings[c], out=linear[c])
            blas.pack(self.loadings[c].T @ linear[c], nothing, quadratic[c])

        cores.each(fill, count)
        return linear.reshape(-1, dim), quadratic


class Batch:
    """Room for the statistics and posteriors of several utterances, reused so that memory is claimed once."""

    def __init__(self, extractor: Extractor, room: int) -> None:
        count, size, dim = extractor.loadings.shape
        self.extractor = extractor
        widths = (count, count * size, dim, dim * (dim + 1) // 2)
        self._room = [np.empty((room, width), np.float32) for width in widths]

    def infer(self, load: Loader, length: int, with_moments: bool = False) -> float:
        """Set `counts`, `sums` and `ivectors`; on request also `packed`, each utterance's E[w w'].

        Returns the part of the log-likelihood that depends on the loadings.
        """
        self.counts, self.sums, self.ivectors, self.packed = (array[:length] for array in self._room)
        means, dim = self.extractor.means, self.ivectors.shape[1]
        linear, quadratic = self.extractor.tables
        prior_mean = np.float32(self.extractor.offset) * np.eye(1, dim, dtype=np.float32)[0]
        pivots = np.empty_like(self.ivectors)

        def gather(u: int) -> None:
            counts, self.sums[u] = np.zeros(len(means)), 0
            add_sums(*load(u), means, counts, self.sums[u].reshape(means.shape), means[:0])
            self.counts[u] = counts

        def solve(u: int) -> None:
            precision = blas.unpack(self.packed[u], dim, 1.0)
            blas.factor(precision)
            pivots[u] = precision.diagonal()
            blas.solve(precision, self.ivectors[u])  # Eq. (2)
            if with_moments:
                blas.invert(precision)
                blas.pack(precision, self.ivectors[u] + prior_mean, self.packed[u])

        cores.each(gather, length, step=4)
        blas.add_product(self.ivectors, self.sums, linear, keep=0.0)
        blas.add_product(self.packed, self.counts, quadratic, keep=0.0)
        evidence = self.ivectors.astype(np.float64)
        cores.each(solve, length)
        return float(np.vdot(evidence, self.ivectors) / 2 - np.log(pivots, dtype=np.float64).sum())


def extraction_bytes(count: int, size: int, dim: int) -> int:
    """The memory of a model, its tables and one batch."""
    packed = dim * (dim + 1) // 2
    return 4 * (count * (packed + 2 * size * dim + 8 * size * size) + BATCH * (packed + count * size))
