"""Calibration and fusion by prior-weighted logistic regression: llr = weights . scores + offset."""

from dataclasses import dataclass

import numpy as np

from svda.errors import InputError
from svda.maths.scoring import NO_SPEECH
from svda.options import Options, option


@dataclass(frozen=True)
class CalibrationOptions(Options):
    prior: float = option(0.5, "The target prior around which the fit should be best", above=0, below=1)
    equal_weights: bool = option(False, "Give every system the same say, once its scores have unit variance")
    disguised_targets: float = option(
        0.0, "Share of targets that score like nontargets, as after a change of microphone", at_least=0, below=1
    )


def train_calibration(scores: np.ndarray, is_target: np.ndarray, options: CalibrationOptions) -> np.ndarray:
    """Return the K weights and then the offset, for (N, K) scores. Trials without speech play no part.

    With disguised targets there is a second such row, which has no weights. The two likelihood ratios add up, so
    no score is stronger evidence against a speaker than that share.
    """
    heard = (scores != NO_SPEECH).all(axis=1)
    scores, is_target = scores[heard], is_target[heard]
    if is_target.all() or not is_target.any():
        raise InputError("calibration needs both target and nontarget trials with speech on both sides. Add some.")
    centre, spread = scores.mean(axis=0), scores.std(axis=0)
    basis = np.diag(1 / np.where(spread > 0, spread, np.inf))
    if options.equal_weights:
        basis = basis.sum(axis=1, keepdims=True)
    *slopes, offset = _logistic_regression((scores - centre) @ basis, is_target, options.prior)
    weights = basis @ slopes
    line = np.append(weights, offset - weights @ centre)
    if not (share := options.disguised_targets):
        return line
    rows = np.vstack((line, np.zeros_like(line)))
    rows[:, -1] += np.log((1 - share, share))
    return rows


def with_seconds(scores: np.ndarray, enrolled: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Widen (N, K) scores to 2K + 1 columns, so that a calibration can depend on each side's seconds of speech."""
    brief = (shortness(enrolled) + shortness(tested))[:, None]
    return np.hstack((scores, scores * brief, brief))


def shortness(seconds: np.ndarray) -> np.ndarray:
    """This falls as a vector's error does. It lies between 0 and 1, so no length is far from those of the fit."""
    return np.maximum(seconds, 1) ** -0.5


def fit_two_gaussians(scores: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Return the weight and offset for normal scores of equal variance. A few trials are enough to estimate them."""
    targets, nontargets = scores[is_target], scores[~is_target]
    weight = (targets.mean() - nontargets.mean()) / max((targets.var() + nontargets.var()) / 2, 1e-12)
    return np.array([weight, -weight * (targets.mean() + nontargets.mean()) / 2])


def calibrate(calibration: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Turn (..., K) scores into log-likelihood ratios. A trial in which any system found no speech gets NO_SPEECH."""
    rows = np.atleast_2d(calibration)
    llrs = np.maximum(np.logaddexp.reduce(scores @ rows[:, :-1].T + rows[:, -1], axis=-1), NO_SPEECH + 1)
    return np.where((scores == NO_SPEECH).any(axis=-1), NO_SPEECH, llrs)


def _logistic_regression(inputs: np.ndarray, is_target: np.ndarray, prior: float) -> np.ndarray:
    from scipy.optimize import minimize
    from scipy.special import expit

    inputs = np.column_stack((inputs, np.ones(len(inputs))))
    counts = np.where(is_target, is_target.sum(), (~is_target).sum())
    shares = np.where(is_target, prior, 1 - prior) / counts / min(prior, 1 - prior)
    # Platt's soft labels keep the weights finite when the scores separate the classes.
    labels = np.where(is_target, counts + 1, 1) / (counts + 2)
    prior_odds = np.log(prior / (1 - prior))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = inputs @ weights + prior_odds
        return shares @ (np.logaddexp(0, odds) - labels * odds), (shares * (expit(odds) - labels)) @ inputs

    return minimize(loss_and_gradient, np.zeros(inputs.shape[1]), jac=True, method="BFGS", options={"gtol": 1e-9}).x
