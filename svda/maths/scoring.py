"""Scoring trials: the log-likelihood ratio of Eq. (3), or the cosine.

A vector of zeros stands for an utterance without speech. It adds nothing to a model, and its trials score 0.
"""

from dataclasses import dataclass

import numpy as np

from svda.maths.cores import compiled
from svda.maths.plda import Plda, normalise_length
from svda.maths.projection import Labelled, has_speech, project
from svda.options import Options, option


@dataclass(frozen=True)
class ScoreOptions(Options):
    scoring: str = option("plda", "How to compare two vectors", ("plda", "cosine"))
    length_norm: bool = option(True, "Scale projected vectors, and each speaker's average, to length sqrt(dim)")
    normalize_length: bool = option(True, "Scale each vector again, to the length that the PLDA expects")


@dataclass(frozen=True)
class Scorer:
    """score(m, t) = models[m] . tests[t] + model_terms[m] + test_terms[kinds[m], t]: one dot product a trial."""

    models: np.ndarray  # (M, D)
    tests: np.ndarray  # (T, D)
    model_terms: np.ndarray  # (M,)
    test_terms: np.ndarray  # (K, T), for each distinct number of enrolment utterances
    kinds: np.ndarray  # (M,)
    silent_models: np.ndarray  # (M,) bool
    silent_tests: np.ndarray  # (T,) bool

    def neutral(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        return self.silent_models[models] | self.silent_tests[tests]

    def score(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        scores = _dot_rows(self.models, self.tests, models, tests)
        scores += self.model_terms[models] + self.test_terms[self.kinds[models], tests]
        scores[self.neutral(models, tests)] = 0
        return scores


def make_scorer(
    plda: Plda,
    transform: np.ndarray | None,
    enrolment: Labelled,
    tests: np.ndarray,
    options: ScoreOptions,
    counts: np.ndarray | None = None,
) -> Scorer:
    """Enrol each speaker as the mean of its vectors. `counts` is for vectors that are already such means."""
    normalise = normalise_length if options.length_norm else np.asarray
    spoken, silent_tests = has_speech(enrolment.vectors), ~has_speech(tests)
    heard = np.add.reduceat(spoken.astype(int), enrolment.bounds[:-1])
    sums = np.add.reduceat(normalise(project(transform, enrolment.vectors)) * spoken[:, None], enrolment.bounds[:-1])
    models, tests = normalise(sums / np.maximum(heard, 1)[:, None]), normalise(project(transform, tests))
    if options.scoring == "cosine":
        models, tests = normalise_length(models) / models.shape[1], normalise_length(tests)
        terms = (models, tests, np.zeros(len(models)), np.zeros((1, len(tests))), np.zeros(len(models), int))
    else:
        terms = _plda_terms(plda, models, tests, np.maximum(heard, 1) if counts is None else counts, options)
    return Scorer(*terms, heard == 0, silent_tests)


def _plda_terms(
    plda: Plda, models: np.ndarray, tests: np.ndarray, counts: np.ndarray, options: ScoreOptions
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    def whiten(vectors: np.ndarray, variances: np.ndarray) -> np.ndarray:
        white = (vectors - plda.mean) @ plda.transform.T
        if options.normalize_length:
            return normalise_length(white / np.sqrt(variances)) * np.sqrt(variances)
        return white

    psi = plda.psi
    distinct, kinds = np.unique(counts, return_inverse=True)
    models, tests = whiten(models, psi + 1 / counts[:, None]), whiten(tests, psi + 1)
    # Eq. (3): a test is N(centre, same) if it is this speaker's, and N(0, 1 + psi) if not.
    doubt = psi / (distinct[:, None] * psi + 1)
    same = 1 + doubt
    centres = models * (distinct[:, None] * doubt)[kinds]
    slopes = centres / same[kinds]
    model_terms = (np.log((1 + psi) / same).sum(axis=1)[kinds] - np.einsum("md,md->m", slopes, centres)) / 2
    return slopes, tests, model_terms, (1 / (1 + psi) - 1 / same) @ (tests**2).T / 2, kinds


@compiled
def _dot_rows(left: np.ndarray, right: np.ndarray, left_rows: np.ndarray, right_rows: np.ndarray) -> np.ndarray:
    products = np.empty(len(left_rows))
    for trial in range(len(products)):
        a, b, product = left[left_rows[trial]], right[right_rows[trial]], 0.0
        for d in range(len(a)):
            product += a[d] * b[d]
        products[trial] = product
    return products
