"""Running a step's tool in this process, so that its files can be noted."""

import contextlib
import runpy
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from svda import RECIPE
from svda.experiment.command import Command
from svda.experiment.inputs import watching
from svda.experiment.layout import RESULTS, Experiment
from svda.experiment.step import Step
from svda.io import dependencies, files
from svda.messages import log_to, speak_as


def main_of(command: Command) -> Callable[..., None]:
    return runpy.run_path(str(RECIPE / command.tool))["main"]


def log_commands(exp: Experiment, step: Step, commands: Sequence[Command]) -> None:
    with exp.log(step.name).open("a", encoding="utf-8", errors="replace") as log:
        print(f"# {time.ctime()}", *(f"# {shlex.join(command.words)}" for command in commands), sep="\n", file=log)


@contextlib.contextmanager
def running(exp: Experiment, step: Step, commands: Sequence[Command]) -> Iterator[None]:
    """Log some commands of one tool, and note the files that they read and write."""
    log_commands(exp, step, commands)
    speak_as(Path(commands[0].tool).name)
    log_to(exp.log(step.name))
    dependencies.inputs.clear()  # the tables that say which paths to use are not the tool's inputs
    dependencies.outputs.clear()
    # Results go as soon as anything that they rest on is replaced, and no sooner.
    files.before_commit.append(lambda: remove_results(exp))
    with watching(commands[0].words[1:], exp.settings.top):
        yield
    files.before_commit.clear()


def remove_results(exp: Experiment) -> None:
    """Remove this experiment's results, and those of any around it."""
    folders = [folder for folder in (exp.root, *exp.root.parents) if folder.is_relative_to(exp.settings.top)]
    for path in (folder / name for folder in folders for name in RESULTS):
        if (path / files.MARK).exists():
            shutil.rmtree(path, ignore_errors=True)  # the parts of a fusion may both be here
        elif not path.is_dir():
            path.unlink(missing_ok=True)
