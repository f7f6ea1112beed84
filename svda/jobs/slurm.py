"""Running jobs as Slurm's job arrays."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from svda.errors import InputError
from svda.jobs import JobOptions
from svda.jobs.launchers import Submission, job_memory

_FAILED = {"FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL", "DEADLINE"}
# What --parsable prints, or a site's wrapper that drops the flag. Either may come among other lines.
_JOB_ID = re.compile(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", re.MULTILINE)


class Slurm:
    def __init__(self, options: JobOptions, memory: int) -> None:
        self.threads, self.array_size = options.num_threads, 1000  # the most that the default MaxArraySize allows
        asked = {"partition": options.partition, "account": options.account, "time": options.job_time}
        asked |= {"mem": job_memory(options, memory), "cpus-per-task": str(self.threads)}
        # Retries are counted here, so Slurm must not requeue jobs by itself.
        self.flags = ["--parsable", "--no-requeue", "--job-name=svda", "--open-mode=append"]
        self.flags += [f"--{name}={value}" for name, value in asked.items() if value]

    def submit(self, jobs: Sequence[int], script: Path) -> Iterator[Submission]:
        """A site limits an array's highest index, so later jobs go in further arrays, counted from an offset."""
        while jobs:
            offset = (jobs[0] - 1) // self.array_size * self.array_size
            indices = [job - offset for job in jobs if job <= offset + self.array_size]
            log = script.with_name(f"log{offset}+" if offset else "log.")
            array = ",".join(map(str, indices))
            done = _slurm("sbatch", *self.flags, f"--array={array}", f"--output={log}%a", str(script), str(offset))
            if done.returncode and "job array specification" in done.stderr and indices[-1] > 1:
                self.array_size = indices[-1] // 2
            elif done.returncode:
                raise InputError(f"Slurm refused the jobs: {' '.join(done.stderr.split())}. Check conf/cluster.conf.")
            elif found := _JOB_ID.findall(done.stdout):
                number, cluster = found[-1]
                yield _Array(number, cluster, list(jobs[: len(indices)]), offset, log.name)
                jobs = jobs[len(indices) :]
            else:
                raise InputError(f"sbatch printed no job id: '{' '.join(done.stdout.split())}'. Check it by hand.")


class _Array:
    def __init__(self, number: str, cluster: str, jobs: list[int], offset: int, log: str) -> None:
        self.number, self.jobs, self.offset, self.log, self.failures = number, jobs, offset, log, 0
        self.cluster = [f"--clusters={cluster}"] if cluster else []  # another cluster may have a job of this number

    def poll(self) -> dict[int, bool]:
        listing = ("--noheader", "--array", "--all", "--states=all", "--format=%K %T")
        done = _slurm("squeue", *self.cluster, *listing, f"--jobs={self.number}")
        if done.returncode and "Invalid job id" not in done.stderr:  # a busy controller does not always answer
            self.failures += 1
            if self.failures > 20:
                raise InputError(
                    f"squeue keeps failing: {' '.join(done.stderr.split())}. Run again when Slurm is back."
                )
            return {}
        self.failures = 0
        listed = {self.offset + int(i): state for i, state in re.findall(r"^(\d+) (\w+)", done.stdout, re.MULTILINE)}
        # Slurm soon forgets a job that has ended, so one that is not listed may well have succeeded.
        states = {job: listed.get(job, "COMPLETED") for job in self.jobs}
        ended = {job: state == "COMPLETED" for job, state in states.items() if state == "COMPLETED" or state in _FAILED}
        self.jobs = [job for job in self.jobs if job not in ended]
        return ended

    def cancel(self) -> None:
        _slurm("scancel", *self.cluster, self.number)

    def log_name(self, job: int) -> str:
        return f"{self.log}{job - self.offset}"

    def said(self) -> str:
        return f"Slurm job {self.number} wrote no log."


def _slurm(*command: str) -> subprocess.CompletedProcess[str]:
    # Variables such as SQUEUE_PARTITION would hide our jobs, and SBATCH_WAIT would keep their ids from us.
    unwanted = ("SQUEUE_", "SCANCEL_", "SBATCH_WAIT")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    try:
        # In a group of its own, so that Ctrl-C cannot cut off the call that cancels the jobs.
        return subprocess.run(
            command, capture_output=True, errors="replace", stdin=subprocess.DEVNULL, env=environment, process_group=0
        )
    except FileNotFoundError:
        raise InputError(f"--cmd slurm needs {command[0]}, which is not on PATH. Run this on a login node.") from None
