"""Using every core. Threads share the big tables; BLAS, libsvm and the compiled loops all release the GIL."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_threads = 1


def available() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count() -> int:
    return _threads


def use(threads: int) -> None:
    """Run on this many threads. BLAS and libsvm get one each, as their own would only compete with ours."""
    import threadpoolctl

    global _threads
    _threads = threads
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    threadpoolctl.threadpool_limits(1)


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="core")


def imap(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map on all threads, in order, running only a little ahead of the consumer so that memory stays bounded."""
    if _threads == 1 or threading.current_thread().name.startswith("core"):
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    try:
        for item in items:
            running.append(_pool(_threads).submit(function, item))
            if len(running) > 2 * _threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def slices(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def each(function: Callable[[int], object], length: int, step: int = 8) -> None:
    """Call function(0), ..., function(length - 1) for their effects, `step` at a time on each thread."""
    deque(imap(lambda part: [function(i) for i in range(length)[part]], slices(length, step)), maxlen=0)


def total(parts: Iterable[Any]) -> Any:
    """Add tuples of arrays field by field, in place, holding no more than two at a time."""
    result = None
    for part in parts:
        if result is None:
            result = part
        else:
            for index, so_far in enumerate(result):
                so_far += part[index]
        del part
    return result
