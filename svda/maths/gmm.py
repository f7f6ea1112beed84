"""A Gaussian mixture, and the alignment of frames to its components.

Posteriors are sparse: a (K, 3) float32 array whose rows are (frame, Gaussian, weight), in frame order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svda.kernels import cores
from svda.kernels.compiler import compiled
from svda.kernels.selection import (
    GROUP,
    LANES,
    NEVER,
    Groups,
    group_by_gaussian,
    neighbours_together,
    select,
    select_in_groups,
)
from svda.options import Options, option


@dataclass(frozen=True)
class AlignOptions(Options):
    num_gselect: int = option(20, "Gaussians scored in full per frame, chosen by their diagonals", at_least=1)
    min_post: float = option(0.025, "Posteriors under this are dropped and the rest rescaled", at_least=0, below=1)
    posterior_scale: float = option(
        1.0, "Each frame's weight; under 1 allows for frames not being independent", above=0
    )
    search_groups: int = option(
        0, "Search only each frame's best this many groups of 32 Gaussians; 0 for all", at_least=0
    )


@dataclass(frozen=True)
class Gmm:
    weights: np.ndarray  # (C,)
    means: np.ndarray  # (C, F)
    covariances: np.ndarray  # (C, F, F), or (C, F) when diagonal

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def variances(self) -> np.ndarray:
        return np.diagonal(self.covariances, axis1=1, axis2=2) if self.is_full else self.covariances

    def as_full(self) -> "Gmm":
        if self.is_full:
            return self
        return Gmm(self.weights, self.means, self.covariances[:, None] * np.eye(self.means.shape[1]))

    def log_peaks(self, log_determinants: np.ndarray) -> np.ndarray:
        """Return each weighted component's log density at its own mean."""
        return np.log(self.weights) - (log_determinants + self.means.shape[1] * np.log(2 * np.pi)) / 2

    def prepare(self) -> None:
        """Build the scoring tables now, so that threads do not each build their own."""
        _ = self.diagonal_terms, self.is_full and self.full_terms

    @cached_property
    def diagonal_terms(self) -> np.ndarray:
        """The matrix that takes a row (x, x^2, 1) to the log-likelihoods of the diagonalised components."""
        count, size = self.means.shape
        terms = np.zeros((2 * size + 1, count + -count % LANES), np.float32)
        terms[-1] = NEVER
        scaled = self.means / self.variances
        constants = self.log_peaks(np.log(self.variances).sum(axis=1)) - (scaled * self.means).sum(axis=1) / 2
        terms[:, :count] = np.column_stack((scaled, -0.5 / self.variances, constants)).T
        return terms

    @cached_property
    def groups(self) -> Groups:
        count = len(self.weights)
        order = neighbours_together(self.means / np.sqrt(self.weights @ self.variances))
        members = np.append(order, np.full(-count % GROUP, count)).reshape(-1, GROUP).astype(np.int32)
        weights, first, second = (
            np.add.reduceat((self.weights[:, None] * moment)[order], range(0, count, GROUP))
            for moment in (1, self.means, self.variances + self.means**2)
        )
        merged = Gmm(weights[:, 0], first / weights, second / weights - (first / weights) ** 2)
        return Groups(members, merged.diagonal_terms, self.diagonal_terms[:, members].swapaxes(0, 1).copy())

    @cached_property
    def full_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, the matrices that whiten a centred row, and the log peaks."""
        lower = np.linalg.cholesky(self.covariances)
        peaks = self.log_peaks(2 * np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1))
        whiteners = np.ascontiguousarray(np.linalg.inv(lower).mT, np.float32)
        return self.means.astype(np.float32), whiteners, peaks.astype(np.float32)


def align(gmm: Gmm, frames: np.ndarray, options: AlignOptions) -> tuple[np.ndarray, float]:
    """Return the posteriors of (T, F) float32 frames, and their total log-likelihood."""
    parts, log_likelihood = [np.empty((0, 3), np.float32)], 0.0
    blocks = max(1, round(len(frames) / 8192))
    for block in cores.slices(len(frames), len(frames) // blocks + 1):
        chosen, scores = select_gaussians(gmm, frames[block], options)
        if gmm.is_full:
            order, bounds = group_by_gaussian(chosen.ravel(), len(gmm.weights))
            _score_in_full(frames[block], order, bounds, *gmm.full_terms, scores)
        posteriors, part = _normalise(chosen, scores, options.min_post, block.start)
        posteriors[:, 2] *= options.posterior_scale
        parts.append(posteriors)
        log_likelihood += part
    return np.concatenate(parts), log_likelihood


def select_gaussians(gmm: Gmm, frames: np.ndarray, options: AlignOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's likeliest diagonalised components, and their log-likelihoods."""
    count, searched = min(options.num_gselect, len(gmm.weights)), options.search_groups + options.search_groups % 2
    if count + GROUP <= searched * GROUP < len(gmm.weights):
        return select_in_groups(gmm.groups, frames, count, searched)
    return select(gmm.diagonal_terms, frames, count)


@compiled
def _score_in_full(
    frames: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    means: np.ndarray,
    whiteners: np.ndarray,
    peaks: np.ndarray,
    scores: np.ndarray,
) -> None:
    size, run = frames.shape[1], 96
    per_frame, flat = np.uint32(scores.shape[1]), scores.reshape(-1)
    centred, white = np.empty((run, size), np.float32), np.empty((run, size), np.float32)
    for c in range(len(means)):
        for start in range(bounds[c], bounds[c + 1], run):
            places = order[start : min(start + run, bounds[c + 1])]
            for row in range(len(places)):
                t = places[row] // per_frame
                for d in range(size):
                    centred[row, d] = frames[t, d] - means[c, d]
            np.dot(centred[: len(places)], whiteners[c], white[: len(places)])
            for row in range(len(places)):
                distance = np.float32(0)
                for d in range(size):
                    distance += white[row, d] * white[row, d]
                flat[places[row]] = peaks[c] - np.float32(0.5) * distance


@compiled
def _normalise(chosen: np.ndarray, scores: np.ndarray, min_post: float, first: int) -> tuple[np.ndarray, float]:
    length, count = scores.shape
    posteriors, odds = np.empty((length * count + 1, 3), np.float32), np.empty(count, np.float32)
    rows, log_likelihood = 0, 0.0
    for t in range(length):
        top = scores[t, 0]
        for i in range(count):
            top = max(top, scores[t, i])
        mass = np.float32(0)
        for i in range(count):
            odds[i] = np.exp(max(scores[t, i] - top, np.float32(-50)))
            mass += odds[i]
        log_likelihood += top + np.log(mass)
        # The best component's odds are 1, so it always stays.
        least, kept, start = min(min_post * mass, 1.0), np.float32(0), rows
        for i in range(count):
            posteriors[rows, 0], posteriors[rows, 1], posteriors[rows, 2] = first + t, chosen[t, i], odds[i]
            rows += odds[i] >= least
        for row in range(start, rows):
            kept += posteriors[row, 2]
        for row in range(start, rows):
            posteriors[row, 2] /= kept
    return posteriors[:rows], log_likelihood
