"""Declaring options. The parser, `--help` and the reference page all come from these declarations."""

import dataclasses
import operator
from typing import Any

from svda.errors import InputError

_BOUNDS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


def option(default: Any, help: str, choices: tuple[str, ...] = (), **bounds: float) -> Any:
    """Declare a field of an `Options` class. The bounds are at_least, above, at_most and below."""
    return dataclasses.field(default=default, metadata={"help": help, "choices": choices, "bounds": bounds})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def spell(value: object) -> str:
    """Write a value as a user would type it."""
    if value is None:
        return "auto"
    if isinstance(value, tuple):
        return ",".join(map(spell, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def spell_all(*groups: "Options") -> dict[str, str]:
    """Write every option of these groups, by name."""
    return {name: spell(value) for group in groups for name, value in dataclasses.asdict(group).items()}


@dataclasses.dataclass(frozen=True)
class Options:
    """A group of options, checked on construction."""

    def further(self) -> dict[str, type["Options"]]:
        """Name the groups of options that these values bring with them, as --system brings that system's."""
        return {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, choices = getattr(self, field.name), field.metadata["choices"]
            typed = f"{flag(field.name)}={spell(value)}"
            for item in value if isinstance(value, tuple) else (value,):
                if choices and item not in choices:
                    raise InputError(f"{typed} is not a choice. Use one of: {', '.join(choices)}.")
                for bound, limit in field.metadata["bounds"].items():
                    if item is not None and not _BOUNDS[bound](item, limit):
                        raise InputError(f"{typed} is out of range. It must be {bound.replace('_', ' ')} {limit:g}.")
