"""Run the speaker-verification recipe, redoing only what is stale.

Stages: 0 data, 1 MFCC and VAD, 2 UBM, 3 total variability, 4 i-vectors, 5 LDA or SVDA, 6 PLDA, 7 scores, 8 results.
Any of these options can also be set in conf/run.conf.

e.g.: ./run.sh --corpus librispeech --projection all --durations 3,5,10,20,40
"""

import contextlib
import logging
import os
import subprocess
import sys
import time
from dataclasses import replace

import psutil

from svda import cli
from svda.errors import InputError
from svda.experiment import resolve, seal, settings
from svda.experiment.layout import OUTPUTS, TABLE_FOLDERS, Experiment
from svda.experiment.options import RunOptions
from svda.experiment.refresh import streams
from svda.experiment.variables import write_settings
from svda.io import files
from svda.messages import reporting

log = logging.getLogger("svda")


def main(script: str, *arguments: str) -> int:
    """Lock the experiment, write its settings, and start run.sh again for the stages."""
    if {"--help", "-h"} & set(arguments):
        print(f"usage: run.sh [options]\n\n{__doc__}\n{cli.option_table(list(cli.describe({'run': RunOptions})))}")
        return 0
    exp = Experiment.of(resolve.from_command_line(arguments))
    earlier = settings.load(exp.root)
    exp.root.mkdir(parents=True, exist_ok=True)
    with exp.lock().open("a") as lock:
        files.lock(lock.fileno(), str(exp.root))
        if earlier:
            _point_tables_here(exp, earlier.run.exp)
        elif not exp.stamps().is_dir():
            _refuse_others_files(exp)
        write_settings(exp)
        if exp.root == exp.outermost():
            exp.refusal().unlink(missing_ok=True)
        status = _run_stages(script, exp, lock.fileno())
        if earlier and exp.refusal().exists():  # a start that was refused changes nothing, but for the place
            place = replace(earlier.run, exp=exp.settings.run.exp)
            write_settings(Experiment.of(replace(earlier, run=place)))
        elif not status and exp.settings.run.stop_stage >= 8 and exp.results().exists():
            seal.write(exp, seal.digests(exp))
    return status if status >= 0 else 128 - status


def _run_stages(script: str, exp: Experiment, lock: int) -> int:
    marks = {"SVDA_CONFIGURED": str(os.getpid()), "SVDA_EXP": str(exp.root), "SVDA_STREAMS": streams()}
    try:
        # The steps share the lock, so it lasts for as long as anything writes to the experiment.
        return subprocess.Popen(["bash", script], env=os.environ | marks, pass_fds=[lock]).wait()
    except KeyboardInterrupt:
        _stop_steps()
        raise


def _stop_steps() -> None:
    """End the steps and their tools, and wait for them. Launchers, in other groups, are the tools' to cancel."""
    own = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getpgid(process.pid) == os.getpgrp():
                process.terminate()
                own.append(process)
    deadline = time.monotonic() + 30
    for process in own:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)


def _point_tables_here(exp: Experiment, old: str) -> None:
    """An scp file holds absolute paths, so those of a moved or copied experiment name its old place."""
    if old != str(exp.root):
        log.info("this experiment was at %s; its tables now point to %s", old, exp.root)
        for table in (path for folder in TABLE_FOLDERS for path in (exp.root / folder).rglob("*.scp")):
            content = table.read_bytes().replace(os.fsencode(f" {old}/"), os.fsencode(f" {exp.root}/"))
            with files.create(table) as stream:
                stream.write(content)


def _refuse_others_files(exp: Experiment) -> None:
    """Kaldi's recipes use some of the same names, such as exp/extractor/final.ie."""
    for path in (exp.root / name for name in (*OUTPUTS, *exp.settings.listed)):
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            raise InputError(f"{path} was not made by this recipe, which would replace it. Choose another --exp.")


if __name__ == "__main__":
    with reporting("run.sh"):
        status = main(*sys.argv[1:])
    sys.exit(status)
