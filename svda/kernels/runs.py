"""Loops over time for the speech detector. As numpy calls they are so many and so short that threads only queue."""

import numpy as np
from numpy.typing import NDArray

from svda.kernels.compiler import compiled


@compiled
def widen(marks: NDArray[np.bool_], reach: int) -> np.ndarray:
    """Also mark whatever is within `reach` of a mark."""
    wide, done = np.zeros(len(marks), np.bool_), 0
    for t in range(len(marks)):
        if marks[t]:
            wide[max(done, t - reach) : t + reach + 1] = True
            done = t + reach + 1
    return wide


@compiled
def runs_with(marks: NDArray[np.bool_], seeds: NDArray[np.bool_], least: int) -> np.ndarray:
    """Keep the runs of marks that hold at least `least` seeds."""
    kept, start, found = np.zeros(len(marks), np.bool_), 0, 0
    for t in range(len(marks) + 1):
        if t < len(marks) and marks[t]:
            found += seeds[t]
        else:
            kept[start:t] = found >= least
            start, found = t + 1, 0
    return kept


@compiled
def smoothed(rows: NDArray[np.float32], reach: int) -> np.ndarray:
    """Average each row with `reach` on either side. The first and the last row stand for those beyond them."""
    length, width = rows.shape
    means, share = np.zeros((length, width), np.float32), np.float32(1 / (2 * reach + 1))
    for t in range(length):
        for lag in range(-reach, reach + 1):
            source = rows[min(max(t + lag, 0), length - 1)]
            for d in range(width):
                means[t, d] += share * source[d]
    return means


@compiled
def opening(rows: NDArray[np.float32], span: int) -> np.ndarray:
    """Return the highest level that each column holds for the whole of some `span` rows around each row."""
    length, width = rows.shape
    # A sliding minimum and then a sliding maximum, each by doubling the span that a row covers.
    levels, spare = rows.ravel().copy(), np.empty(rows.size, np.float32)
    for rising in (False, True):
        covered = 1
        while covered < span:
            step = min(covered, span - covered)
            later, moved = levels[step * width :], spare[step * width :]
            if rising:
                for i in range(step * width):  # numba takes seconds to compile a copy from slice to slice
                    spare[i] = levels[i]
                for i in range(len(later)):
                    moved[i] = max(later[i], levels[i])
            else:
                spare[len(later) :] = -1e30  # a span that runs off the end holds nothing
                for i in range(len(later)):
                    spare[i] = min(levels[i], later[i])
            levels, spare, covered = spare, levels, covered + step
    return levels.reshape(length, width)
