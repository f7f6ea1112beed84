"""Opening files and pipes. Outputs appear whole or not at all, and every input is noted, for the freshness stamps."""

import atexit
import contextlib
import errno
import fcntl
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from svda.errors import InputError

MARK = ".svda"  # in each folder that may be replaced whole

inputs: dict[str, bool] = {}  # each path read or looked for, and whether it is audio
outputs: list[str] = []
before_commit: list[Callable[[], object]] = []

_pending: list[Callable[[], object]] = []
_cleanup: contextlib.ExitStack | None = None


def watch(path: str | Path, audio: bool = False) -> str:
    inputs[os.path.abspath(path)] = audio
    return str(path)


def exists(path: str | Path) -> bool:
    """Look for an optional input. Its later arrival makes the result stale too. A broken link is not absence."""
    return os.path.lexists(watch(path))


def seekable(name: str) -> str:
    """Return a regular file with the content of a file, `-` or `command |`."""
    if os.path.isfile(name):
        return watch(name)
    with tempfile.NamedTemporaryFile(dir=_scratch(), delete=False) as copy:
        if name.rstrip().endswith("|"):
            run_command(name, copy)
        else:
            with open(0 if name == "-" else name, "rb", closefd=name != "-") as stream:
                shutil.copyfileobj(stream, copy)
    return copy.name


def run_command(command: str, output: IO[bytes]) -> None:
    """Run `command |` into a file. Its output counts only if every part of it succeeds."""
    script = command.strip().removesuffix("|")
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script + _FAILURES],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(
            f"the command '{command}' failed with status {done.returncode}{f' ({said})' if said else ''}. "
            "Run it by hand to see why."
        )


# A part that was stopped by a reader such as `head` (status 141) has not failed.
_FAILURES = '\nfor s in "${PIPESTATUS[@]}"; do [ "$s" = 0 ] || [ "$s" = 141 ] || exit "$s"; done'


def is_file_name(name: str) -> bool:
    """Tell a place for a file from `-`, `| command` and devices."""
    special = name == "-" or name.lstrip().startswith("|") or name.startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return not special and (os.path.isfile(name) or not os.path.exists(name))


@contextlib.contextmanager
def transaction() -> Iterator[contextlib.ExitStack]:
    """Hold back all outputs until the outermost transaction succeeds."""
    global _cleanup
    if _cleanup:
        yield _cleanup
        return
    try:
        with contextlib.ExitStack() as _cleanup:
            yield _cleanup
            for step in (*before_commit, *_pending):
                step()
    finally:
        _cleanup = None
        _pending.clear()


def on_commit(step: Callable[[], object]) -> None:
    _pending.append(step)


@contextlib.contextmanager
def create(name: str | Path) -> Iterator[IO[bytes]]:
    """Open a file, `-` or `| command` for writing."""
    name = str(name)
    try:
        if name == "-":
            yield sys.stdout.buffer
        elif name.lstrip().startswith("|"):
            with _pipe_to(name) as stream:
                yield stream
        elif not is_file_name(name):
            with open(name, "ab") as stream:
                yield stream
        else:
            with transaction() as cleanup, open(_stage(name, cleanup), "wb", buffering=1 << 20) as stream:
                yield stream
    except OSError as error:
        error.filename = error.filename or name
        raise


@contextlib.contextmanager
def create_folder(name: str | Path) -> Iterator[Path]:
    """Fill a folder that then takes the place of `name`. Only a folder made here before is replaced."""
    final = Path(name).resolve()
    if final.exists() and any(final.iterdir()) and not (final / MARK).exists():
        raise InputError(f"{name} holds files that svda did not make. Move them, or write somewhere else.")
    partial, old = (final.with_name(f".{final.name}.{state}") for state in ("partial", "old"))

    def tidy() -> None:
        for folder in (partial, old):
            shutil.rmtree(folder, ignore_errors=True)

    def swap() -> None:
        if final.exists():
            final.rename(old)
        partial.rename(final)
        outputs.extend(str(path) for path in final.rglob("*") if path.is_file())

    with transaction() as cleanup:
        tidy()
        cleanup.callback(tidy)
        partial.mkdir(parents=True)
        (partial / MARK).touch()
        yield partial
        on_commit(swap)


def explain(error: OSError) -> str:
    remedies = {
        errno.ENOENT: "Check the path.",
        **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "Make room on the disk and run the same command."),
    }
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. {remedies.get(error.errno or 0, '')}".strip()


def lock(descriptor: int, place: str) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"{place} is in use by another run. Wait for it, or write somewhere else.") from None
    except OSError as error:  # some cluster file systems have no locks
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise


@atexit.register
def remove_scratch() -> None:
    if _scratch.cache_info().currsize:
        shutil.rmtree(_scratch(), ignore_errors=True)


@functools.cache
def _scratch() -> str:
    return tempfile.mkdtemp(prefix="svda-")


def _stage(name: str, cleanup: contextlib.ExitStack) -> Path:
    final = Path(name).resolve()
    if os.path.abspath(name) in inputs or str(final) in inputs:
        raise InputError(f"{name} is both an input and an output. Choose another name for the output.")
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = final.with_name(f".{final.name}.partial")
    lock(cleanup.enter_context(partial.open("ab")).fileno(), name)
    cleanup.callback(partial.unlink, missing_ok=True)
    on_commit(lambda: partial.replace(final))
    outputs.append(os.path.abspath(name))
    return partial


@contextlib.contextmanager
def _pipe_to(command: str) -> Iterator[IO[bytes]]:
    # The command starts only when the output is complete, so it never takes half a table for a whole one.
    with tempfile.TemporaryFile() as stream:
        yield stream
        stream.seek(0)
        if status := subprocess.call(["bash", "-o", "pipefail", "-c", command.lstrip()[1:]], stdin=stream):
            raise InputError(f"the command '{command}' failed with status {status}. Run it by hand to see why.")
