"""What a step calls: `refresh NAME TOOL ARGUMENT...` runs the tool unless its outputs are fresh.

command.py explains the arguments. $SVDA_EXP names the experiment, and $SVDA_STEP the step.
"""

import dataclasses
import os
import sys
import time
from collections.abc import Sequence

from svda.errors import InputError
from svda.experiment.command import Command, expand
from svda.experiment.freshness import Stamps
from svda.experiment.layout import Experiment
from svda.experiment.step import FEATURES, Step
from svda.io import dependencies
from svda.messages import reporting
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
    elif not stamp or reason or stamps.is_repeated(stamp):
        step.announce(exp, (reason or stamp.unknown) if stamp and first is None else "")
        stamps.remove(name)
        started = time.time_ns()
        _run(exp, step, command)
        stamps.record(name, call, command, started, dependencies.inputs, dependencies.outputs)
    elif stamp.call != list(call):
        stamps.write(name, dataclasses.replace(stamp, call=list(call)))
    stamps.close()


def _typed(exp: Experiment) -> list[str]:
    """Name the options that only --stage remembers."""
    options = [f"{flag(name)}={override.value}" for name, override in exp.settings.typed.items()]
    return ["and with", *options] if options else []


def _run(exp: Experiment, step: Step, command: Command) -> None:
    from svda import cli
    from svda.experiment import tools

    main = tools.main_of(command)
    with tools.running(exp, step, [command]):
        cli.execute(main, command.options | command.jobs, command.arguments)


def main(name: str, *call: str) -> None:
    exp, step = Experiment.open(os.environ["SVDA_EXP"]), Step(os.environ["SVDA_STEP"])
    if exp.settings.run.fuse and step.number == FEATURES:
        from svda.experiment.together import refresh_features

        refresh_features(exp, step, name, call)
    else:
        refresh(exp, step, name, call)


if __name__ == "__main__":
    with reporting("run.sh"):
        main(*sys.argv[1:])
