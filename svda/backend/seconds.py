"""A second stage of calibration, which trusts a score as far as the seconds of speech behind it allow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svda.maths.bootstrap import FEWEST
from svda.maths.calibration import CalibrationOptions, calibrate, train_calibration, with_seconds

USUAL = (0.01, 0.99)  # the quantiles between which lengths are learnt from


class BySeconds(NamedTuple):
    weights: list  # of the columns that `with_seconds` makes of one fused score
    limits: list  # the least and the most seconds that it has learnt from, each for (enrolments, tests)

    @staticmethod
    def fit(
        plain: np.ndarray, scores: np.ndarray, seconds: np.ndarray, is_target: np.ndarray, options: CalibrationOptions
    ) -> "BySeconds":
        """Scores are (N, K), which the plain calibration fuses, and seconds (N, 2)."""
        limits = np.quantile(seconds, USUAL, axis=0)
        columns = _columns(plain, scores, seconds, limits)
        weights = train_calibration(columns, is_target, replace(options, equal_weights=False))
        return BySeconds(weights.tolist(), limits.tolist())

    def apply(self, plain: np.ndarray, scores: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        return calibrate(np.array(self.weights), _columns(plain, scores, seconds, np.array(self.limits)))


def can_learn(seconds: np.ndarray, speakers: int) -> bool:
    """With few speakers, or trials of much the same length, a fit would only learn whose recordings are longer."""
    shortest, longest = np.quantile(seconds, USUAL, axis=0)
    return speakers >= FEWEST and bool((longest > 2 * shortest).any())


def _columns(plain: np.ndarray, scores: np.ndarray, seconds: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The fit is never extrapolated."""
    return with_seconds(calibrate(np.atleast_2d(plain)[0], scores)[:, None], *seconds.clip(*limits).T)
