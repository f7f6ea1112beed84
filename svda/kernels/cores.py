"""Using every core. Threads share the big tables; BLAS, libsvm and the compiled loops all release the GIL.

BLAS and libsvm get one thread each, as their own would only compete with ours. A tool owns its process and settles
that once, with `use`. In someone else's program the limit lasts only as long as a map does.
"""

import contextlib
import functools
import gc
import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from svda.kernels import cgroups

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Role(threading.local):
    in_pool = False


_chosen: int | None = None  # by `use`
_role = _Role()
_limiting = threading.Lock()


def available() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, _quota()))


def count() -> int:
    return _chosen or available()


def is_owned() -> bool:
    """Tell whether this process is one of the tools, and not someone else's program."""
    return _chosen is not None


def use(threads: int) -> None:
    """Run on this many threads from now on. This changes the whole process, so it is for tools and jobs alone."""
    import threadpoolctl

    global _chosen
    _chosen = threads
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    threadpoolctl.threadpool_limits(1)
    # Once glibc has freed a block of this size, it reuses smaller ones instead of asking the kernel for each.
    bytes(30 << 20)
    gc.set_threshold(100_000)  # searching for cycles is otherwise a fifth of the time that imports take


def imap(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map on all threads, in order, running only a little ahead of the consumer so that memory stays bounded."""
    if _chosen == 1 or _role.in_pool:
        yield from map(function, items)
        return
    threads = count()
    running: deque[Future[Result]] = deque()
    try:
        with _one_blas_thread():
            for item in items:
                running.append(_pool(threads).submit(_work, function, item))
                if len(running) > 2 * threads:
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


def _work(function: Callable[[Item], Result], item: Item) -> Result:
    _role.in_pool = True
    if not _chosen:  # OpenMP's setting is each thread's own, so the caller's stays as it is
        _libraries("openmp", len(sys.modules)).limit(limits=1)
    return function(item)


@contextlib.contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS has one setting for the whole process, so of maps that overlap only the first may change and restore it."""
    with contextlib.ExitStack() as stack:
        if not _chosen and _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries("blas", len(sys.modules)).limit(limits=1))
        yield


@functools.lru_cache(maxsize=2)
def _libraries(kind: str, imported_modules: int) -> Any:
    """Finding the loaded libraries takes milliseconds, so it is done again only after an import."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api=kind)


@functools.cache
def _quota() -> float:
    return min(cgroups.cpu_quotas(), default=math.inf)


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


os.register_at_fork(after_in_child=_pool.cache_clear)  # a forked child has none of its parent's threads
