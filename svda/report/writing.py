"""Writing a report's files."""

from collections.abc import Sequence

from svda.io import files
from svda.maths.metrics import Costs
from svda.report import formats, labels, mistakes, overview, page, plots, tables
from svda.report.comparison import Comparison
from svda.report.page import Section
from svda.report.results import Result
from svda.report.tables import Table


def summary(comparison: Comparison, results: Sequence[Result], costs: Costs) -> str:
    return formats.as_text(*_overview(comparison, results, costs))


def _overview(comparison: Comparison, results: Sequence[Result], costs: Costs) -> tuple[str, list[Table], str]:
    shown = [table for group in overview.of_lists(comparison, results, costs) for table in group]
    shown += overview.of_conditions(comparison, results, costs)
    return tables.headline(comparison), shown, tables.legend(costs)


def write_report(
    comparison: Comparison,
    results: Sequence[Result],
    costs: Costs,
    more: Sequence[Section] = (),
    strays: Table | None = None,
) -> None:
    figures = plots.render(comparison, plots.of_results(comparison, results, costs))
    with files.create_folder(comparison.folder / "plots") as folder:
        for figure in (*figures, *(plot for section in more for plot in section.plots)):
            (folder / f"{figure.name}.png").write_bytes(figure.png)
            (folder / f"{figure.name}.pdf").write_bytes(figure.pdf)
    shown = _overview(comparison, results, costs)
    worst = list(mistakes.worst(comparison, results))
    worst += [strays._replace(rows=strays.rows[: mistakes.SHOWN])] if strays else []
    more = [Section("Where it goes wrong", worst), *more]
    for name, content in (
        ("report.html", page.render(comparison, results, figures, costs, more)),
        ("results.md", formats.as_markdown(*shown)),
        ("results.tex", formats.as_latex(*shown)),
        ("results.txt", formats.as_text(*shown)),
        ("results.tsv", formats.as_tsv(comparison, results, costs)),
        *([(labels.FILE, formats.table_as_tsv(strays))] if strays else []),
    ):
        with files.create(comparison.folder / name) as stream:
            stream.write(content.encode(errors="replace"))
