"""Turning a function into an executable. Its signature is its command line:

- a positional `str` parameter is an argument, optional if it has a default, and `*names: str` is one or more;
- a parameter whose type is an `Options` class adds that class's fields as options;
- a `Jobs` parameter adds the options that spread work over cores or a cluster;
- `**further` receives the groups that another group's values bring with them; see `Options.further`.
"""

import dataclasses
import inspect
import logging
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from svda import conf
from svda.conf import Setting
from svda.errors import InputError
from svda.io import files
from svda.jobs import JobOptions, Jobs
from svda.kernels import cores
from svda.messages import reporting
from svda.options import Options, flag, spell

log = logging.getLogger("svda")

# The options that the user set, which may not contradict the ones stored with a model.
given: set[str] = set()


def run(main: Callable[..., None]) -> None:
    with reporting(Path(sys.argv[0]).name):
        call(main, sys.argv[1:])


def call(main: Callable[..., None], arguments: Sequence[str]) -> None:
    fields = _fields(option_groups(main, conf.parse(arguments)[0]))
    settings, positional = conf.parse(arguments, [name for name, field in fields.items() if field.type is bool])
    if "help" in settings:
        print(help_text(main, settings))
        return
    values = _build_options(main, settings, positional)
    given.update(settings)
    cores.use(cores.available())
    with files.transaction():  # the outputs appear together
        for name, value in values.items():
            if isinstance(value, JobOptions):
                values[name] = Jobs(value, task=(positional, [v for v in values.values() if v is not value]))
        main(*positional, **values)


def _build_options(main: Callable[..., None], settings: dict[str, Setting], positional: list[str]) -> dict[str, Any]:
    """Check a command line, and return its groups of options by the names of the parameters."""
    groups = option_groups(main, settings)
    fields = _fields(groups)
    settings.pop("print_args", None)  # every Kaldi program takes it
    conf.refuse_unknown(settings, fields)
    values: dict[str, Any] = {name: conf.build(group, settings) for name, group in groups.items()}
    wanted = _arguments(main)
    most = len(positional) if any(p.kind is p.VAR_POSITIONAL for p in wanted) else len(wanted)
    if not sum(p.default is p.empty for p in wanted) <= len(positional) <= most:
        raise InputError(f"got {len(positional)} arguments. Usage: {_usage(main)}. See --help.")
    return values


def option_groups(main: Callable[..., None], settings: Mapping[str, Setting] = {}) -> dict[str, type[Options]]:
    """Return the groups of options that a tool takes when it is given these ones."""
    parameters = inspect.signature(main).parameters.values()
    kinds = {p.name: p.annotation for p in parameters if p.annotation is not str and p.kind is not p.VAR_KEYWORD}
    groups = {name: JobOptions if kind is Jobs else kind for name, kind in kinds.items()}
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        for group in list(groups.values()):
            groups |= conf.build(group, settings).further()
    return groups


def describe(groups: Mapping[str, type[Options]]) -> Iterator[tuple[str, str]]:
    """Yield each option with its default, and its help."""
    for field in _fields(groups).values():
        choices = field.metadata["choices"]
        text = field.metadata["help"] + (f" ({', '.join(choices)})" if choices else "")
        yield f"{flag(field.name)}={spell(field.default)}", text


def help_text(main: Callable[..., None], settings: Mapping[str, Setting] = {}) -> str:
    rows = [
        *describe(option_groups(main, settings)),
        ("--config=FILE", "Read options from FILE, one per line; may be repeated"),
    ]
    return f"usage: {_usage(main)}\n\n{(main.__globals__['__doc__'] or '').strip()}\n\n{option_table(rows)}"


def option_table(rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows) + 4
    lines = (textwrap.fill(f"  {name}".ljust(width) + text, 118, subsequent_indent=" " * width) for name, text in rows)
    return "options, with their defaults:\n" + "\n".join(lines)


def _fields(groups: Mapping[str, type[Options]]) -> dict[str, dataclasses.Field]:
    return {field.name: field for group in groups.values() for field in dataclasses.fields(group)}


def _arguments(main: Callable[..., None]) -> list[inspect.Parameter]:
    return [p for p in inspect.signature(main).parameters.values() if p.annotation is str]


def _usage(main: Callable[..., None]) -> str:
    forms = (
        "<{}>..." if p.kind is p.VAR_POSITIONAL else "<{}>" if p.default is p.empty else "[<{}>]"
        for p in _arguments(main)
    )
    names = [form.format(p.name) for form, p in zip(forms, _arguments(main))]
    return " ".join([Path(main.__code__.co_filename).name, "[options]", *names])
