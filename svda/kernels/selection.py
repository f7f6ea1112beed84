"""Choosing each frame's likeliest diagonal Gaussians. `terms` takes a row (x, x^2, 1) to their log-likelihoods."""

from typing import NamedTuple

import numpy as np

from svda.kernels import cores
from svda.kernels.compiler import compiled

LANES = 64  # Gaussians are scanned as rows of this many
GROUP = LANES // 2  # Gaussians in a group, for the search in two levels
NEVER = -1e30  # the score of a place that holds no Gaussian


class Groups(NamedTuple):
    members: np.ndarray  # (G, GROUP); the last is filled up with a place that holds no Gaussian
    terms: np.ndarray  # of one Gaussian that stands for each group
    member_terms: np.ndarray  # (G, 2 F + 1, GROUP)


def select(terms: np.ndarray, frames: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's `count` likeliest Gaussians, and their log-likelihoods."""
    chosen, best = np.empty((len(frames), count), np.int32), np.empty((len(frames), count), np.float32)
    scores = np.empty((512, terms.shape[1]), np.float32)
    for block in cores.slices(len(frames), len(scores)):
        rows = block.stop - block.start
        np.matmul(_powers(frames[block]), terms, out=scores[:rows])
        _keep_best(scores[:rows].reshape(rows, -1, LANES), chosen[block], best[block])
    return chosen, best


def select_in_groups(groups: Groups, frames: np.ndarray, count: int, searched: int) -> tuple[np.ndarray, np.ndarray]:
    """The same, looking only inside each frame's `searched` likeliest groups, which is an even number."""
    places, best = np.empty((len(frames), count), np.int32), np.empty((len(frames), count), np.float32)
    shortlist, _ = select(groups.terms, frames, searched)
    scores = np.empty((1024 * searched, GROUP), np.float32)
    for block in cores.slices(len(frames), 1024):
        order, bounds = group_by_gaussian(shortlist[block].ravel(), len(groups.members))
        _score_members(_powers(frames[block]), order, bounds, groups.member_terms, scores)
        _keep_best(scores[: len(order)].reshape(block.stop - block.start, -1, LANES), places[block], best[block])
    return groups.members[np.take_along_axis(shortlist, places // GROUP, axis=1), places % GROUP], best


def neighbours_together(points: np.ndarray) -> np.ndarray:
    """Return an order in which each run of GROUP points is compact, by halving them again and again."""
    if len(points) <= GROUP:
        return np.arange(len(points))
    centred, cut = points - points.mean(axis=0), max(1, len(points) // GROUP // 2) * GROUP
    direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    for _ in range(8):
        near, far = np.split(np.argsort(centred @ direction), [cut])
        direction = centred[far].mean(axis=0) - centred[near].mean(axis=0)
    return np.concatenate([side[neighbours_together(points[side])] for side in (near, far)])


def _powers(frames: np.ndarray) -> np.ndarray:
    size = frames.shape[1]
    powers = np.empty((len(frames), 2 * size + 1), np.float32)
    powers[:, :size], powers[:, -1] = frames, 1
    np.square(frames, out=powers[:, size:-1])
    return powers


@compiled
def _score_members(
    powers: np.ndarray, order: np.ndarray, bounds: np.ndarray, terms: np.ndarray, scores: np.ndarray
) -> None:
    size, per_frame, run = powers.shape[1], len(order) // len(powers), 128
    gathered, product = np.empty((run, size), np.float32), np.empty((run, GROUP), np.float32)
    for group in range(len(terms)):
        for start in range(bounds[group], bounds[group + 1], run):
            places = order[start : min(start + run, bounds[group + 1])]
            for row in range(len(places)):
                source = powers[places[row] // per_frame]
                for d in range(size):
                    gathered[row, d] = source[d]
            np.dot(gathered[: len(places)], terms[group], product[: len(places)])
            for row in range(len(places)):
                for member in range(GROUP):
                    scores[places[row], member] = product[row, member]


@compiled
def _keep_best(scores: np.ndarray, chosen: np.ndarray, best: np.ndarray) -> None:
    """Find the n best without sorting: the nth best lane maximum is a floor that few other scores pass."""
    length, rows, _ = scores.shape
    wanted = chosen.shape[1]
    peaks, ranks, lanes = np.empty(LANES, np.float32), np.empty(LANES, np.int32), np.empty(LANES + 1, np.uint32)
    values, places = np.empty(rows * LANES + 1, np.float32), np.empty(rows * LANES + 1, np.int32)
    for t in range(length):
        for lane in range(LANES):
            peaks[lane], ranks[lane] = NEVER, 0
        for row in range(rows):
            for lane in range(LANES):
                peaks[lane] = max(peaks[lane], scores[t, row, lane])
        for other in range(LANES):
            peak = peaks[other]
            for lane in range(LANES):
                ranks[lane] += np.int32(peak > peaks[lane])
        floor, good = np.float32(-NEVER), np.uint64(0)
        for lane in range(LANES):
            lanes[good] = lane
            good += np.uint64(ranks[lane] < wanted)
        for i in range(good):
            floor = min(floor, peaks[lanes[i]])
        if wanted > LANES:
            floor = np.float32(NEVER)
        found = np.uint64(0)
        for i in range(good):
            for row in range(rows):
                value = scores[t, row, lanes[i]]
                values[found], places[found] = value, row * LANES + lanes[i]
                found += np.uint64(value >= floor)
        for last in range(np.int64(found) - 1, wanted - 1, -1):
            worst, lowest = 0, values[0]
            for i in range(last + 1):
                worst, lowest = (i, values[i]) if values[i] < lowest else (worst, lowest)
            values[worst], places[worst] = values[last], places[last]
        for i in range(wanted):
            chosen[t, i], best[t, i] = (places[i], values[i]) if i < found else (0, np.float32(NEVER))


@compiled
def group_by_gaussian(gaussians: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: order[bounds[c] : bounds[c + 1]] are the places that hold Gaussian c."""
    bounds, order = np.zeros(count + 2, np.int64), np.empty(len(gaussians), np.uint32)
    for c in gaussians:
        bounds[c + 2] += 1
    for c in range(count):
        bounds[c + 2] += bounds[c + 1]
    for place in range(len(gaussians)):
        order[bounds[gaussians[place] + 1]] = place
        bounds[gaussians[place] + 1] += 1
    return order, bounds[:-1]
