"""What a model or table was made from, in a small file beside it, so that things that do not belong together meet
an error instead of giving wrong scores. Kaldi's files have no such record, and are checked by their sizes alone.
"""

import contextlib
import dataclasses
import json
import logging
import math
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from svda.errors import InputError
from svda.io import dependencies, files
from svda.options import Options, flag, spell

log = logging.getLogger(__name__)

FORMAT = 1
Group = TypeVar("Group", bound=Options)


class Lineage:
    """The facts shared by everything that a tool has read: options by name, and models by fingerprint."""

    def __init__(self) -> None:
        self.facts: dict[str, Any] = {}
        self._sources: dict[str, str] = {}

    @staticmethod
    def of(options: Options, source: str) -> "Lineage":
        lineage = Lineage()
        lineage.add_options(options, source)
        return lineage

    def add(self, name: str, value: Any, source: str) -> None:
        known, first = self.facts.setdefault(name, value), self._sources.setdefault(name, source)
        if isinstance(value, list):
            same, difference = np.allclose(known, value, rtol=0, atol=1e-5), f"they come from different {name}s"
        else:
            same, difference = (
                known == value,
                f"{flag(name)} is {spell(known)} for one and {spell(value)} for the other",
            )
        if not same:
            raise InputError(f"{first} and {source} do not belong together: {difference}. Make the older one again.")

    def add_model(self, name: str, numbers: np.ndarray, source: str) -> None:
        """Note a model by a fingerprint that survives a copy to text or to another precision."""
        sample = numbers.ravel()[:: numbers.size // 4096 * 2 + 1].astype(np.float64)
        waves = np.cos(np.outer((1.0, 2.0, 3.0), np.arange(len(sample)) ** 2))
        length = float(np.linalg.norm(sample)) or 1.0
        self.add(name, [*(waves @ sample / length).tolist(), math.log(length)], source)

    def add_options(self, options: Options, source: str, without: Collection[str] = ()) -> None:
        for name, value in dataclasses.asdict(options).items():
            if name not in without:
                self.add(name, value, source)

    def settle(self, options: Group, given: Collection[str]) -> Group:
        """Return the options that the inputs were made with; the user's apply where the inputs do not say."""
        settled = dataclasses.asdict(options)
        for name, value in settled.items():
            if name in given or name not in self.facts:
                self.add(name, value, "this command")
            settled[name] = self.facts[name]
        return type(options)(**settled)

    def forget_pruning(self) -> None:
        """An extractor and its i-vectors are not tied to how the posteriors were pruned."""
        del self.facts["num_gselect"], self.facts["min_post"], self.facts["search_groups"]

    def frames_in(self, seconds: float) -> int:
        return max(1, round(1000 * seconds / self.facts.get("frame_shift", 10)))

    def read(self, path: str) -> bool:
        """Add the facts of a file's record, and tell whether it has any."""
        facts = _read_record(path).get("facts", {})
        for name, value in facts.items():
            self.add(name, value, path)
        return bool(facts)

    def write(self, path: str, stream: IO[bytes], **notes: Any) -> None:
        """Write the record of an output that is complete in `stream`. Notes are for the report."""
        if files.is_file_name(path):
            stream.flush()
            record = {"format": FORMAT, "describes": _identity(stream.name), "facts": self.facts, "notes": notes}
            with files.create(f"{path}.json") as output:
                output.write(json.dumps(record, indent=1).encode())


def read_notes(path: str) -> dict[str, Any]:
    return _read_record(path).get("notes", {})


def drop_outdated_record(path: str) -> None:
    """Another program has had its turn with this file, and may have replaced it."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if json.loads(Path(f"{path}.json").read_bytes())["describes"] != _identity(path):
            os.remove(f"{path}.json")


def _read_record(path: str) -> dict[str, Any]:
    name = f"{path}.json"
    if not dependencies.exists(name):
        return {}
    try:
        record = json.loads(Path(name).read_bytes())
        if record["format"] > FORMAT:
            raise InputError(f"{name} comes from a later release of svda. Upgrade to read it.")
        if record["describes"] == _identity(path):
            facts = dict(record["facts"])
            if "cmn_window" in facts and "cmn_frames" not in facts:  # made when the energy VAD was the only one
                facts |= {"detector": "energy", "cmn_frames": "all"}
            return {"facts": facts, "notes": dict(record["notes"])}
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name} is damaged. Make {path} again, or remove {name} to go without its checks.") from None
    log.warning("warning: %s describes an earlier file of that name, and is ignored", name)
    return {}


def _identity(path: str) -> list[int]:
    with open(path, "rb") as stream:
        return [os.path.getsize(path), zlib.crc32(stream.read(1 << 20))]
