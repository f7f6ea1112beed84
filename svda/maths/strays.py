"""Finding labelled vectors that lie nearer to another speaker than to their own."""

from typing import NamedTuple

import numpy as np

from svda.kernels import cores
from svda.maths.labelled import Labelled

SHRINKAGE = 0.2  # of the within-speaker scatter, which few vectors may have to estimate


class Strays(NamedTuple):
    """For each vector. Nearness is the cosine with a speaker's mean."""

    own: np.ndarray  # to its speaker's other vectors; NaN if there are none
    other: np.ndarray  # to the nearest other speaker
    nearest: np.ndarray  # that speaker
    ahead: np.ndarray  # the share of the other speakers who are nearer than its own

    def wrong_share(self) -> tuple[float, float]:
        """Estimate the share of wrong labels, and its standard error.

        Weak vectors often have some nearer speaker, so that says little. But a right label is seldom among the
        further half of the speakers, and a random one is there half of the time.
        """
        ahead = self.ahead[np.isfinite(self.own)]
        far = np.mean(ahead > 0.5) + np.mean(ahead == 0.5) / 2
        return float(min(1, 2 * far)), float(2 * np.sqrt(far * (1 - far) / len(ahead)))


def find_strays(data: Labelled) -> Strays:
    """Each half of the speakers is judged in a space whitened by the other, so that no label vouches for itself."""
    data = data.with_vectors(_unit(data.vectors - data.mean.astype(np.float32)))
    found = np.empty((4, len(data.vectors)))
    for is_judged in (data.speakers % 2 == 0, data.speakers % 2 == 1):
        within = data.subset(~is_judged).within_scatter()
        within = (1 - SHRINKAGE) * within + SHRINKAGE * (np.trace(within) / data.dim or 1) * np.eye(data.dim)
        whitening = np.linalg.inv(np.linalg.cholesky(within).T)
        found[:, is_judged] = _judge(data, np.flatnonzero(is_judged), whitening.astype(np.float32))
    return Strays(found[0], found[1], found[2].astype(int), found[3])


def _judge(data: Labelled, rows: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    sums = (data.speaker_means * data.sizes[:, None]).astype(np.float32) @ whitening
    directions = _unit(sums)

    def judge(block: slice) -> np.ndarray:
        speakers, vectors = data.speakers[rows[block]], data.vectors[rows[block]] @ whitening
        own = np.sum(_unit(vectors) * _unit(sums[speakers] - vectors), axis=1)
        cosines = _unit(vectors) @ directions.T
        cosines[np.arange(len(speakers)), speakers] = -np.inf
        ahead = np.count_nonzero(cosines > own[:, None], axis=1) / (len(sums) - 1)
        own[data.sizes[speakers] == 1] = np.nan
        return np.array([own, cosines.max(axis=1), cosines.argmax(axis=1), ahead])

    return np.hstack(list(cores.imap(judge, cores.slices(len(rows), 1024))))


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
