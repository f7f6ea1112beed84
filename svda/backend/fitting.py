"""Fitting a projection of the table, and a PLDA, to labelled vectors."""

import inspect
import logging
from typing import Any, NamedTuple

import numpy as np

from svda.backend import choices
from svda.backend.projections import Baseline, Projection
from svda.backend.scale import Scale
from svda.errors import InputError
from svda.jobs import Jobs
from svda.kernels import cores
from svda.maths.plda import Plda, PldaOptions, normalise_length, train_plda
from svda.maths.projection import (
    Labelled,
    ProjectionOptions,
    Scatters,
    blended,
    lda_scatters,
    project,
    train_projection,
)

log = logging.getLogger(__name__)


class Fitted(NamedTuple):
    transform: np.ndarray  # affine, (dim, R + 1)
    notes: dict[str, Any]  # for the report, and the scale of the training vectors


def fit_projection(method: Projection | Baseline, data: Labelled, options: ProjectionOptions, jobs: Jobs) -> Fitted:
    scale = Scale.of(data.vectors, len(data.sizes)).as_notes()
    if isinstance(method, Baseline):
        transform = method.transform(data)
        return Fitted(transform, {"dim": data.dim, **(scale if transform[:, -1].any() else {})})
    data = choices.weigh_speakers(data, options.one_recording_weight)
    options = choices.choose_for_projection(data, options)
    scatters = compute_scatters(method, data, options, jobs)
    transform = train_projection(data, scatters, options)
    log.info("kept %d of %d dimensions", len(transform), data.dim)
    chosen = {"dim": len(transform), "shrinkage": options.shrinkage, "ratio_power": options.ratio_power}
    return Fitted(transform, {**chosen, **scatters.notes, **scale})


def fit_plda(data: Labelled, transform: np.ndarray | None, options: PldaOptions) -> tuple[Plda, dict[str, Any]]:
    """Project, normalise and train. Returns the model, and notes on it."""
    data = choices.weigh_speakers(data, options.one_recording_weight)
    options = choices.choose_plda_shrinkage(data, transform, options)
    projected = np.empty((len(data.vectors), data.dim if transform is None else len(transform)))
    for block in cores.slices(len(projected), 4096):  # all at once would take three times the memory
        projected[block] = normalise_length(project(transform, data.vectors[block]))
    plda, history = train_plda(data.with_vectors(projected), options)
    return plda, {
        "vector_size": data.dim,
        "transformed": transform is not None,
        "within_shrinkage": options.within_shrinkage,
        "between_shrinkage": options.between_shrinkage,
        "log_likelihoods": history,
        **Scale.of(data.vectors, len(data.sizes)).as_notes(),
    }


def compute_scatters(method: Projection, data: Labelled, options: ProjectionOptions, jobs: Jobs) -> Scatters:
    wanted = inspect.signature(method.scatters).parameters
    extras = {name: value for name, value in {"options": options, "jobs": jobs}.items() if name in wanted}
    found = method.scatters(data, **extras)
    paired = isinstance(found, tuple) and len(found) >= 2
    if not paired or not all(np.shape(part) == (data.dim,) * 2 and np.isfinite(part).all() for part in found[:2]):
        name = getattr(method.scatters, "__name__", "a projection")
        raise InputError(f"{name} must return two finite {data.dim} x {data.dim} matrices: between, then within.")
    scatters = Scatters(*found)
    if share := scatters.auto_blend if options.blend is None else options.blend:
        return blended(scatters, lda_scatters(data).between, share, options.shrinkage or 0)
    return scatters
