"""The report as one HTML page with nothing outside it. Every piece of text goes through `escape`."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from svda.maths.metrics import Costs
from svda.report import overview, tables
from svda.report.comparison import Comparison
from svda.report.formats import NO_LABELS
from svda.report.plots import Plot
from svda.report.results import Result
from svda.report.tables import Cell, Table

_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: 1.5em auto; padding: 0 1em }
body { color: #222; background: #fff; overflow-wrap: break-word }
h1 { font-size: 1.5em; line-height: 1.25 } h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #ccc }
summary { cursor: pointer; margin: .4em 0 } .table { overflow-x: auto }
table { border-collapse: collapse; margin: .6em 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600 } .table + .table { margin-top: 1em } .note { margin: .2em 0 }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #e4e4e4; vertical-align: top }
th { border-bottom-color: #888; vertical-align: bottom } .word { text-align: left } td.word { overflow-wrap: anywhere }
small, figcaption, .legend { color: #555; font-size: .85em }
.detail td { font-size: .9em } .detail .word { padding-left: 2em } tr:has(+ .detail) td { border: 0 }
table:has(.detail) { table-layout: auto; font-size: .88em; white-space: nowrap } .detail small { display: block }
td small { white-space: nowrap } td.word small { display: block }
.plots { display: flex; flex-wrap: wrap; gap: 1.5em; align-items: end } figure { margin: 1em 0; max-width: 100% }
img { max-width: 100%; zoom: .62 } figcaption { width: 0; min-width: 100% }
.warning { background: #fff3cd; padding: .6em 1em; font-weight: 600 }
@media (max-width: 50em) { td small { display: block } }
@media (max-width: 32em) {
  body { padding: 0 .6em } table { font-size: .8em; width: 100%; table-layout: fixed }
  th, td { padding: .25em .15em }
  td small { white-space: normal; font-size: .8em }
}
"""


class Section(NamedTuple):
    title: str
    tables: Sequence[Table] = ()
    plots: Sequence[Plot] = ()


def render(
    comparison: Comparison,
    results: Sequence[Result],
    plots: Sequence[Plot],
    costs: Costs,
    more: Sequence[Section],
) -> str:
    """The ranked table and DET plot of each list come first. `more` is what an experiment has to add."""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<title>svda results</title><link rel="icon" href="data:,"><style>{_CSS}</style>',
        f"<h1>Speaker verification: {escape(comparison.corpus)}</h1>",
        *[_paragraph(tables.SYNTHETIC, "warning")] * comparison.is_synthetic,
        *[_paragraph(NO_LABELS)] * (not results),
    ]
    curves = [plot for plot in plots if plot.name.startswith("det")]
    for (main, *others), plot in zip(overview.of_lists(comparison, results, costs), curves):
        parts += [*_table(main), _paragraph(tables.legend(costs), "legend"), _figure(plot), *_tables(others)]
    if groups := [group for group in tables.groups(results) if not group[0].is_main]:
        parts.append("<h2>Other conditions</h2>")
    parts += _tables(overview.of_conditions(comparison, results, costs))
    for table in (tables.ranked(comparison, group, costs) for group in groups):
        parts += [f"<details><summary>{escape(table.title)}</summary>", *_table(table._replace(title="")), "</details>"]
    for section in (Section("Scores", plots=[plot for plot in plots if plot not in curves]), *more):
        if section.tables or section.plots:
            parts += [f"<h2>{escape(section.title)}</h2>", *_tables(section.tables)]
            parts += ['<div class="plots">', *map(_figure, section.plots), "</div>"]
    return "\n".join([*parts, "</html>\n"])


def _figure(plot: Plot) -> str:
    source, caption = base64.b64encode(plot.png).decode(), escape(plot.caption)
    return (
        f'<figure><img alt="{caption}" src="data:image/png;base64,{source}"><figcaption>{caption}</figcaption></figure>'
    )


def _paragraph(text: str, kind: str = "note") -> str:
    return f'<p class="{kind}">{escape(text)}</p>'


def _tables(found: Iterable[Table]) -> Iterator[str]:
    return (line for table in found for line in _table(table))


def _table(table: Table) -> Iterator[str]:
    """Further columns of words go under the first, so that the figures fit a narrow screen."""

    def words(row: Sequence[Cell]) -> str:
        others = zip(table.heads[1 : table.words], row[1:])
        details = ", ".join(
            f"{head.lower()} {cell.text}".removeprefix("scoring ") for head, cell in others if cell.text
        )
        return (
            f'<td class="word">{escape(row[0].text)}' + (f"<small>{escape(details)}</small>" * bool(details)) + "</td>"
        )

    def figure(cell: Cell) -> str:
        text = f"<b>{escape(cell.text)}</b>" if cell.is_clear else escape(cell.text)
        return f"<td>{text}" + f" <small>{escape(cell.interval)}</small>" * bool(cell.interval) + "</td>"

    def line(cells: Iterable[str], is_detail: bool = False) -> str:
        return ('<tr class="detail">' if is_detail else "<tr>") + "".join(cells) + "</tr>"

    if table.rows:
        heads = (f"<th>{escape(head).replace(' - ', ' &minus; ')}</th>" for head in table.heads[table.words :])
        yield f'<div class="table"><table><caption>{escape(table.title)}</caption>'
        yield line([f'<th class="word">{escape(table.heads[0])}</th>', *heads])
        yield from (line([words(row), *map(figure, row[table.words :])], row[0].is_detail) for row in table.rows)
        yield "</table></div>"
    for note in table.notes:
        yield _paragraph(note, "warning" if note.startswith(tables.FLATTERED) else "note")
