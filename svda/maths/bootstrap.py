"""Confidence intervals from a bootstrap over speakers.

Trials are far from independent: one odd voice spoils hundreds. So whole speakers are drawn again. A target trial
counts once for each draw of its speaker, and a nontarget once for each pairing of the draws of its two.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.kernels import cores
from svda.kernels.compiler import compiled
from svda.maths.metrics import CostOptions, Roc, corners, error_rates

FEWEST = 8  # speakers with target trials; fewer give no interval


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Bootstrap:
    """One set of draws for one trial list. Using it for every system is what pairs their differences."""

    is_target: np.ndarray  # (N,)
    speakers: np.ndarray  # (N, 2)
    draws: np.ndarray  # (S, B) how often each speaker is drawn
    tail: float  # the share of replicates left out at each end of a 95 % interval

    @staticmethod
    def of(is_target: np.ndarray, speakers: np.ndarray, replicates: int, seed: int = 0) -> "Bootstrap":
        from scipy.special import ndtr, stdtrit

        present, renumbered = np.unique(speakers, return_inverse=True)
        size, informative = len(present), len(np.unique(speakers[is_target]))
        if informative < FEWEST:
            replicates, informative = 0, FEWEST
        draws = np.random.default_rng(seed).multinomial(size, np.full(size, 1 / size), replicates)
        # Plain percentiles are too narrow for few speakers; this widens them as Student's t does.
        tail = ndtr(np.sqrt(informative / (informative - 1)) * stdtrit(informative - 1, 0.025))
        return Bootstrap(is_target, renumbered.astype(np.int32), draws.T.astype(np.float32), float(tail))

    def replicate(self, scores: np.ndarray, *points: CostOptions) -> np.ndarray:
        """Return `error_rates` with a column for each draw."""
        orders = [np.flatnonzero(kind)[np.argsort(scores[kind])] for kind in (self.is_target, ~self.is_target)]
        stops = corners(*(scores[order] for order in orders))
        pairs = [self.speakers[order] for order in orders]

        def measure(part: slice) -> np.ndarray:
            draws = np.ascontiguousarray(self.draws[:, part])
            missed, rejected = (_shares(sides, draws, stop) for sides, stop in zip(pairs, stops))
            with np.errstate(invalid="ignore"):
                values = error_rates(Roc(missed, 1 - rejected), points)
            return np.where((missed[-1] > 0) & (rejected[-1] > 0), values, np.nan)

        return np.hstack([*cores.imap(measure, cores.slices(self.draws.shape[1], 64))] or [measure(slice(0))])

    def interval(self, replicates: np.ndarray) -> Interval | None:
        usable = replicates[np.isfinite(replicates)]
        return Interval(*np.quantile(usable, [self.tail, 1 - self.tail]).tolist()) if len(usable) else None


@compiled
def _shares(speakers: np.ndarray, draws: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the weighted share of the trials that lie before each stop, for all draws at once."""
    width = draws.shape[1]
    shares, running, trial = np.empty((len(stops), width), np.float32), np.zeros(width), 0
    for row in range(len(stops)):
        while trial < stops[row]:
            first, second = draws[speakers[trial, 0]], draws[speakers[trial, 1]]
            same = speakers[trial, 0] == speakers[trial, 1]
            for b in range(width):
                running[b] += first[b] if same else first[b] * second[b]
            trial += 1
        for b in range(width):
            shares[row, b] = running[b]
    whole = np.maximum(shares[-1], np.float32(1))
    for row in range(len(stops)):
        for b in range(width):
            shares[row, b] /= whole[b]
    return shares
