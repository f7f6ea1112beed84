"""The tables that the terminal, Markdown, LaTeX and the top of the page all show.

Each list's ranked table comes first. Other conditions are laid out like the paper's Table 2: conditions down, and
methods across.
"""

import re
from collections.abc import Iterator, Sequence

from svda.maths.bootstrap import FEWEST
from svda.maths.metrics import Costs
from svda.report import tables
from svda.report.comparison import Comparison
from svda.report.conditions import columns_of, is_gender
from svda.report.results import Estimate, Result, paper_scale
from svda.report.tables import FLATTERED, Cell, Table

Grid = dict[str, dict[str, Result]]  # by condition, and then by system
_CONTRASTS = {
    "raw": "no as-norm",
    "as-norm": "with as-norm",
    "unadapted": "not adapted",
    "uncalibrated": "not calibrated",
}


def of_lists(comparison: Comparison, results: Sequence[Result], costs: Costs) -> Iterator[list[Table]]:
    """Yield each list's ranked table, and any on its likelihood ratios."""
    is_divided = any(result.condition.subset for result in results)
    for listed, group in zip(comparison.lists, (group for group in tables.groups(results) if group[0].is_main)):
        table = tables.ranked(comparison, group, costs)
        if not is_divided and (columns := [name for name in columns_of(listed) if not is_gender(name)]):
            table.notes.append(f"--by gives rows for these columns of the list: {', '.join(columns)}.")
        yield [table] + [tables.as_ratios(group, costs)] * any(result.scoring.calibrated for result in group)


def of_conditions(comparison: Comparison, results: Sequence[Result], costs: Costs) -> Iterator[Table]:
    groups = [group for group in tables.groups(results) if _is_wanted(comparison, group[0])]
    for setting in dict.fromkeys(group[0].scoring.setting for group in groups):
        chosen = [group for group in groups if group[0].scoring.setting == setting]
        grid = {_label(comparison, g[0]): {r.scoring.system: r for r in g if not r.scoring.is_contrast} for g in chosen}
        if setting == "sweep" or (setting != "configured" and len(grid) == 1):
            yield from (tables.ranked(comparison, group, costs) for group in chosen)
        elif len({r.scoring.system for row in grid.values() for r in row.values() if not r.same_as}) == 1:
            yield from _down(comparison, grid, costs)
        else:
            contrasts = [r for r in results if r.scoring.is_contrast and setting == "configured"]
            if len(grid := grid | _contrasts(comparison, results, contrasts)) > 1:
                leader = results[0].scoring.system, results[0].condition
                own = tables.verdict([r for r in contrasts if (r.scoring.system, r.condition) == leader], costs)
                yield _across(comparison, grid, costs, [f"For {leader[0]}: {line}" for line in own])


def _is_wanted(comparison: Comparison, result: Result) -> bool:
    """Durations, and parts of a list, are shown one at a time. The page and results.tsv have every combination."""
    is_whole = result.scoring.duration == "full"
    if result.scoring.setting == "sweep":
        return is_whole and not result.condition.part
    if comparison.is_papers and result.condition.gender == "male":  # as the paper's trials are
        return True
    return not result.condition.part or (is_whole and result.scoring.setting == "configured")


def _label(comparison: Comparison, result: Result) -> str:
    phrases = list(filter(None, (result.condition.part, tables.describe_cut(result.scoring))))
    return ", ".join([result.condition.trials] * (len(comparison.lists) > 1 or not phrases) + phrases)


def _contrasts(comparison: Comparison, results: Sequence[Result], contrasts: Sequence[Result]) -> Grid:
    """A system that lacks a contrast is configured that way already. No contrast is calibrated."""
    grid: Grid = {}
    usual = [result for result in results if result.is_main or result.scoring.setting == "uncalibrated"]
    for result in contrasts:
        row = {r.scoring.system: r for r in usual if r.condition == result.condition}
        label = f"{result.condition.trials}, {_CONTRASTS[result.scoring.setting]}"
        grid.setdefault(label, row)[result.scoring.system] = result
    return grid


def _down(comparison: Comparison, grid: Grid, costs: Costs) -> Iterator[Table]:
    """With one system there is room for its own intervals."""
    every = [result for row in grid.values() for result in row.values()]
    if rows := {label: r for label, row in grid.items() for r in row.values() if not (r.same_as or r.is_main)}:
        results = list(rows.values())
        columns = {
            "Condition": list(map(Cell, rows)),
            "Targets": [Cell(str(result.condition.targets)) for result in results],
            "Speakers": [Cell(str(result.condition.speakers)) for result in results],
        } | tables.rate_columns(comparison, results, costs)
        title = _title(comparison, results[0], f"{results[0].scoring.system} by condition")
        yield Table(title, list(columns), tables.rows_of(columns), [*tables.sameness(every), *_cautions(grid)])


