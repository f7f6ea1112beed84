"""Refusing work that cannot fit, before it starts."""

import logging
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from svda.errors import InputError

log = logging.getLogger(__name__)

BASE = 400_000_000  # the interpreter, the libraries and working blocks


def require(need: int, remedy: str) -> None:
    need, have = need + BASE, min(_limits())
    if need > have:
        raise InputError(
            f"this needs about {need / 1e9:.1f} GB of memory, and {have / 1e9:.1f} GB is available. {remedy}"
        )
    log.info("needs about %.1f GB of memory", need / 1e9)


def _limits() -> Iterator[int]:
    yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit
    for line in _lines("/proc/meminfo"):
        if line.startswith("MemAvailable:"):
            yield 1024 * int(line.split()[1])
    for line in _lines("/proc/self/cgroup"):  # containers and schedulers limit memory here
        group = Path(line.split(":", 2)[2])
        for folder in (group, *group.parents):
            for limits in (
                f"/sys/fs/cgroup{folder}/memory.max",
                f"/sys/fs/cgroup/memory{folder}/memory.limit_in_bytes",
            ):
                yield from (int(value) for value in _lines(limits) if value.isdigit())


def _lines(path: str) -> list[str]:
    return Path(path).read_text().splitlines() if os.access(path, os.R_OK) else []
