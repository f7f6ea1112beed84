"""Running shards as jobs on a shared file system. A job is done when its result file exists, and only then."""

import contextlib
import logging
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from svda import PACKAGE, fingerprints, progress
from svda.errors import InputError
from svda.jobs import JobOptions, store
from svda.jobs.launchers import KaldiLauncher, Slurm, Submission

log = logging.getLogger(__name__)

PATIENCE = 60  # seconds that a network file system may take to show the result of a job that reported success


def run(folder: Path, task: Callable[..., Any], shards: Sequence[Any], options: JobOptions, memory: int) -> list[Path]:
    """Return each shard's result file, running jobs for those that an earlier attempt did not leave."""
    results = {job: folder / f"result.{job}" for job in range(1, len(shards) + 1)}
    if not (missing := [job for job, path in results.items() if not path.exists()]):
        return list(results.values())
    folder.mkdir(exist_ok=True)
    store.save_all(folder / "task", [task])
    for job in missing:
        store.save_all(folder / f"shard.{job}", [shards[job - 1]])
    launcher = Slurm(options, memory) if options.cmd == "slurm" else KaldiLauncher(options, memory)
    log.info("%s: running %d of %d jobs", folder.name.rpartition("-")[0], len(missing), len(shards))
    with _job_script(folder, launcher.threads) as script:
        watched = _supervise(lambda jobs: launcher.submit(jobs, script), missing, folder, options.job_retries)
        for _ in progress.bar(watched, "jobs", len(missing)):
            pass
    return list(results.values())


def _supervise(
    submit: Callable[[list[int]], list[Submission]], jobs: list[int], folder: Path, retries: int
) -> Iterator[int]:
    """Yield each job as it finishes. Whatever stops this also cancels the jobs that are left."""
    running: list[Submission] = []
    attempts, started = dict.fromkeys(jobs, 1), time.monotonic()
    try:
        running += submit(jobs)
        while running:
            time.sleep(min(0.05 + (time.monotonic() - started) / 20, 10))
            for submission in list(running):
                ended, succeeded = submission.poll()
                deadline = time.monotonic() + (PATIENCE if succeeded else 0)
                for job in ended:
                    while (
                        not {f"result.{job}", f"error.{job}"} & set(os.listdir(folder)) and time.monotonic() < deadline
                    ):
                        time.sleep(0.5)
                    if (folder / f"result.{job}").exists():
                        yield job
                    elif (error := folder / f"error.{job}").exists():  # bad input: another try would end the same way
                        raise InputError(error.read_text(encoding="utf-8"))
                    elif attempts[job] > retries:
                        raise _failure(job, attempts[job], folder, submission.said())
                    else:
                        log.warning("warning: job %d did not finish; running it again", job)
                        attempts[job] += 1
                        running += submit([job])
                if not submission.jobs:
                    running.remove(submission)
    finally:
        for submission in running:
            submission.cancel()


def _failure(job: int, attempts: int, folder: Path, said: str) -> InputError:
    path = folder / f"log.{job}"
    lines = (path.read_text(errors="replace") if path.exists() else said).splitlines()[-20:]
    log.error("the end of job %d's log:\n%s", job, "\n".join(f"  | {line}" for line in lines or ["(empty)"]))
    return InputError(
        f"job {job} failed {attempts} times; its log is {path}. Run the same command to redo what is missing."
    )


@contextlib.contextmanager
def _job_script(folder: Path, threads: int) -> Iterator[Path]:
    """Write the script that each job runs. It is removed afterwards, so a job that is still queued does nothing."""
    script, plain = folder / f"job.{os.getpid()}.sh", folder
    for error in folder.glob("error.*"):
        error.unlink()
    command = shlex.join([sys.executable, "-P", "-m", "svda.jobs.worker", str(folder), str(threads)])
    search = os.pathsep.join(filter(None, (str(PACKAGE.parent), os.environ.get("PYTHONPATH"))))
    script.write_text(
        f"#!/bin/sh\ncd {shlex.quote(os.getcwd())} || exit\nexport PYTHONPATH={shlex.quote(search)}\n"
        f'exec {command} "${{1:-$SLURM_ARRAY_TASK_ID}}"\n'
    )
    # Launchers hand paths to a shell unquoted and replace every JOB in them, so an awkward path goes by a link.
    if not re.fullmatch(r"[\w./+-]+", str(folder), re.ASCII) or "JOB" in str(folder):
        plain = Path(f".svda-jobs-{fingerprints.of_text(str(folder))[:12]}")
        plain.unlink(missing_ok=True)
        plain.symlink_to(folder)
    try:
        yield plain / script.name
    finally:
        script.unlink()
        if plain != folder:
            plain.unlink()
