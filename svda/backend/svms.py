"""Solving SVDA's SVMs."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from svda import progress
from svda.jobs import Jobs
from svda.kernels import cores, svm
from svda.maths.projection import Labelled, Scatters, lda_scatters, train_projection
from svda.maths.svda import SvdaOptions, SvmStats, solve_groups, speaker_groups, svda_scatters, svm_inputs
from svda.stages.batches import batches

log = logging.getLogger(__name__)


class _Solved(NamedTuple):
    problem: tuple[str, float, float | None]
    stats: SvmStats
    shares: dict[str, float]
    back: np.ndarray | None


# The last SVMs solved for each set of vectors. Strategies that only weight them differently share them in a sweep.
_solved: WeakKeyDictionary[Labelled, _Solved] = WeakKeyDictionary()


def train_svda_scatters(data: Labelled, options: SvdaOptions, jobs: Jobs) -> Scatters:
    if options.dim:  # SVDA's within-class scatter is part of LDA's, so this limit shows before any SVM is solved
        train_projection(data, lda_scatters(data)._replace(most=None), options)
    problem = options.strategy.removeprefix("weighted-"), options.cost, options.shrinkage
    if data not in _solved or _solved[data].problem != problem:
        inputs, back = svm_inputs(data, options)
        _solved[data] = _Solved(problem, *solve_svms(inputs, options, jobs), back)
    _, stats, shares, back = _solved[data]
    return svda_scatters(data, stats, back, options)._replace(notes={"cost": options.cost, **shares})


def solve_svms(data: Labelled, options: SvdaOptions, jobs: Jobs) -> tuple[SvmStats, dict[str, float]]:
    """Return the sums over all SVMs, and the shares of support vectors."""
    groups = speaker_groups(len(data.sizes), options.one_vs_rest)
    if options.one_vs_rest:
        costs, largest = [len(group) * 1e6 for group in groups], min(2 * data.sizes.max() + 2048, len(data.vectors))
    else:
        costs = [float(data.sizes[group].sum()) ** 2 for group in groups]
        largest = max(costs) ** 0.5
    per_thread = svm.BYTES_PER_KERNEL_ENTRY * int(largest) ** 2 + 100 * data.vectors.shape[1] ** 2
    jobs.need(4 * data.vectors.nbytes + cores.count() * per_thread, "Use fewer vectors of the largest speakers.")
    name = f"svms-{options.strategy}-{options.cost:g}"
    stats = jobs.sum(name, partial(_solve, data, options), list(zip(groups, costs)), costs)
    every, used, bound = stats.tally.tolist()
    shares = {"support": float(np.mean(stats.support > 0)), "support_per_svm": used / every, "at_bound": bound / used}
    log.info(
        "%.1f %% of the vectors are support vectors of some SVM, and %.1f %% of one SVM's; "
        "%.1f %% of those are at the bound",
        *(100 * share for share in shares.values()),
    )
    return stats, shares


def _solve(data: Labelled, options: SvdaOptions, items: Sequence[tuple[np.ndarray, float]]) -> Iterator[SvmStats]:
    groups, costs = zip(*items)
    pieces = list(batches(groups, costs, min(2e6, sum(costs) / 16)))
    yield from progress.bar(cores.imap(lambda piece: solve_groups(data, piece, options), pieces), "SVMs", len(pieces))
