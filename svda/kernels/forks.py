"""Using every core for work made of very many short calls, where threads would mostly wait for Python's lock."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from svda.errors import InputError
from svda.kernels import cores

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Item = TypeVar("Item")
Result = TypeVar("Result")

FEWEST = 4  # items that make a copy of the process worth its start


def imap(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `cores.imap`, but on copies of this process, where that is safe. The items should take equally long.

    The copies take the items in turn, and each waits until its result is read. A copy ends when its reader does.
    """
    count = min(cores.count(), len(items) // FEWEST)
    if count < 2 or not cores.is_owned() or threading.active_count() > 1 or sys.platform != "linux":
        yield from cores.imap(function, items)
        return
    import fcntl
    import multiprocessing

    yield function(items[0])  # which loads the compiled loops once, for all the copies
    readers: list[Connection] = []
    with contextlib.ExitStack() as stack:
        for number in range(count):
            reader, writer = multiprocessing.Pipe(duplex=False)
            readers.append(stack.enter_context(reader))
            with contextlib.suppress(OSError):  # a larger pipe lets a copy start on its next item sooner
                fcntl.fcntl(writer.fileno(), fcntl.F_SETPIPE_SZ, 1 << 20)
            work = (function, items[1 + number :: count], writer, readers)
            with writer:
                (copy := multiprocessing.get_context("fork").Process(target=_serve, args=work, daemon=True)).start()
            stack.callback(copy.join)
            stack.callback(copy.kill)
        for number in range(len(items) - 1):
            try:
                result = readers[number % count].recv()
            except (EOFError, OSError):
                raise InputError("a worker process was killed. If memory ran out, lower --nj.") from None
            if isinstance(result, BaseException):
                raise result
            yield result


def _serve(
    function: Callable[[Item], Result], items: Sequence[Item], writer: "Connection", readers: "list[Connection]"
) -> None:
    for reader in readers:  # or a write would wait for ever once the first process had gone
        reader.close()
    try:
        for item in items:
            writer.send(function(item))
    except BaseException as error:
        with contextlib.suppress(BaseException):
            writer.send(error)
