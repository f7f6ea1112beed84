"""Calibration and fusion by prior-weighted logistic regression: llr = weights . scores + offset."""

from dataclasses import dataclass

import numpy as np

from svda.options import Options, option


@dataclass(frozen=True)
class CalibrationOptions(Options):
    prior: float = option(0.5, "The target prior around which the fit should be best", above=0, below=1)
    equal_weights: bool = option(False, "Give every system the same say, once its scores have unit variance")


def train_calibration(scores: np.ndarray, is_target: np.ndarray, options: CalibrationOptions) -> np.ndarray:
    """Return the K weights and then the offset, for (N, K) scores."""
    centre, spread = scores.mean(axis=0), scores.std(axis=0)
    basis = np.diag(1 / np.where(spread > 0, spread, np.inf))
    if options.equal_weights:
        basis = basis.sum(axis=1, keepdims=True)
    *slopes, offset = _logistic_regression((scores - centre) @ basis, is_target, options.prior)
    weights = basis @ slopes
    return np.append(weights, offset - weights @ centre)


def calibrate(calibration: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Turn (..., K) scores into log-likelihood ratios. A trial without speech scores 0, and stays 0."""
    return np.where(scores.all(axis=-1), scores @ calibration[:-1] + calibration[-1], 0)


def _logistic_regression(inputs: np.ndarray, is_target: np.ndarray, prior: float) -> np.ndarray:
    inputs = np.column_stack((inputs, np.ones(len(inputs))))
    counts = np.where(is_target, is_target.sum(), (~is_target).sum())
    shares = np.where(is_target, prior, 1 - prior) / counts
    # Platt's soft labels keep the weights finite when the scores separate the classes.
    labels = np.where(is_target, counts + 1, 1) / (counts + 2)
    shift = np.log(prior / (1 - prior))

    def loss(weights: np.ndarray) -> float:
        odds = inputs @ weights + shift
        return shares @ (np.logaddexp(0, odds) - labels * odds)

    weights = np.zeros(inputs.shape[1])
    for _ in range(100):  # Newton's method, which needs about ten
        belief = (1 + np.tanh((inputs @ weights + shift) / 2)) / 2
        curvature = inputs.T * (shares * belief * (1 - belief)) @ inputs
        step, before = np.linalg.lstsq(curvature, inputs.T @ (shares * (labels - belief)))[0], loss(weights)
        while loss(weights + step) > before:
            step /= 2
        weights += step
        if np.abs(step).max() < 1e-7:
            break
    return weights
