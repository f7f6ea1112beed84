"""Progress bars, shown when stderr is a terminal."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar

Item = TypeVar("Item")


def bar(items: Iterable[Item], label: str, total: int | None = None, **style: Any) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # a process with that thread could not be copied safely

    return Bar(items, label, total, leave=False, dynamic_ncols=True, miniters=1, **style)
