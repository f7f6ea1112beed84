"""Lists of trials or scores as CSV, or with more columns than Kaldi's, such as NIST's keys.

They are rewritten as plain `enrol test value` lines, each on the line that it had, and then read like any other.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.io import files, text
from svda.io.trials.sides import is_side, named_like

Rows = Sequence[Sequence[str]]

_TEST_NAME = re.compile(r"test|probe|seg|eval", re.IGNORECASE)
_ENROL_NAME = re.compile(r"enrol|model|train", re.IGNORECASE)
_SIDE_NAME = re.compile(r"side|chan", re.IGNORECASE)

# Well-known files that have no header, and the names of the columns that we use.
_HEADERS = {
    r"\S+ \S+ [ab] (non)?target( [yn]){10}": "model,test,side,label,scored,c1,c2,c3,c4,c5,c6,c7,c8,c9",  # SRE10's key
    r"\S+ \S+ [mf] \S+ \S+ [ab] [tf] \S+": ",,,model,test,side,,score",  # a submission to SRE10
    r"\S+ [nu] \S+ [mf] \S+ \S+ [tf] \S+": ",,,,model,test,,score",  # to SRE04, as ALIZE writes it
    r"\S+ \S+ \S+ (non)?target( -?\d+\.\d+){4}": "enrol,test,score,label,,,,",  # WeSpeaker's score_norm.py
}


class Places(NamedTuple):
    enrol: int
    test: int
    side: int | None
    value: int | None  # the label or the score
    conditions: dict[str, int]  # every other column, by its name or else by its number from 1


class Sheet(NamedTuple):
    name: str
    path: str
    separator: str
    header_line: int
    width: int
    places: Places

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        ids = self.places.enrol, self.places.test
        for number, line in text.lines(self.path, watch=False):
            if number > self.header_line and any(row := split(line, self.separator)):
                if len(row) != self.width or not all(re.fullmatch(r"\S+", row[c], re.ASCII) for c in ids):
                    raise InputError(
                        f"{self.name}:{number}: '{line[:200]}' does not have the {self.width} fields of the other "
                        "lines. Correct the line; ids cannot be empty or hold spaces."
                    )
                yield number, row

    def condition(self, name: str) -> tuple[list[str], np.ndarray]:
        """Return the distinct values in one of the further columns, and the number of each trial's."""
        place, values = self.places.conditions[name], dict[str, int]()
        codes = np.fromiter((values.setdefault(row[place], len(values)) for _, row in self.rows()), np.int32)
        return list(values), codes

    def rewrite(self, known_tests: Iterable[str]) -> str:
        """Write the plain list to a temporary file. A side goes into its test's name, as `known_tests` have it."""
        enrol, test, side, value, _ = self.places

        def tested(row: Sequence[str]) -> str:
            return row[test] if side is None else f"{row[test]}_{row[side].upper()}"

        with_sides = set() if side is None else {tested(row) for _, row in self.rows()}
        renamed = dict(zip(with_sides, named_like(with_sides, known_tests)))
        with files.scratch_file() as output:
            last = 1
            for number, row in self.rows():
                name, ending = tested(row), "" if value is None else f" {row[value]}"
                if self.separator == ";":  # which spreadsheets write where the comma is the decimal mark
                    ending = ending.replace(",", ".")
                output.write(("\n" * (number - last) + f"{row[enrol]} {renamed.get(name, name)}{ending}").encode())
                last = number
            output.write(b"\n")
        return output.name


def separator(lines: Sequence[str], is_value: Callable[[str], bool]) -> str:
    """Return the mark between the fields, or nothing if there are only blanks. Ids may hold commas and semicolons."""
    for mark in sorted(";,", key=lambda mark: -sum(len(_cells(line, mark)) for line in lines)):
        if 2 * sum(_is_row(_cells(line, mark), is_value) for line in lines) > len(lines) - (len(lines) > 1):
            return mark
    # Tabs are blanks, unless they set further columns apart, whose cells may hold spaces.
    return "\t" if lines and all(len(row := _cells(line, "\t")) > 3 and all(row[1:3]) for line in lines) else ""


def split(line: str, mark: str) -> list[str]:
    return _cells(line, mark) if mark else text.fields(line)


def usual_header(rows: Rows) -> list[str]:
    """Return the names of the columns, if the rows have a well-known form."""
    for form, header in _HEADERS.items():
        if 2 * sum(bool(re.fullmatch(form, " ".join(row), re.IGNORECASE)) for row in rows) > len(rows):
            return header.split(",")
    return []


def find_places(header: Sequence[str], rows: Rows, value: int | None) -> Places | None:
    """Say what each column holds, or return None if the rows have no such form."""
    free = [column for column in range(len(rows[0])) if column != value and (not header or header[column])]
    if len(free) < 2 or (value or 0) >= len(rows[0]):
        return None
    enrols, tests = ([c for c in free if header and name.match(header[c])] for name in (_ENROL_NAME, _TEST_NAME))
    enrol, test = enrols + tests if len(enrols) == len(tests) == 1 else free[:2]
    others = [column for column in free if column not in (enrol, test)]
    could_be_sides = (c for c in others if (_SIDE_NAME.search(header[c]) if header else c == test + 1))
    side = next((column for column in could_be_sides if all(is_side(row[column]) for row in rows)), None)
    # An unnamed field before the value is more likely part of an id that holds a space, unless it is a score's label.
    is_label = value == 3 and all(row[2] in ("0", "1", "target", "nontarget") for row in rows)
    if others and side is None and not (header or value == 2 or is_label):
        return None
    return Places(enrol, test, side, value, {header[c] if header else str(c + 1): c for c in others if c != side})


def _cells(line: str, mark: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True)) if '"' in line else line.split(mark)
    return [cell.strip(text.BLANKS) for cell in cells]


def _is_row(cells: list[str], is_value: Callable[[str], bool]) -> bool:
    has_plain_ids = not any(len(text.fields(cell)) > 1 for cell in cells[:2])
    return len(cells) > 1 and (has_plain_ids or (len(cells) > 2 and any(map(is_value, cells))))
