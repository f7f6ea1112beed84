"""Timing whole processes, and this machine's matrix-product peak."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.kernels import cores


class Cost(NamedTuple):
    seconds: float
    memory: int  # the peak of the resident bytes, summed over all the command's processes


def in_turn(*costs: Cost) -> Cost:
    return Cost(sum(cost.seconds for cost in costs), max(cost.memory for cost in costs))


def measure(command: Sequence[object], log: Path) -> Cost:
    words, peak, ended = list(map(str, command)), [0], threading.Event()

    def watch() -> None:
        while not ended.wait(0.1):
            peak[0] = max(peak[0], _resident(process.pid))

    os.sync()  # so that one command does not pay for another's writing
    with log.open("a") as output:
        print("#", *words, file=output, flush=True)
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=output)
        threading.Thread(target=watch, daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - started
    ended.set()
    if status:
        raise InputError(f"'{' '.join(words)}' failed. See {log}.")
    return Cost(seconds, peak[0])


def _resident(pid: int) -> int:
    with contextlib.suppress(OSError):
        children = [
            child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
        ]
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") + sum(_resident(int(child)) for child in children)
    return 0


def product_peak(size: int = 3072) -> float:
    """Return the float32 operations a second of large products on all cores."""
    matrix, times = np.ones((size, size), np.float32), []
    for _ in range(40):  # a shared machine has slow spells
        started = time.perf_counter()
        cores.each(lambda _: matrix @ matrix, cores.count(), step=1)
        times.append(time.perf_counter() - started)
    return 2 * size**3 * cores.count() / min(times)
