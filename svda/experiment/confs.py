"""Reading conf/ and the --conf folders laid over it."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from svda import RECIPE, conf
from svda.conf import Setting
from svda.errors import InputError, suggestion
from svda.io import files

log = logging.getLogger(__name__)

BASE = RECIPE / "conf"
SHIPPED = ("best", "paper")  # the folders in conf/ that a release may change

# By the file's name without .conf, and then by option. A system's and a part's own are SYSTEM/NAME and parts/PART/NAME.
Confs = dict[str, dict[str, Setting]]


class Override(NamedTuple):
    """A remembered value. It lapses when the conf files no longer give the value that it replaced."""

    value: str | None  # None leaves the option unset
    instead_of: str | None


def find_overlay(name: str) -> str:
    """Return a --conf folder's absolute path, or its name if it is in conf/ and so moves with the recipe."""
    is_name = "/" not in name and not name.startswith(".")
    for folder in (BASE / name if is_name else Path(name), Path(name), Path("conf", name)):
        if folder.is_dir():
            path = Path(os.path.abspath(folder))
            return str(path.relative_to(BASE) if BASE in path.parents else path)
    names = [path.name for path in BASE.iterdir() if path.is_dir()]
    raise InputError(f"--conf {name} is not a folder. {suggestion(name, names, 'Check the path.')}")


def is_complete(overlay: str) -> bool:
    """An experiment's own conf folder, or a part's within it, stands for all of conf/."""
    folder = BASE / overlay
    return ((folder.parents[1] if folder.parent.name == "parts" else folder) / files.MARK).exists()


def read_folder(folder: Path) -> Confs:
    found = {path.stem: conf.read_conf(str(path)) for path in sorted(folder.glob("[!.]*.conf"))}
    return {
        file: {name: line._replace(value="true") if line.value is None else line for name, line in options.items()}
        for file, options in found.items()
    }


def read(overlays: Sequence[str], parts: Sequence[str] = (), reader: Callable[[Path], Confs] = read_folder) -> Confs:
    """A part of a fusion has the folder of its name inside each overlay as a further overlay."""
    confs: Confs = {}
    for prefix, inside in {"": [], **{f"parts/{part}/": [part] for part in parts}}.items():
        found: Confs = {}
        for folder in (BASE, *(BASE / overlay / name for overlay in overlays for name in ("", *inside))):
            if is_complete(str(folder)):
                found.clear()
            for file, options in reader(folder).items():
                found.setdefault(prefix + file, {}).update(options)
        confs |= found
    return confs


def with_kept(confs: Confs, kept: Mapping[str, Mapping[str, Override]]) -> tuple[Confs, dict[str, dict[str, Override]]]:
    """Apply an older release's defaults, and return those that no change to the conf files has replaced.

    A line in the user's own folder beats a kept default, even if it says what today's default does.
    """
    changed, in_force = dict(confs), {}
    for file in kept.keys() & confs.keys():
        lines = confs[file]
        unchanged = still_in_force(kept[file], lines)
        if found := {name: one for name, one in unchanged.items() if name not in lines or _is_shipped(lines[name])}:
            changed[file], in_force[file] = overridden(lines, found), found
    return changed, in_force


def warn_of_unused(overlays: Sequence[str], also_used: Sequence[str]) -> None:
    used = [path.name for path in BASE.glob("*.conf")] + [f"{name}.conf" for name in also_used]
    steps = "".join(path.read_text(errors="replace") for path in RECIPE.glob("steps/*.sh"))
    for path in (path for overlay in overlays for path in (BASE / overlay).glob("[!.]*.conf")):
        if path.name not in used and path.name not in steps and not is_complete(str(path.parent)):
            log.warning("warning: no stage reads %s. %s", path, suggestion(path.name, used, ""))


def value_of(settings: Mapping[str, Setting], name: str) -> str | None:
    return settings[name].value if name in settings else None


def still_in_force(overrides: Mapping[str, Override], settings: Mapping[str, Setting]) -> dict[str, Override]:
    return {name: override for name, override in overrides.items() if override.instead_of == value_of(settings, name)}


def overridden(settings: Mapping[str, Setting], overrides: Mapping[str, Override]) -> dict[str, Setting]:
    merged = {**settings, **{name: Setting(override.value, "") for name, override in overrides.items()}}
    return {name: setting for name, setting in merged.items() if setting.value is not None}


def _is_shipped(setting: Setting) -> bool:
    folder = Path(setting.where).parent
    return folder == BASE or any(folder.is_relative_to(BASE / name) for name in SHIPPED)
