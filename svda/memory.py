"""Refusing work that cannot fit, before it starts."""

import logging
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from svda.errors import InputError
from svda.kernels import cgroups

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
    if "MemAvailable:" in (meminfo := cgroups.words(Path("/proc/meminfo"))):
        yield 1024 * int(meminfo[meminfo.index("MemAvailable:") + 1])
    yield from cgroups.memory_limits()
