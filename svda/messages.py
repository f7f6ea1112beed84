"""What a process says on stderr, and how it ends. Only executables import this."""

import contextlib
import functools
import gc
import logging
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from svda.errors import InputError
from svda.io import files

log = logging.getLogger("svda")
_terminal = logging.StreamHandler()

# There is nothing to tidy until `reporting` starts, so Ctrl-C during the slow imports just ends the process.
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def reporting(name: str) -> Iterator[None]:
    """Log to stderr, and end on any fault that is not a bug with one line and no traceback."""
    speak_as(name)
    log.addHandler(_terminal)
    log.setLevel(logging.INFO)
    received: list[int] = []

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1 or number == signal.SIGINT:  # only another Ctrl-C cuts the tidying short
            raise KeyboardInterrupt

    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) is signal.SIG_DFL:
            signal.signal(ending, interrupt)
    try:
        yield
        sys.stdout.flush()
        gc.freeze()  # or Python spends a quarter of a second at its exit, searching numba's objects for cycles
        return
    except BaseException as error:
        # A library that is interrupted while it loads may raise something else.
        if received or isinstance(error, KeyboardInterrupt):
            log.error("interrupted. The same command carries on.")
            files.remove_scratch()
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGINT)  # tells a calling shell to stop too
        if not (cause := _cause(error)):
            raise
        log.error("error: %s", cause)
    files.remove_scratch()
    os._exit(1)  # without waiting for threads that are busy with other blocks


def speak_as(name: str, only_warnings: bool = False) -> None:
    _terminal.setFormatter(logging.Formatter(f"{name}: %(message)s"))
    _terminal.setLevel(logging.WARNING if only_warnings else logging.INFO)


@functools.cache
def log_to(path: Path) -> None:
    log.addHandler(logging.FileHandler(path, encoding="utf-8", errors="replace"))


def _cause(error: BaseException) -> str:
    match error:
        case InputError():
            return str(error)
        case BrokenPipeError():
            return "the reader of the output stopped early."
        case OSError():
            return files.explain(error)
        case MemoryError():
            return "out of memory. Use a smaller model or a lower --nj."
    return ""
