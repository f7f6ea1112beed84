"""The rows of results.tsv: error rates, and each system's paired difference from LDA."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.io.datadir import trial_lists
from svda.io.trials import Trials, read_scores, read_trials
from svda.maths.bootstrap import Bootstrap, Interval
from svda.maths.metrics import CostOptions, Roc, actual_dcf, cllr, eer, min_cllr, min_dcf, roc
from svda.options import spell
from svda.report.experiment import Experiment, Scoring

GENDERS = {"pooled": "", "male": "m", "female": "f"}


class Condition(NamedTuple):
    """A trial list, or its trials of one gender."""

    trials: str
    gender: str
    models: int
    speakers: int
    targets: int
    nontargets: int
    neutral: int


class Difference(NamedTuple):
    value: float
    interval: Interval | None


class LlrQuality(NamedTuple):
    """How well the scores serve as log-likelihood ratios. The costs are normalised, at P_target 0.01."""

    calibrated: bool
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
    eer: float
    min_dcf: float
    short_tests: int
    curve: Roc
    histogram: tuple[np.ndarray, ...]  # edges, and the densities of targets and nontargets
    replicates: np.ndarray
    eer_interval: Interval | None
    quality: LlrQuality
    from_lda: list[Difference] = field(default_factory=list)  # of the EER, then of minDCF

    @property
    def comparable(self) -> tuple[object, ...]:
        """What a result shares with the LDA result that it is compared with."""
        scoring = self.scoring
        return self.condition, scoring.duration, scoring.setting, scoring.dim if scoring.setting == "sweep" else ""


def measure(experiment: Experiment, costs: CostOptions) -> list[Result]:
    results = []
    for path in trial_lists(experiment.path / "data/test"):
        trials = read_trials(str(path))
        if len(trials.values):
            results += _measure_list(experiment, path, trials, costs)
    return results


def _measure_list(experiment: Experiment, path: Path, trials: Trials, costs: CostOptions) -> list[Result]:
    conditions, results = list(_conditions(experiment, path.name, trials)), []
    speech = np.array([experiment.test_speech.get(key, 0) for key in trials.test_keys])
    for scoring in progress.bar(list(experiment.scorings()), f"measuring {path.name}"):
        name = f"{scoring.folder}/{path.name}.{scoring.duration}"
        every = read_scores(str(experiment.path / name), trials)
        needed = 0 if scoring.duration == "full" else experiment.lineage.frames_in(float(scoring.duration))
        for condition, chosen, tests, bootstrap in conditions:
            scores, labels = every[chosen], bootstrap.is_target
            curve, replicates = roc(scores, labels), bootstrap.replicate(scores, costs)
            edges = np.histogram_bin_edges(scores, 80)
            histogram = (edges, *(np.histogram(scores[kind], edges, density=True)[0] for kind in (labels, ~labels)))
            rates = float(eer(curve)), float(min_dcf(curve, costs))
            short, interval = int(np.count_nonzero(speech[tests] < needed)), bootstrap.interval(replicates[0])
            calibrated, usual = experiment.options.calibrated and scoring.setting == "configured", CostOptions(0.01)
            decisions = (
                actual_dcf(scores, labels, usual),
                float(min_dcf(curve, usual)),
                actual_dcf(scores, labels, costs),
            )
            quality = LlrQuality(calibrated, cllr(scores, labels), min_cllr(curve), *decisions)
            results.append(
                Result(scoring, condition, name, *rates, short, curve, histogram, replicates, interval, quality)
            )

    bootstraps = {condition: bootstrap for condition, _, _, bootstrap in conditions}
    lda = {result.comparable: result for result in results if result.scoring.system.removeprefix("fused-") == "lda"}
    for result in results:
        if (base := lda.get(result.comparable, result)) is not result:
            intervals = map(bootstraps[result.condition].interval, result.replicates - base.replicates)
            result.from_lda = list(map(Difference, (result.eer - base.eer, result.min_dcf - base.min_dcf), intervals))
    # Pooled rows at the configured settings come first.
    return sorted(results, key=lambda r: (r.scoring.setting != "configured", list(GENDERS).index(r.condition.gender)))


def _conditions(
    experiment: Experiment, name: str, trials: Trials
) -> Iterator[tuple[Condition, np.ndarray, np.ndarray, Bootstrap]]:
    genders, speakers, neutral = experiment.genders(trials), experiment.speakers(trials), experiment.neutral(trials)
    for gender, letter in GENDERS.items():
        chosen = genders == letter if letter else np.ones(len(genders), bool)
        labels = trials.values[chosen]
        if labels.any() and not labels.all():
            bootstrap = Bootstrap.of(labels, speakers[chosen], experiment.options.replicates)
            counts = (
                len(np.unique(trials.models[chosen])),
                len(bootstrap.draws),
                labels.sum(),
                (~labels).sum(),
                neutral[chosen].sum(),
            )
            yield Condition(name, gender, *map(int, counts)), chosen, np.unique(trials.tests[chosen]), bootstrap


def paper_scale(normalised: float, costs: CostOptions) -> float:
    """The paper does not name its scale. Its figures fit 100 times the unnormalised cost, and no other usual one."""
    return 100 * normalised * costs.blind_cost


COLUMNS = (
    *("system", "duration", "eer", "min_dcf", "scores", "trials", "gender", "setting", "dim", "cost", "corpus"),
    *("min_dcf_paper", "eer_low", "eer_high", "eer_diff", "eer_diff_low", "eer_diff_high"),
    *("min_dcf_diff", "min_dcf_diff_low", "min_dcf_diff_high"),
    *LlrQuality._fields,
    *("targets", "nontargets", "speakers", "neutral_trials", "short_tests"),
)


def as_tsv(results: Sequence[Result], corpus: str, costs: CostOptions) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, COLUMNS, delimiter="\t", lineterminator="\n", extrasaction="ignore")
    writer.writeheader()
    for result in results:
        numbers = {"eer": result.eer, "min_dcf": result.min_dcf, "min_dcf_paper": paper_scale(result.min_dcf, costs)}
        numbers |= result.quality._asdict()
        numbers |= zip(("eer_low", "eer_high"), result.eer_interval or ())
        for name, (value, interval) in zip(("eer_diff", "min_dcf_diff"), result.from_lda):
            numbers |= zip((name, f"{name}_low", f"{name}_high"), (value, *(interval or ())))
        counts = {"neutral_trials": result.condition.neutral, "short_tests": result.short_tests}
        # A spreadsheet would run a name that starts like a formula.
        texts = {"scores": result.scores, "corpus": corpus.replace("\t", " ").lstrip("=+-@") or "user data"}
        rounded = {name: f"{value:.4f}" for name, value in numbers.items()}
        texts["calibrated"] = spell(result.quality.calibrated)
        writer.writerow(result.scoring._asdict() | result.condition._asdict() | counts | rounded | texts)
    return output.getvalue()
