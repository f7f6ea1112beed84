"""The results as plain text, Markdown, LaTeX and tab-separated values. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

from svda.maths.metrics import Costs
from svda.options import spell
from svda.report.comparison import Comparison
from svda.report.results import Result, paper_scale
from svda.report.tables import FLATTERED, Cell, Table, caveat

NO_LABELS = "The trials have no labels, so there are scores, in each system's folder, but no error rates."

TERMINAL, PAGE = 132, 155  # widths, in characters

COLUMNS = (
    *("system", "duration", "eer", "min_dcf", "scores", "trials", "gender", "setting", "dim", "cost", "corpus"),
    *("min_dcf_paper", "eer_low", "eer_high", "eer_diff", "eer_diff_low", "eer_diff_high"),
    *("min_dcf_diff", "min_dcf_diff_low", "min_dcf_diff_high", "calibrated"),
    *("cllr", "min_cllr", "act_dcf_01", "min_dcf_01", "act_dcf"),
    *("targets", "nontargets", "speakers", "neutral_trials", "short_tests"),
    *("min_dcf_low", "min_dcf_high", "scoring", "baseline", "caveat", "subset", "same_as", "adapted"),
)

_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"},  # the last two could follow \\
}


def as_text(headline: str, tables: Sequence[Table], legend: str) -> str:
    lines = ["", _one_line(headline)]
    for table in _narrowed(tables, TERMINAL):
        rows, widths = _plain(table)
        sides = [str.ljust if place < table.words else str.rjust for place in range(len(widths))]
        aligned = ("  ".join(side(cell, width) for side, cell, width in zip(sides, row, widths)) for row in rows)
        lines += ["", _one_line(table.title), *map(str.rstrip, aligned), *map(_one_line, table.notes)]
    return "\n".join([*lines, "", legend if tables else NO_LABELS, ""])


def as_markdown(headline: str, tables: Sequence[Table], legend: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_<>\[\]|&~$#!])", r"\\\1", _one_line(text))

    def written(cell: Cell) -> str:
        text = f"**{cell.text}**" if cell.is_clear else escaped(cell.text)
        return "&emsp;" * cell.is_detail + f"{text} {cell.interval}".strip()

    blocks = [f"# {escaped(headline)}"]
    for table in tables:
        rule = ["---" if place < table.words else "---:" for place in range(len(table.heads))]
        rows = [list(map(escaped, table.heads)), rule, *(list(map(written, row)) for row in table.rows)]
        blocks += [f"## {escaped(table.title)}", "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        blocks += map(escaped, table.notes)
    return "\n\n".join([*blocks, legend if tables else NO_LABELS]) + "\n"


def as_latex(headline: str, tables: Sequence[Table], legend: str) -> str:
    """Tables for \\input, which need no package."""

    def escaped(text: str) -> str:
        return _one_line(text).translate(str.maketrans(_LATEX))

    def word(cell: Cell) -> str:
        return r"\quad " * cell.is_detail + escaped(cell.text)

    def figure(cell: Cell) -> str:
        if not cell.text[:1].isdigit() and not cell.text.startswith(("+", "-")):
            return escaped(cell.text)
        number = cell.text.removesuffix(FLATTERED)
        value = (rf"\mathbf{{{number}}}" if cell.is_clear else number) + "^*" * (number != cell.text)
        return f"${value}$" + (rf" {{\scriptsize ${cell.interval}$}}" if cell.interval else "")

    lines = []
    for table in _narrowed(tables, PAGE):
        rows = [[*map(word, row[: table.words]), *map(figure, row[table.words :])] for row in table.rows]
        caption = escaped(" ".join([f"{headline.rstrip('.')}.", f"{table.title}.", *table.notes, legend]))
        lines += [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{caption}}}\smallskip",
            rf"\begin{{tabular}}{{{('l' * table.words).ljust(len(table.heads), 'r')}}}",
            r"\hline",
            " & ".join(escaped(head).replace(" - ", " $-$ ") for head in table.heads) + r" \\ \hline",
            *(" & ".join(row) + r" \\" for row in rows),
            r"\hline",
            r"\end{tabular}",
            r"\end{table*}",
            "",
        ]
    return "\n".join(lines)


def as_tsv(comparison: Comparison, results: Sequence[Result], costs: Costs) -> str:
    places = {name: place for place, name in enumerate(("eer", *costs.names))} | {"min_dcf": 1}
    ends = [kind + end for kind in ("", "_diff") for end in ("", "_low", "_high")]
    further = [*(name + end for name in costs.names for end in ends), "act_c_primary"] if costs.are_several else []
    output = io.StringIO()
    writer = csv.DictWriter(output, [*COLUMNS, *further], delimiter="\t", lineterminator="\n", extrasaction="ignore")
    writer.writeheader()
    for result in results:
        numbers = {"min_dcf_paper": paper_scale(result, costs), **result.quality._asdict()}
        for kind, estimates in (("", result.rates), ("_diff", result.differences)):
            for name, place in places.items() if estimates else ():
                value, interval = estimates[place]
                numbers |= zip((name + kind + end for end in ("", "_low", "_high")), (value, *(interval or ())))
        row = result.scoring._asdict() | result.condition._asdict()
        row |= {"scores": result.scores, "corpus": comparison.corpus, "same_as": result.same_as}
        row |= {"baseline": result.scoring.system if result.scoring.is_contrast else comparison.baseline}
        row |= {"neutral_trials": result.without_speech, "short_tests": result.short_tests}
        row |= {"caveat": caveat(result.condition)}
        texts = {name: _not_a_formula(spell(value)) for name, value in row.items()}
        writer.writerow(texts | {name: f"{value:.4f}" for name, value in numbers.items()})
    return output.getvalue()


def table_as_tsv(table: Table) -> str:
    output = io.StringIO()
    rows = ([_not_a_formula(c.text) for c in row[: table.words]] + row[table.words :] for row in table.rows)
    csv.writer(output, delimiter="\t", lineterminator="\n").writerows([table.heads, *rows])
    return output.getvalue()


def _not_a_formula(text: str) -> str:
    """A spreadsheet would run a name that starts like one."""
    return re.sub(r"^(?=[=+@-])", "'", _one_line(text))


def _plain(table: Table) -> tuple[list[list[str]], list[int]]:
    """Return the heads and rows as text, and the width of each column."""
    rows = [list(map(_one_line, table.heads)), *([_one_line(str(cell)) for cell in row] for row in table.rows)]
    return rows, [max(map(len, column)) for column in zip(*rows)]


def _narrowed(tables: Sequence[Table], widest: int) -> Iterator[Table]:
    """A table that is too wide goes on below, with its words again."""

    def part(table: Table, figures: slice) -> Table:
        rows = [row[: table.words] + row[figures] for row in table.rows]
        return table._replace(heads=table.heads[: table.words] + table.heads[figures], rows=rows)

    for table in tables:
        _, widths = _plain(table)
        if sum(widths) + 2 * (len(widths) - 1) <= widest or len(widths) <= table.words + 2:
            yield table
        else:
            middle = (table.words + len(widths) + 1) // 2
            left, right = part(table, slice(table.words, middle)), part(table, slice(middle, None))
            yield from _narrowed([left._replace(notes=[]), right._replace(title="Continued")], widest)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text)
