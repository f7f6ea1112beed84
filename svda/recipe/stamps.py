"""Freshness. A stamp records a command, its options, and every file and source module that it read or wrote.

Files are compared by size and time first, then by content, so a copied experiment or a rewritten but equal file is
still fresh. Audio outside the experiment is compared by size and time alone.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from svda import PACKAGE, RECIPE, fingerprints
from svda.conf import Setting
from svda.io import files


class Stamps:
    def __init__(self, exp: str, top: str = "") -> None:
        """`top` is the outermost experiment, if this one is inside another."""
        self.exp, self.top, self.folder = exp, top or exp, Path(exp, "stamps")
        self._roots = {
            "{exp}/": f"{exp}/",
            "{top}/": f"{self.top}/",
            "{package}/": f"{PACKAGE}/",
            "{recipe}/": f"{RECIPE}/",
        }
        self._cache = self.folder / "contents.cache"
        self._contents = _load(self._cache)
        self._cache_changed = False

    def why_stale(self, name: str, command: Iterable[str], options: Mapping[str, str]) -> str:
        """Return the reason that a command must run, or nothing if it need not."""
        stamp = _load(self.folder / f"{name}.json")
        if not stamp:
            return f"{name} has not been made"
        if stamp["command"] != list(map(self._portable, command)):
            return f"{name} was made from other inputs"
        for option in sorted({*options, *stamp["options"]}):
            if (old := stamp["options"].get(option, "unset")) != (new := self._portable(options.get(option, "unset"))):
                return f"--{option.replace('_', '-')} of {name} was {old} and is now {new}"
        for portable, recorded in stamp["files"].items():
            path = self._actual(portable)
            if recorded != (fingerprints.by_status(path) if isinstance(recorded, list) else self._content(path)):
                return f"{path} has changed"
        return ""

    def remove(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def remove_results(self) -> None:
        """Remove this experiment's results, and those of any around it."""
        for folder in (Path(self.exp), *Path(self.exp).parents):
            if folder.is_relative_to(self.top):
                for name in ("results.tsv", "results.txt", "report.html"):
                    (folder / name).unlink(missing_ok=True)

    def record(self, name: str, command: list[str], options: Mapping[str, str], started: int) -> None:
        """Stamp a command that has just run in this process."""
        code = [getattr(module, "__file__", "") for key, module in sys.modules.items() if key.startswith("svda.")]
        seen: dict[str, Any] = {}
        for path, is_audio in {**dict.fromkeys([command[0], *code, *files.outputs], False), **files.inputs}.items():
            status = fingerprints.by_status(path)
            if status and path in files.inputs and status[2] > started and not os.path.isdir(path):
                seen[self._portable(path)] = "changed while it was being read"
            else:
                outside = is_audio and not path.startswith(f"{self.top}/")
                seen[self._portable(path)] = status if outside else self._content(path)
        options = {option: self._portable(value) for option, value in options.items()}
        _save(
            self.folder / f"{name}.json",
            {"command": list(map(self._portable, command)), "options": options, "files": seen},
        )

    def close(self) -> None:
        if self._cache_changed:
            _save(self._cache, self._contents)

    def options(self) -> dict[str, dict[str, str]]:
        return {path.stem: _load(path).get("options", {}) for path in sorted(self.folder.glob("*.json"))}

    def _content(self, path: str) -> str | None:
        status, key = fingerprints.by_status(path), self._portable(path)
        if status is None:
            return None
        if self._contents.get(key, [None])[0] != status:
            if path.endswith(".scp"):  # the experiment's own place is not part of a table's meaning
                digest = fingerprints.of_text(self._portable(os.fsdecode(Path(path).read_bytes())))
            else:
                digest = fingerprints.by_content(path)
            self._contents[key], self._cache_changed = [status, digest], True
        return self._contents[key][1]

    def _portable(self, text: str) -> str:
        for name, root in self._roots.items():
            text = text.replace(root, name)
        return "{exp}" if text == self.exp else text

    def _actual(self, portable: str) -> str:
        name = portable.partition("/")[0] + "/"
        return self._roots[name] + portable[len(name) :] if name in self._roots else portable


def as_settings(options: Mapping[str, str]) -> dict[str, Setting]:
    """Return a stamp's options in the form that `conf.build` takes."""
    return {name: Setting(None if value == "None" else value, "") for name, value in options.items()}


def _load(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _save(path: Path, content: object) -> None:
    with files.create(path) as stream:
        stream.write(json.dumps(content).encode())
