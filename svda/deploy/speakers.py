"""Enrolled speakers in one JSON file."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from svda.deploy.model import Voice
from svda.errors import InputError
from svda.io import files

FORMAT = 1


def load_speakers(path: str | os.PathLike[str]) -> dict[str, Voice]:
    try:
        record = json.loads(Path(path).read_bytes())
        if record["format"] > FORMAT:
            raise InputError(f"{path} comes from a later release of svda. Upgrade to read it.")
        return {name: _decode(voice) for name, voice in record["speakers"].items()}
    except OSError as error:
        raise InputError(files.explain(error)) from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise InputError(f"{path} is damaged, or is not a file of enrolled speakers. Check the arguments.") from None


def save_speakers(path: str | os.PathLike[str], speakers: Mapping[str, Voice]) -> None:
    with files.create(Path(path), private=True, wait=True) as stream:
        stream.write(_encode(speakers))


@contextlib.contextmanager
def changing_speakers(path: str | os.PathLike[str]) -> Iterator[dict[str, Voice]]:
    """Yield the file's speakers, and save them afterwards. Other writers wait their turn, so no change is lost."""
    with files.create(Path(path), private=True, wait=True) as stream:
        speakers = load_speakers(path) if os.path.isfile(path) else {}
        yield speakers
        stream.write(_encode(speakers))


def _decode(voice: Mapping[str, Any]) -> Voice:
    parts = tuple(np.asarray_chkfinite(rows, np.float32) for rows in voice["ivectors"])
    if len({len(rows) for rows in parts}) != 1 or not all(rows.ndim == 2 and rows.any(axis=1).all() for rows in parts):
        raise ValueError
    return Voice(voice["model"], parts)


def _encode(speakers: Mapping[str, Voice]) -> bytes:
    for name in speakers:
        if not name.strip() or re.search(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", name):
            raise InputError(f"{name!r} cannot be a name: it is blank, or has a control character. Choose another.")
    voices = {
        name: {"model": v.model, "ivectors": [rows.tolist() for rows in v.vectors]} for name, v in speakers.items()
    }
    return json.dumps({"format": FORMAT, "speakers": voices}).encode()
