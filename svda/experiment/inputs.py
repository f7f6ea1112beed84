"""Finding a command's files: those that its words name, or all that a tool of ours opens."""

import contextlib
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from svda import PACKAGE, RECIPE
from svda.experiment.layout import Experiment
from svda.io import dependencies, files

_READS = ("open", "os.listdir", "os.scandir")
_CACHES = ("HF_HOME", "HF_HUB_CACHE", "MPLCONFIGDIR", "NUMBA_CACHE_DIR", "XDG_CACHE_HOME")  # variables that name one
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr/share/fonts", "/usr/lib")


def named_by(words: Sequence[str]) -> list[str]:
    """Return the files that the words name, those directly in a folder that they name, and those behind a table."""
    found = {path for word in words for path in _files_in(word)}
    for folder in {part for word in words for part in (word, word.partition("=")[2]) if os.path.isdir(part)}:
        found |= {str(path) for path in Path(folder).glob("[!.]*") if path.is_file()}
    for table in [path for path in found if path.endswith(".scp") or any(f"scp:{path}" in word for word in words)]:
        lines = os.fsdecode(Path(table).read_bytes()).splitlines()
        found |= {path for line in lines for value in line.split(maxsplit=1)[1:] for path in _files_in(value)}
    return sorted(map(os.path.abspath, found))


def _files_in(word: str) -> list[str]:
    """Find names as in `--mean=a`, `ark,scp:a,b` and `ark:cat a |`. A name may hold some of those marks itself."""
    cuts = [-1, *(mark.start() for mark in re.finditer(r"""[\s=,:;|<>'"]""", word)), len(word)]
    parts = (word[start + 1 : stop] for place, start in enumerate(cuts) for stop in cuts[place + 1 : place + 17])
    return list(filter(os.path.isfile, parts))


@contextlib.contextmanager
def watching(words: Sequence[str], exp: Experiment) -> Iterator[None]:
    """Add to the inputs all that a tool opens, lists or imports meanwhile, whether or not its code says so."""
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
    read |= {path for word in words if os.path.isfile(path := word.partition("=")[2] or word)}
    # Hidden files are caches and work in progress. A module counts though Python has read only its cached form.
    shown = {path for path in map(os.path.abspath, read) if "/." not in path.removeprefix(str(exp.outermost()))}
    modules = {vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")}
    confs = (word.removeprefix("--config=") for word in words if word.startswith("--config="))  # their options count
    own = set(map(os.path.abspath, (*written, *dependencies.outputs, *sys.path, *confs)))
    code = tuple(f"{folder}/" for folder in _code_folders())
    for path in sorted(shown.union(filter(None, modules)) - own - dependencies.inputs.keys()):
        if os.path.isabs(path) and not f"{path}/".startswith(code) and not path.endswith((".pyc", ".nbi", ".nbc")):
            dependencies.watch(path, audio=os.path.isfile(path))


def _code_folders() -> list[str]:
    """Code counts through each tool's version, and not through its files or caches."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    caches = [os.path.abspath(os.environ[name]) for name in _CACHES if os.environ.get(name)]
    return [*_SYSTEM, *libraries, *caches, *map(str, (PACKAGE, RECIPE / "bin", RECIPE / "local"))]
