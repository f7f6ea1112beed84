"""Reading options as text, from command lines and conf files. Imports nothing heavy."""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from svda.errors import InputError, suggestion
from svda.io import text
from svda.options import flag

_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Setting(NamedTuple):
    value: str | None  # None for a bare --name
    where: str  # "FILE:LINE: ", or empty for the command line


def parse(arguments: Sequence[str], switches: Collection[str] = ()) -> tuple[dict[str, Setting], list[str]]:
    """Split arguments into options and the rest. Later --config files beat earlier ones; the command line beats all."""
    from_files: dict[str, Setting] = {}
    typed: dict[str, Setting] = {}
    rest, words = [], list(arguments)
    while words:
        word = words.pop(0)
        if word == "--":
            rest += words
            break
        if word != "-h" and not word.startswith("--"):
            rest.append(word)
            continue
        name, value = _split("--help" if word == "-h" else word)
        follows = words and not words[0].startswith("--") and name != "help"
        if value is None and follows and (name not in switches or words[0].lower() in ("true", "false")):
            value = words.pop(0)
        if name == "config":
            from_files |= read_conf(convert("config", Setting(value, ""), str))
        else:
            typed[name] = Setting(value, "")
    return from_files | typed, rest


def read_conf(path: str) -> dict[str, Setting]:
    settings = {}
    for number, line in text.lines(path, watch=False):
        copied = re.search(r"  # from (.+:\d+)$", line)  # an experiment's conf files say where to correct each line
        where = f"{copied[1]}: " if copied else f"{path}:{number}: "
        if line := re.sub(r"(^|\s+)#.*|(?<=\d)#.*|(?<==true)#.*|(?<==false)#.*", "", line):
            if not line.startswith("--") or re.search(r"\s--\w", line):
                raise InputError(f"{where}'{line}' is not an option. Write one --name=value per line.")
            name, value = _split(line)
            settings[name] = Setting(value and re.sub(r"""^(["'])(.*)\1$""", r"\2", value), where)
    return settings


def as_settings(options: Mapping[str, str]) -> dict[str, Setting]:
    """Treat stored options as if they were typed."""
    return {name: Setting(value, "") for name, value in options.items()}


def refuse_unknown(settings: Mapping[str, Setting], known: Collection[str]) -> None:
    for name, setting in settings.items():
        if name not in known:
            advice = suggestion(flag(name), map(flag, known), "Remove it; --help lists the options.")
            raise InputError(f"{setting.where}unknown or unsupported option {flag(name)}. {advice}")


def build(group: Any, settings: Mapping[str, Setting]) -> Any:
    """Make an instance of an Options class from the settings that it declares."""
    fields = [field for field in dataclasses.fields(group) if field.name in settings]
    try:
        return group(**{field.name: convert(field.name, settings[field.name], field.type) for field in fields})
    except InputError as error:
        where = [settings[field.name].where for field in fields if str(error).startswith(flag(field.name) + "=")]
        raise InputError("".join(where) + str(error)) from None


def convert(name: str, setting: Setting, kind: Any) -> Any:
    value = setting.value
    if value is None and kind is not bool:
        raise InputError(f"{setting.where}{flag(name)} needs a value. Write {flag(name)}=VALUE.")
    value = "true" if value is None else value
    if typing.get_origin(kind) is tuple:
        between = r"\s*,\s*" if typing.get_args(kind)[0] is str else r"[,\s]+"  # a path may hold spaces
        items = [Setting(item, setting.where) for item in re.split(between, value) if item]
        return tuple(dict.fromkeys(convert(name, item, typing.get_args(kind)[0]) for item in items))
    if isinstance(kind, types.UnionType):
        return None if value.lower() == "auto" else convert(name, setting, typing.get_args(kind)[0])
    try:
        result = _TRUTH[value.lower()] if kind is bool else kind(value)
        if kind is float and not math.isfinite(result):
            raise ValueError
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number, with a point for decimals"}[kind]
        raise InputError(f"{flag(name)}={value} is not {wanted}. Correct it.") from None
    return result


def _split(word: str) -> tuple[str, str | None]:
    name, *value = re.split(r"\s*=\s*|\s+", word[2:], maxsplit=1)
    return name.lower().replace("-", "_"), value[0] if value else None
