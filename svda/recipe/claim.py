"""Take an experiment for this run: lock it, and if it was moved or copied, point its tables at its own files.

The lock is on descriptor 9, which run.sh holds open until it ends.
"""

import json
import os
import sys
from pathlib import Path

from svda import cli
from svda.errors import InputError
from svda.io import files
from svda.recipe.settings import COMPARED, RECORD

TABLE_FOLDERS = ("corpus", "data", "features", "alignments", "ivectors", "held-out-data")
OUTPUTS = (
    "features",
    "ubm",
    "alignments",
    "extractor",
    "ivectors",
    "plots",
    "results.tsv",
    "results.txt",
    "report.html",
)


def claim(exp: Path, accepted: bool) -> None:
    files.lock(9, str(exp))
    record = exp / RECORD
    if not record.exists():
        _refuse_others_files(exp)
    earlier = json.loads(record.read_bytes()) if record.exists() else {}
    # An inner experiment's tables also point into the ones around it.
    place = {"exp": str(exp), "top": os.environ["svda_top"]}
    moved = (
        "top"
        if earlier.get("exp", "").removeprefix(earlier.get("top", "")) == str(exp).removeprefix(place["top"])
        else "exp"
    )
    if (old := earlier.get(moved, place[moved])) != (new := place[moved]):
        cli.log.info("this experiment was at %s; its tables now point to %s", old, new)
        for table in (path for folder in TABLE_FOLDERS for path in (exp / folder).rglob("*.scp")):
            _write(table, table.read_bytes().replace(os.fsencode(f" {old}/"), os.fsencode(f" {new}/")))
    now = {name: os.environ[f"svda_{name}"] for name in ("exp", "top", "data", "corpus", "corpus_dir")}
    now |= {name: json.loads(os.environ[f"svda_{name}"]) for name in ("conf", "typed")}
    # A rerun of later stages may yet be refused, so it changes what is remembered only once it has got going.
    sure = accepted or os.environ["svda_stage"] in ("auto", "0")
    _write(record, json.dumps(now if sure else now | earlier | place, indent=1).encode())


def _refuse_others_files(exp: Path) -> None:
    """Kaldi's recipes use some of the same names, such as exp/extractor/final.ie."""
    for name in (*OUTPUTS, *COMPARED):
        if (path := exp / name).is_file() or (path.is_dir() and any(path.iterdir())):
            raise InputError(f"{path} was not made by this recipe, which would replace it. Choose another --exp.")


def _write(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        with files.create(path) as stream:
            stream.write(content)


if __name__ == "__main__":
    with cli.reporting("run.sh"):
        claim(Path(os.environ["svda_exp"]), "accepted" in sys.argv)
