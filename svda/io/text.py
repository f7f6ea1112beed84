"""Text tables: one key per line, then its value."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

from svda.errors import InputError
from svda.io import files

BLANKS = " \t\r\n\f\v"  # other Unicode spaces are part of an id, as in Kaldi
_GAP = re.compile(r"[ \t\f\v]+")

# Takes a message about one line. The default stops at the first; stage 0 collects them all.
Report = Callable[[str], object]


class Row(NamedTuple):
    value: str
    where: str  # "FILE:LINE: 'KEY'", to start a message


def stop(message: str) -> NoReturn:
    raise InputError(message)


def lines(name: str | Path, watch: bool = True) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, stripped, with its number."""
    data = Path(files.seekable(str(name)) if watch else name).read_bytes()
    for number, line in enumerate(re.split(r"\r*\n|\r", decode(data, str(name))), start=1):
        if line := line.strip(BLANKS + "\ufeff"):
            yield number, line


def decode(data: bytes, where: str) -> str:
    try:
        if b"\0" not in data:
            return data.decode("utf-8-sig")
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    place = f"{where}:{line}" if b"\n" in data else where
    stop(f"{place}: this is not UTF-8 text. Check the path, or save the file as UTF-8.")


def fields(line: str, most: int = 0) -> list[str]:
    return _GAP.split(line, most)


def read_table(name: str | Path, report: Report = stop) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for number, line in lines(name):
        key, *value = fields(line, 1)
        where = f"{name}:{number}: '{key}'"
        if not value:
            report(f"{where} has no value. Write a key and its value, separated by a space, on each line.")
        elif key in rows:
            report(f"{where} is a duplicate key, first seen at {rows[key].where.rpartition(': ')[0]}. Keep one.")
        else:
            rows[key] = Row(value[0], where)
    return rows


def read_map(name: str | Path, report: Report = stop) -> dict[str, str]:
    """Read a table such as utt2spk, whose values are single words. Kaldi's `ark:` prefix is allowed."""
    rows = read_table(re.sub(r"^ark(,\w+)*:", "", str(name)), report)
    for row in rows.values():
        if _GAP.search(row.value):
            report(f"{row.where} has the value '{row.value}', which is not one word. Ids cannot hold spaces.")
    return {key: row.value for key, row in rows.items()}


def write_table(path: Path, rows: Iterable[tuple[str, object]]) -> None:
    """Write a sorted table into a folder from `files.create_folder`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key} {value}\n" for key, value in sorted(rows)), encoding="utf-8")


def locate(path: str, table: str) -> str:
    """Find a path named in a table: from the current folder, as Kaldi does, or else from the table's or one above."""
    if os.path.isabs(path):
        return path
    path = os.path.expanduser(path)
    if not os.path.exists(path):
        for folder in (*Path(table).absolute().parents, *Path(table).resolve().parents):
            if (folder / path).exists():
                return str(folder / path)
    return os.path.abspath(path)
