"""Calibration and fusion by prior-weighted logistic regression: llr = weights . scores + offset."""

from dataclasses import dataclass

import numpy as np

from svda.errors import InputError
from svda.maths.scoring import NO_SPEECH
from svda.options import Options, option

PRECISION = 0.1  # of the prior on the weight of an input with unit variance


@dataclass(frozen=True)
class CalibrationOptions(Options):
    prior: float = option(0.5, "The target prior around which the fit should be best", above=0, below=1)
    equal_weights: bool = option(False, "Give every system the same say, once its scores have unit variance")
    disguised_targets: float = option(
        0.0, "Share of targets that score like nontargets, as after a change of microphone", at_least=0, below=1
    )


@dataclass(frozen=True, eq=False)
class Posterior:
    """What a Bayesian logistic regression believes of its weights and offset, by Laplace's approximation."""

    weights: np.ndarray  # (K + 1,)
    covariance: np.ndarray

    @staticmethod
    def fit(inputs: np.ndarray, is_target: np.ndarray, worths: np.ndarray, surest: float) -> "Posterior":
        """`worths` says how many independent trials each of the (N, K) is worth; half of their sum is the targets'.

        The doubt is widened where it would allow a ratio beyond `surest`, for any input at all.
        """
        from scipy.special import expit

        centre = np.average(inputs, axis=0, weights=worths)
        spread = np.sqrt(np.average((inputs - centre) ** 2, axis=0, weights=worths))
        scales = 1 / np.where(spread > 1e-9, spread, np.inf)
        basis = np.diag(np.append(scales, 1))
        basis[-1, :-1] = -centre * scales
        standard = _with_ones(inputs) @ basis
        weights = _minimise(standard, is_target, worths / worths.sum(), precision=PRECISION / worths.sum())
        chances = expit(standard @ weights)
        curvature = standard.T * (worths * chances * (1 - chances)) @ standard + PRECISION * np.eye(len(basis))
        widening = max(1, 8 / np.pi * weights @ curvature @ weights / surest**2)
        return Posterior(basis @ weights, widening * basis @ np.linalg.inv(curvature) @ basis.T)

    def llrs(self, inputs: np.ndarray) -> np.ndarray:
        """Temper each ratio by its own variance (MacKay, 1992)."""
        inputs = _with_ones(inputs)
        variances = np.sum(inputs @ self.covariance * inputs, axis=-1)
        return inputs @ self.weights / np.sqrt(1 + np.pi / 8 * variances)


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


def calibrate(calibration: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Turn (..., K) scores into log-likelihood ratios. A trial in which any system found no speech gets NO_SPEECH."""
    rows = np.atleast_2d(calibration)
    llrs = np.maximum(np.logaddexp.reduce(scores @ rows[:, :-1].T + rows[:, -1], axis=-1), NO_SPEECH + 1)
    return np.where((scores == NO_SPEECH).any(axis=-1), NO_SPEECH, llrs)


def _logistic_regression(inputs: np.ndarray, is_target: np.ndarray, prior: float) -> np.ndarray:
    counts = np.where(is_target, is_target.sum(), (~is_target).sum())
    shares = np.where(is_target, prior, 1 - prior) / counts / min(prior, 1 - prior)
    # Platt's soft labels keep the weights finite when the scores separate the classes.
    labels = np.where(is_target, counts + 1, 1) / (counts + 2)
    return _minimise(_with_ones(inputs), labels, shares, np.log(prior / (1 - prior)))


def _minimise(
    inputs: np.ndarray, labels: np.ndarray, shares: np.ndarray, prior_odds: float = 0, precision: float = 0
) -> np.ndarray:
    from scipy.optimize import minimize
    from scipy.special import expit

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = inputs @ weights + prior_odds
        loss = shares @ (np.logaddexp(0, odds) - labels * odds) + precision * weights @ weights / 2
        return loss, (shares * (expit(odds) - labels)) @ inputs + precision * weights

    return minimize(loss_and_gradient, np.zeros(inputs.shape[1]), jac=True, method="BFGS", options={"gtol": 1e-9}).x


def _with_ones(inputs: np.ndarray) -> np.ndarray:
    return np.concatenate((inputs, np.ones((*inputs.shape[:-1], 1))), axis=-1)
