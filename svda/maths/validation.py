"""Cross-validation over training speakers: how well would a back end tell apart speakers that it has not met?

The folds follow from the vectors' distances from their mean, and so not from the rows' order or the speakers' names.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svda.kernels import cores
from svda.maths.metrics import Roc, eer, roc
from svda.maths.plda import diagonalise, normalise_length
from svda.maths.projection import Labelled, affine, project, shrink, whitening
from svda.maths.scoring import BackEnd, ScoreOptions

FOLDS = 4
FEWEST_SPEAKERS = 2 * FOLDS  # a fold needs two, for nontarget trials
SPEAKERS_PER_FOLD = 150  # at most
VECTORS_PER_SPEAKER = 24  # more would cost time, and hardly change the choice
VECTORS_IN_ALL = 50_000  # likewise, unless that leaves a speaker fewer than eight
VECTORS_PER_FOLD = 400  # to make trials of, unless that leaves a speaker fewer than six
LEAST_SHRINKAGE = 1e-4  # keeps a covariance invertible


class Shrinkage(NamedTuple):
    projection: float | None  # None for no transform at all
    within: float
    between: float


class Validation(NamedTuple):
    errors: np.ndarray  # what was measured of each candidate; by default its EER, in percent
    speakers: int  # that were held out


class Fold(NamedTuple):
    training: Labelled
    tests: np.ndarray  # (T, R), of other speakers
    pairs: np.ndarray  # (T, T) bool: the trials
    is_target: np.ndarray

    def curve(self, back_end: BackEnd) -> Roc:
        scorer = back_end.scorer(Labelled(self.tests, np.ones(len(self.tests), int)), self.tests)
        return roc(scorer.grid(slice(None), slice(None))[self.pairs], self.is_target)


Measure = Callable[[Fold, BackEnd], np.ndarray]


def cross_validate(
    data: Labelled, candidates: Sequence[Shrinkage], measure: Measure = lambda fold, back_end: eer(fold.curve(back_end))
) -> Validation | None:
    """Return nothing if there are too few speakers. Trials pair different recordings, if enough speakers have two."""
    if np.count_nonzero(data.recordings > 1) < FEWEST_SPEAKERS or data.sessions is None:
        data = replace(data, sessions=np.arange(len(data.vectors)))
    if np.count_nonzero(data.recordings > 1) < FEWEST_SPEAKERS:
        return None
    data = data.thinned(min(VECTORS_PER_SPEAKER, max(8, VECTORS_IN_ALL // len(data.sizes))))
    ranked = np.argsort(np.linalg.norm(data.speaker_means - data.mean, axis=1))
    ranked = ranked[data.recordings[ranked] > 1]
    step = max(FOLDS, -(-len(ranked) // SPEAKERS_PER_FOLD))
    folds = [ranked[start::step] for start in range(FOLDS)]
    errors = list(filter(None, cores.imap(lambda held_out: _errors(data, held_out, candidates, measure), folds)))
    return Validation(np.mean(errors, axis=0), sum(map(len, folds))) if errors else None


def _errors(
    data: Labelled, held_out: np.ndarray, candidates: Sequence[Shrinkage], measure: Measure
) -> list[np.ndarray]:
    is_held = np.isin(data.speakers, held_out)
    training, tests = data.subset(~is_held), data.subset(is_held).thinned(max(6, VECTORS_PER_FOLD // len(held_out)))
    pairs = np.triu(np.not_equal.outer(tests.session_numbers, tests.session_numbers))
    is_target = np.equal.outer(tests.speakers, tests.speakers)[pairs]
    scatter, errors = training.within_scatter() / training.count, []
    if is_target.all() or not scatter.any():  # such a fold has no opinion
        return []
    for share, group in itertools.groupby(candidates, lambda candidate: candidate.projection):
        transform = None if share is None else affine(whitening(shrink(scatter, share)), training.mean)
        mean, between, within = _moments(training.with_vectors(normalise_length(project(transform, training.vectors))))
        for candidate in group:
            plda = diagonalise(
                mean, shrink(between, candidate.between), shrink(within, max(candidate.within, LEAST_SHRINKAGE))
            )
            fold = Fold(training, tests.vectors, pairs, is_target)
            errors.append(measure(fold, BackEnd(plda, transform, ScoreOptions())))
    return errors


def _moments(data: Labelled) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimate the PLDA's mean and covariances in one step, which is close enough to EM to rank candidates."""
    shares = data.weights / data.weights.sum()
    mean = shares @ data.speaker_means
    within = data.within_scatter() / (data.weights @ (data.sizes - 1)) + 1e-9 * np.eye(data.dim)
    offsets = data.speaker_means - mean
    return mean, offsets.T * shares @ offsets - within * (shares @ (1 / data.sizes)), within
