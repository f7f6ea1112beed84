"""Scoring trials: the log-likelihood ratio of Eq. (3), the cosine, or a function of the user's.

A vector of zeros stands for an utterance without speech. It adds nothing to a model, and its trials get the
score NO_SPEECH.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from svda.kernels import cores
from svda.kernels.pairs import dot_rows
from svda.maths.plda import Plda, normalise_length
from svda.maths.projection import Labelled, has_speech, project
from svda.options import Options, option

NO_SPEECH = -1e6  # below every real score, so that no threshold accepts it
RESOLUTION = 1e-6  # of a score file
COHORT_SIZE = 5000

# A trained scorer of the user's own: from one speaker's (n, D) vectors and (T, D) tests to (T,) scores.
Compare = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ScoreOptions(Options):
    scoring: str = option("plda", "How to compare two vectors: plda, cosine, or a scorer from --plugins")
    length_norm: bool = option(True, "Scale projected vectors, and each speaker's average, to length sqrt(dim)")
    normalize_length: bool = option(True, "Scale each vector again, to the length that the PLDA expects")
    score_norm: str = option(
        "none", "Standardise scores by each side's scores against a cohort", ("none", "s-norm", "as-norm", "auto")
    )
    cohort_top: int = option(300, "as-norm: use each side's highest this many", at_least=2)


@dataclass(frozen=True)
class Scorer(ABC):
    """Models and tests that are ready to be scored."""

    models: np.ndarray  # (M, D)
    tests: np.ndarray  # (T, D)
    silent_models: np.ndarray  # (M,) bool
    silent_tests: np.ndarray  # (T,) bool
    # (2, M) and (2, T): the cohort scores' means and deviations
    norms: tuple[np.ndarray, np.ndarray] | None = field(default=None, kw_only=True)

    @abstractmethod
    def raw_pairs(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def raw_grid(self, models: slice, tests: slice) -> np.ndarray: ...

    def without_speech(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        return self.silent_models[models] | self.silent_tests[tests]

    def score(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        return self._finish(self.raw_pairs(models, tests), models, tests)

    def grid(self, models: slice, tests: slice) -> np.ndarray:
        """Score every pair."""
        scores = self.raw_grid(models, tests)
        return self._finish(scores, np.arange(len(self.models))[models, None], np.arange(len(self.tests))[None, tests])

    def _finish(self, scores: np.ndarray, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        if self.norms:
            first, second = self.norms[0][:, models], self.norms[1][:, tests]
            scores = ((scores - first[0]) / first[1] + (scores - second[0]) / second[1]) / 2
        return np.where(self.without_speech(models, tests), NO_SPEECH, np.maximum(scores, NO_SPEECH + 1))


@dataclass(frozen=True)
class _DotProducts(Scorer):
    """score(m, t) = models[m] . tests[t] + model_terms[m] + test_terms[kinds[m], t]: one dot product a trial."""

    model_terms: np.ndarray  # (M,)
    test_terms: np.ndarray  # (K, T), for each distinct number of enrolment utterances
    kinds: np.ndarray  # (M,)

    def raw_pairs(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        terms = self.model_terms[models] + self.test_terms[self.kinds[models], tests]
        return dot_rows(self.models, self.tests, models, tests) + terms

    def raw_grid(self, models: slice, tests: slice) -> np.ndarray:
        scores = self.models[models] @ self.tests[tests].T
        scores += self.model_terms[models, None] + self.test_terms[:, tests][self.kinds[models]]
        return scores


@dataclass(frozen=True)
class _OneByOne(Scorer):
    """Calls a user's function once for each model. It never meets a vector without speech."""

    enrolled: list[np.ndarray]  # each model's vectors
    compare: Compare

    def raw_pairs(self, models: np.ndarray, tests: np.ndarray) -> np.ndarray:
        scores, order = np.zeros(len(models)), np.argsort(models, kind="stable")
        order = order[~self.without_speech(models, tests)[order]]
        for model, trials in zip(np.unique(models[order]), np.split(order, np.flatnonzero(np.diff(models[order])) + 1)):
            scores[trials] = self.compare(self.enrolled[model], self.tests[tests[trials]])
        return scores

    def raw_grid(self, models: slice, tests: slice) -> np.ndarray:
        rows, columns = np.arange(len(self.models))[models], np.arange(len(self.tests))[tests]
        return self.raw_pairs(np.repeat(rows, len(columns)), np.tile(columns, len(rows))).reshape(len(rows), -1)


