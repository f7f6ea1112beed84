"""Stage 1 of a fusion: the features of all its parts, from one reading of the audio.

Each part gets the files and the stamp that its own stage 1 would have made, so that stage then finds them fresh.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from svda import cli
from svda.experiment import tools
from svda.experiment.command import Command, expand, job_options
from svda.experiment.freshness import Stamps
from svda.experiment.layout import Experiment
from svda.experiment.step import Step
from svda.io import dependencies, files
from svda.jobs import Jobs
from svda.stages.features import FrontEnd
from svda.stages.recordings import Request, write_features


class Due(NamedTuple):
    part: Experiment
    command: Command
    values: dict[str, Any]  # the options of compute-mfcc, by the names of its parameters
    reason: str  # why it is made again

    @property
    def request(self) -> Request:
        front_end = FrontEnd(self.values["mfcc"], self.values["detector"], self.values["audio"])
        return Request(front_end, self.values["storage"], *self.command.arguments[1:])


def refresh_features(exp: Experiment, step: Step, name: str, call: Sequence[str]) -> None:
    alike, jobs = defaultdict(list), job_options(exp)  # a part has only its share of the cores
    for part in exp.parts():
        command, stamps = expand(part, call), Stamps(part)
        stamp = stamps.read(name)
        reads_audio = part.trains_ivectors() and part.has(name.removeprefix("features-"), "wav.scp")
        reason = stamps.why_stale(name, stamp, command) if stamp and reads_audio else ""
        if reads_audio and (not stamp or reason or stamps.is_repeated(stamp)):
            values = cli.build_options(tools.main_of(command), command.options | jobs, command.arguments)
            alike[values["audio"], values["mfcc"].sample_frequency].append(Due(part, command, values, reason))
        stamps.close()
    for group in alike.values():
        if len(group) > 1:
            step.announce(exp, group[0].reason if exp.settings.run.stage is None else "")
            _compute(exp, step, name, call, group)


def _compute(exp: Experiment, step: Step, name: str, call: Sequence[str], group: list[Due]) -> None:
    for due in group:
        Stamps(due.part).remove(name)
        tools.log_commands(due.part, step, [due.command])
        files.before_commit.append(partial(tools.remove_results, due.part))
    (_, first, values, _), requests, started = group[0], [due.request for due in group], time.time_ns()
    with tools.running(exp, step, [due.command for due in group]), cli.whole_process():
        write_features(first.arguments[0], values["cuts"], requests, Jobs(values["jobs"], requests))
    inputs, outputs = dict(dependencies.inputs), list(dependencies.outputs)
    for part, command, *_ in group:
        # The parts' lists of audio are copies of one another, so each takes its own for those that were read.
        own = {path.replace(f"{group[0].part.root}/", f"{part.root}/", 1): kind for path, kind in inputs.items()}
        others = tuple(f"{due.part.root}/" for due in group if due.part is not part)
        read = {path: kind for path, kind in own.items() if not path.startswith(others)}
        stamps = Stamps(part)
        stamps.record(name, call, command, started, read, [path for path in outputs if not path.startswith(others)])
        stamps.close()
