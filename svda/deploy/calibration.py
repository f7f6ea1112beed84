"""A packed model's calibration: from two voices to a log-likelihood ratio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svda.deploy.part import Part
from svda.deploy.voice import Voice
from svda.maths.calibration import Posterior, calibrate, shortness
from svda.maths.shifts import Shifts

UNPROTECTED = (
    "it was calibrated without made channels, so a shared noise or line can make strangers match. "
    "Run `svda calibrate` on it, with a folder of people"
)
INPUTS = 9
UNLIKE = 20  # the odds of some made channel against none, from which on audio is called unlike the calibration's


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a trial is judged by: the likeness of its sides, their channels, and how much was heard of them."""

    shifts: tuple[Shifts, ...]  # for each part
    detectors: np.ndarray  # (channels, 2) for the first part's shifts
    proportions: np.ndarray  # of the parts' scores
    usual_seconds: float  # for the vectors of earlier releases, which stored none

    def of(self, parts: Sequence[Part], speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
        """Return the (speakers, tests, INPUTS) inputs of the regression.

        As far as both sides are likely to be clean, the plain score counts. For the rest it is the score with the
        shifts shrunk, the likeness that lay in the shifts, and how much of each side lay there.
        """
        plain, shrunk, shared, held, length = np.zeros((5, len(speakers), len(tests)))
        for number, (part, shifts) in enumerate(zip(parts, self.shifts)):
            sides = [[voice.vectors[number] for voice in side] for side in (speakers, tests)]
            units = list(map(part.directions, sides))
            plain += self.proportions[number] * part.scores(*sides)
            shrunk += self.proportions[number] * part.then(shifts.shrinking).scores(*sides)
            shared += shifts.shared(*units)
            held += np.add.outer(*map(shifts.held, units))
            length += np.add.outer(*map(_log_lengths, sides))
        odds = (self.channels(parts[0], [voice.vectors[0] for voice in side])[0] for side in (speakers, tests))
        clean = np.outer(*(np.exp(-np.logaddexp(0, side)) for side in odds))
        brief = np.add.outer(*(shortness(np.array(list(map(self._seconds, side)))) for side in (speakers, tests)))
        few = np.outer([1 / len(voice) for voice in speakers], np.ones(len(tests)))
        changed = (1 - clean) * np.array([shrunk, shared, np.maximum(shared, 0) ** 2, held])
        return np.stack((clean * plain, *changed, clean, length, brief, few), axis=-1)

    def channels(self, part: Part, voices: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the log odds that each of the first part's voices has been through a channel, and the likeliest."""
        llrs = part.directions(voices) @ self.shifts[0].means.T * self.detectors[:, 0] + self.detectors[:, 1]
        return np.logaddexp.reduce(llrs, axis=1) - np.log(llrs.shape[1]), llrs.argmax(axis=1)

    def _seconds(self, voice: Voice) -> float:
        return sum(source.seconds or self.usual_seconds for source in voice.sources)


@dataclass(frozen=True, eq=False)
class Protection:
    """What was learnt from passing labelled speech through made channels."""

    evidence: Evidence
    posterior: Posterior
    kinds: tuple[str, ...]  # of the channels, in words

    @staticmethod
    def from_record(record: Mapping[str, Any], proportions: np.ndarray) -> "Protection":
        def array(values: Any, *shape: int) -> np.ndarray:
            return np.asarray_chkfinite(values, float).reshape(shape)

        kinds, size = tuple(map(str, record["kinds"])), INPUTS + 1
        shifts = tuple(Shifts(array(means, len(kinds), -1)) for means in record["shifts"])
        posterior = Posterior(array(record["weights"], size), array(record["covariance"], size, size))
        evidence = Evidence(
            shifts, array(record["detectors"], len(kinds), 2), proportions, float(record["usual_seconds"])
        )
        return Protection(evidence, posterior, kinds)

    def as_record(self) -> dict[str, Any]:
        return {
            "weights": self.posterior.weights.tolist(),
            "covariance": self.posterior.covariance.tolist(),
            "usual_seconds": self.evidence.usual_seconds,
            "kinds": self.kinds,
            "detectors": self.evidence.detectors.tolist(),
            "shifts": [shifts.means.round(6).tolist() for shifts in self.evidence.shifts],
        }


@dataclass(frozen=True, eq=False)
class Calibration:
    line: np.ndarray  # a weight for each part's score, and an offset. With protection, only the weights are used
    origin: str = ""
    caveat: str = ""  # repeated whenever the model is loaded
    protection: Protection | None = None

    @staticmethod
    def from_record(record: Mapping[str, Any], parts: Sequence[Part]) -> "Calibration":
        line = np.asarray_chkfinite(record["calibration"], float).reshape(-1, len(parts) + 1).squeeze()
        plain = Calibration(line, record["calibrated_on"], record.get("caveat", ""))
        if not record.get("protection"):
            return plain
        protection = Protection.from_record(record["protection"], plain.proportions)
        if [shifts.means.shape[1] for shifts in protection.evidence.shifts] != [part.dim for part in parts]:
            raise ValueError
        return Calibration(line, plain.origin, plain.caveat, protection)

    def as_record(self) -> dict[str, Any]:
        described = {"calibration": self.line.tolist(), "calibrated_on": self.origin, "caveat": self.caveat}
        return described | {"protection": self.protection and self.protection.as_record()}

    @property
    def proportions(self) -> np.ndarray:
        return np.atleast_2d(self.line)[0, :-1]

    def llrs(self, parts: Sequence[Part], speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
        if not self.protection:
            return calibrate(self.line, raw_scores(parts, speakers, tests))
        return self.protection.posterior.llrs(self.protection.evidence.of(parts, speakers, tests))

    def unlike(self, part: Part, vectors: np.ndarray) -> str:
        """Name the kind of channel that the first part's vectors seem to have been through, if any."""
        if not (learnt := self.protection):
            return ""
        (odds,), (likeliest,) = learnt.evidence.channels(part, [vectors])
        return learnt.kinds[likeliest] if odds > np.log(UNLIKE) else ""


def raw_scores(parts: Sequence[Part], speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
    """Return the (speakers, tests, parts) scores of the recipe."""
    columns = (
        part.scores(*([voice.vectors[number] for voice in side] for side in (speakers, tests)))
        for number, part in enumerate(parts)
    )
    return np.stack(list(columns), axis=-1)


def _log_lengths(voices: Sequence[np.ndarray]) -> np.ndarray:
    """Embedders give longer or shorter vectors to audio that they hear badly."""
    return np.array([np.log(np.linalg.norm(rows, axis=1)).mean() for rows in voices])
