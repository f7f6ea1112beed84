import sys
import threading

import numpy as np
import pytest
from numpy.typing import NDArray
from support import ENV, run, write

from svda.kernels import cgroups, cores
from svda.kernels.compiler import compiled

CALLER = """
import multiprocessing, os, threading
import numpy, threadpoolctl
from svda.kernels import cores

def blas(_=None):
    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}

def squares(count):
    return list(cores.imap(lambda n: n * n, range(count)))

threadpoolctl.threadpool_limits(3)
environment, together = dict(os.environ), threading.Barrier(cores.available(), timeout=20)
cores.each(lambda _: together.wait(), cores.available(), step=1)
assert list(cores.imap(blas, range(9))) == [{1}] * 9
assert blas() == {3} and dict(os.environ) == environment
with multiprocessing.get_context("fork").Pool(1) as children:
    assert children.apply_async(squares, [3]).get(20) == [0, 1, 4]
"""


def test_a_library_caller_gets_every_core_and_keeps_its_own_settings():
    run([sys.executable, "-c", CALLER])


def test_only_our_own_threads_count_as_nested():
    def threads(_=None):
        return set(cores.imap(lambda _: threading.current_thread(), range(4)))

    assert all(len(inner) == 1 for inner in cores.imap(threads, range(8)))
    used = set()
    caller = threading.Thread(target=lambda: used.update(threads()), name="core-service")
    caller.start()
    caller.join()
    assert used and caller not in used


@pytest.mark.parametrize(
    ("membership", "settings", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_cpu_quota_counts(monkeypatch, tmp_path, membership, settings, expected):
    for name, value in settings.items():
        write(name, value + "\n")
    monkeypatch.setattr(cgroups, "MEMBERSHIP", write("membership", membership + "\n"))
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cores, "_quota", cores._quota.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert cores.available() == expected


def test_loops_compile_where_no_cache_can_be_written():
    # Files in place of the folders stop even root.
    write("__pycache__", "")
    write(
        "loop.py", "from svda.kernels.compiler import compiled\n@compiled\ndef twice(x): return 2 * x\nprint(twice(4))"
    )
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), "__pycache__")
    assert run([sys.executable, "loop.py"], env=ENV | nowhere).stdout == "8\n"


def test_a_loop_refuses_an_array_of_another_type():
    @compiled
    def first(scale: float, values: NDArray[np.float32]) -> float:
        return scale * values[0]

    assert first(2.0, np.ones(1, np.float32)) == 2
    with pytest.raises(TypeError, match="first needs values as float32, not float64"):
        first(2.0, np.ones(1))
