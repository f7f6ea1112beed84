"""Enrolled speakers in one JSON file."""

import contextlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from svda.deploy.voice import Source, Voice, joined
from svda.errors import InputError
from svda.io import files

CONTROL = r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"  # what cannot stand in a line of output
FORMAT = 1


def as_name(typed: str) -> str:
    """Keyboards and file systems spell one accented letter in different ways."""
    return unicodedata.normalize("NFC", typed.strip())


def load_speakers(path: str | os.PathLike[str]) -> dict[str, Voice]:
    try:
        record = json.loads(Path(path).read_bytes())
        if record["format"] > FORMAT:
            raise InputError(f"{path} comes from a later release of svda. Upgrade to read it.")
        return by_name((name, _decode(voice)) for name, voice in record["speakers"].items())
    except OSError as error:
        raise InputError(files.explain(error)) from None
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise InputError(f"{path} is damaged, or is not a file of enrolled speakers. Check the arguments.") from None


def save_speakers(path: str | os.PathLike[str], speakers: Mapping[str, Voice]) -> None:
    with files.create(Path(path), private=True, wait=True, sync=True) as stream:
        stream.write(_encode(speakers))


@contextlib.contextmanager
def changing_speakers(path: str | os.PathLike[str]) -> Iterator[dict[str, Voice]]:
    """Yield the file's speakers, and save them afterwards. Other writers wait their turn, so no change is lost."""
    with files.create(Path(path), private=True, wait=True, sync=True) as stream:
        speakers = load_speakers(path) if os.path.isfile(path) else {}
        yield speakers
        stream.write(_encode(speakers))


def by_name(voices: Iterable[tuple[str, Voice]]) -> dict[str, Voice]:
    """Join the voices that have one name, however it is spelt."""
    named: dict[str, list[Voice]] = {}
    for name, voice in voices:
        named.setdefault(as_name(name), []).append(voice)
    return {name: joined(own) for name, own in named.items()}


def _decode(voice: Mapping[str, Any]) -> Voice:
    parts = tuple(np.asarray_chkfinite(rows, np.float32) for rows in voice["ivectors"])
    described = voice.get("sources", [Source()._asdict()] * len(parts[0]) if parts else [])
    sources = tuple(
        Source(str(one["file"]), str(one["sha1"]), float(one["seconds"]), int(one["channel"])) for one in described
    )
    fits = all(rows.ndim == 2 and len(rows) == len(sources) and rows.any(axis=1).all() for rows in parts)
    if not parts or not fits or not all(source.seconds >= 0 for source in sources):
        raise ValueError
    return Voice(voice["model"], parts, sources)


def _encode(speakers: Mapping[str, Voice]) -> bytes:
    for name in speakers:
        if not name.strip() or re.search(CONTROL, name):
            raise InputError(f"{name!r} cannot be a name: it is blank, or has a control character. Choose another.")
    voices = {
        name: {
            "model": voice.model,
            "sources": [source._asdict() for source in voice.sources],
            "ivectors": [rows.tolist() for rows in voice.vectors],
        }
        for name, voice in by_name(speakers.items()).items()
    }
    return json.dumps({"format": FORMAT, "speakers": voices}).encode()
