"""Adapting a PLDA to unlabelled vectors from a new domain."""

from typing import Any

import numpy as np

from svda.backend.scale import Scale, ScaleOptions, conform
from svda.maths.plda import AdaptOptions, Plda, adapt_plda


def fit_adapted_plda(
    plda: Plda,
    notes: dict[str, Any],
    vectors: np.ndarray,
    transform: np.ndarray | None,
    options: AdaptOptions,
    check: ScaleOptions,
) -> tuple[Plda, dict[str, Any]]:
    """Adapt to unlabelled vectors. From then on, the vectors to be scored may resemble these instead."""
    vectors = conform(notes, vectors, "the vectors to adapt to", check, moved=True)
    if known := Scale.all_in(notes):
        notes = notes | Scale.of(vectors).as_notes(known)
    return adapt_plda(plda, vectors, transform, options), notes
