"""Reading conf/ and the --conf folders laid over it."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from svda import RECIPE, conf
from svda.conf import Setting
from svda.errors import InputError, suggestion

log = logging.getLogger(__name__)

BASE = RECIPE / "conf"
SHIPPED = ("best", "paper")  # the folders in conf/ that a release may change

Confs = dict[str, dict[str, Setting]]  # by the file's name without .conf, and then by option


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


def read(overlays: Sequence[str]) -> Confs:
    confs: Confs = {}
    for folder in (BASE, *(BASE / overlay for overlay in overlays)):
        for path in sorted(folder.glob("[!.]*.conf")):
            for name, setting in conf.read_conf(str(path)).items():
                value = "true" if setting.value is None else setting.value
                confs.setdefault(path.stem, {})[name] = setting._replace(value=value)
    return confs


def warn_of_unused(overlays: Sequence[str], of_systems: Sequence[str]) -> None:
    used = [path.name for path in BASE.glob("*.conf")] + [f"{name}.conf" for name in of_systems]
    for path in (path for overlay in overlays for path in (BASE / overlay).glob("[!.]*.conf")):
        if path.name not in used:
            log.warning("warning: no stage reads %s. %s", path, suggestion(path.name, used, ""))


def value_of(settings: Mapping[str, Setting], name: str) -> str | None:
    return settings[name].value if name in settings else None


def still_in_force(overrides: Mapping[str, Override], settings: Mapping[str, Setting]) -> dict[str, Override]:
    return {name: override for name, override in overrides.items() if override.instead_of == value_of(settings, name)}


def still_kept(defaults: Mapping[str, Override], settings: Mapping[str, Setting]) -> dict[str, Override]:
    """A line in the user's own folder beats a kept default, even if it says what today's default does."""
    unchanged = still_in_force(defaults, settings)
    return {name: kept for name, kept in unchanged.items() if name not in settings or _is_shipped(settings[name])}


def overridden(settings: Mapping[str, Setting], overrides: Mapping[str, Override]) -> dict[str, Setting]:
    merged = {**settings, **{name: Setting(override.value, "") for name, override in overrides.items()}}
    return {name: setting for name, setting in merged.items() if setting.value is not None}


def changed_defaults(before: Confs, now: Confs) -> dict[str, dict[str, Override]]:
    """Return the overrides that undo what a new release has changed in its own conf files."""
    found: dict[str, dict[str, Override]] = {}
    for file, old in before.items():
        new = now.get(file, {})
        for name in sorted({*old, *new}):
            if value_of(old, name) != value_of(new, name) and (name not in new or _is_shipped(new[name])):
                found.setdefault(file, {})[name] = Override(value_of(old, name), value_of(new, name))
    return found


def _is_shipped(setting: Setting) -> bool:
    folder = Path(setting.where).parent
    return folder == BASE or any(folder.is_relative_to(BASE / name) for name in SHIPPED)
