"""A packed model's folder: model.json, and a folder of model files for each part."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from svda import fingerprints
from svda.deploy.calibration import Calibration
from svda.deploy.identity import earlier_identities, identity
from svda.errors import InputError
from svda.io import files

FORMAT = 2
MANIFEST = "model.json"


def write_manifest(folder: Path, described: Mapping[str, Any], calibration: Calibration, old: Path) -> None:
    """Describe the files in `folder`, which is to take the place of `old`."""
    contents = sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))
    digests = {name: fingerprints.by_content(str(folder / name)) for name in contents}
    manifest = {"format": FORMAT, **described, "sha1": digests}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # there may be no model to replace
        if identity(replaced := json.loads((old / MANIFEST).read_bytes())) == identity(manifest):
            manifest["replaces"] = sorted(earlier_identities(replaced) - earlier_identities(manifest))
    (folder / MANIFEST).write_text(json.dumps(manifest | calibration.as_record(), indent=1), encoding="utf-8")


def replace_calibration(folder: Path, calibration: Calibration) -> None:
    with files.create(folder / MANIFEST, wait=True, sync=True) as stream:
        manifest = read_manifest(folder) | {"format": FORMAT}
        manifest.pop("profile", None)  # what format 1 knew of its calibration's audio
        stream.write(json.dumps(manifest | calibration.as_record(), indent=1).encode())


def refuse_to_replace_others(folder: Path) -> None:
    """Packing replaces the whole folder, where people also keep enrolments and notes."""
    own = {files.MARK, MANIFEST}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        own.update(json.loads((folder / MANIFEST).read_bytes())["sha1"])
    found = (str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())
    if other := next((name for name in found if name not in own), None):
        raise InputError(f"{folder} holds something other than a packed model: {other}. Move it, or write elsewhere.")


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read model.json, and check that the files are the ones it lists."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a packed model: it has no {MANIFEST}. Make one with: svda pack EXP MODEL")
    manifest = json.loads(path.read_bytes())
    if manifest["format"] > FORMAT:
        raise InputError(f"{folder} comes from a later release of svda. Upgrade to read it.")
    for name, digest in manifest["sha1"].items():
        if not (folder / name).is_file() or fingerprints.by_content(str(folder / name)) != digest:
            raise InputError(f"{folder / name} is missing, damaged or from another model. Copy or pack it again.")
    return manifest
