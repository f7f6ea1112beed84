"""Adapting a PLDA to unlabelled vectors from a new domain. They are projected, and have the length sqrt(D)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.maths.labelled import Labelled
from svda.maths.linkage import link
from svda.maths.plda import Plda, diagonalise, normalise_length
from svda.maths.scoring import evenly
from svda.options import Options, option

MOST_CLUSTERED = 5000  # vectors
FURTHEST = 0.3  # of the way to the clusters' covariances, as some clusters are wrong
NEW_VARIANCE = 1.5  # times what the model expects


@dataclass(frozen=True)
class AdaptOptions(Options):
    adaptation: str = option(
        "kaldi",
        "Auto goes by the set's speakers; changing a scale below means Kaldi's rule",
        ("kaldi", "auto"),
    )
    mean_diff_scale: float = option(1.0, "Weight of the shift in the mean, counted as new variance", at_least=0)
    within_covar_scale: float = option(0.3, "Share of the excess variance added within speakers", at_least=0)
    between_covar_scale: float = option(0.7, "Share of it added between speakers", at_least=0)


def by_kaldis_rule(plda: Plda, vectors: np.ndarray, options: AdaptOptions) -> Plda:
    """Where the vectors vary more than the model expects, share the excess between its two covariances."""
    mean, (between, within) = vectors.mean(axis=0), plda.covariances
    whitener = plda.transform / np.sqrt(1 + plda.psi)[:, None]
    white, shift = (vectors - mean) @ whitener.T, whitener @ (mean - plda.mean)
    values, directions = np.linalg.eigh(white.T @ white / len(white) + options.mean_diff_scale * np.outer(shift, shift))
    directions = np.linalg.solve(whitener, directions)
    excess = directions * np.maximum(values - 1, 0) @ directions.T
    return diagonalise(
        mean, between + options.between_covar_scale * excess, within + options.within_covar_scale * excess
    )


def find_speakers(plda: Plda, vectors: np.ndarray) -> Labelled:
    """Cluster by average linkage, down to half the cosine that the model expects within a speaker."""
    vectors, weights = vectors[evenly(len(vectors), MOST_CLUSTERED)], plda.psi / (1 + 2 * plda.psi) + 1e-9
    points = normalise_length((vectors - vectors.mean(axis=0)) @ plda.transform.T * np.sqrt(weights))
    points = (points / np.sqrt(len(weights))).astype(np.float32)
    expected = weights @ plda.psi / (weights @ (1 + plda.psi))
    labels = link(points @ points.T, expected / 2)
    return Labelled(vectors[np.argsort(labels, kind="stable")], np.bincount(labels))


class Changes(NamedTuple):
    """How some speakers differ from the model, in its own basis."""

    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray


def by_speakers(plda: Plda, found: Labelled) -> tuple[Plda, list[float]]:
    """Move the model as far as two halves of the speakers agree, and return the share of each change that was made.

    What is peculiar to a few speakers differs between the halves. What belongs to the domain does not.
    """
    data = found.with_vectors((found.vectors - plda.mean) @ plda.transform.T)
    unit, psi, spreads = np.eye(data.dim), np.diag(plda.psi), np.sqrt(1 + plda.psi)

    def changes_in(part: Labelled) -> Changes:
        offsets, freedom = part.vectors - part.mean, len(part.vectors) - len(part.sizes)
        within = part.within_scatter() / freedom if freedom else unit
        return Changes(part.mean, within - unit, offsets.T @ offsets / len(offsets) - within - psi)

    if len(data.sizes) < 2:
        return plda, [0, 0, 0]
    is_odd = np.isin(data.speakers, np.argsort(-data.sizes, kind="stable")[::2])
    first, second, whole = (changes_in(part) for part in (data.subset(is_odd), data.subset(~is_odd), data))
    shares = [
        most * float(np.clip(np.vdot(a / scale, b / scale) / (np.sum((both / scale) ** 2) or 1), 0, 1))
        for a, b, both, scale, most in zip(
            first, second, whole, (spreads, 1, np.outer(spreads, spreads)), (1, FURTHEST, FURTHEST)
        )
    ]
    shift = shares[0] * whole.mean
    # A trial may have one side in each domain, so the shift also counts as a difference within speakers.
    within = unit + shares[1] * whole.within + np.outer(shift, shift)
    between, within = diagonalise(shift, psi + shares[2] * whole.between, within).covariances  # none below zero
    excess = _excess(within + between, *(unit + psi + half.within + half.between for half in (first, second)))
    back = np.linalg.inv(plda.transform)
    between, within = (back @ part @ back.T for part in (between + 0.3 * excess, within + 0.7 * excess))
    return diagonalise(plda.mean + back @ shift, between, within), shares


def _excess(expected: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the variance far above the expected, in directions that one half finds and the other confirms."""
    from scipy.linalg import eigh

    excess = np.zeros_like(expected)
    for finding, confirming in ((first, second), (second, first)):
        ratios, directions = eigh(finding, expected)
        ratios, axes = np.minimum(ratios, np.sum(confirming @ directions * directions, axis=0)), expected @ directions
        excess += axes * np.maximum(ratios - NEW_VARIANCE, 0) @ axes.T / 2
    return excess
