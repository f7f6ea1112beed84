"""Solving SVDA's SVMs."""

import logging
import math
import timeit
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from svda import progress
from svda.backend.sampling import forecast, sample_vectors
from svda.jobs import Jobs
from svda.kernels import cores, svm
from svda.maths.projection import Labelled, Scatters, lda_scatters, train_projection
from svda.maths.svda import (
    SvdaOptions,
    SvmStats,
    sampled_groups,
    solve_groups,
    speaker_groups,
    svda_scatters,
    svm_inputs,
)
from svda.stages.batches import batches

log = logging.getLogger(__name__)

WORTH_TIMING = 20_000  # vectors; fewer never take long


def train_svda_scatters(data: Labelled, options: SvdaOptions, jobs: Jobs) -> Scatters:
    if options.dim:  # SVDA's within-class scatter is part of LDA's, so this limit shows before any SVM is solved
        train_projection(data, lda_scatters(data)._replace(most=None), options)
    sample = sample_vectors(data, options)
    inputs, back = svm_inputs(sample, options)
    some = _sample_pairs(sample, options)
    stats, shares = solve_svms(inputs, some or speaker_groups(len(data.sizes), options.one_vs_rest), options, jobs)
    # Only a vector that all its SVMs have seen is known to support none. With so much data, most support some.
    supports = np.ones(len(data.vectors), bool)
    if not some:
        supports[slice(None) if sample is data else data.drawn(sample.sizes.max())] = stats.support > 0
    support = data if supports.all() else data.subset(supports)
    return svda_scatters(data, support, stats.between, back, options)._replace(notes={"cost": options.cost, **shares})


def _sample_pairs(data: Labelled, options: SvdaOptions) -> list[np.ndarray] | None:
    """Return groups of speakers that are as much work as all the pairs among --sample-above vectors would be."""
    if options.one_vs_rest or not options.sample_above:
        return None
    if groups := sampled_groups(len(data.sizes), (options.sample_above / len(data.vectors)) ** 2):
        pairs = sum(math.comb(len(group), 2) for group in groups), math.comb(len(data.sizes), 2)
        log.info("sampled %d of the %d pairs of speakers; --sample-above=0 solves all", *pairs)
    return groups


def solve_svms(
    data: Labelled, groups: Sequence[np.ndarray], options: SvdaOptions, jobs: Jobs
) -> tuple[SvmStats, dict[str, float]]:
    """Return the sums over the groups' SVMs, and the shares of support vectors."""
    if options.one_vs_rest:
        costs, largest = [len(group) * 1e6 for group in groups], min(2 * data.sizes.max() + 2048, len(data.vectors))
    else:
        costs = [float(data.sizes[group].sum()) ** 2 for group in groups]
        largest = max(costs) ** 0.5
    per_thread = svm.BYTES_PER_KERNEL_ENTRY * int(largest) ** 2 + 100 * data.vectors.shape[1] ** 2
    jobs.need(4 * data.vectors.nbytes + cores.count() * per_thread, "Use fewer vectors of the largest speakers.")
    if len(data.vectors) > WORTH_TIMING and len(groups) >= 8:
        _forecast(data, groups, costs, options, jobs)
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


def _forecast(
    data: Labelled, groups: Sequence[np.ndarray], costs: Sequence[float], options: SvdaOptions, jobs: Jobs
) -> None:
    """How hard an SVM is depends on the data, so a typical group is timed. The first call also loads libsvm."""
    typical = np.argsort(costs)[len(costs) // 2]
    seconds = min(timeit.repeat(lambda: solve_groups(data, [groups[typical]], options), number=1, repeat=2))
    workers = (jobs.options.nj or cores.count()) * jobs.options.num_threads if jobs.options.cmd else cores.count()
    forecast("solving the SVMs", seconds * sum(costs) / costs[typical], workers, options)


def _solve(data: Labelled, options: SvdaOptions, items: Sequence[tuple[np.ndarray, float]]) -> Iterator[SvmStats]:
    groups, costs = zip(*items)
    pieces = list(batches(groups, costs, min(2e6, sum(costs) / 16)))
    yield from progress.bar(cores.imap(lambda piece: solve_groups(data, piece, options), pieces), "SVMs", len(pieces))
