"""Lists of trials or scores as CSV, or with more columns than Kaldi's, such as NIST's keys.

They are rewritten as plain `enrol test value` lines, each on the line that it had, and then read like any other.
"""

import csv
import re
from collections.abc import Callable, Iterator, Sequence

from svda.errors import InputError
from svda.io import files, text

Rows = Sequence[Sequence[str]]

_TEST_NAME = re.compile(r"test|probe|seg|eval", re.IGNORECASE)
_ENROL_NAME = re.compile(r"enrol|model|train", re.IGNORECASE)


def separator(lines: Sequence[str], is_value: Callable[[str], bool]) -> str:
    """Return the comma or semicolon between the fields, or nothing if there are only blanks. Ids may hold either."""
    for mark in ",;":
        if 2 * sum(_is_row(_cells(line, mark), is_value) for line in lines) > len(lines) - (len(lines) > 1):
            return mark
    return ""


def split(line: str, mark: str) -> list[str]:
    return _cells(line, mark) if mark else text.fields(line)


def is_side(word: str) -> bool:
    return word.lower() in ("a", "b")


def choose_ids(header: Sequence[str], rows: Rows, value: int | None) -> tuple[int, int, int | None] | None:
    """Return the columns of the two ids and of any side of a call, or None if the rows have no such form."""
    free = [column for column in range(len(rows[0])) if column != value and (not header or header[column])]
    if len(free) < 2 or (value or 0) >= len(rows[0]):
        return None
    enrol, test, *others = free
    if header:
        enrols, tests = ([c for c in free if name.match(header[c])] for name in (_ENROL_NAME, _TEST_NAME))
        if len(enrols) == len(tests) == 1:
            enrol, test = enrols[0], tests[0]
    if others and all(is_side(row[others[0]]) for row in rows):
        return enrol, test, others[0]
    # An unnamed field before the value is more likely part of an id that holds a space, unless it is a score's label.
    is_label = value == 3 and all(row[2] in ("0", "1", "target", "nontarget") for row in rows)
    return (enrol, test, None) if header or not others or value == 2 or is_label else None


def rewrite(
    name: str, path: str, mark: str, header_line: int, width: int, columns: tuple[int, int, int | None, int | None]
) -> str:
    """Write the columns (enrol, test, side, value) to a temporary file.

    The side is dropped, unless both sides of some segment are tested. Then every test is named `segment_side`.
    """
    enrol, test, side, value = columns

    def rows() -> Iterator[tuple[int, list[str]]]:
        for number, line in text.lines(path, watch=False):
            if number > header_line and any(row := split(line, mark)):
                if len(row) != width or not all(re.fullmatch(r"\S+", row[c], re.ASCII) for c in (enrol, test)):
                    raise InputError(
                        f"{name}:{number}: '{line[:200]}' does not have the {width} fields of the other lines. "
                        "Correct the line; ids cannot be empty or hold spaces."
                    )
                yield number, row

    if side is not None:
        sides = {(row[test], row[side].lower()) for _, row in rows()}
        side = side if len(sides) > len({segment for segment, _ in sides}) else None
    with files.scratch_file() as output:
        last = 1
        for number, row in rows():
            tested = row[test] if side is None else f"{row[test]}_{row[side]}"
            ending = "" if value is None else f" {row[value]}"
            output.write(("\n" * (number - last) + f"{row[enrol]} {tested}{ending}").encode())
            last = number
        output.write(b"\n")
    return output.name


def _cells(line: str, mark: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True)) if '"' in line else line.split(mark)
    return [cell.strip(text.BLANKS) for cell in cells]


def _is_row(cells: list[str], is_value: Callable[[str], bool]) -> bool:
    has_plain_ids = not any(len(text.fields(cell)) > 1 for cell in cells[:2])
    return len(cells) > 1 and (has_plain_ids or (len(cells) > 2 and is_value(cells[-1])))
