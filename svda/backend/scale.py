"""Noticing vectors that were scaled, shifted or length-normalised otherwise than the training vectors.

The back end subtracts the training mean, so such vectors would all point one way. Short speech and a new domain also
move lengths and means, but by less than the limits here.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svda.errors import InputError
from svda.maths.projection import Labelled, has_speech
from svda.options import Options, option

log = logging.getLogger(__name__)

REMEDY = "Make all the vectors in one way, or set --check-scale=false."
FEW, MANY = 5, 50  # vectors, to show a spread and to show a mean
SAME_LENGTH = 0.01  # lengths that differ by a smaller share were normalised
NATURAL_FACTOR, EXTREME_FACTOR = 1.25, 5  # in length
HARMLESS_OFFSET, NATURAL_OFFSET, EXTREME_OFFSET = 0.2, 0.7, 1.5  # in spreads of the training vectors
MIXED_FACTOR = 20  # between the short and the long vectors of one set


@dataclass(frozen=True)
class ScaleOptions(Options):
    check_scale: bool = option(True, "Mend or refuse vectors whose scale or offset is far from the training vectors'")


@dataclass(frozen=True)
class Scale:
    """What a set of vectors looks like."""

    count: int
    mean: np.ndarray
    spread: float  # the root mean square distance from the mean
    lengths: np.ndarray  # the 5th, 50th and 95th percentile

    @staticmethod
    def of(vectors: np.ndarray) -> "Scale":
        mean, squares = (
            vectors.mean(axis=0, dtype=np.float64),
            np.einsum("nd,nd->n", vectors, vectors, dtype=np.float64),
        )
        spread = float(np.sqrt(max(squares.mean() - mean @ mean, 0)))
        return Scale(len(vectors), mean, spread, np.percentile(np.sqrt(squares), (5, 50, 95)))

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
    def length(self) -> float:
        return float(self.lengths[1])

    @property
    def normalised(self) -> bool:
        return (
            self.count >= FEW and self.spread > 0.2 * self.length and np.ptp(self.lengths) < SAME_LENGTH * self.length
        )

    def offset_of(self, mean: np.ndarray) -> float:
        return float(np.linalg.norm(mean - self.mean)) / max(self.spread, 1e-30)

    def distance_to(self, other: "Scale") -> float:
        return float(np.linalg.norm(self.mean - other.mean)) + abs(self.length - other.length)


def conform(training: Scale, sets: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """Return each named set of vectors on the training vectors' scale, or refuse it. Rows of zeros stay."""
    result, shift = dict(sets), None
    for name in sorted(sets, key=lambda name: -len(sets[name])):
        if not (spoken := has_speech(sets[name])).any():
            continue
        vectors = rescale(sets[name], training, name)
        own = Scale.of(vectors[spoken])
        offset = training.offset_of(own.mean)
        # The mean of a few speakers is far from the training mean too, but their spread is smaller.
        if own.count >= MANY and offset > NATURAL_OFFSET and 0.85 < own.spread / training.spread < 2:
            shift = training.mean - own.mean
        # A small set goes with a larger one, if that suits it.
        if shift is not None and offset > NATURAL_OFFSET and training.offset_of(own.mean + shift) < offset:
            log.warning("warning: %s lie %.2g spreads from the training vectors, and are shifted to them", name, offset)
            vectors = vectors + np.outer(spoken, shift)
            own = Scale.of(vectors[spoken])
        if fault := _fault(own, training):
            raise InputError(f"{name} {fault}. {REMEDY}")
        result[name] = vectors
    return list(result.values())


def conform_sides(
    notes: dict[str, Any], enrolment: Labelled, tests: np.ndarray, options: ScaleOptions
) -> tuple[Labelled, np.ndarray]:
    """Conform both sides of the trials to the vectors that the model with these notes was trained on."""
    if not options.check_scale or not (known := Scale.all_in(notes)):
        return enrolment, tests
    training = min(known, key=Scale.of(tests).distance_to)
    enrolled, tests = conform(training, {"the enrolment vectors": enrolment.vectors, "the test vectors": tests})
    return enrolment.with_vectors(enrolled), tests


def rescale(vectors: np.ndarray, training: Scale, name: str) -> np.ndarray:
    """Change the vectors' lengths, if they are plainly on another scale."""
    spoken = has_speech(vectors)
    own = Scale.of(vectors[spoken])
    factor, off_centre = own.length / training.length, training.offset_of(np.zeros(()))
    ratio = max(factor, 1 / factor)
    if own.normalised and not training.normalised and training.count >= FEW and off_centre > 2 * HARMLESS_OFFSET:
        raise InputError(f"{name} are length-normalised, and the training vectors are not. {REMEDY}")
    # A shift changes the lengths too, but leaves the spread as it was.
    spreads = max(own.spread, 1e-30) / max(training.spread, 1e-30)
    if own.count >= FEW and ratio > NATURAL_FACTOR and abs(np.log(spreads)) < abs(np.log(spreads / factor)):
        return vectors
    if training.normalised and np.abs(own.lengths / training.length - 1).max() > NATURAL_FACTOR - 1:
        log.warning("warning: the training vectors all have length %.4g, so %s are given it too", training.length, name)
        return vectors * (training.length / np.where(spoken, np.linalg.norm(vectors, axis=1), 1))[:, None]
    # Subtracting the training mean from vectors that are too long or short shifts them.
    harmful = ratio > NATURAL_FACTOR and off_centre * abs(1 - 1 / factor) > HARMLESS_OFFSET
    # A domain whose vectors merely vary more keeps the training mean, where another scale stretches that too.
    stretched = own.mean @ training.mean / (training.mean @ training.mean or 1)
    harmful = harmful and abs(stretched - factor) < abs(stretched - 1)
    if own.count < FEW or not (harmful or ratio > EXTREME_FACTOR):
        return vectors
    log.warning("warning: %s are %.3g times as long as the training vectors, and are scaled to match", name, factor)
    return vectors / factor


def _fault(own: Scale, training: Scale) -> str:
    factor, offset = own.length / training.length, training.offset_of(own.mean)
    leeway = 1 + 1 / np.sqrt(own.count) + 1 / np.sqrt(training.count)  # a few vectors stray further by nature
    if own.lengths[2] / own.lengths[0] > MIXED_FACTOR * training.lengths[2] / training.lengths[0]:
        return f"are on several scales, with lengths from {own.lengths[0]:.3g} to {own.lengths[2]:.3g}"
    if factor > EXTREME_FACTOR or (factor < 1 / EXTREME_FACTOR and offset > 2 * HARMLESS_OFFSET):
        return f"have another scale or offset: they are {factor:.3g} times as long as the training vectors"
    if offset > EXTREME_OFFSET * leeway:
        return f"have another offset or scale: their mean lies {offset:.2g} spreads from the training vectors'"
    return ""
