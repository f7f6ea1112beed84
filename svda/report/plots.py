"""The figures of a comparison, sized for one column of a paper and readable in grey."""

import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svda.maths.metrics import Costs
from svda.report.comparison import Comparison
from svda.report.results import Result
from svda.report.tables import caveat

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = tuple[str, str, "Figure"]  # a name, a caption and the figure
Styles = Mapping[str, Mapping[str, Any]]

# Okabe and Ito's colours, which stay apart for colour-blind readers. Their number and the dashes' share no factor.
COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#888888")
_DASHES = ("-", "--", "-.", ":", (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 3)))
_PERCENTS = (0.0001, 0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 90, 95, 99, 99.9)
_STYLE: Any = {
    "font.size": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def render(comparison: Comparison, drawings: Iterable[Drawing]) -> list[Plot]:
    import matplotlib

    plots = []
    with matplotlib.rc_context(_STYLE):
        for name, caption, figure in drawings:
            if comparison.is_synthetic:
                figure.suptitle("Synthetic voices", fontsize=8)
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=200, pil_kwargs={"compress_level": 3})
            figure.set_layout_engine("none")
            figure.savefig(pdf, format="pdf", dpi=200, metadata={"CreationDate": None})
            plots.append(Plot(name, caption, png.getvalue(), pdf.getvalue()))
    return plots


def of_results(comparison: Comparison, results: Sequence[Result], costs: Costs) -> Iterator[Drawing]:
    pooled = [r for r in results if not (r.condition.part or r.same_as) and r.scoring.setting == "configured"]
    lines = styles([comparison.baseline, *(result.scoring.system for result in pooled)])
    for trials in dict.fromkeys(result.condition.trials for result in pooled):
        listed = [result for result in pooled if result.condition.trials == trials]
        full = [result for result in listed if result.is_main]
        suffix = trials.removeprefix("trials") if len(comparison.lists) > 1 else ""
        marks = "A circle marks each system's EER, and a square the operating point of its minDCF."
        yield f"det{suffix}", f"DET curves on probit axes: {trials}. {marks}", _det(full, lines, costs)
        if len(listed) > len(full):
            yield (
                f"duration{suffix}",
                f"EER against the seconds of speech in a test: {trials}.",
                _duration(listed, lines),
            )
        yield f"scores{suffix}", f"Scores of targets and nontargets: {trials}.", _histograms(full)


def canvas(width: float, height: float, *grid: int, **sharing: Any) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(*grid, squeeze=not grid, **sharing)


def styles(systems: Iterable[str]) -> Styles:
    looks = zip(dict.fromkeys(systems), itertools.cycle(COLOURS), itertools.cycle(_DASHES))
    return {system: {"color": colour, "linestyle": dashes} for system, colour, dashes in looks}


def add_legend(figure: "Figure", lines: Mapping[str, Any]) -> None:
    """Name the lines below the axes, and make room for that."""
    columns = 2 if max(map(len, lines)) < 22 else 1
    figure.set_figheight(figure.get_figheight() + 0.17 * -(-len(lines) // columns))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, handlelength=3)


def _det(results: Sequence[Result], lines: Styles, costs: Costs) -> "Figure":
    from scipy.special import ndtri

    figure, axes = canvas(3.4, 3.3)
    condition, drawn, points = results[0].condition, {}, []
    # A rate of zero has no place on these axes, so it is drawn as half a trial.
    least = np.array([[0.5 / condition.nontargets], [0.5 / condition.targets]])
    for result in results:
        style, (misses, false_alarms) = lines[result.scoring.system], result.curve
        curve = ndtri(np.clip([false_alarms, misses], least, 1 - least))
        (drawn[result.scoring.system],) = axes.plot(*curve, **style)
        equal = ndtri(np.clip(result.eer / 100, least, 1 - least)).ravel()
        cheapest = [curve[:, np.argmin(np.dot(point.weights, result.curve))] for point in costs.points]
        points += [equal, *cheapest]
        for point, marker in zip((equal, *cheapest), "o" + "s" * len(cheapest)) if result.eer else ():  # 0 has no place
            axes.plot(*point, marker, color=style["color"], markersize=4, markerfacecolor="none")

    # Show the marked points, and the curves for some way past the EER.
    low, high = np.subtract(np.min(points, axis=0), (0.3, 0.8)), np.add(np.max(points, axis=0), (0.9, 0.3))
    for axis, start, stop in zip((axes.xaxis, axes.yaxis), low, high):
        axis.set_ticks(*_ticks(start, stop))
    axes.axline((0, 0), slope=1, color="0.8", linewidth=0.6, zorder=0)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="False alarms (%)", ylabel="Misses (%)")
    if caveat(condition):
        axes.set_title("Flawed trials: these curves are too good", fontsize=8)
    axes.grid(color="0.92")
    add_legend(figure, drawn)
    return figure


def _ticks(start: float, stop: float) -> tuple[list[float], list[str]]:
    """Return round percentages that lie far enough apart to be read."""
    places: list[float] = []
    names = []
    for percent in _PERCENTS:
        place = NormalDist().inv_cdf(percent / 100)
        if start <= place <= stop and (not places or place - places[-1] > (stop - start) / 10):
            places.append(place)
            names.append(f"{percent:g}")
    return places, names


def _duration(results: Sequence[Result], lines: Styles) -> "Figure":
    figure, axes = canvas(3.4, 2.6)
    order = sorted({result.scoring.duration for result in results}, key=lambda name: float(name.replace("full", "inf")))
    drawn = {}
    for system in dict.fromkeys(result.scoring.system for result in results):
        rates = {result.scoring.duration: result.eer for result in results if result.scoring.system == system}
        (drawn[system],) = axes.plot(
            order, [rates.get(cut, np.nan) for cut in order], marker="o", markersize=2.5, **lines[system]
        )
    axes.set(
        xlabel="Speech in the test (s)", ylabel="EER (%)", ylim=(0, 1.1 * max(result.eer for result in results) or 1)
    )
    axes.grid(color="0.92")
    add_legend(figure, drawn)
    return figure


def _histograms(results: Sequence[Result]) -> "Figure":
    figure, grid = canvas(3.4, max(2.2, 0.6 + 0.7 * len(results)), len(results), 1)
    for (axes,), result in zip(grid, results):
        edges, targets, nontargets = result.histogram
        axes.stairs(nontargets, edges, fill=True, color="0.75", label="nontargets")
        axes.stairs(targets, edges, color=COLOURS[1], label="targets")
        axes.text(0.02, 0.9, result.scoring.system, transform=axes.transAxes, verticalalignment="top")
        axes.set_yticks([])
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    grid[-1, 0].set_xlabel("Score")
    return figure
