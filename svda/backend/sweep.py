"""Projections at several dimensions and costs. Each set of SVMs is solved once, and each eigenproblem once."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from svda.backend.fitting import compute_scatters
from svda.backend.projections import PluginOptions, Projection, System, find_system, systems
from svda.jobs import Jobs
from svda.maths.projection import Labelled, ProjectionOptions, affine, discriminant_directions, train_projection
from svda.options import Options, option, spell

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepOptions(PluginOptions):
    systems: tuple[str, ...] = option((), "Systems to vary; by default, all that have a projection")
    dims: tuple[int, ...] = option((), "Dimensions to try; no reduction is always tried", at_least=1)
    costs: tuple[float, ...] = option((), "Costs to try, in systems that have --cost", above=0, at_most=1e6)
    adapt_to: str = option("", "A table of unlabelled vectors to adapt each PLDA to")

    @cached_property
    def known(self) -> dict[str, System]:
        return systems(self.plugins)

    def further(self) -> dict[str, type[Options]]:
        """The options of every projection, so that any of their conf files may be given."""
        return {
            f"{row.projection} options": row.method.options
            for row in self.known.values()
            if isinstance(row.method, Projection)
        }


class Variant(NamedTuple):
    system: str
    setting: str  # "no-reduction" or "sweep"
    cost: str
    transform: np.ndarray


def variants(
    data: Labelled, sweep: SweepOptions, options_of: Mapping[str, ProjectionOptions], jobs: Jobs
) -> Iterator[Variant]:
    chosen = {name: find_system(name, sweep.known) for name in sweep.systems or sweep.known}
    # Costs are the outer loop, so that systems which share their SVMs come together.
    for cost in (None, *sweep.costs):
        for name, system in chosen.items():
            if not isinstance(system.method, Projection):
                continue
            options: Any = system.fix(options_of[f"{system.projection} options"])
            own_cost = getattr(options, "cost", None)
            if cost is not None and own_cost in (None, cost):
                continue
            if cost is not None:
                options = dataclasses.replace(options, cost=cost)
            scatters, label = compute_scatters(system.method, data, options, jobs), spell(cost or own_cost or "")
            directions = discriminant_directions(scatters._replace(most=None), options.shrinkage)
            if cost is None:
                yield Variant(name, "no-reduction", label, affine(directions, data.mean))
                if own_cost and sweep.costs and own_cost not in sweep.costs:
                    continue
            if sweep.costs and not sweep.dims:
                matched = dataclasses.replace(options, match_lda=True)
                yield Variant(name, "sweep", label, train_projection(data, scatters, matched))
            for dim in sweep.dims:
                if dim <= len(directions[: scatters.most]):
                    yield Variant(name, "sweep", label, affine(directions[:dim], data.mean))
                else:
                    log.warning(
                        "warning: %s cannot have %d dimensions on this data, so that row is left out", name, dim
                    )
