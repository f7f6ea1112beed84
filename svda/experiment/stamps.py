"""The one rule of freshness: a command is up to date if its line, and every file of its last run, are as they were.

Inputs and outputs count alike. Files are compared by size and time first, then by content, so a copied experiment or a
rewritten but equal file is still fresh. Audio outside the experiment is compared by size and time alone.
"""

import contextlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from svda import fingerprints
from svda.experiment import settings
from svda.experiment.layout import Experiment
from svda.io import dependencies, files
from svda.options import flag

UNSETTLED = "changed while it was being read"


class Command(NamedTuple):
    """A tool of ours has words and options. Any other executable has just words, and the files that they name."""

    words: list[str]
    options: dict[str, str]
    version: int | None
    named: list[str]


class Stamp(NamedTuple):
    """Paths inside the experiment start with {exp} or {top}, so that it can be moved."""

    options: dict[str, str]
    version: int | None
    files: dict[str, Any]
    variables: dict[str, str | None]
    unknown: str  # why some input could not be watched


class Stamps:
    def __init__(self, exp: Experiment) -> None:
        self._folder, self._roots = exp.stamps(), {"{exp}/": f"{exp.root}/", "{top}/": f"{exp.outermost()}/"}
        self._contents, self._cache_changed = _load(self._folder / "contents.cache"), False

    def read(self, command: Command) -> Stamp | None:
        record = _load(self._path(command.words))
        return Stamp(**record) if record else None

    def write(self, words: Sequence[str], stamp: Stamp) -> None:
        _save(self._path(words), stamp._asdict())

    def why_stale(self, stamp: Stamp, command: Command) -> str:
        """Return the reason that a command must run again, or nothing if it need not."""
        if stamp.version != command.version:
            return f"this release of {command.words[0]} gives other results"
        for variable, digest in stamp.variables.items():
            if digest != _of_variable(variable):
                return f"${variable} has changed"
        options = {name: self.portable(value) for name, value in command.options.items()}
        for option in sorted({*options, *stamp.options}):
            if (old := stamp.options.get(option, "unset")) != (new := options.get(option, "unset")):
                return f"{flag(option)} was {old or 'empty'} and is now {new or 'empty'}"
        for portable, state in (dict.fromkeys(map(self.portable, command.named)) | stamp.files).items():
            path = self.actual(portable)
            if state != (fingerprints.by_status(path) if isinstance(state, list) else self.content(path)):
                return f"{path} has changed"
        return ""

    def record(self, command: Command, started: int, last: Stamp | None) -> None:
        """Stamp a command that has just run, with the files that this process has noted."""
        seen: dict[str, Any] = {}
        for path, is_audio in {**dependencies.inputs, **dict.fromkeys(dependencies.outputs, False)}.items():
            status, portable = fingerprints.by_status(path), self.portable(path)
            is_outside = not portable.startswith("{")
            is_input = path not in dependencies.outputs
            if command.version is None:  # a file that it has made, or has changed twice running, is its output
                is_input = path in command.named and not (last and last.files.get(portable) == UNSETTLED)
            if is_input and is_outside and status and status[2] > started and not os.path.isdir(path):
                seen[portable] = UNSETTLED
            else:
                seen[portable] = status if is_audio and is_outside else self.content(path)
        options = {name: self.portable(value) for name, value in command.options.items()}
        variables = {variable: _of_variable(variable) for variable in sorted(dependencies.variables)}
        unknown = next(iter(dependencies.unknown_inputs), "")
        self.write(command.words, Stamp(options, command.version, seen, variables, unknown))

    def close(self) -> None:
        if self._cache_changed:
            _save(self._folder / "contents.cache", self._contents)

    def content(self, path: str) -> str | None:
        status, key = fingerprints.by_status(path), self.portable(path)
        if status is None:
            return None
        if key.startswith("{") and Path(path).name == settings.FILE:
            return fingerprints.of_text(Experiment.open(Path(path).parent).settings.meaning)
        if self._contents.get(key, [None])[0] != status:
            if path.endswith(".scp"):  # the experiment's own place is not part of a table's meaning
                digest = fingerprints.of_text(self.portable(os.fsdecode(Path(path).read_bytes())))
            elif key.startswith("{") and path.endswith(".conf"):  # nor is where a line came from
                digest = fingerprints.of_text(re.sub("  # from .*", "", os.fsdecode(Path(path).read_bytes())))
            else:
                digest = dependencies.digests.get(path) or fingerprints.by_content(path)
            self._contents[key], self._cache_changed = [status, digest], True
        return self._contents[key][1]

    def portable(self, text: str) -> str:
        for name, root in self._roots.items():
            text = name[:-1] if f"{text}/" == root else text.replace(root, name)
        return text

    def actual(self, portable: str) -> str:
        name = portable.partition("/")[0] + "/"
        return self._roots[name] + portable[len(name) :] if name in self._roots else portable

    def _path(self, words: Sequence[str]) -> Path:
        return self._folder / f"{words[0]}.{fingerprints.of_text(repr(list(map(self.portable, words))))[:16]}"


def _of_variable(name: str) -> str | None:
    """A digest, since the value may be a secret."""
    return fingerprints.of_text(os.environ[name]) if name in os.environ else None


def _load(path: Path) -> dict[str, Any]:
    with contextlib.suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return {}


def _save(path: Path, content: object) -> None:
    with files.create(path) as stream:
        stream.write(json.dumps(content).encode())
