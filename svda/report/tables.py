"""Results as ranked tables with their notes, ready for any of the formats."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from svda.maths.bootstrap import FEWEST
from svda.maths.metrics import NEGATE_DISTANCES, WORSE_THAN_CHANCE, Costs
from svda.options import spell
from svda.report import flaws
from svda.report.comparison import Comparison, Scoring
from svda.report.conditions import Condition
from svda.report.results import Estimate, Result, paper_scale

SYNTHETIC = "SYNTHETIC voices: these results show that the recipe works, and say nothing about real speech."
BY_CHANCE = "By chance, up to 1 interval in 20 excludes zero."
FLATTERED = "*"  # beside a figure from flawed trials


class Cell(NamedTuple):
    text: str
    interval: str = ""
    is_clear: bool = False  # a difference whose interval excludes zero
    is_detail: bool = False  # heads a row that belongs to the one above

    def __str__(self) -> str:
        return "  " * self.is_detail + f"{self.text} {self.interval}".strip()


class Table(NamedTuple):
    title: str
    heads: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    words: int = 1  # columns of words, before those of figures


def plain(title: str, heads: Sequence[str], rows: Sequence[Sequence[object]], notes: Sequence[str] = ()) -> Table:
    """A table without intervals. Columns with nothing in them are left out."""
    columns = {head: [Cell(str(cell)) for cell in cells] for head, *cells in zip(heads, *rows) if set(cells) != {""}}
    return Table(title, list(columns), rows_of(columns), list(notes))


def headline(comparison: Comparison) -> str:
    return SYNTHETIC if comparison.is_synthetic else f"Results on {comparison.corpus}"


def legend(costs: Costs) -> str:
    return (
        "Brackets hold 95 % intervals from a bootstrap over speakers. "
        f"minDCF is normalised, so that deciding without the scores costs 1; {costs}."
    ) + " C_primary is the mean minDCF at those priors." * costs.are_several


def cost_name(costs: Costs) -> str:
    return "C_primary" if costs.are_several else "minDCF"


def groups(results: Sequence[Result]) -> list[list[Result]]:
    """Gather the results that are compared with each other. Contrasts are among them if there is only one system."""
    found, shown = defaultdict(list), {r.scoring.system for r in results if r.is_main and not r.same_as}
    for result in results:
        if not result.scoring.is_contrast or shown == {result.scoring.system}:
            found[result.condition, result.scoring.group].append(result)
    return list(found.values())


def ranked(comparison: Comparison, group: Sequence[Result], costs: Costs) -> Table:
    """One row for each system, best first. A system's contrasts come after it."""
    shown = sorted((r for r in group if not r.same_as), key=lambda r: (r.scoring.is_contrast, r.eer, r.values[-1]))
    words = {
        "System": [Cell(result.scoring.system) for result in shown],
        "Scoring": [Cell(result.scoring.steps) for result in shown],
        "Dim": [Cell(result.scoring.dim) for result in shown],
        "Cost": [Cell(result.scoring.cost if result.scoring.setting == "sweep" else "") for result in shown],
    }
    words = {head: cells for head, cells in words.items() if any(cell.text for cell in cells)}
    columns = words | rate_columns(comparison, shown, costs)
    compared = [result for result in shown if result.baseline]
    for place, name in {0: "EER", -1: cost_name(costs)}.items() if compared else ():
        cells = iter(figures([r.differences[place] for r in compared], shown[0].condition, place, sign="+"))
        columns[f"{name} - baseline"] = [next(cells) if result.baseline else Cell("baseline") for result in shown]
    notes = [*verdict(compared, costs), *sameness(group), *_cautions(group)]
    notes += _about_list(comparison, group) if group[0].is_main else []
    return Table(_title(comparison, group[0]), list(columns), rows_of(columns), notes, len(words))


def rate_columns(comparison: Comparison, results: Sequence[Result], costs: Costs) -> dict[str, list[Cell]]:
    def column(place: int) -> list[Cell]:
        fewest = min((result.condition for result in results), key=lambda condition: condition.targets)
        cells = figures([result.rates[place] for result in results], fewest, place)
        return [cell._replace(text=cell.text + mark(result.condition)) for cell, result in zip(cells, results)]

    columns = {"EER %": column(0)}
    for place, prior in enumerate(costs.p_target if costs.are_several else (), start=1):
        columns[f"minDCF {spell(prior)}"] = [Cell(cell.text) for cell in column(place)]
    columns[cost_name(costs)] = column(-1)
    if comparison.is_papers:
        columns["On the paper's scale"] = [Cell(f"{paper_scale(result, costs):.4f}") for result in results]
    return columns


def rows_of(columns: Mapping[str, Sequence[Cell]]) -> list[list[Cell]]:
    return list(map(list, zip(*columns.values())))


