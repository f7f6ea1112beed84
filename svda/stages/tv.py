"""Training the i-vector extractor. The frames are read and aligned once; all else works from their statistics."""

import dataclasses
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.errors import InputError
from svda.io.kaldi.features import Utterance
from svda.jobs import Jobs, store
from svda.kernels import cores
from svda.maths import sizes, tv
from svda.maths.ivector import BATCH, Extractor, Statistics, statistics
from svda.maths.moments import Moments, moments
from svda.maths.schedule import share
from svda.maths.tv import TvOptions, TvStats
from svda.stages.alignment import Aligner
from svda.stages.auto import chosen
from svda.stages.batches import batches, shuffled
from svda.stages.extraction import extract

log = logging.getLogger(__name__)

# On a cluster, moving one job's accumulators takes about as long as the arithmetic of this many utterances.
ACCUMULATOR_COST = 400


class Group(NamedTuple):
    utterances: list[Utterance]
    path: Path  # of their statistics


def train_tv(
    utterances: Sequence[Utterance], aligner: Aligner, options: TvOptions, jobs: Jobs
) -> tuple[Extractor, list[float], list[Group]]:
    """Return the model, the log-likelihood per frame before each iteration, and the utterances' statistics."""
    ubm, total = aligner.ubm, sum(utterance.speech for utterance in utterances)
    count, size = ubm.means.shape
    dim = options.ivector_dim or chosen("ivector_dim", sizes.ivector_dim(total, len(utterances), count * size), total)
    if dim > count * size:
        raise InputError(f"--ivector-dim={dim} exceeds the UBM's supervector of {count * size} values. Lower it.")
    if total < options.gaussian_min_count * count:
        raise InputError(
            f"{count} Gaussians need at least {options.gaussian_min_count * count:.0f} frames of speech, and there "
            f"are {total}. Use a smaller UBM or add audio."
        )
    if len(utterances) <= dim:
        log.warning("warning: %d utterances cannot fill %d dimensions. Lower --ivector-dim.", len(utterances), dim)
    jobs.need(tv.training_bytes(count, size, dim), "Lower --ivector-dim, or use a UBM with fewer Gaussians.")
    groups = _groups(utterances, count, jobs)
    strides = [min(stride, len(groups)) for stride in tv.utterance_strides(len(utterances), dim, options)]
    lengths = [sum(utterance.speech for utterance in group.utterances) for group in groups]
    frames = jobs.once("frames", lambda: jobs.sum("frames", partial(_summarise, aligner), groups, lengths))

    def start() -> tuple[Extractor, list[float]]:
        as_it_is = options.schedule == "plain" and not ubm.common_columns.any()
        first = ubm if as_it_is else tv.fitted_to(ubm, frames, options)
        return tv.initial_extractor(first, frames.counts, dim, options), []

    def iteration(number: int, state: tuple[Extractor, list[float]]) -> tuple[Extractor, list[float]]:
        (extractor, history), stride = state, strides[number]
        part = groups[number % stride :: stride]
        # Each further job shares the arithmetic, but adds its accumulators to the traffic.
        most_jobs = max(2, math.isqrt(sum(_lengths(part)) // ACCUMULATOR_COST))
        stats = jobs.sum(f"iteration-{number}", partial(_accumulate, extractor), part, _lengths(part), most_jobs)
        history = [*history, tv.log_likelihood(extractor, stats, frames, ubm.means)]
        log.info("iteration %d: log-likelihood %.4f per frame%s", number + 1, history[-1], share(stride))
        return tv.m_step(extractor, stats, frames if stride == 1 else None, ubm.means, options), history

    return *jobs.iterate(iteration, start, len(strides)), groups


def training_ivectors(extractor: Extractor, groups: Sequence[Group], jobs: Jobs) -> dict[str, np.ndarray]:
    """Any other key, such as that of an utterance without speech, gets zeros."""
    keys = [utterance.key for group in groups for utterance in group.utterances]
    found = jobs.map("extract", partial(_extract, extractor), groups, _lengths(groups))
    silence = np.zeros(extractor.loadings.shape[2], np.float32)
    return defaultdict(lambda: silence, zip(progress.bar(keys, "i-vectors"), found))


def _groups(utterances: Sequence[Utterance], gaussians: int, jobs: Jobs) -> list[Group]:
    """Deal the utterances into groups that are each worth a call, and are many enough to take shares of."""
    mixed = shuffled(utterances)
    lengths = [utterance.speech for utterance in mixed]
    enough = min(64 * max(gaussians, 256), sum(lengths) / 64)
    groups = batches(mixed, lengths, enough)
    return [Group(group, jobs.folder / f"statistics-{number}") for number, group in enumerate(groups)]


def _lengths(groups: Sequence[Group]) -> list[int]:
    return [len(group.utterances) for group in groups]


def _summarise(aligner: Aligner, groups: Sequence[Group]) -> Iterator[Moments]:
    """Save each utterance's statistics, and yield the moments of all the frames."""

    def of_group(group: Group) -> Moments:
        aligned, start = aligner.aligned(group.utterances), 0
        store.save_all(group.path, [[statistics(*pair, len(aligner.ubm.weights)) for pair in aligned]])
        for frames, posteriors in aligned:
            posteriors[:, 0] += start
            start += len(frames)
        frames, posteriors = map(np.concatenate, zip(*aligned))
        return moments(frames, posteriors, aligner.ubm.means, full=True)

    aligner.prepare()
    yield from progress.bar(cores.imap(of_group, groups), "frame statistics", len(groups))


def _saved(groups: Sequence[Group]) -> Iterator[Statistics]:
    return itertools.chain.from_iterable(cores.imap(lambda group: next(store.load_all(group.path)), groups))


def _accumulate(extractor: Extractor, groups: Sequence[Group]) -> Iterator[TvStats]:
    # The copy holds the big tables, so they are gone before the M-step.
    extractor, stats = dataclasses.replace(extractor), tv.empty_stats(extractor)
    parts = batches(_saved(groups), itertools.repeat(1), BATCH)
    for batch in progress.bar(parts, "extractor statistics", math.ceil(sum(_lengths(groups)) / BATCH)):
        tv.e_step(extractor, batch, stats)
    yield stats


def _extract(extractor: Extractor, groups: Sequence[Group]) -> Iterator[np.ndarray]:
    return extract(extractor, _saved(groups))
