"""Reading a user's own rows for the tables of projections and of scorers."""

import re
import runpy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from svda.errors import InputError
from svda.io import dependencies
from svda.options import Options, option

Row = TypeVar("Row")


@dataclass(frozen=True)
class PluginOptions(Options):
    plugins: tuple[str, ...] = option((), "Python files with projections or scorers of your own")


def read_rows(
    paths: Sequence[str], table: str, kind: type[Row], taken: Iterable[str]
) -> Iterator[tuple[str, str, Row]]:
    """Yield the file, the name and the row for each entry of this table."""
    names = {"all", *taken}
    for path in paths:
        if not dependencies.exists(path):
            raise InputError(f"--plugins: there is no file {path}. Check the path.")
        defined = runpy.run_path(path)
        if not (defined.get("PROJECTIONS") or defined.get("SCORERS")):
            raise InputError(
                f'{path} lists no projections or scorers. End it with PROJECTIONS = {{"name": Projection(function)}} '
                'or SCORERS = {"name": ScoringMethod(function)}.'
            )
        rows = defined.get(table, {})
        if not isinstance(rows, dict) or not all(isinstance(row, kind) for row in rows.values()):
            raise InputError(f'{path}: write {table} as {{"name": {kind.__name__}(function)}}.')
        for name, row in rows.items():
            if not re.fullmatch(r"[a-z][a-z0-9_-]*", str(name)):
                raise InputError(f"{path}: '{name}' cannot name a folder. Use small letters, digits and hyphens.")
            if name in names:
                raise InputError(f"{path}: the name '{name}' is taken. Choose another.")
            names.add(name)
            yield path, name, row
