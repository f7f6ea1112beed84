"""Baum-Welch statistics: posterior-weighted sums of frames, taken about each Gaussian's mean."""

from typing import NamedTuple

import numpy as np

from svda.kernels.compiler import compiled
from svda.kernels.selection import group_by_gaussian


class Moments(NamedTuple):
    counts: np.ndarray  # (C,)
    first: np.ndarray  # (C, F)
    second: np.ndarray  # (C, F, F), or (C, F) for the diagonal alone
    log_likelihood: np.ndarray  # (), so that it adds in place like the rest


def moments(frames: np.ndarray, posteriors: np.ndarray, means: np.ndarray, full: bool, score: float = 0) -> Moments:
    means = np.ascontiguousarray(means, np.float32)
    counts, first = np.zeros(len(means)), np.zeros_like(means)
    squares = np.zeros_like(means[:0] if full else means)
    add_sums(frames, posteriors, means, counts, first, squares)
    if full:
        order, bounds = group_by_gaussian(posteriors[:, 1].astype(np.int32), len(means))
        second = np.zeros((*means.shape, means.shape[1]))
        _add_outer_products(frames, posteriors, order, bounds, means, second)
    else:
        second = squares.astype(np.float64)
    return Moments(counts, first.astype(np.float64), second, np.array(score, np.float64))


def condense(frames: np.ndarray, posteriors: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return one weighted frame for each Gaussian in use, which together have the utterance's counts and sums."""
    counts, first = np.zeros(len(means)), np.zeros_like(means)
    add_sums(frames, posteriors, means, counts, first, means[:0])
    return _weighted_means(means, counts, first)


@compiled
def _weighted_means(means: np.ndarray, counts: np.ndarray, first: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    used = np.flatnonzero(counts)
    frames, posteriors = np.empty((len(used), means.shape[1]), np.float32), np.empty((len(used), 3), np.float32)
    for row, c in enumerate(used):
        posteriors[row, 0], posteriors[row, 1], posteriors[row, 2] = row, c, counts[c]
        for d in range(means.shape[1]):
            frames[row, d] = means[c, d] + first[c, d] / np.float32(counts[c])
    return frames, posteriors


@compiled
def add_sums(
    frames: np.ndarray,
    posteriors: np.ndarray,
    means: np.ndarray,
    counts: np.ndarray,
    first: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Add N(u) and S(u) of Eq. (2) to `counts` and `first`, and the squares too unless that array is empty."""
    size = frames.shape[1]
    for row in range(len(posteriors)):
        t, c, weight = np.uint32(posteriors[row, 0]), np.uint32(posteriors[row, 1]), posteriors[row, 2]
        counts[c] += weight
        if len(squares):
            for d in range(size):
                offset = frames[t, d] - means[c, d]
                first[c, d] += weight * offset
                squares[c, d] += weight * offset * offset
        else:
            for d in range(size):
                first[c, d] += weight * (frames[t, d] - means[c, d])


@compiled
def _add_outer_products(
    frames: np.ndarray,
    posteriors: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    means: np.ndarray,
    second: np.ndarray,
) -> None:
    size, run = frames.shape[1], 256
    scaled, product = np.empty((run, size), np.float32), np.empty((size, size), np.float32)
    for c in range(len(means)):
        for start in range(bounds[c], bounds[c + 1], run):
            places = order[start : min(start + run, bounds[c + 1])]
            for row in range(len(places)):
                t, root = np.uint32(posteriors[places[row], 0]), np.sqrt(posteriors[places[row], 2])
                for d in range(size):
                    scaled[row, d] = root * (frames[t, d] - means[c, d])
            np.dot(scaled[: len(places)].T, scaled[: len(places)], product)
            for i in range(size):
                for d in range(size):
                    second[c, i, d] += product[i, d]
