"""What this process has read and written, for the freshness stamps and for work that is resumed."""

import os
from pathlib import Path

inputs: dict[str, bool] = {}  # each path read or looked for, and whether it is audio
variables: set[str] = set()  # of the environment, on which the inputs depend
unknown_inputs: list[str] = []  # why some inputs cannot be watched; the result is then never taken to be fresh
outputs: list[str] = []
digests: dict[str, str] = {}  # of archives, taken as they were written so that they need not be read back


def watch(path: str | Path, audio: bool = False) -> str:
    inputs[os.path.abspath(path)] = audio
    return str(path)


def exists(path: str | Path) -> bool:
    """Look for an optional input. Its later arrival makes the result stale too. A broken link is not absence."""
    return os.path.lexists(watch(path))
