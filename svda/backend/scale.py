"""Refusing vectors that were scaled or shifted otherwise than the training vectors.

The back end subtracts the training mean, so such vectors would all point one way. They are never mended by what
their set looks like, since a trial's score would then depend on the other trials.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svda.errors import InputError
from svda.maths.projection import Labelled, has_speech
from svda.options import Options, option

SAME_LENGTH = 0.01  # lengths that differ by a smaller share were normalised
NATURAL_FACTOR, DOMAIN_FACTOR, MIXED_FACTOR = 1.25, 3, 20  # in length: between sets, between domains, within a set
HARMLESS_OFFSET, NATURAL_OFFSET = 0.2, 0.7  # in spreads of the training vectors


@dataclass(frozen=True)
class ScaleOptions(Options):
    check_scale: bool = option(True, "Refuse vectors whose scale or offset is far from the training vectors'")


@dataclass(frozen=True)
class Scale:
    """What a set of vectors looks like."""

    count: int  # of its speakers, where they are known, or else of its vectors
    mean: np.ndarray
    spread: float  # the root mean square distance from the mean
    lengths: np.ndarray  # the 5th, 50th and 95th percentile

    @staticmethod
    def of(vectors: np.ndarray, speakers: int | None = None) -> "Scale":
        mean, squares = vectors.mean(axis=0, dtype=float), np.einsum("nd,nd->n", vectors, vectors, dtype=float)
        spread = float(np.sqrt(max(squares.mean() - mean @ mean, 1e-60)))
        return Scale(speakers or len(vectors), mean, spread, np.percentile(np.sqrt(squares), (5, 50, 95)))

    @staticmethod
    def all_in(notes: dict[str, Any]) -> list["Scale"]:
        """Of what a model was trained on, then adapted to. Kaldi's models, and early ones of ours, do not say."""
        return [
            Scale(noted["count"], np.array(noted["mean"]), noted["spread"], np.array(noted["lengths"]))
            for noted in notes.get("scales", [])
        ]

    def as_notes(self, earlier: Sequence["Scale"] = ()) -> dict[str, Any]:
        return {"scales": [{name: np.asarray(x).tolist() for name, x in vars(one).items()} for one in (*earlier, self)]}

    @property
    def normalised(self) -> bool:
        return self.spread > 0.2 * self.lengths[1] and np.ptp(self.lengths) < SAME_LENGTH * self.lengths[1]


def conform(
    notes: dict[str, Any], vectors: np.ndarray, name: str, options: ScaleOptions, moved: bool = False
) -> np.ndarray:
    """Return vectors as the model with these notes takes them, or refuse them. `moved` ones are of a new domain."""
    if not options.check_scale or not (known := Scale.all_in(notes)) or not (spoken := has_speech(vectors)).any():
        return vectors
    if known[0].normalised:  # then that is part of the model, and is done to each vector by itself
        factors = known[0].lengths[1] / np.where(spoken, np.linalg.norm(vectors, axis=1), 1)
        vectors = vectors * np.where(abs(factors - 1) > 2 * SAME_LENGTH, factors, 1)[:, None]
    own = Scale.of(vectors[spoken])
    if moved:
        faults, remedy = [_other_scale(own, known[0], DOMAIN_FACTOR)], "Or"
    else:
        faults = [_other_scale(own, one, NATURAL_FACTOR) or _other_offset(own, one) for one in known]
        remedy = "If they are only from another domain, adapt to it (adapt/ or adapt-plda), or"
    if all(faults):
        raise InputError(f"{name} {faults[0]}. Make all the vectors in one way. {remedy} set --check-scale=false.")
    return vectors


def conform_sides(
    notes: dict[str, Any], enrolment: Labelled, tests: np.ndarray, options: ScaleOptions
) -> tuple[Labelled, np.ndarray]:
    enrolled = conform(notes, enrolment.vectors, "the enrolment vectors", options)
    return enrolment.with_vectors(enrolled), conform(notes, tests, "the test vectors", options)


def _other_scale(own: Scale, training: Scale, allowed: float) -> str:
    factor, width = own.lengths[1] / training.lengths[1], training.lengths[2] / training.lengths[0]
    if own.lengths[2] / own.lengths[0] > MIXED_FACTOR * width:
        return f"are on several scales, with lengths from {own.lengths[0]:.3g} to {own.lengths[2]:.3g}"
    # Another length does harm only through the mean that is subtracted, which is then too long or too short.
    harm = min(np.linalg.norm(training.mean) * abs(factor - 1), np.linalg.norm(own.mean - training.mean)) / factor
    natural = allowed * width ** np.sqrt(_fewness(own.spread / factor, own, training))
    if max(factor, 1 / factor) > natural and harm > HARMLESS_OFFSET * training.spread:
        return f"have another scale or offset: they are {factor:.3g} times as long as the training vectors"
    return ""


def _other_offset(own: Scale, training: Scale) -> str:
    offset = np.linalg.norm(own.mean - training.mean) / max(own.spread, training.spread)
    if offset**2 > NATURAL_OFFSET**2 + 3 * _fewness(own.spread, own, training):
        return f"have another offset: their mean lies {offset:.2g} spreads from the training vectors'"
    return ""


def _fewness(spread: float, own: Scale, training: Scale) -> float:
    """A few speakers stray from the mean by nature, by just the share of the variance that is missing among them."""
    return max(1 - (spread / training.spread) ** 2, 1 / own.count) + 1 / training.count
