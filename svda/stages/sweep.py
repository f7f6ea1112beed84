"""Projections at several dimensions and costs. Each set of SVMs is solved once, and each eigenproblem once."""

import dataclasses
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.jobs import Jobs
from svda.maths.nda import NdaOptions, nda_scatters
from svda.maths.projection import Labelled, Scatters, affine, discriminant_directions, lda_scatters, train_projection
from svda.maths.svda import STRATEGIES, SvdaOptions, svda_scatters
from svda.options import Options, option, spell
from svda.stages.svms import solve_svms

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SweepOptions(Options):
    systems: tuple[str, ...] = option(("lda", *(f"svda-{name}" for name in STRATEGIES)), "Systems to vary")
    dims: tuple[int, ...] = option((), "Dimensions to try; no reduction is always tried", at_least=1)
    costs: tuple[float, ...] = option((), "SVM costs to try; by default --cost", above=0, at_most=1e6)
    adapt_to: str = option("", "A table of unlabelled vectors to adapt each PLDA to")


class Variant(NamedTuple):
    system: str
    setting: str  # "no-reduction" or "sweep"
    cost: str
    transform: np.ndarray


def variants(
    data: Labelled, sweep: SweepOptions, options: SvdaOptions, nda: NdaOptions, jobs: Jobs
) -> Iterator[Variant]:
    size = data.vectors.shape[1]

    def at_each_dim(system: str, scatters: Scatters, cost: float | None) -> Iterator[Variant]:
        directions = discriminant_directions(scatters._replace(most=size), options.shrinkage)
        label = "" if cost is None else spell(cost)
        if cost in (None, options.cost):
            yield Variant(system, "no-reduction", label, affine(directions, data.mean))
        if cost is None or cost in (sweep.costs or [options.cost]):
            for dim in dims:
                if dim <= min(scatters.most, len(directions)):
                    yield Variant(system, "sweep", label, affine(directions[:dim], data.mean))
                else:
                    log.warning(
                        "warning: %s cannot have %d dimensions on this data, so that row is left out", system, dim
                    )

    lda = lda_scatters(data)
    dims = sweep.dims or ((options.dim or len(train_projection(lda, options)),) if sweep.costs else ())
    if "lda" in sweep.systems:
        yield from at_each_dim("lda", lda, None)
    if "nda" in sweep.systems:
        yield from at_each_dim("nda", nda_scatters(data, nda), None)
    for cost in dict.fromkeys((options.cost, *sweep.costs)):
        solved = {}
        for strategy in (name for name in STRATEGIES if f"svda-{name}" in sweep.systems):
            chosen, kind = (
                dataclasses.replace(options, strategy=strategy, cost=cost),
                strategy.removeprefix("weighted-"),
            )
            if kind not in solved:
                solved[kind], _ = solve_svms(data, chosen, jobs)
            yield from at_each_dim(f"svda-{strategy}", svda_scatters(data, solved[kind], chosen), cost)
