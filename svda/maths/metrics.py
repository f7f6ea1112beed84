"""Error rates. A threshold never falls between equal scores, so ties and line order cannot matter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.kernels import cores
from svda.maths.scoring import NO_SPEECH
from svda.options import Options, option, spell

WORSE_THAN_CHANCE = 60  # an EER above this comes from scores that run the wrong way
NEGATE_DISTANCES = "High scores must mean one speaker, so negate distances."


@dataclass(frozen=True)
class CostOptions(Options):
    """One operating point."""

    p_target: float = option(0.001, "Prior probability of a target trial", above=0, below=1)
    c_miss: float = option(1.0, "Cost of a miss", above=0)
    c_fa: float = option(1.0, "Cost of a false alarm", above=0)

    @property
    def weights(self) -> tuple[float, float]:
        return self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)

    @property
    def threshold(self) -> float:
        """The log-likelihood ratio above which accepting costs less than rejecting."""
        return float(np.log(self.weights[1] / self.weights[0]))

    @property
    def blind_cost(self) -> float:
        """The cost of the better of always accepting and always rejecting, which the normalised scale calls 1."""
        return min(self.weights)


@dataclass(frozen=True)
class Costs(Options):
    """The operating points of an evaluation."""

    p_target: tuple[float, ...] = option(
        (0.001,), "Prior probability of a target trial; with several, their mean cost is C_primary", above=0, below=1
    )
    c_miss: float = option(1.0, "Cost of a miss", above=0)
    c_fa: float = option(1.0, "Cost of a false alarm", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.p_target:
            raise InputError("--p-target= names no prior. Give one, or several such as 0.01,0.005.")

    def __str__(self) -> str:
        return f"P_target {' and '.join(map(spell, self.p_target))}, C_miss {self.c_miss:g}, C_fa {self.c_fa:g}"

    @property
    def points(self) -> list[CostOptions]:
        return [CostOptions(prior, self.c_miss, self.c_fa) for prior in self.p_target]

    @property
    def are_several(self) -> bool:
        return len(self.p_target) > 1

    @property
    def names(self) -> list[str]:
        """What programs call the least cost at each point, and then their mean if there are several."""
        return [*(f"min_dcf_at_{spell(p)}" for p in self.p_target), "c_primary"] if self.are_several else ["min_dcf"]


class Roc(NamedTuple):
    """Error rates from accepting everything to rejecting everything. A second axis holds several curves."""

    misses: np.ndarray
    false_alarms: np.ndarray


def corners(targets: np.ndarray, nontargets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how many of the sorted targets and nontargets are rejected at each corner of the ROC."""
    levels = np.unique(min(targets, nontargets, key=len))
    cuts = np.concatenate(([-np.inf], np.column_stack((levels, np.nextafter(levels, np.inf))).ravel(), [np.inf]))
    counts = np.array([np.searchsorted(targets, cuts), np.searchsorted(nontargets, cuts)])
    counts = counts[:, np.concatenate(([True], np.diff(counts).any(axis=0)))]
    straight = np.concatenate(([False], (counts[:, :-2] == counts[:, 2:]).any(axis=0), [False]))
    return counts[0, ~straight], counts[1, ~straight]


def roc(scores: np.ndarray, is_target: np.ndarray) -> Roc:
    missed, rejected = corners(*cores.imap(lambda kind: np.sort(scores[kind]), (is_target, ~is_target)))
    return Roc(missed / missed[-1], 1 - rejected / rejected[-1])


def eer(curve: Roc) -> np.ndarray:
    """Return the percentage at which the ROC, drawn with straight lines, has as many misses as false alarms."""
    after = np.count_nonzero(curve.misses < curve.false_alarms, axis=0)
    miss, alarm = (np.take_along_axis(rates, np.array([after - 1, after]), axis=0) for rates in curve)
    gap = alarm - miss
    return 100 * (miss[0] + (miss[1] - miss[0]) * gap[0] / (gap[0] - gap[1]))


def actual_dcf(llrs: np.ndarray, is_target: np.ndarray, options: CostOptions) -> float:
    """Return the normalised cost of the decisions that the scores imply, taken as log-likelihood ratios."""
    accepted = llrs > options.threshold
    return float(
        np.dot(options.weights, (np.mean(~accepted[is_target]), np.mean(accepted[~is_target]))) / options.blind_cost
    )


def cllr(llrs: np.ndarray, is_target: np.ndarray) -> float:
    """Return the cost of the log-likelihood ratios, in bits. Saying 0 to every trial costs 1.

    A trial without speech says nothing, and costs the same.
    """
    llrs = np.where(llrs == NO_SPEECH, 0, llrs)
    return float((np.logaddexp(0, -llrs[is_target]).mean() + np.logaddexp(0, llrs[~is_target]).mean()) / np.log(4))


def min_cllr(curve: Roc) -> float:
    """Return the Cllr after the best calibration that keeps the scores' order."""
    from scipy.optimize import isotonic_regression
    from scipy.special import xlogy

    targets, nontargets = np.diff(curve.misses), -np.diff(curve.false_alarms)
    posteriors = isotonic_regression(targets / (targets + nontargets), weights=targets + nontargets).x
    return float(abs(xlogy(targets, posteriors).sum() + xlogy(nontargets, 1 - posteriors).sum()) / np.log(4))


def min_dcf(curve: Roc, options: CostOptions) -> np.ndarray:
    """Return the least detection cost, normalised."""
    miss, false_alarm = options.weights
    return (miss * curve.misses + false_alarm * curve.false_alarms).min(axis=0) / options.blind_cost


def error_rates(curve: Roc, points: Sequence[CostOptions]) -> np.ndarray:
    """Return the EER, the least cost at each point, and the mean of those costs if there are several."""
    costs = [min_dcf(curve, point) for point in points]
    return np.array([eer(curve), *costs, *[np.mean(costs, axis=0)] * (len(costs) > 1)], np.float64)
