"""Results as ranked tables with their notes, ready for any of the formats."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from svda.experiment import flaws
from svda.maths.bootstrap import FEWEST
from svda.maths.metrics import CostOptions
from svda.report.comparison import Comparison
from svda.report.results import Condition, Estimate, Result, paper_scale

SYNTHETIC = "SYNTHETIC voices: these results show that the recipe works, and say nothing about real speech."
FLATTERED = "*"  # beside a figure from flawed trials


class Cell(NamedTuple):
    text: str
    interval: str = ""
    is_clear: bool = False  # a difference whose interval excludes zero

    def __str__(self) -> str:
        return f"{self.text} {self.interval}".strip()


class Table(NamedTuple):
    title: str
    heads: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    words: int = 1  # columns of words, before those of figures


def headline(comparison: Comparison) -> str:
    return SYNTHETIC if comparison.is_synthetic else f"Results on {comparison.corpus}"


def legend(costs: CostOptions) -> str:
    return (
        "Brackets hold 95 % intervals from a bootstrap over speakers. "
        f"minDCF is normalised, so that deciding without the scores costs 1; {costs}."
    )


def groups(results: Sequence[Result]) -> list[list[Result]]:
    """Gather the results that are compared with each other."""
    found = defaultdict(list)
    for result in results:
        found[result.group].append(result)
    return list(found.values())


def ranked(comparison: Comparison, group: Sequence[Result], costs: CostOptions) -> Table:
    """One row for each system, best first."""
    group = sorted(group, key=lambda result: (result.eer.value, result.min_dcf.value))
    condition, compared = group[0].condition, [result for result in group if result.differences]
    mark = FLATTERED if condition.same_recording or condition.trained_on else ""
    steps = (100 / condition.targets, 1 / condition.targets)  # what one trial is worth
    words = {
        "System": [Cell(result.scoring.system) for result in group],
        "Scoring": [Cell(result.scoring.scoring) for result in group],
        "Dim": [Cell(result.scoring.dim) for result in group],
        "Cost": [Cell(result.scoring.cost if result.scoring.setting == "sweep" else "") for result in group],
    }
    figures = {
        "EER %": _figures([result.eer for result in group], steps[0], 2, mark=mark),
        "minDCF": _figures([result.min_dcf for result in group], steps[1], 3, mark=mark),
    }
    if comparison.is_papers:
        figures["On the paper's scale"] = [Cell(f"{paper_scale(r.min_dcf.value, costs):.4f}") for r in group]
    for place, name in enumerate(("EER", "minDCF") if compared else ()):
        cells = iter(_figures([r.differences[place] for r in compared], steps[place], 2 + place, sign="+"))
        figures[f"{name} - baseline"] = [next(cells) if r.differences else Cell("baseline") for r in group]
    words = {head: cells for head, cells in words.items() if any(cell.text for cell in cells)}
    columns = words | figures
    notes = [*_verdict(comparison.baseline, compared), *_cautions(group)]
    return Table(
        _title(comparison, group[0]), list(columns), list(map(list, zip(*columns.values()))), notes, len(words)
    )


def as_ratios(group: Sequence[Result]) -> Table:
    """How well calibrated scores serve as log-likelihood ratios."""
    rows = [[Cell(r.scoring.system), *(Cell(f"{value:.3f}") for value in r.quality[:4])] for r in group]
    heads = ["System", "Cllr", "minCllr", "actDCF 0.01", "minDCF 0.01"]
    return Table("The calibrated scores as log-likelihood ratios", heads, rows, [])


def pooled(comparison: Comparison, results: Sequence[Result], costs: CostOptions) -> Iterator[Table]:
    """Yield the tables of all genders together, each list's main one first."""
    for group in groups([result for result in results if result.condition.gender == "pooled"]):
        yield ranked(comparison, group, costs)
        if group[0].is_main and group[0].scoring.calibrated:
            yield as_ratios(group)


def caveat(condition: Condition) -> str:
    return ", and ".join(flaws.in_words(condition.same_recording, condition.trained_on))


def _title(comparison: Comparison, result: Result) -> str:
    scoring, condition = result.scoring, result.condition
    if result.is_main:
        counts = f"{condition.targets} targets, {condition.nontargets} nontargets, {condition.speakers} speakers"
        return f"{condition.trials}: {counts}" + " (as in the paper's Table 2)" * comparison.is_papers
    settings = {
        "configured": "",
        "no-reduction": "without dimension reduction" + " (as in the paper's Table 3)" * comparison.is_papers,
        "two-thirds": "two thirds of the dimensions, or as many as the speakers give LDA",
        "sweep": f"{scoring.dim} dimensions",
    }
    gender = "" if condition.gender == "pooled" else condition.gender
    duration = "" if scoring.duration == "full" else f"tests cut to {scoring.duration} s"
    return ", ".join(filter(None, (condition.trials, gender, duration, settings[scoring.setting])))


def _figures(estimates: Sequence[Estimate], step: float, most: int, sign: str = "", mark: str = "") -> list[Cell]:
    """Write a column with no digit finer than one trial, or than its narrowest interval supports."""
    widths = [estimate.interval.high - estimate.interval.low for estimate in estimates if estimate.interval]
    finest = max(step, min(filter(None, widths), default=0) / 50)
    digits = min(max(math.ceil(-math.log10(2 * finest)), most - 2), most)

    def written(value: float) -> str:
        return f"{value:{sign}z.{digits}f}"

    return [
        Cell(
            written(estimate.value) + mark,
            "[{}, {}]".format(*map(written, estimate.interval)) if estimate.interval else "",
            bool(sign) and estimate.is_clear,
        )
        for estimate in estimates
    ]


def _verdict(baseline: str, compared: Sequence[Result]) -> Iterator[str]:
    """Say which systems differ from the baseline."""
    if not compared or not compared[0].differences[0].interval:
        return
    if not any(difference.is_clear for result in compared for difference in result.differences):
        yield f"No system is distinguishable from {baseline}."
        return
    for place, name in enumerate(("EER", "minDCF")):
        clear = [result for result in compared if result.differences[place].is_clear]
        for way, sign in (("lower", -1), ("higher", 1)):
            if systems := [r.scoring.system for r in clear if r.differences[place].value * sign > 0]:
                yield f"Clearly {way} {name} than {baseline}: {', '.join(dict.fromkeys(systems))}."
    if len(compared) > 2:
        yield "By chance, up to 1 interval in 20 excludes zero."


def _cautions(group: Sequence[Result]) -> Iterator[str]:
    first = group[0]
    if flawed := caveat(first.condition):
        yield f"{FLATTERED} These figures are too good: {flawed}."
    if first.short_tests:
        yield f"{first.short_tests} tests are shorter than the cut, and were kept whole."
    rivals = [result for result in group if result.scoring.dim and result.differences]
    if first.is_main and sum(abs(result.differences[0].value) < 0.005 for result in rivals) > 1:
        yield "Projections that keep every dimension differ only by a rotation, and so score the same."
    if backwards := [r.scoring.system for r in group if r.is_main and r.eer.value > 60]:
        yield f"Worse than chance: {', '.join(backwards)}. High scores must mean one speaker, so negate distances."
    if first.is_main and (silent := max(result.without_speech for result in group)):
        yield f"{silent} trials have a side without speech. They count as rejected."
    if first.is_main and first.condition.speakers < FEWEST:
        yield f"There are no intervals, as fewer than {FEWEST} speakers have target trials."
