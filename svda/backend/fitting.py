"""Fitting a projection of the table to labelled vectors."""

import inspect
import logging
from typing import NamedTuple

import numpy as np

from svda.backend.projections import Baseline, Projection
from svda.errors import InputError
from svda.jobs import Jobs
from svda.maths.projection import Labelled, ProjectionOptions, Scatters, train_projection

log = logging.getLogger(__name__)


class Fitted(NamedTuple):
    transform: np.ndarray  # affine, (dim, R + 1)
    notes: dict[str, float]  # for the report


def fit_projection(method: Projection | Baseline, data: Labelled, options: ProjectionOptions, jobs: Jobs) -> Fitted:
    if isinstance(method, Baseline):
        return Fitted(method.transform(data), {"dim": data.dim})
    scatters = compute_scatters(method, data, options, jobs)
    transform = train_projection(data, scatters, options)
    log.info("kept %d directions", len(transform))
    return Fitted(transform, {"dim": len(transform), **scatters.notes})


def compute_scatters(method: Projection, data: Labelled, options: ProjectionOptions, jobs: Jobs) -> Scatters:
    wanted = inspect.signature(method.scatters).parameters
    extras = {name: value for name, value in {"options": options, "jobs": jobs}.items() if name in wanted}
    found = method.scatters(data, **extras)
    paired = isinstance(found, tuple) and len(found) >= 2
    if not paired or not all(np.shape(part) == (data.dim,) * 2 and np.isfinite(part).all() for part in found[:2]):
        name = getattr(method.scatters, "__name__", "a projection")
        raise InputError(f"{name} must return two finite {data.dim} x {data.dim} matrices: between, then within.")
    return Scatters(*found)
