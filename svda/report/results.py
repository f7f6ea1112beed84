"""Measuring a comparison: error rates, and each system's paired difference from the baseline."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.io.trials.lists import read_scores
from svda.maths.bootstrap import Bootstrap, Interval
from svda.maths.metrics import CostOptions, Roc, actual_dcf, cllr, eer, min_cllr, min_dcf, roc
from svda.maths.scoring import NO_SPEECH
from svda.report.comparison import Comparison, ReportOptions, Scoring, TrialList

GENDERS = {"pooled": "", "male": "m", "female": "f"}


class Condition(NamedTuple):
    """A trial list, or its trials of one gender."""

    trials: str
    gender: str
    models: int
    speakers: int
    targets: int
    nontargets: int
    same_recording: int
    trained_on: int


class Estimate(NamedTuple):
    value: float
    interval: Interval | None

    @property
    def is_clear(self) -> bool:
        """For a difference: whether it is distinguishable from zero."""
        return bool(self.interval and self.interval.excludes_zero)


class LlrQuality(NamedTuple):
    """How well the scores serve as log-likelihood ratios. The costs are normalised, at P_target 0.01."""

    cllr: float
    min_cllr: float
    act_dcf_01: float
    min_dcf_01: float
    act_dcf: float  # at the configured costs


@dataclass
class Result:
    scoring: Scoring
    condition: Condition
    scores: str
    eer: Estimate
    min_dcf: Estimate
    quality: LlrQuality
    without_speech: int  # trials
    short_tests: int
    curve: Roc
    histogram: tuple[np.ndarray, ...]  # edges, and the densities of targets and nontargets
    replicates: np.ndarray
    differences: tuple[Estimate, ...] = ()  # from the baseline: of the EER, then of minDCF

    @property
    def group(self) -> tuple[Condition, str, str, str]:
        """What a result shares with those that it is compared with."""
        scoring = self.scoring
        return self.condition, scoring.duration, scoring.setting, scoring.dim if scoring.setting == "sweep" else ""

    @property
    def is_main(self) -> bool:
        return (self.condition.gender, self.scoring.duration, self.scoring.setting) == ("pooled", "full", "configured")


def measure(comparison: Comparison, options: ReportOptions) -> list[Result]:
    """Return the results with the recommended system's first."""
    results = [result for listed in comparison.lists for result in _measure_list(comparison, listed, options)]
    main = [result for result in results if result.is_main and result.condition == results[0].condition]
    better = [r for r in main if r.differences and r.differences[0].is_clear and r.differences[0].value < 0]
    if comparison.recommends and better:
        best = min(better, key=lambda result: result.eer.value)
        results.sort(key=lambda result: result is not best)
    return results


def _measure_list(comparison: Comparison, listed: TrialList, options: ReportOptions) -> list[Result]:
    conditions, results = list(_conditions(listed, options.replicates)), []
    for scoring, path in progress.bar(list(listed.scores.items()), f"measuring {listed.name}"):
        every, is_short = read_scores(str(path), listed.trials), listed.is_short(scoring.duration)
        for condition, chosen, bootstrap in conditions:
            scores, labels = every[chosen], bootstrap.is_target
            curve, replicates = roc(scores, labels), bootstrap.replicate(scores, options)
            results.append(
                Result(
                    scoring,
                    condition,
                    scores=os.path.relpath(path, comparison.folder),
                    eer=Estimate(float(eer(curve)), bootstrap.interval(replicates[0])),
                    min_dcf=Estimate(float(min_dcf(curve, options)), bootstrap.interval(replicates[1])),
                    quality=_quality(scores, labels, curve, options),
                    without_speech=int(np.count_nonzero(scores == NO_SPEECH)),
                    short_tests=int(is_short[np.unique(listed.trials.tests[chosen])].sum()) if is_short.any() else 0,
                    curve=curve,
                    histogram=_histogram(scores[scores != NO_SPEECH], labels[scores != NO_SPEECH]),
                    replicates=replicates,
                )
            )

    bootstraps = {condition: bootstrap for condition, _, bootstrap in conditions}
    baselines = {result.group: result for result in results if result.scoring.system == comparison.baseline}
    for result in results:
        if (base := baselines.get(result.group, result)) is not result:
            values = result.eer.value - base.eer.value, result.min_dcf.value - base.min_dcf.value
            intervals = map(bootstraps[result.condition].interval, result.replicates - base.replicates)
            result.differences = tuple(map(Estimate, values, intervals))
    # Pooled rows at the configured settings come first.
    return sorted(results, key=lambda r: (r.scoring.setting != "configured", list(GENDERS).index(r.condition.gender)))


def _conditions(listed: TrialList, replicates: int) -> Iterator[tuple[Condition, np.ndarray, Bootstrap]]:
    trials = listed.trials
    for gender, letter in GENDERS.items():
        chosen = listed.genders == letter if letter else np.ones(len(listed.genders), bool)
        labels = trials.values[chosen]
        if labels.any() and not labels.all():
            bootstrap = Bootstrap.of(labels, listed.people[chosen], replicates)
            speakers = np.unique(listed.people[chosen][labels])  # any other could be one of these by another name
            counts = (len(np.unique(trials.models[chosen])), len(speakers), labels.sum(), (~labels).sum())
            flawed = (marks[chosen].sum() for marks in listed.flaws)
            yield Condition(listed.name, gender, *map(int, (*counts, *flawed))), chosen, bootstrap


def _quality(scores: np.ndarray, labels: np.ndarray, curve: Roc, costs: CostOptions) -> LlrQuality:
    usual = CostOptions(0.01)
    decisions = actual_dcf(scores, labels, usual), float(min_dcf(curve, usual)), actual_dcf(scores, labels, costs)
    return LlrQuality(cllr(scores, labels), min_cllr(curve), *decisions)


def _histogram(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    edges = np.histogram_bin_edges(scores, 80)
    return edges, *(np.histogram(scores[kind], edges)[0] / max(1, kind.sum()) for kind in (labels, ~labels))


def paper_scale(normalised: float, costs: CostOptions) -> float:
    """The paper does not name its scale. Its figures fit 100 times the unnormalised cost, and no other usual one."""
    return 100 * normalised * costs.blind_cost