def _across(comparison: Comparison, grid: Grid, costs: Costs, verdicts: Sequence[str]) -> Table:
    baseline, cost = comparison.baseline, tables.cost_name(costs)
    every = [result for row in grid.values() for result in row.values() if not result.scoring.is_contrast]
    systems = sorted(dict.fromkeys(r.scoring.system for r in every if not r.same_as), key=lambda name: name != baseline)
    if comparison.recommends:  # with every system there, the projections are compared; the page has the rest
        systems = [name for name in systems if name not in ("none", "cosine")]
    has_cuts = any(result.scoring.duration != "full" for result in every)
    rows = []
    for label, row in grid.items():
        rows.append([Cell(label), *(_pair(comparison, row.get(name), costs) for name in systems)])
        # Gains for a gender, or those that the ranked table has too, would only make a short table long.
        is_routine = all(r.condition.gender != "pooled" or (r.is_main and not has_cuts) for r in row.values())
        if baseline not in row or (is_routine and not comparison.is_papers):
            continue
        for place, rate in {0: "EER", -1: cost}.items():
            gains = [_gain(row.get(name), row[baseline], place) for name in systems]
            if any(re.search("[1-9]", str(gain)) for gain in gains):  # a row of zeros says nothing
                rows.append([Cell(f"{rate} gain, %", is_detail=True), *gains])
    notes = [f"A gain is the share of {baseline}'s figure in that row that a system saves."] * (len(rows) > len(grid))
    notes += verdicts
    notes += [tables.BY_CHANCE] * any(cell.is_clear for row in rows for cell in row)
    notes += [*tables.sameness([result for result in every if result.scoring.system not in systems]), *_cautions(grid)]
    subject = f"EER % / {cost}" + " on the paper's scale" * _has_papers_scale(comparison, costs)
    title, setting = _title(comparison, every[0], subject), every[0].scoring.setting
    shown = [result.scoring for result in every if result.scoring.system in systems]
    for form, values in (
        (", dim {}", {scoring.dim for scoring in shown}),
        (", {}", {scoring.steps for scoring in shown}),
    ):
        title += form.format(*values) if len(values) == 1 and all(values) else ""
    if setting == "two-thirds" or (setting == "configured" and comparison.is_papers):
        title += " (as in the paper's Table 2)"
    return Table(title, ["Condition", *systems], rows, notes)


def _title(comparison: Comparison, result: Result, subject: str) -> str:
    return ", ".join(filter(None, (subject, tables.describe_setting(comparison, result.scoring))))


def _has_papers_scale(comparison: Comparison, costs: Costs) -> bool:
    return comparison.is_papers and not costs.are_several


def _pair(comparison: Comparison, result: Result | None, costs: Costs) -> Cell:
    if not result or result.same_as:
        return Cell(f"as {result.same_as}" if result else "")
    eer, cost = (tables.figures([Estimate(result.values[p], None)], result.condition, p)[0].text for p in (0, -1))
    cost = f"{paper_scale(result, costs):.4f}" if _has_papers_scale(comparison, costs) else cost
    return Cell(f"{eer} / {cost}{tables.mark(result.condition)}")


def _gain(result: Result | None, base: Result, place: int) -> Cell:
    if not result or result is base or result.same_as:
        return Cell("")
    gain = result.gains_over(base)[place]
    digits = int(result.condition.targets >= 1000)
    interval = f"[{gain.interval.low:+.{digits}f}, {gain.interval.high:+.{digits}f}]" if gain.interval else ""
    return Cell(f"{gain.value:+z.{digits}f}", interval, gain.is_clear)


def _cautions(grid: Grid) -> Iterator[str]:
    firsts = {label: next(iter(row.values())) for label, row in grid.items()}
    if any(tables.mark(result.condition) for result in firsts.values()):
        yield f"{FLATTERED} From flawed trials, as the note on their list says."
    if any(result.condition.speakers < FEWEST for result in firsts.values()):
        yield f"A row has no intervals if fewer than {FEWEST} of its speakers have target trials."
    whole = {(r.condition.trials, r.scoring.duration): r.short_tests for r in firsts.values() if not r.condition.part}
    if short := [f"{count} in {trials} at {cut} s" for (trials, cut), count in whole.items() if count]:
        yield f"Tests that are shorter than the cut were kept whole: {', '.join(short)}."
