"""`refresh COMMAND ARGUMENT...` runs any executable, unless it is up to date; stamps.py says what that means.

run.sh gives it $SVDA_EXP, $SVDA_STEP and $SVDA_MODE, which is `check` before --stage and `force` from it on.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from svda import RECIPE, conf
from svda.errors import InputError
from svda.experiment import inputs
from svda.experiment.layout import RESULTS, Experiment
from svda.experiment.stamps import Command, Stamps
from svda.io import dependencies, files
from svda.messages import log_to, reporting, speak_as

# These say where the work runs, and never change its result.
JOB_OPTIONS = ("nj", "cmd", "num_threads", "job_retries", "job_memory", "job_time", "partition", "account")


def main(name: str = "", *arguments: str) -> int:
    if not (program := shutil.which(name)):
        raise InputError(f"'{name}' is not an executable. Check its name and PATH, or use chmod +x on it.")
    # What the shell pipes or redirects cannot be seen from here, and has already been emptied.
    if "SVDA_MODE" not in os.environ or not set(streams().split()) <= set(os.environ["SVDA_STREAMS"].split()):
        os.execv(program, [name, *arguments])
    exp, step, mode = Experiment.open(os.environ["SVDA_EXP"]), os.environ["SVDA_STEP"], os.environ["SVDA_MODE"]
    command, stamps = describe(program, arguments), Stamps(exp)
    stamp = stamps.read(command)
    reason = stamps.why_stale(stamp, command) if stamp else "it has not been run with these arguments"
    label = " ... ".join([Path(name).name, *(word.rpartition(f"{exp.root}/")[2] for word in arguments[-1:])])
    if mode == "check":
        if reason:
            exp.refusal().touch()
            raise InputError(
                f"cannot start at a later stage: stage {int(step[:2])} of {exp.root} is missing or stale. "
                f"`{label}` must run, as {reason}. Run without --stage to make it again, in place of what is there."
            )
    elif stamp and not (reason := reason or stamp.unknown) and mode != "force":
        _say(exp, f"{label} is up to date")
    else:
        _say(exp, label + (f" runs again, as {reason}" if stamp and mode != "force" else ""))
        started = time.time_ns()
        if status := _run(exp, step, command, [program, *arguments]):
            return status
        stamps.record(command, started, stamp)
    stamps.close()
    return 0


def streams() -> str:
    """Name standard input and output, unless they lead nowhere, as the input of a job in the background does."""
    found = {os.fstat(descriptor)[1:3] for descriptor in (0, 1)} - {os.stat(os.devnull)[1:3]}
    return " ".join(f"{inode}@{device}" for inode, device in found)


def describe(program: str, arguments: Sequence[str]) -> Command:
    """A tool of ours has a VERSION, which is read without running it, as its imports are slow."""
    path = Path(program).resolve()
    is_ours = path.parent in (RECIPE / "bin", RECIPE / "local")
    if not is_ours or not (version := re.search(rb"^VERSION = (\d+)", path.read_bytes(), re.MULTILINE)):
        return Command([path.name, *arguments], {}, None, inputs.named_by([program, *arguments]))
    options, positional = conf.parse(arguments)
    from_files = conf.parse([word for word in arguments if word.startswith("--config=")])[0]
    for name, (value, where) in from_files.items():
        if value != options[name].value and name not in JOB_OPTIONS:  # such a line would be ignored in silence
            raise InputError(f"{where}the step sets this option itself. Remove the line, or change the step.")
    values = {name: str(setting.value) for name, setting in options.items() if name not in JOB_OPTIONS}
    return Command([path.name, *positional], values, int(version[1]), [])


def _run(exp: Experiment, step: str, command: Command, words: list[str]) -> int:
    with exp.log(step).open("a", encoding="utf-8", errors="replace") as log:
        print(f"# {time.ctime()}\n# {shlex.join(words)}", file=log)
    if step < "08":  # results go as soon as anything that they rest on is replaced, and no sooner
        files.before_commit.append(lambda: _remove_results(exp))
    status = _run_other(words, exp.log(step)) if command.version is None else _run_ours(exp, words, exp.log(step))
    files.before_commit.clear()
    return status


def _run_ours(exp: Experiment, words: list[str], log: Path) -> int:
    """Run a tool in this process, so that every file that it opens can be noted."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tools have threads of their own, and these would spin as they start
    from svda import cli

    main = runpy.run_path(words[0])["main"]
    inner = exp.root.relative_to(exp.outermost())
    speak_as(f"[{inner}] " * bool(inner.parts) + Path(words[0]).name, only_warnings=bool(inner.parts))
    log_to(log)
    with inputs.watching(words[1:], exp):
        cli.call(main, words[1:])
    return 0


def _run_other(words: list[str], log: Path) -> int:
    from svda.io.lineage import drop_outdated_record

    for step in files.before_commit:
        step()
    with subprocess.Popen(words, stderr=subprocess.PIPE) as process, log.open("ab", 0) as stream:
        for line in process.stderr or ():
            stream.write(line)
            os.write(2, line)
    for path in inputs.named_by(words):
        drop_outdated_record(dependencies.watch(path, audio=True))
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _remove_results(exp: Experiment) -> None:
    """Remove this experiment's results, and those of any around it."""
    folders = [folder for folder in (exp.root, *exp.root.parents) if folder.is_relative_to(exp.outermost())]
    for path in (folder / name for folder in folders for name in RESULTS):
        if (path / files.MARK).exists():
            shutil.rmtree(path, ignore_errors=True)  # the parts of a fusion may both be here
        elif not path.is_dir():
            path.unlink(missing_ok=True)


def _say(exp: Experiment, line: str) -> None:
    if exp.root == exp.outermost():
        print(f"   {line}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    with reporting("run.sh"):
        status = main(*sys.argv[1:])
    sys.exit(status)
