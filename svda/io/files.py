"""Opening files and pipes. Outputs appear whole or not at all."""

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
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from svda.errors import InputError
from svda.io import dependencies

MARK = ".svda"  # in each folder that may be replaced whole
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

before_commit: list[Callable[[], object]] = []


class _Transaction(threading.local):
    def __init__(self) -> None:
        self.pending: list[Callable[[], object]] = []
        self.cleanup: contextlib.ExitStack | None = None


_current = _Transaction()


def seekable(name: str) -> str:
    """Return a regular file with the content of a file, `-` or `command |`."""
    if os.path.isfile(name):
        return dependencies.watch(name)
    with scratch_file() as copy:
        if name.rstrip().endswith("|"):
            run_command(name, copy)
        else:
            with open(0 if name == "-" else name, "rb", closefd=name != "-") as stream:
                shutil.copyfileobj(stream, copy)
    return copy.name


def scratch_file() -> IO[bytes]:
    """Open a new file that lasts as long as this process."""
    return tempfile.NamedTemporaryFile(dir=_scratch(), delete=False)


def run_command(command: str, output: IO[bytes]) -> None:
    """Run `command |` into a file. Its output counts only if every part of it succeeds."""
    script = command.strip().removesuffix("|")
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", script + _FAILURES],
        stdin=subprocess.DEVNULL if os.isatty(0) else None,  # ours, as in Kaldi; but ffmpeg would take over a terminal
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
    """Hold back this thread's outputs until its outermost transaction succeeds."""
    if _current.cleanup:
        yield _current.cleanup
        return
    try:
        with contextlib.ExitStack() as _current.cleanup:
            yield _current.cleanup
            for step in (*before_commit, *_current.pending):
                step()
    finally:
        _current.cleanup = None
        _current.pending.clear()


def on_commit(step: Callable[[], object]) -> None:
    _current.pending.append(step)


@contextlib.contextmanager
def create(name: str | Path, private: bool = False, wait: bool = False, sync: bool = False) -> Iterator[IO[bytes]]:
    """Open a file, `-` or `| command` for writing. A file keeps its mode; a new one may be private to its owner.

    Another writer of the same file is an error, unless we are to `wait` for it. What no run could make again
    should `sync`, so that a power cut leaves the old file or the new one.
    """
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
            with transaction() as cleanup, open(_stage(name, private, wait, sync, cleanup), "wb", 1 << 20) as stream:
                yield stream
    except OSError as error:
        error.filename = error.filename or name
        raise


@contextlib.contextmanager
def create_folder(name: str | Path, sync: bool = False) -> Iterator[Path]:
    """Fill a folder that then takes the place of `name`. Only a folder made here before is replaced."""
    final = Path(name).resolve()
    if final.exists() and any(final.iterdir()) and not (final / MARK).exists():
        raise InputError(f"{name} holds files that svda did not make. Move them, or write somewhere else.")
    partial, old = (final.with_name(f".{final.name}.{state}") for state in ("partial", "old"))

    def tidy() -> None:
        for folder in (partial, old):
            shutil.rmtree(folder, ignore_errors=True)

    def swap() -> None:
        if sync:
            _sync(*partial.rglob("*"), partial)
        if final.exists():
            for path in (*partial.rglob("*"), partial):
                _copy_access(final / path.relative_to(partial), path)
            final.rename(old)
        partial.rename(final)
        if sync:
            _sync(final.parent)
        dependencies.outputs.extend(str(path) for path in final.rglob("*") if path.is_file())

    with transaction() as cleanup:
        _claim(final.with_name(f".{final.name}.lock"), str(name), False, cleanup)
        tidy()
        cleanup.callback(tidy)
        partial.mkdir(0o700 if final.exists() else 0o777)
        (partial / MARK).touch()
        try:
            yield partial
        except OSError as error:
            if error.errno in _DISK_FULL:  # a failed write names no file, and a failed copy names its source
                error.filename = str(name)
            raise
        on_commit(swap)


def explain(error: OSError) -> str:
    remedies = {
        errno.ENOENT: "Check the path.",
        **dict.fromkeys(_DISK_FULL, "Make room on the disk and run the same command."),
    }
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. {remedies.get(error.errno or 0, '')}".strip()


def lock(descriptor: int, place: str, wait: bool = False) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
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


def _stage(name: str, private: bool, wait: bool, sync: bool, cleanup: contextlib.ExitStack) -> Path:
    final = Path(name).resolve()
    if os.path.abspath(name) in dependencies.inputs or str(final) in dependencies.inputs:
        raise InputError(f"{name} is both an input and an output. Choose another name for the output.")
    partial = final.with_name(f".{final.name}.partial")
    _claim(partial, name, wait, cleanup, 0o600 if private or final.exists() else 0o666)

    def commit() -> None:
        if sync:
            _sync(partial)
        _copy_access(final, partial)
        partial.replace(final)
        if sync:
            _sync(final.parent)

    on_commit(commit)
    dependencies.outputs.append(os.path.abspath(name))
    return partial


def _claim(path: Path, name: str, wait: bool, cleanup: contextlib.ExitStack, mode: int = 0o666) -> None:
    """Lock the file at `path` until the transaction ends, and then remove it if it is still there."""

    def still_there(descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), path.stat())
        except FileNotFoundError:
            return False

    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, mode)
        cleanup.callback(os.close, descriptor)
        lock(descriptor, name, wait)
        if still_there(descriptor):  # or else the last holder has renamed or removed what we locked
            break
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    @cleanup.callback
    def remove() -> None:
        if still_there(descriptor):
            path.unlink()


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_access(old: Path, new: Path) -> None:
    if old.exists():
        with contextlib.suppress(PermissionError):  # only root can give a file away
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
        with contextlib.suppress(PermissionError):  # some file systems have no modes
            shutil.copymode(old, new)


@contextlib.contextmanager
def _pipe_to(command: str) -> Iterator[IO[bytes]]:
    # The command starts only when the output is complete, so it never takes half a table for a whole one.
    with tempfile.TemporaryFile() as stream:
        yield stream
        stream.seek(0)
        if status := subprocess.call(["bash", "-o", "pipefail", "-c", command.lstrip()[1:]], stdin=stream):
            raise InputError(f"the command '{command}' failed with status {status}. Run it by hand to see why.")
