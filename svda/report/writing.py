"""Writing a report's files."""

from collections.abc import Sequence

from svda.io import files
from svda.maths.metrics import CostOptions
from svda.report import formats, page, plots, tables
from svda.report.comparison import Comparison
from svda.report.page import Section
from svda.report.results import Result


def summary(comparison: Comparison, results: Sequence[Result], costs: CostOptions) -> str:
    pooled = list(tables.pooled(comparison, results, costs))
    return formats.as_text(tables.headline(comparison), pooled, tables.legend(costs))


def write_report(
    comparison: Comparison, results: Sequence[Result], costs: CostOptions, more: Sequence[Section] = ()
) -> None:
    figures = plots.render(comparison, plots.of_results(comparison, results, costs))
    with files.create_folder(comparison.folder / "plots") as folder:
        for figure in (*figures, *(plot for section in more for plot in section.plots)):
            (folder / f"{figure.name}.png").write_bytes(figure.png)
            (folder / f"{figure.name}.pdf").write_bytes(figure.pdf)
    pooled = tables.headline(comparison), list(tables.pooled(comparison, results, costs)), tables.legend(costs)
    for name, content in (
        ("report.html", page.render(comparison, results, figures, costs, more)),
        ("results.md", formats.as_markdown(*pooled)),
        ("results.tex", formats.as_latex(*pooled)),
        ("results.txt", formats.as_text(*pooled)),
        ("results.tsv", formats.as_tsv(comparison, results, costs)),
    ):
        with files.create(comparison.folder / name) as stream:
            stream.write(content.encode(errors="replace"))
