"""The `svda` command: `svda run` is run.sh, and `svda TOOL` is that executable in bin/."""

import os
import runpy
import sys
from pathlib import Path

from svda import RECIPE
from svda.errors import suggestion

# A tool that is not named here is listed last.
GROUPS = {
    "use a trained model": "pack enroll speakers verify identify diarize group calibrate",
    "judge scores": "compare compute-eer make-report",
    "from data to vectors": "check-data hold-out-speakers compute-mfcc compute-vad train-ubm align-frames train-tv "
    "extract-ivectors fetch-network quantise-network extract-embeddings embed-audio cluster-segments",
    "from vectors to scores": "train-projection train-lda train-svda train-nda train-centring train-plda adapt-plda "
    "score sweep-projections list-seconds train-calibration apply-calibration",
}


def main() -> None:
    tools = {path.name: path for path in sorted((RECIPE / "bin").iterdir()) if path.is_file()}
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "run":
        marks = {"SVDA_PYTHON": sys.executable, "SVDA_COMMAND": "svda run"}
        os.execvpe("bash", ["bash", str(RECIPE / "run.sh"), *arguments], os.environ | marks)
    elif name in tools:
        _run(tools[name], arguments)
    elif name.startswith("train-") and _may_be_system(name.removeprefix("train-"), arguments):
        _run(tools["train-projection"], [f"--system={name.removeprefix('train-')}", *arguments])
    elif name in ("--help", "-h"):
        print(_help(tools))
    else:
        sys.exit(f"svda: error: unknown command '{name}'. {suggestion(name, ['run', *tools], 'See svda --help.')}")


def _may_be_system(name: str, arguments: list[str]) -> bool:
    from svda.backend.projections import systems

    return name in systems() or any(word.startswith(("--plugins", "--config")) for word in arguments)


def _run(tool: Path, arguments: list[str]) -> None:
    sys.argv = [str(tool), *arguments]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _help(tools: dict[str, Path]) -> str:
    summaries = {name: path.read_text(encoding="utf-8").splitlines()[1].strip('"') for name, path in tools.items()}
    lines = ["usage: svda COMMAND [--help] ...", "", "run an experiment:", f"  {'run':20}Run the whole recipe."]
    for title, names in (*GROUPS.items(), ("other", " ".join(tools))):
        if rows := [f"  {name:20}{summaries.pop(name)}" for name in names.split() if name in summaries]:
            lines += ["", f"{title}:", *rows]
    return "\n".join([*lines, "", "`svda train-NAME --plugins=FILE.py ...` trains a projection of your own."])


if __name__ == "__main__":
    main()
