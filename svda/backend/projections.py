"""The table of projections. A new one is a function from labelled vectors to a pair of scatters, and a row here or in
a user's own file; see docs/back-end.md. Its tool, its conf, `--projection all` and the sweeps all follow from the row.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from svda.backend.plugins import read_rows
from svda.backend.sampling import train_nda_scatters
from svda.backend.scorers import SCORERS, ScoringMethod
from svda.backend.svms import train_svda_scatters
from svda.errors import InputError, suggestion
from svda.maths.nda import NdaOptions
from svda.maths.projection import Labelled, ProjectionOptions, centring, identity, lda_scatters
from svda.maths.svda import STRATEGIES, SvdaOptions


@dataclass(frozen=True)
class Projection:
    """A discriminant: `scatters(data)` returns the between-class and the within-class scatter.

    The function is also given `options` and `jobs`, if it has parameters of those names.
    """

    scatters: Callable[..., tuple]
    options: type[ProjectionOptions] = ProjectionOptions
    strategies: tuple[str, ...] = ()  # values of its --strategy, each of which is a system of its own
    base_confs: tuple[str, ...] = ("lda",)  # read before the conf of its own name


@dataclass(frozen=True)
class Baseline:
    """A transform that learns nothing about speakers, and has no options."""

    transform: Callable[[Labelled], np.ndarray]
    scoring: str = ""


PROJECTIONS: dict[str, Projection | Baseline] = {
    "lda": Projection(lda_scatters, base_confs=()),
    "svda": Projection(train_svda_scatters, SvdaOptions, STRATEGIES, base_confs=()),
    "none": Baseline(centring),
    "nda": Projection(train_nda_scatters, NdaOptions),
    "cosine": Baseline(identity, scoring="cosine"),
}


class System(NamedTuple):
    """One row of a comparison."""

    projection: str  # the name in the table, which --projection selects
    method: Projection | Baseline
    confs: tuple[str, ...]  # the conf files that it reads, in order
    options: Mapping[str, str]  # fixed, whatever those files say
    scoring: str  # fixed, or empty

    def fix(self, options: ProjectionOptions) -> ProjectionOptions:
        fixed: dict[str, Any] = dict(self.options)
        return replace(options, **fixed)


def table(plugins: Sequence[str] = ()) -> dict[str, Projection | Baseline]:
    rows = dict(PROJECTIONS)
    for path, name, row in read_rows(plugins, "PROJECTIONS", Projection, [*rows, *_systems_of(rows)]):
        if not issubclass(row.options, ProjectionOptions):
            raise InputError(f"{path}: the options of '{name}' must be a subclass of ProjectionOptions.")
        rows[name] = row
    return rows


def systems(plugins: Sequence[str] = ()) -> dict[str, System]:
    """Return every system, in the order of `--projection all`. A user's scorer is one, on the projection it names."""
    rows = table(plugins)
    found = _systems_of(rows)
    for _, name, row in read_rows(plugins, "SCORERS", ScoringMethod, [*SCORERS, *rows, *found]):
        found[name] = find_system(row.projection, found)._replace(projection=name, scoring=name)
    return found


def find_system(name: str, known: Mapping[str, System]) -> System:
    """Look up a system. A projection's bare name, such as svda, leaves the strategy to its options."""
    choices = {system.projection: system._replace(options={}) for system in known.values()} | dict(known)
    if name not in choices:
        advice = suggestion(name, choices, f"Use one of {', '.join(known)}, or name its file with --plugins.")
        raise InputError(f"there is no system '{name}'. {advice}")
    return choices[name]


def _systems_of(rows: Mapping[str, Projection | Baseline]) -> dict[str, System]:
    found = {}
    for name, row in rows.items():
        if isinstance(row, Baseline):
            found[name] = System(name, row, (), {}, row.scoring)
            continue
        variants = {f"{name}-{strategy}": {"strategy": strategy} for strategy in row.strategies} or {name: {}}
        for system, options in variants.items():
            found[system] = System(name, row, (*row.base_confs, name), options, "")
    return found
