"""Adapting a PLDA to unlabelled vectors from a new domain, and noting what was done."""

from typing import Any

import numpy as np

from svda.backend.scale import Scale, ScaleOptions, conform
from svda.maths.adaptation import AdaptOptions, by_kaldis_rule, by_speakers, find_speakers
from svda.maths.plda import Plda, normalise_length
from svda.maths.projection import project


def fit_adapted_plda(
    plda: Plda,
    notes: dict[str, Any],
    vectors: np.ndarray,
    transform: np.ndarray | None,
    options: AdaptOptions,
    check: ScaleOptions,
) -> tuple[Plda, dict[str, Any]]:
    """From then on, the vectors to be scored may resemble these instead of the training vectors."""
    vectors = conform(notes, vectors, "the vectors to adapt to", check, moved=True)
    if known := Scale.all_in(notes):
        notes = notes | Scale.of(vectors).as_notes(known)
    vectors = normalise_length(project(transform, vectors))
    if options == AdaptOptions("auto"):  # whoever sets a scale means Kaldi's rule
        plda, shares = by_speakers(plda, found := find_speakers(plda, vectors))
        moved = "the mean moved {:.0%} of the way, and the covariances {:.0%} within and {:.0%} between speakers"
        notes = notes | {"new_domain": shares[0] > 0.5}
        how = f"in {len(found.sizes)} clusters: {moved.format(*shares)}"
    else:
        plda, how = by_kaldis_rule(plda, vectors, options), "by Kaldi's rule"
    return plda, notes | {"adaptation": f"adapted to {len(vectors)} vectors {how}"}