def as_ratios(group: Sequence[Result], costs: Costs) -> Table:
    """How well calibrated scores serve as log-likelihood ratios."""
    heads = {"cllr": "Cllr", "min_cllr": "minCllr", "act_dcf_01": "actDCF 0.01", "min_dcf_01": "minDCF 0.01"}
    heads |= {"act_c_primary": "Actual C_primary"} if costs.are_several else {}
    rows = [
        [Cell(result.scoring.system), *(Cell(f"{getattr(result.quality, name):.3f}") for name in heads)]
        for result in group
        if result.scoring.calibrated and not result.same_as
    ]
    return Table("The calibrated scores as log-likelihood ratios", ["System", *heads.values()], rows, [])


def caveat(condition: Condition) -> str:
    return ", and ".join(flaws.in_words(condition.same_recording, condition.trained_on))


def mark(condition: Condition) -> str:
    return FLATTERED if caveat(condition) else ""


def describe_setting(comparison: Comparison, scoring: Scoring) -> str:
    return {
        "no-reduction": "without dimension reduction" + " (as in the paper's Table 3)" * comparison.is_papers,
        "two-thirds": "two thirds of the dimensions, or as many as the speakers give LDA",
        "sweep": f"{scoring.dim} dimensions",
    }.get(scoring.setting, "")


def describe_cut(scoring: Scoring) -> str:
    return "" if scoring.duration == "full" else f"tests cut to {scoring.duration} s"


def _title(comparison: Comparison, result: Result) -> str:
    scoring, condition = result.scoring, result.condition
    if result.is_main:
        counts = f"{condition.targets} targets, {condition.nontargets} nontargets, {condition.speakers} speakers"
        return f"{condition.trials}: {counts}"
    phrases = condition.trials, condition.part, describe_cut(scoring), describe_setting(comparison, scoring)
    return ", ".join(filter(None, phrases))


def figures(estimates: Sequence[Estimate], condition: Condition, place: int, sign: str = "") -> list[Cell]:
    """Write EERs (place 0) or costs with no digit finer than one trial, or than their narrowest interval supports."""
    step, most = (1 / condition.targets, 3) if place else (100 / condition.targets, 2)
    widths = [estimate.interval.high - estimate.interval.low for estimate in estimates if estimate.interval]
    finest = max(step, min(filter(None, widths), default=0) / 50)
    digits = min(max(math.ceil(-math.log10(2 * finest)), most - 1), most)

    def written(value: float) -> str:
        return f"{value:{sign}z.{digits}f}"

    return [
        Cell(
            written(estimate.value),
            "[{}, {}]".format(*map(written, estimate.interval)) if estimate.interval else "",
            bool(sign) and estimate.is_clear,
        )
        for estimate in estimates
    ]


def verdict(compared: Sequence[Result], costs: Costs) -> Iterator[str]:
    """Say which systems differ from the baseline, or which contrasts from their system."""
    if not compared or not compared[0].differences[0].interval or not (base := compared[0].baseline):
        return
    are_contrasts = compared[0].scoring.is_contrast
    baseline, *names = (f"'{r.scoring.steps}'" if are_contrasts else r.scoring.name for r in (base, *compared))
    if not any(result.differences[place].is_clear for result in compared for place in (0, -1)):
        yield f"No {'scoring' if are_contrasts else 'system'} is distinguishable from {baseline}."
        return
    for place, rate in {0: "EER", -1: cost_name(costs)}.items():
        differences = {name: result.differences[place] for name, result in zip(names, compared)}
        for way, sign in (("lower", -1), ("higher", 1)):
            if clear := [name for name, found in differences.items() if found.is_clear and found.value * sign > 0]:
                yield f"Clearly {way} {rate} than {baseline}: {', '.join(clear)}."
    if len(compared) > 2:
        yield BY_CHANCE


def sameness(results: Sequence[Result]) -> Iterator[str]:
    """One line stands for the systems that have another's scores, so that rounding is never shown as a finding."""
    for original in dict.fromkeys(result.same_as for result in results if result.same_as):
        copies = [result.scoring for result in results if result.same_as == original]
        names = ", ".join(dict.fromkeys(scoring.name for scoring in copies))
        why = " by construction" if all(scoring.dim for scoring in copies) else ""
        yield f"Equal to {original}{why}, and so not listed: {names}."


def _cautions(group: Sequence[Result]) -> Iterator[str]:
    first = group[0]
    if flawed := caveat(first.condition):
        yield f"{FLATTERED} These figures are too good: {flawed}."
    if first.short_tests:
        yield f"{first.short_tests} tests are shorter than the cut, and were kept whole."


def _about_list(comparison: Comparison, group: Sequence[Result]) -> Iterator[str]:
    listed = next(listed for listed in comparison.lists if listed.name == group[0].condition.trials)
    if backwards := [result.scoring.system for result in group if result.eer > WORSE_THAN_CHANCE]:
        yield f"Worse than chance: {', '.join(dict.fromkeys(backwards))}. {NEGATE_DISTANCES}"
    if silent := max(result.without_speech for result in group):
        yield f"{silent} trials have a side without speech. They count as rejected."
    if listed.trials.repeats:
        yield f"The list has {listed.trials.repeats} repeated trials. Each pair counts once."
    if group[0].condition.speakers < FEWEST:
        yield f"There are no intervals, as fewer than {FEWEST} speakers have target trials."
    yield from comparison.notes if listed is comparison.lists[0] else ()
