"""The back end as scikit-learn estimators. Their parameters are the tools' options, with "auto" for auto."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from svda import conf
from svda.backend.fitting import fit_plda, fit_projection
from svda.backend.projections import PROJECTIONS
from svda.backend.scale import ScaleOptions, conform_sides
from svda.errors import InputError
from svda.jobs import Jobs
from svda.maths.labelled import Labelled
from svda.maths.nda import NdaOptions
from svda.maths.plda import PldaOptions
from svda.maths.projection import ProjectionOptions, has_speech, project
from svda.maths.scoring import BackEnd, ScoreOptions, Scorer
from svda.maths.svda import SvdaOptions
from svda.options import Options, spell

Group = TypeVar("Group", bound=Options)
Auto = Literal["auto"] | None
FLOATS = [np.float64, np.float32]


class UnfitError(InputError, ValueError):
    """An InputError, of the kind that scikit-learn expects."""


@contextlib.contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise UnfitError(str(error)) from None


class _Estimator(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _options(self, group: type[Group]) -> Group:
        """Read the parameters as a tool would read its options, with the same checks."""
        return conf.build(group, {name: conf.Setting(spell(value), "") for name, value in self.get_params().items()})

    def _labelled(self, vectors: ArrayLike, speakers: ArrayLike, sessions: ArrayLike | None) -> Labelled:
        check_consistent_length(vectors, speakers, sessions)
        rows, labels = validate_data(self, vectors, speakers, dtype=FLOATS, ensure_min_samples=2)
        numbers = _numbered(labels)
        order = np.argsort(numbers, kind="stable")
        data = Labelled(rows[order], np.bincount(numbers), None if sessions is None else _numbered(sessions)[order])
        data = data.subset(has_speech(data.vectors))
        if len(data.sizes) < 2:
            raise InputError("training needs at least two speakers, and y has 1 class or none with speech.")
        if data.sizes.max() < 2:
            raise InputError("no speaker has two vectors, so nothing shows how a speaker varies. Add some.")
        return data

    def _rows(self, vectors: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, vectors, dtype=FLOATS, reset=False)


@dataclass(eq=False, repr=False)
class _Projection(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    _name: ClassVar[str]
    _group: ClassVar[type[ProjectionOptions]]

    dim: int | Auto = ProjectionOptions.dim
    _: dataclasses.KW_ONLY
    dim_share: float | Auto = ProjectionOptions.dim_share
    match_lda: bool = ProjectionOptions.match_lda
    shrinkage: float | Auto = ProjectionOptions.shrinkage
    ratio_power: float | Auto = ProjectionOptions.ratio_power
    blend: float | Auto = ProjectionOptions.blend
    one_recording_weight: float | Auto = ProjectionOptions.one_recording_weight

    def fit(self, X: ArrayLike, y: ArrayLike, sessions: ArrayLike | None = None) -> Self:
        """Learn from (N, R) vectors, each row's speaker and, if known, each row's recording."""
        with _as_value_errors():
            data, options = self._labelled(X, y, sessions), self._options(self._group)
            self.transform_, self.notes_ = fit_projection(PROJECTIONS[self._name], data, options, Jobs())
        self._n_features_out = len(self.transform_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Centre and project. A row of zeros stands for an utterance without speech, and stays."""
        rows = self._rows(X)
        return project(self.transform_, rows) * has_speech(rows)[:, None]


class LDA(_Projection):
    """Linear discriminant analysis, as train-lda. `transform_` is its (dim, R + 1) transform.mat."""

    _name, _group = "lda", ProjectionOptions


@dataclass(eq=False, repr=False, kw_only=True)
class SVDA(_Projection):
    """Discriminant analysis via support vectors, as train-svda. `notes_` has the shares of support vectors."""

    _name, _group = "svda", SvdaOptions

    strategy: str = SvdaOptions.strategy
    cost: float = SvdaOptions.cost
    weak_weight: float = SvdaOptions.weak_weight
    sample_above: int = SvdaOptions.sample_above


@dataclass(eq=False, repr=False, kw_only=True)
class NDA(_Projection):
    """Nearest-neighbour discriminant analysis, as train-nda."""

    _name, _group = "nda", NdaOptions

    neighbours: int = NdaOptions.neighbours
    distance_power: float = NdaOptions.distance_power
    sample_above: int = NdaOptions.sample_above


@dataclass(eq=False, repr=False, kw_only=True)
class PLDA(_Estimator):
    """Two-covariance PLDA, as train-plda and score. It normalises lengths itself."""

    num_em_iters: int = PldaOptions.num_em_iters
    within_shrinkage: float | Auto = PldaOptions.within_shrinkage
    between_shrinkage: float | Auto = PldaOptions.between_shrinkage
    one_recording_weight: float | Auto = PldaOptions.one_recording_weight
    model_sessions: bool = PldaOptions.model_sessions
    normalize_length: bool = ScoreOptions.normalize_length
    check_scale: bool = ScaleOptions.check_scale

    def fit(self, X: ArrayLike, y: ArrayLike, sessions: ArrayLike | None = None) -> Self:
        """Learn from (N, D) vectors, each row's speaker and, if known, each row's recording."""
        with _as_value_errors():
            self.model_, self.notes_ = fit_plda(self._labelled(X, y, sessions), None, self._options(PldaOptions))
        return self

    def score_matrix(self, enrolled: ArrayLike | Sequence[ArrayLike], tests: ArrayLike) -> np.ndarray:
        """Return (M, T) log-likelihood ratios. Each of `enrolled` is one vector, or a speaker's several as rows."""
        return self._scorer(enrolled, tests).grid(slice(None), slice(None))

    def score_pairs(self, enrolled: ArrayLike | Sequence[ArrayLike], tests: ArrayLike) -> np.ndarray:
        """Return the ratio of each of `enrolled` against the test in the same place."""
        scorer = self._scorer(enrolled, tests)
        if len(scorer.models) != len(scorer.tests):
            raise UnfitError(f"{len(scorer.models)} speakers and {len(scorer.tests)} tests do not make pairs.")
        return scorer.score(*[np.arange(len(scorer.tests))] * 2)

    def _scorer(self, enrolled: Any, tests: ArrayLike) -> Scorer:
        if isinstance(enrolled, list | tuple) or np.ndim(enrolled) == 3:
            groups = [np.atleast_2d(group) for group in enrolled]
            enrolment = Labelled(self._rows(np.vstack(groups)), np.array([len(group) for group in groups]))
        else:
            enrolment = Labelled(rows := self._rows(enrolled), np.ones(len(rows), int))
        with _as_value_errors():
            if not enrolment.sizes.all():
                raise InputError("an enrolled speaker has no vectors. Give each at least one.")
            sides = conform_sides(self.notes_, enrolment, self._rows(tests), self._options(ScaleOptions))
            return BackEnd(self.model_, None, self._options(ScoreOptions)).scorer(*sides)


def _numbered(labels: ArrayLike) -> np.ndarray:
    """Number labels in the order of their text, as the tools do. They need only be hashable."""
    listed = np.asarray(labels).tolist()
    numbers = {label: number for number, label in enumerate(sorted(set(listed), key=str))}
    return np.array([numbers[label] for label in listed])
