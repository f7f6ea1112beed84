"""Enrolled speakers in one JSON file."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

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
        return {
            name: Voice(voice["model"], tuple(np.asarray_chkfinite(rows, np.float32) for rows in voice["ivectors"]))
            for name, voice in record["speakers"].items()
        }
    except OSError as error:
        raise InputError(files.explain(error)) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged, or is not a file of enrolled speakers. Check the arguments.") from None


def save_speakers(path: str | os.PathLike[str], speakers: Mapping[str, Voice]) -> None:
    with files.create(Path(path)) as stream:
        stream.write(encode_speakers(speakers))


def encode_speakers(speakers: Mapping[str, Voice]) -> bytes:
    voices = {
        name: {"model": v.model, "ivectors": [rows.tolist() for rows in v.ivectors]} for name, v in speakers.items()
    }
    return json.dumps({"format": FORMAT, "speakers": voices}).encode()
