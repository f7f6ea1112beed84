"""A plug-in scorer: heavy-tailed PLDA, trained by variational Bayes (Silnova et al., 2018).

A vector is F z + noise, with z ~ N(0, I) for its speaker. The noise has the precision b W, and b ~ Gamma(v/2, v/2)
for each vector. What lies outside the span of F shows b, which takes the place of length normalisation.
"""

import numpy as np

from svda.api import ScoringMethod
from svda.maths.labelled import Labelled
from svda.maths.scoring import Compare


class Model:
    def __init__(self, loadings: np.ndarray, noise: np.ndarray, freedom: float) -> None:
        self.precision, self.freedom = np.linalg.inv(noise), freedom
        self.gains, rotation = np.linalg.eigh(loadings.T @ self.precision @ loadings)
        self.reader = self.precision @ loadings @ rotation  # in this basis every posterior is diagonal

    def statistics(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each vector's b, and its b F'W x."""
        read = vectors @ self.reader
        outside = np.einsum("nd,nd->n", vectors @ self.precision, vectors) - read**2 @ (1 / self.gains)
        scales = (self.freedom + vectors.shape[1] - len(self.gains)) / (self.freedom + outside)
        return scales, read * scales[:, None]

    def evidence(self, scales: np.ndarray, read: np.ndarray) -> np.ndarray:
        precisions = 1 + np.multiply.outer(scales, self.gains)
        return (read**2 / precisions - np.log(precisions)).sum(axis=-1) / 2


def heavy_tailed(data: Labelled, freedom: float = 2, share: float = 2 / 3) -> Compare:
    vectors, starts, rank = data.vectors, data.bounds[:-1], min(int(share * data.dim), len(data.sizes) - 1)
    values, directions = np.linalg.eigh(np.cov(data.speaker_means.T))
    model = Model(directions[:, -rank:] * np.sqrt(values[-rank:]), data.within_scatter() / data.count, freedom)
    for _ in range(10):
        scales, read = model.statistics(vectors)
        totals, weighted = np.add.reduceat(scales, starts), vectors * scales[:, None]
        variances = 1 / (1 + np.outer(totals, model.gains))
        speakers = np.add.reduceat(read, starts) * variances
        cross = np.add.reduceat(weighted, starts).T @ speakers
        loadings = cross @ np.linalg.inv(speakers.T * totals @ speakers + np.diag(totals @ variances))
        noise = (weighted.T @ vectors - loadings @ cross.T) / scales.sum()
        spread = speakers.T @ speakers / len(speakers) + np.diag(variances.mean(axis=0))
        model = Model(loadings @ np.linalg.cholesky(spread), noise, freedom)

    def score(enrolled: np.ndarray, tests: np.ndarray) -> np.ndarray:
        scale, own = (part.sum(axis=0) for part in model.statistics(enrolled))
        scales, read = model.statistics(tests)
        return model.evidence(scale + scales, own + read) - model.evidence(scale, own) - model.evidence(scales, read)

    return score


SCORERS = {"heavy-tailed": ScoringMethod(heavy_tailed, length_norm=False)}
