"""Take an experiment for this run: lock it, and if it was moved or copied, point its tables at its own files.

The lock is on descriptor 9, which run.sh holds open until it ends.
"""

import json
import os
from pathlib import Path

from svda import cli
from svda.io import files
from svda.recipe.settings import RECORD

TABLE_FOLDERS = ("corpus", "data", "features", "alignments", "ivectors", "held-out-data")


def claim(exp: Path) -> None:
    files.lock(9, str(exp))
    record = exp / RECORD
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
    now = {name: os.environ[f"svda_{name}"] for name in ("exp", "top", "data", "corpus", "corpus_dir", "calibrate")}
    now["conf"] = json.loads(os.environ["svda_conf"])
    # A rerun of later stages may yet be refused, so it does not change what is remembered.
    later = os.environ["svda_stage"] not in ("auto", "0")
    _write(record, json.dumps(now | earlier | place if later else now, indent=1).encode())


def _write(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        with files.create(path) as stream:
            stream.write(content)


if __name__ == "__main__":
    with cli.reporting("run.sh"):
        claim(Path(os.environ["svda_exp"]))
