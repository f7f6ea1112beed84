"""A plug-in scorer: PLDA with both covariances diagonal, on the vectors' own axes."""

import numpy as np

from svda.api import ScoringMethod
from svda.maths.labelled import Labelled
from svda.maths.scoring import Compare


def diagonal(data: Labelled) -> Compare:
    mean, means = data.vectors.mean(axis=0), data.speaker_means
    within = ((data.vectors - means[data.speakers]) ** 2).sum(axis=0) / (data.sizes - 1).sum()
    between = np.maximum(means.var(axis=0) - within * np.mean(1 / data.sizes), 0)

    def score(enrolled: np.ndarray, tests: np.ndarray) -> np.ndarray:
        trust = between / (between + within / len(enrolled))
        centre = mean + trust * (enrolled.mean(axis=0) - mean)
        same, other = within + (1 - trust) * between, within + between
        return ((tests - mean) ** 2 @ (1 / other) - (tests - centre) ** 2 @ (1 / same) + np.log(other / same).sum()) / 2

    return score


SCORERS = {"diagonal": ScoringMethod(diagonal, projection="none")}
