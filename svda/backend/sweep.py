"""Projections at several dimensions and costs. All the dimensions share one set of SVMs and one eigenproblem."""

import logging
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from svda import conf
from svda.backend import choices
from svda.backend.fitting import compute_scatters
from svda.backend.plugins import PluginOptions
from svda.backend.projections import Projection, System, find_system, systems
from svda.jobs import Jobs
from svda.maths.plda import PldaOptions
from svda.maths.projection import (
    TWO_THIRDS,
    Labelled,
    ProjectionOptions,
    affine,
    dim_to_keep,
    discriminant_directions,
    weighted,
)
from svda.options import Options, option, spell, spell_all

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepOptions(PluginOptions):
    systems: tuple[str, ...] = option((), "Systems to vary; by default, all that have a projection")
    dims: tuple[int, ...] = option((), "Dimensions to try, besides all and the paper's two thirds", at_least=1)
    costs: tuple[float, ...] = option((), "Costs to try, in systems that have --cost", above=0, at_most=1e6)
    durations: tuple[str, ...] = option((), "Also score these cuts; 3 means the table test-3s.scp beside test.scp")
    adapt_to: str = option("", "A table of unlabelled vectors to adapt each PLDA to")
    plda_config: str = option("", "A conf file for the PLDA alone, which then has its own --one-recording-weight")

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

    def test_tables(self, test: str) -> dict[str, str]:
        """Name the table of test vectors for each duration."""
        stem, extension = os.path.splitext(test)
        return {"full": test} | {seconds: f"{stem}-{seconds}s{extension}" for seconds in self.durations}

    def plda_options(self, typed: PldaOptions) -> PldaOptions:
        if not self.plda_config:
            return typed
        own = conf.read_conf(self.plda_config)
        conf.refuse_unknown(own, vars(typed))
        others = replace(typed, one_recording_weight=PldaOptions.one_recording_weight)
        return conf.build(PldaOptions, conf.as_settings(spell_all(others)) | own)


class Variant(NamedTuple):
    system: str
    setting: str  # no-reduction, two-thirds or sweep
    cost: str
    transform: np.ndarray


def variants(
    data: Labelled, sweep: SweepOptions, options_of: Mapping[str, ProjectionOptions], jobs: Jobs
) -> Iterator[Variant]:
    weigh, choose = cache(partial(choices.weigh_speakers, data)), cache(choices.choose_for_projection)
    for name, method, options, is_configured in _runs(sweep, options_of):
        speakers, cost = weigh(options.one_recording_weight), getattr(options, "cost", "")
        shrinkage = choose(speakers, ProjectionOptions(shrinkage=options.shrinkage)).shrinkage or 0
        scatters = compute_scatters(method, speakers, replace(options, shrinkage=shrinkage), jobs)
        directions = discriminant_directions(scatters, shrinkage)
        # Each variant has its dimension set, which makes an automatic power none.
        directions = weighted(directions, scatters.between, options.ratio_power or 0)
        keep = partial(dim_to_keep, speakers, scatters, len(directions))
        # Two thirds is where the paper compares.
        reduced = keep(options if options.sets_dim else replace(options, dim_share=TWO_THIRDS, match_lda=True))
        dims = []
        if is_configured and not options.sets_dim:
            dims.append(("two-thirds", reduced))
        if is_configured and keep(options) < len(directions):
            dims.append(("no-reduction", len(directions)))
        if not sweep.costs:
            dims += [("sweep", dim) for dim in sweep.dims]
        elif cost in ("", *sweep.costs):
            dims += [("sweep", dim) for dim in sweep.dims or [reduced]]
        for setting, dim in dims:
            if dim <= len(directions[: scatters.most]) or dim == len(directions):
                yield Variant(name, setting, spell(cost), affine(directions[:dim], speakers.mean))
            else:
                log.warning("warning: %s cannot have %d dimensions on this data, so that row is left out", name, dim)


def _runs(
    sweep: SweepOptions, options_of: Mapping[str, ProjectionOptions]
) -> Iterator[tuple[str, Projection, ProjectionOptions, bool]]:
    """Yield each system as configured, and then at each other cost."""
    for name in sweep.systems or sweep.known:
        system = find_system(name, sweep.known)
        if isinstance(system.method, Projection):
            options: Any = system.fix(options_of[f"{system.projection} options"])
            yield name, system.method, options, True
            for cost in sweep.costs:
                if getattr(options, "cost", cost) != cost:
                    yield name, system.method, replace(options, cost=cost), False
