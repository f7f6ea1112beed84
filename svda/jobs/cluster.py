"""Running shards as jobs on a shared file system. A job is done when its result file exists, and only then."""

import contextlib
import logging
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from svda import PACKAGE, fingerprints, progress
from svda.errors import InputError
from svda.io import dependencies
from svda.jobs import JobOptions, store
from svda.jobs.launchers import KaldiLauncher, Submission, is_plain, plain_start
from svda.jobs.slurm import Slurm

log = logging.getLogger(__name__)

PATIENCE = 60  # seconds that a network file system may take to show the result of a job that may have succeeded


def run(folder: Path, task: Callable[..., Any], shards: Sequence[Any], options: JobOptions, memory: int) -> list[Path]:
    """Return each shard's result file, running jobs for those that an earlier attempt did not leave."""
    results = {job: folder / f"result.{job}" for job in range(1, len(shards) + 1)}
    if not (missing := [job for job, path in results.items() if not path.exists()]):
        return list(results.values())
    folder.mkdir(exist_ok=True)
    store.save_all(folder / "task", [task])
    for job in missing:
        store.save_all(folder / f"shard.{job}", [shards[job - 1]])
    log.info("%s: running %d of %d jobs", folder.name.rpartition("-")[0], len(missing), len(shards))
    with contextlib.ExitStack() as stack:
        start = Path.cwd() if options.cmd == "slurm" else stack.enter_context(plain_start(folder))
        launcher = Slurm(options, memory) if options.cmd == "slurm" else KaldiLauncher(options, memory, start)
        script = stack.enter_context(_job_script(folder, launcher.threads, start))
        watched = _supervise(lambda jobs: launcher.submit(jobs, script), missing, folder, options.job_retries)
        for _ in progress.bar(watched, "jobs", len(missing)):
            pass
    return list(results.values())


def _supervise(
    submit: Callable[[list[int]], Iterable[Submission]], jobs: list[int], folder: Path, retries: int
) -> Iterator[int]:
    """Yield each job as it finishes. Whatever stops this also cancels the jobs that are left."""
    running: list[Submission] = []
    attempts, started = dict.fromkeys(jobs, 1), time.monotonic()
    try:
        running += submit(jobs)
        while running:
            time.sleep(min(0.05 + (time.monotonic() - started) / 20, 10))
            for submission in list(running):
                ended, deadline = submission.poll(), time.monotonic() + PATIENCE
                for job, may_have_succeeded in ended.items():
                    while may_have_succeeded and not _has_answered(job, folder) and time.monotonic() < deadline:
                        time.sleep(0.5)
                    if (folder / f"result.{job}").exists():
                        yield job
                    elif (error := folder / f"error.{job}").exists():  # bad input: another try would end the same way
                        raise InputError(error.read_text(encoding="utf-8"))
                    elif attempts[job] > retries:
                        raise _failure(job, attempts[job], folder / submission.log_name(job), submission.said())
                    else:
                        log.warning("warning: job %d did not finish; running it again", job)
                        attempts[job] += 1
                        running += submit([job])
                if not submission.jobs:
                    running.remove(submission)
    finally:
        for submission in running:
            submission.cancel()


def _has_answered(job: int, folder: Path) -> bool:
    # Listing the folder makes NFS look again; asking for the name would be answered from its cache.
    return not {f"result.{job}", f"error.{job}"}.isdisjoint(os.listdir(folder))


def _failure(job: int, attempts: int, path: Path, said: str) -> InputError:
    lines = (path.read_text(errors="replace") if path.exists() else said).splitlines()[-20:]
    log.error("the end of job %d's log:\n%s", job, "\n".join(f"  | {line}" for line in lines or ["(empty)"]))
    return InputError(
        f"job {job} failed {attempts} times; its log is {path}. Run the same command to redo what is missing."
    )


@contextlib.contextmanager
def _job_script(folder: Path, threads: int, start: Path) -> Iterator[Path]:
    """Write the script that each job runs, and yield a plain path to it from `start`.

    It is removed afterwards, so a job that is still queued does nothing. A job's number is the script's first argument
    plus its second, or plus Slurm's array index.
    """
    script = folder / f"job.{os.getpid()}.sh"
    link = start / f".svda-jobs-{fingerprints.of_text(str(folder))[:12]}"
    for error in folder.glob("error.*"):
        error.unlink()
    command = shlex.join([sys.executable, "-P", "-m", "svda.jobs.worker", str(folder), str(threads)])
    search = os.pathsep.join(filter(None, (str(PACKAGE.parent), os.environ.get("PYTHONPATH"))))
    # The variables that the commands in scp tables use, which a launcher may not pass on.
    needed = {name: os.environ[name] for name in sorted(dependencies.variables) if name in os.environ}
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in (needed | {"PYTHONPATH": search}).items())
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(script.unlink, missing_ok=True)
        script.touch(0o600)
        script.write_text(
            f"#!/bin/sh\ncd {shlex.quote(os.getcwd())} || exit\n{''.join(exports)}"
            f'exec {command} "$((${{1:-0}} + ${{2:-$SLURM_ARRAY_TASK_ID}}))"\n'
        )
        if is_plain(folder):
            yield script
        else:
            link.unlink(missing_ok=True)
            link.symlink_to(folder)
            cleanup.callback(link.unlink)
            yield Path(link.name, script.name)
