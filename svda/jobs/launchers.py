"""The two ways to start jobs: any launcher that keeps Kaldi's contract, and Slurm's job arrays."""

import contextlib
import itertools
import math
import os
import re
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from svda.errors import InputError
from svda.jobs import JobOptions


class Submission(Protocol):
    jobs: list[int]  # those that have not ended

    def poll(self) -> tuple[list[int], bool]:
        """Return the jobs that have ended since the last call, and whether they are known to have succeeded."""

    def cancel(self) -> None: ...

    def said(self) -> str:
        """Return what the launcher printed."""


class KaldiLauncher:
    """Calls `launcher [options] JOB=1:N log command...`, which waits for its jobs."""

    def __init__(self, options: JobOptions, memory: int) -> None:
        try:
            self.words = shlex.split(options.cmd)
        except ValueError as error:
            raise InputError(f"--cmd={options.cmd} cannot be read: {error}. Check its quotes.") from None
        if "--mem" not in self.words:
            self.words += ["--mem", _memory(options, memory)]
        if "--num-threads" not in self.words and options.num_threads > 1:
            self.words += ["--num-threads", str(options.num_threads)]
        given = re.search(r"--num-threads (\d+)", " ".join(self.words))
        self.threads = int(given[1]) if given else 1

    def submit(self, jobs: Sequence[int], script: Path) -> list[Submission]:
        # The contract has ranges only, so each run of neighbours is one call.
        runs = [
            [job for _, job in run] for _, run in itertools.groupby(enumerate(jobs), lambda pair: pair[1] - pair[0])
        ]
        log = str(script.with_name("log.JOB"))
        return [_Process([*self.words, f"JOB={run[0]}:{run[-1]}", log, "sh", str(script), "JOB"], run) for run in runs]


class _Process:
    def __init__(self, command: list[str], jobs: list[int]) -> None:
        self.jobs, self.output = jobs, tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=self.output, stderr=self.output, process_group=0
            )
        except OSError as error:
            raise InputError(
                f"--cmd: cannot run '{command[0]}': {error.strerror}. Give its path, or put it on PATH."
            ) from None

    def poll(self) -> tuple[list[int], bool]:
        if self.process.poll() is None:
            return [], False
        ended, self.jobs = self.jobs, []
        return ended, self.process.returncode == 0

    def cancel(self) -> None:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait(10)

    def said(self) -> str:
        self.output.seek(0)
        return self.output.read().decode(errors="replace")


class Slurm:
    def __init__(self, options: JobOptions, memory: int) -> None:
        self.threads = options.num_threads
        asked = {"partition": options.partition, "account": options.account, "time": options.job_time}
        asked |= {"mem": _memory(options, memory), "cpus-per-task": str(self.threads)}
        self.flags = [f"--{name}={value}" for name, value in asked.items() if value]

    def submit(self, jobs: Sequence[int], script: Path) -> list[Submission]:
        array, log = ",".join(map(str, jobs)), script.with_name("log.%a")
        # Retries are counted here, so Slurm must not requeue jobs by itself.
        flags = [
            "--parsable",
            "--no-requeue",
            "--job-name=svda",
            "--open-mode=append",
            f"--array={array}",
            f"--output={log}",
        ]
        done = _slurm("sbatch", *flags, *self.flags, str(script))
        if done.returncode:
            raise InputError(f"Slurm refused the jobs: {' '.join(done.stderr.split())}. Check conf/cluster.conf.")
        return [_Array(done.stdout.strip().partition(";")[0], list(jobs))]


class _Array:
    def __init__(self, number: str, jobs: list[int]) -> None:
        self.number, self.jobs, self.failures = number, jobs, 0

    def poll(self) -> tuple[list[int], bool]:
        done = _slurm("squeue", "--noheader", "--array", "--states=all", "--format=%K %T", f"--jobs={self.number}")
        if done.returncode and "Invalid job id" not in done.stderr:  # a busy controller does not always answer
            self.failures += 1
            if self.failures > 20:
                raise InputError(
                    f"squeue keeps failing: {' '.join(done.stderr.split())}. Run again when Slurm is back."
                )
            return [], False
        self.failures = 0
        states = {int(job): state for job, state in re.findall(r"^(\d+) (\w+)", done.stdout, re.MULTILINE)}
        ended = [job for job in self.jobs if states.get(job, "FAILED") in _ENDED]
        self.jobs = [job for job in self.jobs if job not in ended]
        return ended, all(states.get(job) == "COMPLETED" for job in ended)

    def cancel(self) -> None:
        _slurm("scancel", self.number)

    def said(self) -> str:
        return f"Slurm job {self.number} wrote no log."


_ENDED = {
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "PREEMPTED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "BOOT_FAIL",
    "DEADLINE",
}


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    try:
        # In a group of its own, so that Ctrl-C cannot cut off the call that cancels the jobs.
        return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, process_group=0)
    except FileNotFoundError:
        raise InputError(f"--cmd slurm needs {command[0]}, which is not on PATH. Run this on a login node.") from None


def _memory(options: JobOptions, estimate: int) -> str:
    return options.job_memory or f"{math.ceil(1.2 * estimate / 2**30)}G"
