"""A Gaussian mixture, and the alignment of frames to its components.

Posteriors are sparse: a (K, 3) float32 array whose rows are (frame, Gaussian, weight), in frame order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svda.maths import cores
from svda.maths.cores import compiled
from svda.options import Options, option

LANES = 64  # Gaussians are scanned as rows of this many
NEVER = -1e30  # the score of a place that holds no Gaussian


@dataclass(frozen=True)
class AlignOptions(Options):
    num_gselect: int = option(20, "Gaussians scored in full per frame, chosen by their diagonals", at_least=1)
    min_post: float = option(0.025, "Posteriors under this are dropped and the rest rescaled", at_least=0, below=1)
    posterior_scale: float = option(
        1.0, "Each frame's weight; under 1 allows for frames not being independent", above=0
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
        chosen, scores = select_gaussians(gmm, frames[block], min(options.num_gselect, len(gmm.weights)))
        if gmm.is_full:
            order, bounds = group_by_gaussian(chosen.ravel(), len(gmm.weights))
            _score_in_full(frames[block], order, bounds, *gmm.full_terms, scores)
        posteriors, part = _normalise(chosen, scores, options.min_post, block.start)
        posteriors[:, 2] *= options.posterior_scale
        parts.append(posteriors)
        log_likelihood += part
    return np.concatenate(parts), log_likelihood


def select_gaussians(gmm: Gmm, frames: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's `count` likeliest diagonalised components, and their log-likelihoods."""
    terms, size = gmm.diagonal_terms, frames.shape[1]
    chosen, best = np.empty((len(frames), count), np.int32), np.empty((len(frames), count), np.float32)
    step = 512
    powers, scores = np.ones((step, len(terms)), np.float32), np.empty((step, terms.shape[1]), np.float32)
    for block in cores.slices(len(frames), step):
        rows = block.stop - block.start
        powers[:rows, :size] = frames[block]
        np.square(frames[block], out=powers[:rows, size:-1])
        np.matmul(powers[:rows], terms, out=scores[:rows])
        _keep_best(scores[:rows].reshape(rows, -1, LANES), chosen[block], best[block])
    return chosen, best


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
