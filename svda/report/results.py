"""Measuring a comparison: error rates, and each system's paired difference from the baseline."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.io.trials.lists import read_scores
from svda.maths.bootstrap import Bootstrap, Interval
from svda.maths.metrics import CostOptions, Costs, Roc, actual_dcf, cllr, error_rates, min_cllr, min_dcf, roc
from svda.maths.scoring import NO_SPEECH
from svda.report.comparison import Comparison, ReportOptions, Scoring, TrialList
from svda.report.conditions import Condition, check_columns, divide


class Estimate(NamedTuple):
    value: float
    interval: Interval | None

    @property
    def is_clear(self) -> bool:
        """For a difference: whether it is distinguishable from zero."""
        return bool(self.interval and self.interval.excludes_zero)


class LlrQuality(NamedTuple):
    """How well the scores serve as log-likelihood ratios. The costs are normalised."""

    cllr: float
    min_cllr: float
    act_dcf_01: float  # at P_target 0.01
    min_dcf_01: float
    act_dcf: float  # at the first configured prior
    act_c_primary: float  # the mean over them all


@dataclass
class Result:
    scoring: Scoring
    condition: Condition
    scores: str
    values: np.ndarray  # the EER and then the costs, as `error_rates` gives them; systems are judged by the last
    replicates: np.ndarray  # the same, under each of the bootstrap's draws
    bootstrap: Bootstrap
    quality: LlrQuality
    without_speech: int  # trials
    short_tests: int
    curve: Roc
    histogram: tuple[np.ndarray, ...]  # edges, and the densities of targets and nontargets
    same_as: str  # another system whose scores these are, but for rounding
    baseline: "Result | None" = None

    @property
    def eer(self) -> float:
        return float(self.values[0])

    @property
    def rates(self) -> list[Estimate]:
        return self._estimates(self.values, self.replicates)

    @property
    def differences(self) -> list[Estimate]:
        base = self.baseline
        return self._estimates(self.values - base.values, self.replicates - base.replicates) if base else []

    def gains_over(self, other: "Result") -> list[Estimate]:
        """Return the share of the other's rates that this saves, in percent. A rate counts as one trial at least."""
        least = np.full(len(self.values), 1 / self.condition.targets)
        least[0] *= 100
        return self._estimates(
            100 * (other.values - self.values) / np.maximum(other.values, least),
            100 * (other.replicates - self.replicates) / np.maximum(other.replicates, least[:, None]),
        )

    @property
    def is_main(self) -> bool:
        return (self.condition.part, self.scoring.duration, self.scoring.setting) == ("", "full", "configured")

    def _estimates(self, values: np.ndarray, replicates: np.ndarray) -> list[Estimate]:
        return list(map(Estimate, values.tolist(), map(self.bootstrap.interval, replicates)))


def measure(comparison: Comparison, options: ReportOptions) -> list[Result]:
    """Return the results with the recommended system's first."""
    check_columns(comparison.lists, options.by)
    results = [result for listed in comparison.lists for result in _measure_list(comparison, listed, options)]
    main = [r for r in results if r.is_main and r.condition == results[0].condition and r.baseline and not r.same_as]
    better = [result for result in main if result.differences[0].is_clear and result.differences[0].value < 0]
    if comparison.recommends and better:
        best = min(better, key=lambda result: result.eer)
        results.sort(key=lambda result: result is not best)
    return results


def _measure_list(comparison: Comparison, listed: TrialList, options: ReportOptions) -> list[Result]:
    conditions = [
        (condition, chosen, Bootstrap.of(listed.trials.values[chosen], listed.people[chosen], options.replicates))
        for condition, chosen in divide(listed, options.by)
    ]
    results = []
    for scoring, every, same_as in _read_all(listed, comparison.baseline):
        is_short = listed.is_short(scoring.duration)
        for condition, chosen, bootstrap in conditions[:1] if scoring.is_contrast else conditions:
            scores, labels = every[chosen], bootstrap.is_target
            curve = roc(scores, labels)
            results.append(
                Result(
                    scoring,
                    condition,
                    scores=os.path.relpath(listed.scores[scoring], comparison.folder),
                    values=error_rates(curve, options.points),
                    replicates=bootstrap.replicate(scores, *options.points),
                    bootstrap=bootstrap,
                    quality=_quality(scores, labels, curve, options),
                    without_speech=int(np.count_nonzero(scores == NO_SPEECH)),
                    short_tests=int(is_short[np.unique(listed.trials.tests[chosen])].sum()) if is_short.any() else 0,
                    curve=curve,
                    histogram=_histogram(scores[scores != NO_SPEECH], labels[scores != NO_SPEECH]),
                    same_as=same_as,
                )
            )

    plain = {(r.scoring.system, r.condition, r.scoring.group): r for r in results if not r.scoring.is_contrast}
    for result in results:
        system = result.scoring.system if result.scoring.is_contrast else comparison.baseline
        if (base := plain.get((system, result.condition, result.scoring.group))) is not result:
            result.baseline = base
    # The whole list at the configured settings comes first.
    parts, scorings = [condition for condition, _, _ in conditions], list(listed.scores)
    durations = list(dict.fromkeys(scoring.duration for scoring in scorings))
    results.sort(key=lambda result: (durations.index(result.scoring.duration), scorings.index(result.scoring)))
    return sorted(results, key=lambda result: (result.scoring.setting != "configured", parts.index(result.condition)))


def _read_all(listed: TrialList, baseline: str) -> Iterator[tuple[Scoring, np.ndarray, str]]:
    """Yield each scoring with its scores, and the name of any rival that has the same ones."""
    rivals: dict[Scoring, np.ndarray] = {}
    order = sorted(listed.scores, key=lambda scoring: (scoring.group, scoring.system != baseline))
    for scoring in progress.bar(order, f"measuring {listed.name}"):
        scores, same_as = read_scores(str(listed.scores[scoring]), listed.trials), ""
        if not scoring.is_contrast:
            rivals = {rival: theirs for rival, theirs in rivals.items() if rival.group == scoring.group}
            same_as = next((rival.name for rival, theirs in rivals.items() if _are_the_same(scores, theirs)), "")
            rivals |= {} if same_as else {scoring: scores}
        yield scoring, scores, same_as


def _are_the_same(scores: np.ndarray, others: np.ndarray) -> bool:
    """Whether no trial differs by more than the rounding of models that are stored in single precision."""
    spoken = scores[scores != NO_SPEECH]
    low, high = np.quantile(spoken, [0.25, 0.75]) if len(spoken) else (0, 0)
    return bool(np.abs(scores - others).max() <= 0.01 * (high - low))


def _quality(scores: np.ndarray, labels: np.ndarray, curve: Roc, costs: Costs) -> LlrQuality:
    usual, actual = CostOptions(0.01), [actual_dcf(scores, labels, point) for point in costs.points]
    decisions = actual_dcf(scores, labels, usual), float(min_dcf(curve, usual)), actual[0], float(np.mean(actual))
    return LlrQuality(cllr(scores, labels), min_cllr(curve), *decisions)


def _histogram(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    edges = np.histogram_bin_edges(scores, 80)
    return edges, *(np.histogram(scores[kind], edges)[0] / max(1, kind.sum()) for kind in (labels, ~labels))


def paper_scale(result: Result, costs: Costs) -> float:
    """The paper does not name its scale. Its figures fit 100 times the unnormalised cost, and no other usual one."""
    return 100 * result.values[1] * costs.points[0].blind_cost
