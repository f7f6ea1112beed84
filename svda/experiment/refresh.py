"""What a step calls: `refresh NAME TOOL ARGUMENT...` runs the tool unless its outputs are fresh.

command.py explains the arguments. $SVDA_EXP names the experiment, and $SVDA_STEP the step.
"""

import dataclasses
import os
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from svda import RECIPE
from svda.errors import InputError
from svda.experiment.command import Command, expand
from svda.experiment.freshness import Stamps
from svda.experiment.layout import RESULTS, Experiment
from svda.experiment.step import Step
from svda.io import files
from svda.messages import log_to, reporting, speak_as
from svda.options import flag


def refresh(exp: Experiment, step: Step, name: str, call: Sequence[str]) -> None:
    command, stamps, first = expand(exp, call), Stamps(exp), exp.settings.run.stage
    stamp = stamps.read(name)
    reason = stamps.why_stale(name, stamp, command) if stamp else f"{name} has not been made"
    if first is not None and step.number < first:
        if reason:
            raise InputError(
                f"cannot start at stage {first}: stage {step.number} is missing or stale, as {reason}. "
                f"Run {' '.join(['without --stage', *_typed(exp)])} to make it again, in place of what is there."
            )
    elif first is not None or not stamp or reason or stamp.unknown:
        step.announce(exp, (reason or stamp.unknown) if stamp and first is None else "")
        stamps.remove(name)
        started = time.time_ns()
        _run(exp, step, command)
        stamps.record(name, call, command, started)
    elif stamp.call != list(call):
        stamps.write(name, dataclasses.replace(stamp, call=list(call)))
    stamps.close()


def _typed(exp: Experiment) -> list[str]:
    """Name the options that only --stage remembers."""
    options = [f"{flag(name)}={override.value}" for name, override in exp.settings.typed.items()]
    return ["and with", *options] if options else []


def _run(exp: Experiment, step: Step, command: Command) -> None:
    import runpy

    from svda import cli
    from svda.experiment.inputs import watching

    with exp.log(step.name).open("a", encoding="utf-8", errors="replace") as log:
        print(f"# {time.ctime()}\n# {shlex.join(command.words)}", file=log)
    speak_as(Path(command.tool).name)
    log_to(exp.log(step.name))
    files.inputs.clear()  # the tables that say which paths to use are not the tool's inputs
    # Results go as soon as anything that they rest on is replaced, and no sooner.
    files.before_commit.append(lambda: _remove_results(exp))
    main = runpy.run_path(str(RECIPE / command.tool))["main"]
    with watching(command.words[1:], exp.settings.top):
        cli.execute(main, command.options | command.jobs, command.arguments)
    files.before_commit.clear()


def _remove_results(exp: Experiment) -> None:
    """Remove this experiment's results, and those of any around it."""
    folders = [folder for folder in (exp.root, *exp.root.parents) if folder.is_relative_to(exp.settings.top)]
    for path in (folder / name for folder in folders for name in RESULTS):
        if (path / files.MARK).exists():
            shutil.rmtree(path, ignore_errors=True)  # the parts of a fusion may both be here
        elif not path.is_dir():
            path.unlink(missing_ok=True)


if __name__ == "__main__":
    with reporting("run.sh"):
        refresh(Experiment.open(os.environ["SVDA_EXP"]), Step(os.environ["SVDA_STEP"]), sys.argv[1], sys.argv[2:])
