"""A plug-in scorer: probabilistic spherical discriminant analysis (Brümmer et al., 2022).

A speaker is a unit vector z ~ VMF(prior), and each of its vectors is x ~ VMF(w z).
"""

import numpy as np
from scipy.optimize import brentq

from svda.api import ScoringMethod
from svda.maths.labelled import Labelled
from svda.maths.scoring import Compare


def log_partition(kappa: np.ndarray, dim: int) -> np.ndarray:
    """log(I_v(kappa) / kappa^v) up to a constant, by the expansion for a large order v, which cannot overflow."""
    order = dim / 2 - 1
    root = np.hypot(order, kappa)
    return root - order * np.log(order + root) - np.log(root) / 2


def mean_length(kappa: np.ndarray, dim: int) -> np.ndarray:
    """The length of a VMF's mean, which is the slope of `log_partition`."""
    order = dim / 2 - 1
    root = np.hypot(order, kappa)
    return kappa / (order + root) - kappa / root**2 / 2


def psda(data: Labelled) -> Compare:
    dim, unit = data.dim, 1 / np.sqrt(data.dim)

    def concentration(length: float) -> float:
        return brentq(lambda kappa: mean_length(kappa, dim) - length, 0, 1e9)

    sums, prior, within = unit * data.speaker_means * data.sizes[:, None], np.zeros(dim), float(dim)
    for _ in range(20):
        posteriors = prior + within * sums
        kappas = np.linalg.norm(posteriors, axis=1, keepdims=True)
        speakers = posteriors / kappas * mean_length(kappas, dim)
        length = float(np.linalg.norm(centre := speakers.mean(axis=0)))
        prior, within = centre / length * concentration(length), concentration(np.vdot(sums, speakers) / data.count)

    def evidence(sums: np.ndarray) -> np.ndarray:
        return log_partition(np.linalg.norm(prior + within * unit * sums, axis=-1), dim)

    def score(enrolled: np.ndarray, tests: np.ndarray) -> np.ndarray:
        own = enrolled.sum(axis=0)
        return evidence(own + tests) + evidence(0 * own) - evidence(own) - evidence(tests)

    return score


SCORERS = {"psda": ScoringMethod(psda)}
