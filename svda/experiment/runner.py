"""Running an experiment: each step in order, with any inner experiments before the scores that need them."""

import contextlib
import dataclasses
import logging
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from svda import progress
from svda.experiment import folder, inner, settings, variables
from svda.experiment.freshness import Stamps
from svda.experiment.layout import Experiment
from svda.experiment.settings import Settings
from svda.experiment.step import FEATURES, RESULTS, SCORES, Step
from svda.io.kaldi.datadir import trial_lists

log = logging.getLogger(__name__)

_stopping = threading.Event()
_warned: set[str] = set()  # the parts of a fusion all give the same warnings


class StageFailed(Exception):
    """The tool has already said why."""

    def __init__(self, status: int) -> None:
        self.status = status


def run(exp: Experiment, stop_stage: int = RESULTS) -> None:
    options, is_inner = exp.settings.run, exp.settings.top != exp.settings.run.exp
    steps = [step for step in Step.all() if step.number <= min(options.stop_stage, stop_stage)]
    earlier = settings.load(exp.root)
    with folder.claim(exp) as lock:
        for step in progress.bar(steps, _name(exp)) if is_inner else steps:
            if step.number == FEATURES and options.fuse and (options.stage or 0) <= FEATURES:
                _run_inner(exp, stop_stage=0)  # the parts check their data, which is then read for them all
            if step.number == SCORES:
                _run_inner(exp)
            if step.number == RESULTS:
                exp = _with_earlier_systems(exp)
            try:
                _run_step(exp, step, lock, is_inner)
            except StageFailed:
                is_refused = step.number < (options.stage or 0)
                if not is_refused:
                    log.error("stage %d stopped. Its log is %s", step.number, exp.log(step.name))
                elif earlier:
                    _forget_run(earlier, exp.settings)
                raise
        if stop_stage and options.stop_stage < SCORES and (options.fuse or options.stop_stage > 0):
            _run_inner(exp)


def stop() -> None:
    """End the steps and their tools, and wait for them. Launchers, in other groups, are the tools' to cancel."""
    _stopping.set()
    own = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            if os.getpgid(process.pid) == os.getpgrp():
                process.terminate()
                own.append(process)

    def is_alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + 30
    while any(map(is_alive, own)) and time.monotonic() < deadline:
        time.sleep(0.02)


def _forget_run(earlier: Settings, now: Settings) -> None:
    """A run that was refused did nothing, so only the experiment's new place is remembered."""
    run = earlier.run
    if run.exp != now.run.exp:
        run = dataclasses.replace(run, exp=now.run.exp, data=now.run.data, corpus_dir=now.run.corpus_dir)
    settings.save(dataclasses.replace(earlier, run=run, top=now.top))


def _run_step(exp: Experiment, step: Step, lock: int, quietly: bool) -> None:
    if _stopping.is_set():
        raise StageFailed(1)
    step.worked(exp).unlink(missing_ok=True)
    process = subprocess.Popen(
        ["bash", str(step.script)],
        env=os.environ | variables.for_step(exp, step),
        stderr=subprocess.PIPE if quietly else None,
        pass_fds=[lock],  # so the experiment stays locked for as long as anything writes to it
    )
    said = (process.communicate()[1] or b"").decode(errors="replace").splitlines()
    for line in said[-30:] if process.returncode else (line for line in said if "warning: " in line):
        if process.returncode or line not in _warned:
            _warned.add(line)
            _say(f"[{_name(exp)}] {line}")
    if process.returncode:
        raise StageFailed(process.returncode)
    if not quietly and not step.worked(exp).exists() and exp.settings.run.stage is None:
        _say(f"{step.heading} is {'up to date' if exp.log(step.name).exists() else 'not needed'}")
    step.worked(exp).unlink(missing_ok=True)


def _run_inner(exp: Experiment, stop_stage: int = RESULTS) -> None:
    failures: list[StageFailed] = []

    def attempt(other: Experiment) -> None:
        if failures:
            return
        if stop_stage:
            _say(f"== {_name(other)}")
        try:
            run(other, stop_stage)
        except StageFailed as failure:
            failures.append(failure)
            if other.root == exp.held_out_folder() and not _stopping.is_set():
                log.error("that was the run for calibration, which lacks the speakers that hold-out.conf takes out")

    pool = ThreadPoolExecutor(inner.at_once(exp))
    list(pool.map(attempt, inner.experiments(exp)))
    pool.shutdown()
    if failures:
        raise failures[0]


def _with_earlier_systems(exp: Experiment) -> Experiment:
    """List the systems of earlier runs too, for as long as they are fresh."""
    if exp.settings.run.calibrate:  # they would rest on inner experiments too
        return exp
    stamps, listed = Stamps(exp), list(exp.settings.chosen)
    conditions = [(path.name, cut) for path in trial_lists(exp.data("test")) for cut in ("full", *exp.durations())]
    for system in exp.settings.systems:
        scores = [exp.scores(system, *condition) for condition in conditions]
        if system not in listed and all(
            path.exists() and not stamps.why_outdated(path, any_version=False) for path in scores
        ):
            listed.append(system)
    settings.save(updated := dataclasses.replace(exp.settings, listed=listed))
    return Experiment(exp.root, updated)


def _name(exp: Experiment) -> str:
    return os.path.relpath(exp.root, exp.settings.top)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
