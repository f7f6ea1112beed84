"""Run the experiments inside an experiment: the parts of a fusion, or the held-out one that calibration learns from.

Each is an ordinary run of run.sh, with its own freshness.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from svda import RECIPE, cli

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


def main() -> None:
    settings = {name.removeprefix("svda_"): value for name, value in os.environ.items() if name.startswith("svda_")}
    environment = {name: value for name, value in os.environ.items() if name != "SVDA_IN_RUN"}
    for folder, overlays, options in commands(settings):
        exp = f"{settings['exp']}/{folder}"
        print(f"==== {os.path.relpath(exp, settings['top'])}", file=sys.stderr, flush=True)
        arguments = [f"--exp={exp}", *(f"--conf={overlay}" for overlay in overlays)]
        arguments += [f"--{name}={value}" for name, value in options.items()]
        inner = {**environment, "SVDA_OUTERMOST": settings["top"]}
        if status := subprocess.call(
            ["bash", str(RECIPE / "run.sh"), *arguments], env=inner, stdout=subprocess.DEVNULL
        ):
            if folder == "held-out":
                cli.log.error("that was the run for calibration, which lacks the speakers that hold-out.conf takes out")
            sys.exit(status)
    print(f"==== back in {os.path.basename(settings['exp'])}", file=sys.stderr)


if __name__ == "__main__":
    with cli.reporting("run.sh"):
        main()
