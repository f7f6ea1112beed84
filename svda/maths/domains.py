"""Telling which training speakers come from another kind of corpus than the rest."""

import numpy as np

from svda.maths.labelled import Labelled
from svda.maths.plda import normalise_length

LEAST = 0.01


def likeness_to_others(data: Labelled, chosen: np.ndarray) -> np.ndarray:
    """Return, for each chosen speaker, 1 if it lies among the speakers who were not chosen, and less further off.

    Speakers are placed on the line between the two groups' means. Each is left out of its own group's mean, or it
    would seem to belong there even if the groups were alike.
    """
    units = normalise_length(data.speaker_means - data.speaker_means.mean(axis=0))
    own, others = units[chosen], units[~chosen]
    of_others = np.einsum("nd,nd->n", others, _means_without_each(others) - own.mean(axis=0))
    of_own = np.einsum("nd,nd->n", own, others.mean(axis=0) - _means_without_each(own))
    deviations = (of_others.mean() - of_own) / (of_others.std() or 1)
    return np.maximum(np.exp(-(np.maximum(deviations - 1, 0) ** 2)), LEAST)


def _means_without_each(rows: np.ndarray) -> np.ndarray:
    return (rows.sum(axis=0) - rows) / (len(rows) - 1)