@dataclass(frozen=True)
class BackEnd:
    plda: Plda | None  # the cosine needs none
    transform: np.ndarray | None
    options: ScoreOptions
    cohort: np.ndarray | None = None
    plugin: Compare | None = None  # scores in place of the PLDA

    def scorer(self, enrolment: Labelled, tests: np.ndarray, counts: np.ndarray | None = None) -> Scorer:
        """Enrol each speaker as the mean of its vectors. `counts` is for vectors that are already such means."""
        scorer = self._plain(enrolment, tests, counts)
        if self.cohort is None or self.options.score_norm == "none":
            return scorer
        as_tests = self._plain(enrolment, self.cohort, counts)
        as_models = self._plain(Labelled(self.cohort, np.ones(len(self.cohort), int)), tests, None)
        of_models = self._cohort_moments(lambda rows: as_tests.raw_grid(rows, slice(None)), len(enrolment.sizes))
        of_tests = self._cohort_moments(lambda rows: as_models.raw_grid(slice(None), rows).T, len(tests))
        return replace(scorer, norms=(of_models, of_tests))

    def _plain(self, enrolment: Labelled, tests: np.ndarray, counts: np.ndarray | None) -> Scorer:
        normalise = normalise_length if self.options.length_norm else np.asarray
        spoken, starts = has_speech(enrolment.vectors), enrolment.bounds[:-1]
        heard = np.add.reduceat(spoken.astype(int), starts)
        silent = heard == 0, ~has_speech(tests)
        enrolled, tests = (normalise(project(self.transform, side)) for side in (enrolment.vectors, tests))
        models = normalise(np.add.reduceat(enrolled * spoken[:, None], starts) / np.maximum(heard, 1)[:, None])
        if self.plugin:
            repeated = enrolled[spoken] if counts is None else np.repeat(enrolled, counts, axis=0)
            own = np.split(repeated, np.cumsum(heard if counts is None else counts)[:-1])
            return _OneByOne(models, tests, *silent, own, self.plugin)
        if self.plda is None or self.options.scoring == "cosine":
            models, tests = normalise_length(models) / models.shape[1], normalise_length(tests)
            terms = (models, tests, np.zeros(len(models)), np.zeros((1, len(tests))), np.zeros(len(models), int))
        else:
            counts = np.maximum(heard, 1) if counts is None else counts
            terms = _plda_terms(self.plda, models, tests, counts, self.options)
        return _DotProducts(*terms[:2], *silent, *terms[2:])

    def _cohort_moments(self, against_cohort: Callable[[slice], np.ndarray], length: int) -> np.ndarray:
        def of_block(rows: slice) -> np.ndarray:
            scores, top = against_cohort(rows), self.options.cohort_top
            if self.options.score_norm == "as-norm" and top < scores.shape[1]:
                scores = np.partition(scores, -top, axis=1)[:, -top:]
            return np.array([scores.mean(axis=1), np.maximum(scores.std(axis=1), RESOLUTION)])

        return np.hstack(list(cores.imap(of_block, cores.slices(length, 256))))


def evenly(count: int, most: int) -> np.ndarray:
    """Return the places of at most so many of `count` items."""
    return np.linspace(0, count - 1, min(count, most), dtype=int)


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
    posterior_variances = psi / (distinct[:, None] * psi + 1)
    same = 1 + posterior_variances
    centres = models * (distinct[:, None] * posterior_variances)[kinds]
    slopes = centres / same[kinds]
    model_terms = (np.log((1 + psi) / same).sum(axis=1)[kinds] - np.einsum("md,md->m", slopes, centres)) / 2
    return slopes, tests, model_terms, (1 / (1 + psi) - 1 / same) @ (tests**2).T / 2, kinds
