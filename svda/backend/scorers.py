"""The table of scorers. A new one is a function, and a row here or in a user's own file; see docs/scoring.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svda.backend.plugins import read_rows
from svda.errors import InputError, suggestion
from svda.maths.labelled import Labelled
from svda.maths.plda import normalise_length
from svda.maths.projection import project
from svda.maths.scoring import BackEnd, Compare


@dataclass(frozen=True)
class ScoringMethod:
    """`train(data)` learns from projected vectors, and returns the function `score(enrolled, tests)`."""

    train: Callable[[Labelled], Compare] | None  # None for those that `BackEnd` computes itself
    projection: str = "lda"  # the system whose transform comes first
    length_norm: bool = True  # whether it is given vectors of length sqrt(D)


SCORERS = {"plda": ScoringMethod(None), "cosine": ScoringMethod(None, "cosine")}


def find_scorer(name: str, plugins: Sequence[str] = ()) -> ScoringMethod:
    known = SCORERS | {own: row for _, own, row in read_rows(plugins, "SCORERS", ScoringMethod, SCORERS)}
    if name not in known:
        advice = suggestion(name, known, f"Use one of {', '.join(known)}, or name its file with --plugins.")
        raise InputError(f"--scoring={name} is not a choice. {advice}")
    return known[name]


def with_scorer(back_end: BackEnd, method: ScoringMethod, read_training: Callable[[], Labelled]) -> BackEnd:
    """Return the back end that scores by this method, which is trained now if it has no model file."""
    if method.train is None:
        return back_end
    data, options = read_training(), back_end.options
    options = replace(options, length_norm=options.length_norm and method.length_norm)
    vectors = project(back_end.transform, data.vectors)
    compare = method.train(data.with_vectors(normalise_length(vectors) if options.length_norm else vectors))
    if not callable(compare):
        raise InputError(f"the scorer {options.scoring} must return a function, score(enrolled, tests).")

    def checked(enrolled: np.ndarray, tests: np.ndarray) -> np.ndarray:
        scores = compare(enrolled.copy(), tests)
        if np.shape(scores) != (len(tests),) or not np.isfinite(scores).all():
            raise InputError(f"the scorer {options.scoring} must give one finite score for each row of the tests.")
        return scores

    return replace(back_end, options=options, plugin=checked)
