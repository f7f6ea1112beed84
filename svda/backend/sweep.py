"""Projections at several dimensions and costs. Each set of SVMs is solved once, and each eigenproblem once."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from svda.backend import choices
from svda.backend.fitting import compute_scatters
from svda.backend.projections import PluginOptions, Projection, System, find_system, systems
from svda.jobs import Jobs
from svda.maths.projection import TWO_THIRDS, Labelled, ProjectionOptions, affine, dim_to_keep, discriminant_directions
from svda.options import Options, option, spell

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepOptions(PluginOptions):
    systems: tuple[str, ...] = option((), "Systems to vary; by default, all that have a projection")
    dims: tuple[int, ...] = option((), "Dimensions to try, besides no reduction or else two thirds", at_least=1)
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
    setting: str  # no-reduction, two-thirds or sweep
    cost: str
    transform: np.ndarray


def variants(
    data: Labelled, sweep: SweepOptions, options_of: Mapping[str, ProjectionOptions], jobs: Jobs
) -> Iterator[Variant]:
    chosen = {name: find_system(name, sweep.known) for name in sweep.systems or sweep.known}
    weighted = cache(partial(choices.weigh_speakers, data))
    choose_shrinkage = cache(choices.choose_projection_shrinkage)
    # Costs are the outer loop, so that systems which share their SVMs come together.
    for cost in (None, *sweep.costs):
        for name, system in chosen.items():
            if not isinstance(system.method, Projection):
                continue
            options: Any = system.fix(options_of[f"{system.projection} options"])
            own_cost = getattr(options, "cost", None)
            if cost is not None:
                if own_cost in (None, cost):
                    continue
                options = replace(options, cost=cost)
            speakers = weighted(options.one_recording_weight)
            if options.shrinkage is None:
                options = replace(options, shrinkage=choose_shrinkage(speakers))
            scatters = compute_scatters(system.method, speakers, options, jobs)
            directions = discriminant_directions(scatters, options.shrinkage)
            keep = partial(dim_to_keep, speakers, scatters, len(directions))
            two_thirds = keep(replace(options, dim=None, dim_share=TWO_THIRDS, match_lda=True))
            reduces = keep(options) < len(directions)
            dims = []
            if cost is None:
                dims.append(("no-reduction", len(directions)) if reduces else ("two-thirds", two_thirds))
            if cost or not own_cost or own_cost in (sweep.costs or [own_cost]):
                # A cost only shows where some directions are dropped.
                usual = [keep(options) if reduces else two_thirds] if sweep.costs else []
                dims += [("sweep", dim) for dim in sweep.dims or usual]
            for setting, dim in dims:
                if dim <= len(directions[: scatters.most]) or dim == len(directions):
                    yield Variant(name, setting, spell(cost or own_cost or ""), affine(directions[:dim], speakers.mean))
                else:
                    log.warning(
                        "warning: %s cannot have %d dimensions on this data, so that row is left out", name, dim
                    )
