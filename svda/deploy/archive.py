"""Answering for many files, as text, a table or JSON."""

import csv
import itertools
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from svda import progress
from svda.corpora.layout import audio_under
from svda.deploy.speakers import CONTROL
from svda.errors import InputError
from svda.io import files
from svda.kernels import cores
from svda.options import Options, option

log = logging.getLogger(__name__)

LONG = 16 << 20  # bytes in a file whose pieces go to all the threads. A shorter one is one thread's work

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class FormatOptions(Options):
    format: str = option(
        "text", "tsv is a table with a header, and json an object on each line", ("text", "tsv", "json")
    )


def files_in(given: Sequence[str]) -> list[str]:
    """Put each folder's audio in its place."""
    found = []
    for name in given:
        if not os.path.isdir(name):
            found.append(name)
        elif inside := audio_under(root := Path(name).absolute()):
            found += [os.path.join(name, path.relative_to(root)) for path in inside]
        else:
            raise InputError(f"{name} has no audio in it. Check the folder.")
    return found


def answers(answer: Callable[[str], Answer], names: Sequence[str]) -> Iterator[tuple[str, Answer | None]]:
    """Yield each file's answer. A file among others that has a fault is reported, and gets None."""
    if len(names) == 1:
        yield names[0], answer(names[0])
        return

    def safely(name: str) -> Answer | None:
        try:
            return answer(name)
        except InputError as error:
            log.error("error: %s", error)
            return None

    runs = itertools.groupby(names, key=lambda name: os.path.isfile(name) and os.path.getsize(name) > LONG)
    found = (one for is_long, run in runs for one in (map if is_long else cores.imap)(safely, run))
    yield from zip(names, progress.bar(found, "listening", len(names)), strict=True)


def fail_at_end(refused: int, count: int) -> None:
    """Give the exit status of a failure, but only once the other files' outputs are in place."""

    def fail() -> None:
        sys.stdout.flush()
        raise InputError(f"{refused} of the {count} recordings got no answer, for the reasons above.")

    if refused:
        files.on_commit(fail)


def printable(name: str) -> str:
    return ascii(name) if re.search(CONTROL, name) else name


class Rows:
    """Prints rows that all have the same fields."""

    def __init__(self, options: FormatOptions) -> None:
        self._format, self._is_first = options.format, True

    def print(self, rows: Sequence[Mapping[str, Any]]) -> None:
        table = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
        for row in rows:
            if self._format == "json":
                print(json.dumps(row))
            else:
                table.writerows([*[list(row)] * self._is_first, map(_cell, row.values())])
            self._is_first = False
        sys.stdout.flush()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A spreadsheet would run a name that starts like a formula.
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
