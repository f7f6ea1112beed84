"""Posterior-weighted sums of frames, taken about each Gaussian's mean."""

from typing import NamedTuple

import numpy as np

from svda.kernels import sums


class Moments(NamedTuple):
    counts: np.ndarray  # (C,)
    first: np.ndarray  # (C, F)
    second: np.ndarray  # (C, F, F), or (C, F) for the diagonal alone
    log_likelihood: np.ndarray  # (), so that it adds in place like the rest


def moments(frames: np.ndarray, posteriors: np.ndarray, means: np.ndarray, full: bool, score: float = 0) -> Moments:
    means = np.ascontiguousarray(means, np.float32)
    counts, first, squares = sums.about_means(frames, posteriors, means)
    second = sums.outer_products(frames, posteriors, means) if full else squares
    return Moments(counts, first, second, np.array(score, np.float64))
