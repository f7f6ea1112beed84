"""What a finished run's results came from: its settings, models and scores. Only those may be packed."""

import json
from collections.abc import Mapping

from svda import fingerprints
from svda.errors import InputError
from svda.experiment.layout import MODEL_FOLDERS, Experiment, unfused
from svda.io import files

FILE = "results.seal"


def digests(exp: Experiment) -> dict[str, str]:
    """Features and audio are left out, since a model stays good without them."""
    folders = [exp.root / system for system in exp.settings.listed]
    for part in exp.parts():
        folders += [part.root / name for name in (*MODEL_FOLDERS, *map(unfused, exp.settings.listed))]
    paths = {path for folder in folders for pattern in ("[!.]*", "scores/*.full") for path in folder.glob(pattern)}
    return {str(path.relative_to(exp.root)): fingerprints.by_content(str(path)) for path in paths if path.is_file()}


def write(exp: Experiment, found: Mapping[str, str]) -> None:
    with files.create(exp.root / FILE) as stream:
        stream.write(json.dumps({"settings": _of_settings(exp), "files": found}, indent=1, sort_keys=True).encode())


def require_unbroken(exp: Experiment) -> None:
    if reason := _why_broken(exp):
        raise InputError(f"the results of {exp.root} are out of date, as {reason}. Run run.sh again, and then pack.")


def _why_broken(exp: Experiment) -> str:
    record = json.loads((exp.root / FILE).read_bytes()) if (exp.root / FILE).exists() else {}
    if record.get("settings") != _of_settings(exp):
        return "no run has finished with its present settings"
    for name, digest in record["files"].items():
        if not (path := exp.root / name).is_file() or fingerprints.by_content(str(path)) != digest:
            return f"{path} has changed"
    return ""


def _of_settings(exp: Experiment) -> str:
    return fingerprints.of_text(repr([one.settings.meaning for one in (exp, *exp.parts())]))
