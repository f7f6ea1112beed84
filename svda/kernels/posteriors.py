"""From each frame's chosen Gaussians to its posteriors."""

import numpy as np

from svda.kernels.compiler import Floats, compiled
from svda.kernels.selection import group_by_gaussian


def score_in_full(
    frames: np.ndarray, chosen: np.ndarray, means: np.ndarray, whiteners: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    """Return peaks[c] - |(frames[t] - means[c]) @ whiteners[c]|^2 / 2 for each c in chosen[t]."""
    scores = np.empty(chosen.shape, np.float32)
    _score_in_full(frames, *group_by_gaussian(chosen.ravel(), len(means)), means, whiteners, peaks, scores)
    return scores


@compiled
def _score_in_full(
    frames: Floats,
    order: np.ndarray,
    bounds: np.ndarray,
    means: Floats,
    whiteners: Floats,
    peaks: Floats,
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
def normalise(chosen: np.ndarray, scores: Floats, min_post: float) -> tuple[np.ndarray, float]:
    """Return the softmax of each frame's scores, pruned and rescaled, and the frames' total log-likelihood."""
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
            posteriors[rows, 0], posteriors[rows, 1], posteriors[rows, 2] = t, chosen[t, i], odds[i]
            rows += odds[i] >= least
        for row in range(start, rows):
            kept += posteriors[row, 2]
        for row in range(start, rows):
            posteriors[row, 2] /= kept
    return posteriors[:rows], log_likelihood
