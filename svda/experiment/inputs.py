"""Noting every file that a tool reads, whether or not its code says so. Python tells an audit hook of each one."""

import contextlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from typing import Any

from svda import PACKAGE, RECIPE
from svda.io import files

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share/fonts", "/usr/lib")


@contextlib.contextmanager
def watching(words: Sequence[str], top: str) -> Iterator[None]:
    """Add to `files.inputs` the files that a command's words name, and those that are opened or listed meanwhile."""
    read: set[str] = set()
    written: set[str] = set()

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], str | os.PathLike):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (written if writes else read).add(os.fspath(arguments[0]))

    sys.addaudithook(hook)
    yield
    # A library written in C opens its files unseen, but is given them by name.
    named = {path for word in words if os.path.isfile(path := word.partition("=")[2] or word)}
    own = set(map(os.path.abspath, (*written, *files.outputs, *sys.path)))
    code = tuple(f"{folder}/" for folder in _code_folders())
    for path in sorted(set(map(os.path.abspath, read | named)) - own - files.inputs.keys()):
        is_hidden = "/." in path.removeprefix(top)  # caches, and work in progress
        if not is_hidden and not f"{path}/".startswith(code) and not path.endswith((".pyc", ".nbi", ".nbc")):
            files.watch(path, audio=os.path.isfile(path))


def _code_folders() -> list[str]:
    """Code counts through each tool's version, and not through its files."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [*_SYSTEM, *libraries, *map(str, (PACKAGE, RECIPE / "bin", RECIPE / "local"))]
