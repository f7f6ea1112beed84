"""Work in progress on disk. These pickles are private to one command's folder, and never an input or an output."""

import os
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any


def save_all(path: Path, values: Iterable[Any]) -> None:
    """Write values one after another. The file appears only when it is whole."""
    partial = path.with_name(f"{path.name}.{os.uname().nodename}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            for value in values:
                pickle.dump(value, stream, protocol=5)
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        partial.unlink(missing_ok=True)


def load_all(path: Path) -> Iterator[Any]:
    with path.open("rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)
