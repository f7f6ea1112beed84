"""The limits that containers and schedulers put on a process, through Linux's control groups."""

import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def cpu_quotas() -> Iterator[float]:
    """Yield each quota that applies, in cores."""
    for folder in _folders("cpu"):
        match words(folder / "cpu.max") or words(folder / "cpu.cfs_quota_us") + words(folder / "cpu.cfs_period_us"):
            case [quota, period] if quota.isdigit():  # no limit is "max" in version 2, and -1 in version 1
                yield int(quota) / int(period)


def memory_limits() -> Iterator[int]:
    for folder in _folders("memory"):
        limits = words(folder / "memory.max") + words(folder / "memory.limit_in_bytes")
        yield from (int(limit) for limit in limits if limit.isdigit())


def words(path: Path) -> list[str]:
    """Return the words of a file that not every system has."""
    return path.read_text().split() if os.access(path, os.R_OK) else []


def _folders(controller: str) -> Iterator[Path]:
    """Yield our group and those above it. A container sees its own group as the topmost."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top, group = MOUNT / controller if controllers else MOUNT, Path(name.lstrip("/"))
            yield from (top / folder for folder in (group, *group.parents))
