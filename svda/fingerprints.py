"""Telling whether files, or the code itself, have changed."""

import hashlib
import os
from collections.abc import Iterable

from svda import PACKAGE

Digest = hashlib.sha1


def by_status(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def by_content(path: str) -> str:
    if os.path.isdir(path):
        return of_text(repr(sorted(os.listdir(path))))
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, Digest).hexdigest()


def of_text(text: str) -> str:
    return hashlib.sha1(text.encode(errors="surrogateescape")).hexdigest()


def of_work(task: str, inputs: Iterable[str]) -> str:
    """Name a piece of work by its command, its input files and the package's code."""
    paths = sorted({*inputs, *map(str, PACKAGE.rglob("*.py"))})
    return of_text(repr((task, [(path, by_status(path)) for path in paths])))[:16]
