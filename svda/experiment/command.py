"""From a call in a step to a tool's command line.

@NAME/ARGUMENT...   a path from layout.py, or else an option of run.sh; after ark,scp: it stands for both files
--conf=A,B          the options of those conf files. Among them, @system/NAME is that system's projection's,
                    @system is every chosen one's, and @scoring/NAME is score.conf as that system uses it
--jobs              the options that spread the work over cores or a cluster
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from svda import RECIPE, conf
from svda.conf import Setting
from svda.errors import InputError
from svda.experiment.layout import Experiment
from svda.options import flag, spell


class Command(NamedTuple):
    tool: str  # from the recipe's root
    arguments: list[str]
    options: dict[str, Setting]  # those that can change the result
    jobs: dict[str, Setting]

    @property
    def version(self) -> int:
        return version_of(self.tool)

    @property
    def words(self) -> list[str]:
        options = (f"{flag(name)}={setting.value}" for name, setting in (self.options | self.jobs).items())
        return [str(RECIPE / self.tool), *options, *self.arguments]


def version_of(tool: str) -> int:
    """Read a tool's VERSION without running it, as its imports are slow."""
    if not (found := re.search(r"^VERSION = (\d+)", (RECIPE / tool).read_text(encoding="utf-8"), re.MULTILINE)):
        raise InputError(f"{tool} has no version. Add the line VERSION = 1.")
    return int(found[1])


def expand(exp: Experiment, call: Sequence[str]) -> Command:
    tool, *words = call
    from_confs: dict[str, Setting] = {}
    jobs: dict[str, Setting] = {}
    rest = []
    for word in words:
        if word == "--jobs":
            jobs = job_options(exp)
        elif word.startswith("--conf="):
            for name in word.removeprefix("--conf=").split(","):
                from_confs |= _conf_options(exp, name)
        else:
            rest += _fill_in(exp, word)
    own, arguments = conf.parse(rest)
    for name in own.keys() & from_confs.keys():  # such a line would be ignored in silence
        where = from_confs[name].where
        raise InputError(f"{where}the recipe sets {flag(name)} itself. Remove it, or run the tool alone.")
    return Command(tool, arguments, from_confs | own, jobs)


def _conf_options(exp: Experiment, name: str) -> dict[str, Setting]:
    kind, _, system = name.partition("/")
    if kind == "@system":
        chosen = [system] if system else exp.settings.chosen
        return exp.settings.options(*(file for one in chosen for file in exp.settings.systems[one].confs))
    if kind == "@scoring":
        written = exp.settings.options("score")
        return {
            key: written.get(key, Setting("", ""))._replace(value=value) for key, value in exp.scoring(system).items()
        }
    return exp.settings.options(name)


def job_options(exp: Experiment) -> dict[str, Setting]:
    run = exp.settings.run
    typed = {name: Setting(str(value), "") for name, value in (("nj", run.nj), ("cmd", run.cmd)) if value}
    return exp.settings.options("cluster") | typed


def _fill_in(exp: Experiment, word: str) -> list[str]:
    prefix, found, reference = word.partition("@")
    if not found:
        return [word]
    name, *arguments = reference.split("/")
    if not hasattr(exp, name):
        return [prefix + spell(getattr(exp.settings.run, name))]
    value = exp.root if name == "root" else getattr(exp, name)(*arguments)
    if prefix == "ark,scp:":
        return [f"{prefix}{value.with_suffix('.ark')},{value}"]
    return [f"{prefix}{item}" for item in (value if isinstance(value, list) else [value])]
