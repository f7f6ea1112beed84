"""Noting every file that a tool reads, whether or not its code says so. Python tells an audit hook of each one."""

import contextlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from typing import Any

from svda import PACKAGE, RECIPE
from svda.io import dependencies, files

_READS = ("open", "os.listdir", "os.scandir")
_CACHES = ("HF_HOME", "HF_HUB_CACHE", "MPLCONFIGDIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")  # variables that name one
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share/fonts", "/usr/lib")


@contextlib.contextmanager
def watching(words: Sequence[str], top: str) -> Iterator[None]:
    """Add to the inputs the files that a command's words name, and those that are opened or listed meanwhile."""
    read: set[str] = set()
    written: set[str] = set()
    finished: list[bool] = []

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _READS and not finished and isinstance(arguments[0], str | os.PathLike):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            (written if writes else read).add(os.fspath(arguments[0]))

    sys.addaudithook(hook)
    files.before_commit.insert(0, lambda: finished.append(True))  # what follows only puts the outputs in place
    yield
    # A library written in C opens its files unseen, but is given them by name.
    named = {path for word in words if os.path.isfile(path := word.partition("=")[2] or word)}
    own = set(map(os.path.abspath, (*written, *dependencies.outputs, *sys.path)))
    code = tuple(f"{folder}/" for folder in _code_folders())
    for path in sorted(set(map(os.path.abspath, read | named)) - own - dependencies.inputs.keys()):
        is_hidden = "/." in path.removeprefix(top)  # caches, and work in progress
        if not is_hidden and not f"{path}/".startswith(code) and not path.endswith((".pyc", ".nbi", ".nbc")):
            dependencies.watch(path, audio=os.path.isfile(path))


def _code_folders() -> list[str]:
    """Code counts through each tool's version, and not through its files or caches."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    caches = [os.path.abspath(os.environ[name]) for name in _CACHES if os.environ.get(name)]
    return [*_SYSTEM, *libraries, *caches, *map(str, (PACKAGE, RECIPE / "bin", RECIPE / "local"))]
