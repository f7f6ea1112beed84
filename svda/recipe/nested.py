"""Run the experiments inside an experiment: the parts of a fusion, or the held-out one that calibration learns from.

Each is an ordinary run of run.sh, with its own freshness.
"""

import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE

from svda import RECIPE, cli
from svda.kernels import cores

INHERITED = ("projection", "strategy", "backend_gender", "stop_stage", "nj", "cmd")
COMPARISONS = ("durations", "sweep_dims", "sweep_costs")


def commands(settings: dict[str, str]) -> Iterator[tuple[str, list[str], dict[str, str]]]:
    """Yield each inner experiment's folder, overlays and options."""
    exp, overlays = settings["exp"], json.loads(settings["conf"])
    shared = {name: settings[name] for name in INHERITED} | {"fuse": "", "stage": settings["stage"]}
    for part in settings["parts"].split():
        folders = [str(path) for overlay in overlays for path in (Path(overlay), Path(overlay, part)) if path.is_dir()]
        own = {"data": settings["data"] or f"{exp}/corpus", "calibrate": "true"}
        yield f"parts/{part}", folders, shared | own | {name: settings[name] for name in COMPARISONS}
    if settings["calibrate"] == "true" and not settings["parts"]:
        own = {"data": f"{exp}/held-out-data", "calibrate": "false"}
        if settings["stop_stage"] == "8" != settings["stage"]:
            own["stop_stage"] = "7"  # only its scores are needed
        yield "held-out", overlays, shared | own | dict.fromkeys(COMPARISONS, "")


def run(settings: dict[str, str], folder: str, overlays: list[str], options: dict[str, str], alone: bool) -> int:
    exp = f"{settings['exp']}/{folder}"
    print(f"==== {os.path.relpath(exp, settings['top'])}", file=sys.stderr, flush=True)
    command = ["bash", str(RECIPE / "run.sh"), f"--exp={exp}", *(f"--conf={overlay}" for overlay in overlays)]
    command += [f"--{name}={value}" for name, value in options.items()]
    inner = {name: value for name, value in os.environ.items() if name != "SVDA_IN_RUN"}
    inner["SVDA_OUTERMOST"] = settings["top"]
    with subprocess.Popen(command, env=inner, stdout=DEVNULL, stderr=None if alone else PIPE) as process:
        for line in process.stderr or ():
            os.write(2, f"[{folder}] ".encode() + line)
    if process.returncode and folder == "held-out":
        cli.log.error("that was the run for calibration, which lacks the speakers that hold-out.conf takes out")
    return process.returncode


def main() -> None:
    settings = {name.removeprefix("svda_"): value for name, value in os.environ.items() if name.startswith("svda_")}
    todo, failures = list(commands(settings)), list[int]()
    at_once, share = min(int(settings["parts_at_once"]), len(todo)), {}
    if at_once > 1 and not settings["cmd"]:
        threads = cores.available() if settings["nj"] == "auto" else int(settings["nj"])
        at_once = min(at_once, threads) if threads < cores.available() else at_once
        share = {"nj": str(math.ceil(threads / at_once))}

    def attempt(folder: str, overlays: list[str], options: dict[str, str]) -> None:
        if not failures and (status := run(settings, folder, overlays, options | share, at_once == 1)):
            failures.append(status)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(attempt, *zip(*todo)))
    if failures:
        sys.exit(failures[0])
    print(f"==== back in {os.path.basename(settings['exp'])}", file=sys.stderr)


if __name__ == "__main__":
    with cli.reporting("run.sh"):
        main()
