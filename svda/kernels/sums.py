"""Sums of frames, weighted by posteriors whose rows are (frame, Gaussian, weight)."""

import numpy as np

from svda.kernels.compiler import Floats, compiled
from svda.kernels.selection import group_by_gaussian


def about_means(frames: np.ndarray, posteriors: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each Gaussian's count, and its sums of (frame - mean) and of their squares."""
    counts, first, squares = np.zeros(len(means)), np.zeros_like(means), np.zeros_like(means)
    _add_about_means(frames, posteriors, means, counts, first, squares)
    return counts, first.astype(np.float64), squares.astype(np.float64)


def outer_products(frames: np.ndarray, posteriors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return each Gaussian's sum of (frame - mean)(frame - mean)'."""
    order, bounds = group_by_gaussian(posteriors[:, 1].astype(np.int32), len(means))
    second = np.zeros((*means.shape, means.shape[1]))
    _add_outer_products(frames, posteriors, order, bounds, means, second)
    return second


@compiled
def _add_about_means(
    frames: Floats,
    posteriors: Floats,
    means: Floats,
    counts: np.ndarray,
    first: np.ndarray,
    squares: np.ndarray,
) -> None:
    for row in range(len(posteriors)):
        t, c, weight = np.uint32(posteriors[row, 0]), np.uint32(posteriors[row, 1]), posteriors[row, 2]
        counts[c] += weight
        for d in range(frames.shape[1]):
            offset = frames[t, d] - means[c, d]
            first[c, d] += weight * offset
            squares[c, d] += weight * offset * offset


@compiled
def _add_outer_products(
    frames: Floats,
    posteriors: Floats,
    order: np.ndarray,
    bounds: np.ndarray,
    means: Floats,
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


@compiled
def of_used_gaussians(frames: Floats, posteriors: Floats, count: int) -> tuple[np.ndarray, ...]:
    """Return those of the `count` Gaussians that have a posterior, their counts, and their sums of frames."""
    counts = np.zeros(count)
    for row in range(len(posteriors)):
        counts[np.uint32(posteriors[row, 1])] += posteriors[row, 2]
    used, places = np.flatnonzero(counts), np.zeros(count, np.uint32)
    for place in range(len(used)):
        places[used[place]] = place
    sums = np.zeros((len(used), frames.shape[1]))
    for row in range(len(posteriors)):
        t, c, weight = np.uint32(posteriors[row, 0]), np.uint32(posteriors[row, 1]), np.float64(posteriors[row, 2])
        if weight:
            for d in range(frames.shape[1]):
                sums[places[c], d] += weight * frames[t, d]
    return used.astype(np.uint32), counts[used].astype(np.float32), sums.astype(np.float32)


@compiled
def centre_into(out: Floats, used: np.ndarray, counts: Floats, sums: Floats, means: Floats) -> None:
    """Set out[used] = sums - counts * means[used]."""
    for place, c in enumerate(used):
        for d in range(sums.shape[1]):
            out[c, d] = sums[place, d] - counts[place] * means[c, d]
