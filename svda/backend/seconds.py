"""A second stage of calibration, which trusts a score as far as the seconds of speech behind it allow."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svda.maths.calibration import CalibrationOptions, calibrate, train_calibration, with_seconds


class BySeconds(NamedTuple):
    weights: list  # of the columns that `with_seconds` makes of one fused score
    limits: list  # the least and the most seconds that it has learnt from, each for (enrolments, tests)

    @staticmethod
    def fit(
        plain: np.ndarray, scores: np.ndarray, seconds: np.ndarray, is_target: np.ndarray, options: CalibrationOptions
    ) -> "BySeconds":
        """Scores are (N, K), which the plain calibration fuses, and seconds (N, 2)."""
        limits = np.quantile(seconds, [0.01, 0.99], axis=0)
        columns = _columns(plain, scores, seconds, limits)
        weights = train_calibration(columns, is_target, replace(options, equal_weights=False))
        return BySeconds(weights.tolist(), limits.tolist())

    def apply(self, plain: np.ndarray, scores: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        return calibrate(np.array(self.weights), _columns(plain, scores, seconds, np.array(self.limits)))


def _columns(plain: np.ndarray, scores: np.ndarray, seconds: np.ndarray, limits: np.ndarray) -> np.ndarray:
    # Trials of much the same length say nothing of other lengths, so the fit is never extrapolated.
    return with_seconds(calibrate(np.atleast_2d(plain)[0], scores)[:, None], *seconds.clip(*limits).T)
