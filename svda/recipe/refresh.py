"""Run a tool unless its outputs are fresh.

    refresh NAME TOOL ARGUMENT...   run it if it is stale, and stamp it as NAME
    refresh                         read such commands from stdin; print why one is stale and exit 3, or exit 0

Among the arguments, --conf=NAME stands for that stage's conf files, and --jobs for the cluster's options.
"""

import json
import logging
import os
import runpy
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from svda import cli, conf
from svda.errors import InputError
from svda.io import files
from svda.jobs import JOB_OPTION_NAMES
from svda.options import flag
from svda.recipe.settings import conf_files
from svda.recipe.stamps import Stamps

STALE = 3


def expand(arguments: Sequence[str]) -> list[str]:
    overlays, expanded = json.loads(os.environ["svda_conf"]), []
    for word in arguments:
        if word == "--jobs":
            expanded += [f"--config={path}" for path in conf_files("cluster", overlays)]
            given = {name: os.environ[f"svda_{name}"] for name in ("nj", "cmd")}
            expanded += [f"--{name}={value}" for name, value in given.items() if value not in ("", "auto")]
        elif word.startswith("--conf="):
            expanded += [f"--config={path}" for path in conf_files(word.removeprefix("--conf="), overlays)]
        else:
            expanded.append(word)
    return expanded


def meaning(tool: str, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Return the parts of a command that can change its result."""
    _refuse_overruled(arguments)
    settings, positional = conf.parse(expand(arguments))
    options = {name: str(setting.value) for name, setting in settings.items() if name not in JOB_OPTION_NAMES}
    return [tool, *positional], options


def refresh(stamps: Stamps, name: str, tool: str, *arguments: str) -> None:
    command, options = meaning(tool, arguments)
    if os.environ["svda_stage"] == "auto" and not stamps.why_stale(name, command, options):
        return
    with open(os.environ["svda_log"], "a", encoding="utf-8", errors="replace") as log:
        print(f"# {time.ctime()}\n# {shlex.join([tool, *expand(arguments)])}", file=log)
    cli.log.addHandler(logging.FileHandler(os.environ["svda_log"], encoding="utf-8", errors="replace"))
    stamps.remove(name)
    # Results go as soon as anything that they rest on is replaced, and no sooner.
    files.before_commit.append(stamps.remove_results)
    started = time.time_ns()
    cli.call(runpy.run_path(tool)["main"], expand(arguments))
    files.before_commit.clear()
    stamps.record(name, command, options, started)


def _refuse_overruled(arguments: Sequence[str]) -> None:
    """A step's own options beat the conf files, where such a line would be ignored in silence."""
    confs = [word for word in arguments if word.startswith("--conf=")]
    typed, _ = conf.parse([word for word in arguments if word not in (*confs, "--jobs")])
    for name, setting in conf.parse(expand(confs))[0].items():
        if name in typed and name != "strategy":
            raise InputError(f"{setting.where}the recipe sets {flag(name)} itself. Remove it, or run the tool alone.")


def first_stale(stamps: Stamps, plan: str) -> str:
    for line in plan.split("\0\n")[:-1]:
        name, tool, *arguments = line.split("\0")
        if reason := stamps.why_stale(name, *meaning(tool, arguments)):
            return reason
    return ""


def main(arguments: Sequence[str]) -> None:
    reason = ""
    with cli.reporting(Path(arguments[1]).name if arguments else "run.sh"):
        stamps = Stamps(os.environ["svda_exp"], os.environ["svda_top"])
        if arguments:
            refresh(stamps, *arguments)
        else:
            print(reason := first_stale(stamps, os.fsdecode(sys.stdin.buffer.read())))
        stamps.close()
    sys.exit(STALE if reason else 0)


if __name__ == "__main__":
    main(sys.argv[1:])
