"""The results in words, and the table that run.sh ends with."""

from collections.abc import Iterator, Sequence

from svda.maths.bootstrap import FEWEST
from svda.maths.metrics import CostOptions
from svda.report.results import Difference, Result

SYNTHETIC = "SYNTHETIC voices: these results show that the recipe works, and say nothing about real speech."


def headline(corpus: str) -> str:
    return SYNTHETIC if corpus == "synthetic" else f"Results on {corpus or 'your data'}"


def scale(costs: CostOptions) -> str:
    return f"minDCF is normalised, so that deciding without the scores costs 1; {costs}."


def length(duration: str) -> str:
    return "full length" if duration == "full" else f"{duration} s"


def signed(difference: Difference, digits: int = 2) -> str:
    value, interval = difference
    return f"{value:+.{digits}f}" + (f" [{interval.low:+.{digits}f}, {interval.high:+.{digits}f}]" if interval else "")


def verdict(result: Result) -> str:
    """Say in one sentence whether a system differs from LDA."""
    parts = []
    for name, difference, digits in zip(("EER", "minDCF"), result.from_lda, (2, 3)):
        if not difference.interval:
            return f"{result.scoring.system}: no interval, as that takes replicates and {FEWEST} speakers with targets."
        way = "lower" if difference.interval.high < 0 else "higher"
        finding = (
            f"distinguishable from zero ({way})"
            if difference.interval.excludes_zero
            else "not distinguishable from zero"
        )
        parts.append(f"{name}, {signed(difference, digits)}, is {finding}")
    return f"{result.scoring.system}: the difference from LDA in {parts[0]}; in {parts[1]}."


def cautions(results: Sequence[Result]) -> Iterator[str]:
    """Yield the notes on one condition's results."""
    condition = results[0].condition
    if condition.neutral:
        yield f"{condition.neutral} trials have a side without speech. They score 0, and are counted."
    if short := {r.scoring.duration: r.short_tests for r in results if r.short_tests}:
        yield "Tests kept whole, as shorter than the cut: " + ", ".join(f"{n} at {s} s" for s, n in short.items()) + "."
    reduced = [r for r in results if r.scoring.setting != "no-reduction"]
    if len(reduced) < len(results):
        yield "Without reduction, methods with the same within-class scatter differ by a rotation, and score the same."
    intervals = [r.from_lda[0].interval for r in reduced if r.from_lda and r.from_lda[0].interval]
    if len(intervals) > 1:
        clear = sum(interval.excludes_zero for interval in intervals)
        yield f"{clear} of {len(intervals)} intervals on the EER exclude zero; by chance, up to 1 in 20 would."


_HEADINGS = (
    "system",
    "duration",
    "dim",
    "cost",
    "EER %",
    "minDCF",
    "Cllr",
    "minCllr",
    "act/min DCF 0.01",
    "EER - LDA [95 %]",
)


def _cells(result: Result) -> tuple[str, ...]:
    scoring, quality = result.scoring, result.quality
    name = scoring.system + ("" if scoring.setting == "configured" else f" ({scoring.setting})")
    rates = f"{result.eer:.2f}", f"{result.min_dcf:.4f}"
    as_llrs = f"{quality.cllr:.3f}", f"{quality.min_cllr:.3f}", f"{quality.act_dcf_01:.3f} / {quality.min_dcf_01:.3f}"
    difference = signed(result.from_lda[0]) if result.from_lda else ""
    return (
        name,
        scoring.duration,
        scoring.dim,
        scoring.cost,
        *rates,
        *(as_llrs if quality.calibrated else [""] * 3),
        difference,
    )


def as_text(results: Sequence[Result], corpus: str, costs: CostOptions) -> str:
    lines = ["", headline(corpus)]
    if not results:
        lines.append("The trials have no labels, so there are scores, in each system's folder, but no error rates.")
    for condition in dict.fromkeys(r.condition for r in results if r.condition.gender == "pooled"):
        listed = [result for result in results if result.condition == condition]
        rows = [_HEADINGS, *map(_cells, listed)]
        columns = [column for column in zip(*rows) if any(column[1:])]
        widths = [max(map(len, column)) for column in columns]
        lines += [
            "",
            f"{condition.trials}: {condition.targets} targets, {condition.nontargets} nontargets, "
            f"{condition.speakers} speakers",
        ]
        for name, *cells in zip(*columns):
            lines.append("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip())
        main = [r for r in listed if r.from_lda and r.scoring.duration == "full" and r.scoring.setting == "configured"]
        lines += ["", *(f"At full length, {verdict(result)}" for result in main), *cautions(listed)]
    return "\n".join([*lines, scale(costs), ""])
