"""Freshness. A stamp records a command, its tool's version, and every file that it read or wrote.

Files are compared by size and time first, then by content, so a copied experiment or a rewritten but equal file is
still fresh. Audio outside the experiment is compared by size and time alone.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from svda import fingerprints
from svda.experiment import settings
from svda.experiment.command import Command, expand
from svda.experiment.layout import Experiment
from svda.io import dependencies, files
from svda.options import flag


@dataclass(frozen=True)
class Stamp:
    """Paths inside the experiment start with {exp} or {top}, so that it can be moved."""

    call: list[str]  # as the step wrote it
    command: list[str]
    options: dict[str, str]
    version: int
    files: dict[str, Any]
    outputs: list[str]
    variables: dict[str, str | None] = field(default_factory=dict)
    unknown: str = ""  # why some input could not be watched
    run: str = ""  # the $SVDA_RUN that made it


class Stamps:
    def __init__(self, exp: Experiment) -> None:
        self.exp, saved = exp, exp.settings
        top = os.path.normpath(exp.root / os.path.relpath(saved.top, saved.run.exp))
        self._roots = {"{exp}/": f"{exp.root}/", "{top}/": f"{top}/"}
        # Until its next run, a moved experiment's tables name its old place.
        self._places = [*self._roots.items(), ("{exp}/", f"{saved.run.exp}/"), ("{top}/", f"{saved.top}/")]
        self._cache = exp.stamps() / "contents.cache"
        self._contents, self._cache_changed = _load(self._cache), False

    def read(self, name: str) -> Stamp | None:
        record = _load(self.exp.stamps() / f"{name}.json")
        if record and "version" not in record:
            from svda.experiment import format1

            return format1.stamp(self, record)
        return Stamp(**record) if record else None

    def write(self, name: str, stamp: Stamp) -> None:
        _save(self.exp.stamps() / f"{name}.json", dataclasses.asdict(stamp))

    def remove(self, name: str) -> None:
        (self.exp.stamps() / f"{name}.json").unlink(missing_ok=True)

    def why_stale(self, name: str, stamp: Stamp, command: Command) -> str:
        """Return the reason that a command must run again, or nothing if it need not."""
        if stamp.version != command.version:
            return f"this release of {Path(command.tool).name} gives other results"
        for variable, digest in stamp.variables.items():
            if digest != _of_variable(variable):
                return f"${variable} has changed"
        return self._why_different(name, stamp, command) or self._first_changed(stamp.files)

    def is_repeated(self, stamp: Stamp) -> bool:
        """Tell whether a command runs though it is not stale. No run does so twice."""
        return (self.exp.settings.run.stage is not None or bool(stamp.unknown)) and stamp.run != os.environ["SVDA_RUN"]

    def why_outdated(self, output: Path, any_version: bool) -> str:
        """Say why a file no longer follows from the experiment's own files and settings, or nothing if it does.

        Files that have gone play no part: a model stays good without its audio or features.
        """
        if self.portable(str(output)) not in self._makers:
            return f"{output} was not made by the last run"
        for name, stamp in self._behind(self.portable(str(output)), set()):
            if stamp.call:
                command = expand(self.exp, stamp.call)
                if reason := self._why_different(name, stamp, command):
                    return reason
                if not any_version and stamp.version != command.version:
                    return f"{name} comes from an earlier release"
            elif self.exp.settings.format > 1:  # only format 1's own settings are sure to describe its stamps
                return f"{name} has not been checked since the upgrade"
            inside = (path for path in stamp.files if path.startswith("{") and os.path.exists(self.actual(path)))
            if reason := self._first_changed({path: stamp.files[path] for path in inside}):
                return reason
        return ""

    def record(
        self,
        name: str,
        call: Sequence[str],
        command: Command,
        started: int,
        read: Mapping[str, bool],
        written: Sequence[str],
    ) -> None:
        """Stamp a command that has just run in this process. `read` says of each input whether it is audio."""
        seen: dict[str, Any] = {}
        for path, is_audio in {**read, **dict.fromkeys(written, False)}.items():
            status, portable = fingerprints.by_status(path), self.portable(path)
            if status and status[2] > started and not os.path.isdir(path) and not portable.startswith("{"):
                seen[portable] = "changed while it was being read"
            else:
                seen[portable] = status if is_audio and not portable.startswith("{") else self.content(path)
        outputs = list(map(self.portable, written))
        variables = {variable: _of_variable(variable) for variable in sorted(dependencies.variables)}
        unknown = next(iter(dependencies.unknown_inputs), "")
        meaning, run = self._meaning(command), os.environ["SVDA_RUN"]
        self.write(name, Stamp(list(call), *meaning, command.version, seen, outputs, variables, unknown, run))

    def close(self) -> None:
        if self._cache_changed:
            _save(self._cache, self._contents)

    def content(self, path: str) -> str | None:
        status, key = fingerprints.by_status(path), self.portable(path)
        if status is None:
            return None
        if key.startswith("{") and Path(path).name == settings.FILE:
            return fingerprints.of_text(self.portable(Experiment.open(Path(path).parent).settings.meaning))
        if self._contents.get(key, [None])[0] != status:
            if path.endswith(".scp"):  # the experiment's own place is not part of a table's meaning
                digest = fingerprints.of_text(self.portable(os.fsdecode(Path(path).read_bytes())))
            else:
                digest = dependencies.digests.get(path) or fingerprints.by_content(path)
            self._contents[key], self._cache_changed = [status, digest], True
        return self._contents[key][1]

    def portable(self, text: str) -> str:
        for name, root in self._places:
            text = text.replace(root, name)
        return "{exp}" if text == str(self.exp.root) else text

    def actual(self, portable: str) -> str:
        name = portable.partition("/")[0] + "/"
        return self._roots[name] + portable[len(name) :] if name in self._roots else portable

    @cached_property
    def names(self) -> list[str]:
        return [path.stem for path in sorted(self.exp.stamps().glob("*.json"))]

    @cached_property
    def _makers(self) -> dict[str, tuple[str, Stamp]]:
        stamps = {name: stamp for name in self.names if (stamp := self.read(name))}
        # A file may have been written by two commands in turn, as scores are with and without calibration.
        outputs = ((path, name, stamp) for name, stamp in stamps.items() for path in stamp.outputs)
        makers: dict[str, tuple[str, Stamp]] = {}
        for path, name, stamp in outputs:
            if path not in makers or not self._first_changed({path: stamp.files.get(path)}):
                makers[path] = name, stamp
        return makers

    def _behind(self, path: str, done: set[str]) -> Iterator[tuple[str, Stamp]]:
        """Yield the stamp of the command that made a file, and those of all that it rests on."""
        if path in self._makers and self._makers[path][0] not in done:
            name, stamp = self._makers[path]
            done.add(name)
            yield name, stamp
            for other in stamp.files:
                yield from self._behind(other, done)

    def _meaning(self, command: Command) -> tuple[list[str], dict[str, str]]:
        options = {name: self.portable(str(setting.value)) for name, setting in command.options.items()}
        return [command.tool, *map(self.portable, command.arguments)], options

    def _why_different(self, name: str, stamp: Stamp, command: Command) -> str:
        words, options = self._meaning(command)
        if stamp.command != words:
            return f"{name} was made from other inputs"
        for option in sorted({*options, *stamp.options}):
            if (old := stamp.options.get(option, "unset")) != (new := options.get(option, "unset")):
                return f"{flag(option)} of {name} was {old or 'empty'} and is now {new or 'empty'}"
        return ""

    def _first_changed(self, recorded: dict[str, Any]) -> str:
        for portable, state in recorded.items():
            path = self.actual(portable)
            if state != (fingerprints.by_status(path) if isinstance(state, list) else self.content(path)):
                return f"{path} has changed"
        return ""


def why_outdated(exp: Experiment, output: Path) -> str:
    """Say why a file no longer follows from the experiment's files and settings, whichever release made it."""
    return Stamps(exp).why_outdated(output, any_version=True)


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
