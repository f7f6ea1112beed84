"""Starting jobs through any launcher that keeps Kaldi's contract."""

import contextlib
import itertools
import math
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from svda import RECIPE
from svda.errors import InputError
from svda.jobs import JobOptions


class Submission(Protocol):
    jobs: list[int]  # those that have not ended

    def poll(self) -> dict[int, bool]:
        """Return the jobs that have ended since the last call, and whether each may have succeeded."""

    def cancel(self) -> None: ...

    def log_name(self, job: int) -> str: ...

    def said(self) -> str:
        """Return what the launcher printed."""


class KaldiLauncher:
    """Calls `launcher [options] JOB=1:N log command...`, which waits for its jobs."""

    def __init__(self, options: JobOptions, memory: int, start: Path) -> None:
        self.start = start
        try:
            self.words = shlex.split(options.cmd)
        except ValueError as error:
            raise InputError(f"--cmd={options.cmd} cannot be read: {error}. Check its quotes.") from None
        if "--mem" not in self.words:
            self.words += ["--mem", job_memory(options, memory)]
        if "--num-threads" not in self.words and options.num_threads > 1:
            self.words += ["--num-threads", str(options.num_threads)]
        given = re.search(r"--num-threads (\d+)", " ".join(self.words))
        self.threads = int(given[1]) if given else 1

    def submit(self, jobs: Sequence[int], script: Path) -> Iterator[Submission]:
        # The contract has ranges only, so each run of neighbours is one call.
        for _, pairs in itertools.groupby(enumerate(jobs), lambda pair: pair[1] - pair[0]):
            run = [job for _, job in pairs]
            # queue.pl and slurm.pl name their own files after the log, so calls that overlap cannot share its name.
            log = script.with_name("log.JOB" if run[0] == 1 else f"log-from-{run[0]}.JOB")
            command = [*self.words, f"JOB={run[0]}:{run[-1]}", str(log), "sh", str(script), "0", "JOB"]
            yield _Process(command, self.start, run, log.name)


class _Process:
    def __init__(self, command: list[str], start: Path, jobs: list[int], log: str) -> None:
        self.jobs, self.log, self.output = jobs, log, tempfile.TemporaryFile()  # noqa: SIM115
        # A job may get only PATH before it sources path.sh, which builds nothing if it finds our Python and bin/ there.
        search = os.pathsep.join((os.path.dirname(sys.executable), *os.get_exec_path(), str(RECIPE / "bin")))
        program = os.path.abspath(found) if (found := shutil.which(command[0])) else command[0]
        try:
            self.process = subprocess.Popen(
                [program, *command[1:]],
                cwd=start,
                env=os.environ | {"PATH": search, "PWD": str(start), "SVDA_JOB": "1"},
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                process_group=0,
            )
        except OSError as error:
            raise InputError(
                f"--cmd: cannot run '{command[0]}': {error.strerror}. Give its path, or put it on PATH."
            ) from None

    def poll(self) -> dict[int, bool]:
        if self.process.poll() is None:
            return {}
        ended, self.jobs = self.jobs, []
        return dict.fromkeys(ended, self.process.returncode == 0)

    def log_name(self, job: int) -> str:
        return self.log.replace("JOB", str(job))

    def cancel(self) -> None:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait(10)

    def said(self) -> str:
        self.output.seek(0)
        return self.output.read().decode(errors="replace")


def job_memory(options: JobOptions, estimate: int) -> str:
    return options.job_memory or f"{math.ceil(1.2 * estimate / 2**30)}G"


def is_plain(path: Path) -> bool:
    """Launchers hand paths to a shell unquoted, and replace every JOB in them."""
    return bool(re.fullmatch(r"[\w./+-]+", str(path), re.ASCII)) and "JOB" not in str(path)


@contextlib.contextmanager
def plain_start(jobs_folder: Path) -> Iterator[Path]:
    """Yield a folder to start a launcher in, on the shared file system.

    queue.pl and slurm.pl put the current folder's real path in their scripts. If that is not plain, a folder of links
    stands in for it, so that conf/, utils/ and path.sh are still found.
    """
    here, cache = Path.cwd(), Path(os.path.expanduser("~/.cache/svda"))
    parent = next((folder.resolve() for folder in (jobs_folder, cache) if is_plain(folder.resolve())), None)
    if is_plain(here) or not parent:
        yield here
        return
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="start-", dir=parent, ignore_cleanup_errors=True) as name:
        for entry in here.iterdir():
            if entry.name != "path.sh":
                Path(name, entry.name).symlink_to(entry)
        Path(name, "path.sh").write_text(
            f"export SVDA_JOB=1\ncd {shlex.quote(str(here))} && [ -f path.sh ] && . ./path.sh\ncd {name}\n"
        )
        yield Path(name)
