"""Training the i-vector extractor."""

import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.errors import InputError
from svda.io.codec import Writer
from svda.io.speech import Speech, Utterance
from svda.io.tables import Entry
from svda.jobs import Jobs, store
from svda.kernels import cores
from svda.maths import tv
from svda.maths.ivector import BATCH, Batch, Extractor
from svda.maths.moments import Moments, condense, moments
from svda.maths.tv import TvOptions, TvStats
from svda.stages.alignment import Aligner, load_alignment
from svda.stages.batches import batches

log = logging.getLogger(__name__)


class Group(NamedTuple):
    utterances: list[Utterance]
    path: Path | None  # where they are kept, condensed


def train_tv(
    utterances: Sequence[Utterance], aligner: Aligner, options: TvOptions, jobs: Jobs
) -> tuple[Extractor, list[float]]:
    """Return the model, and the log-likelihood per frame before each iteration."""
    ubm, speech, dim = aligner.ubm, aligner.speech, options.ivector_dim
    count, size = ubm.means.shape
    if dim > count * size:
        raise InputError(f"--ivector-dim={dim} exceeds the UBM's supervector of {count * size} values. Lower it.")
    if (total := sum(u.speech for u in utterances)) < options.gaussian_min_count * count:
        raise InputError(
            f"{count} Gaussians need at least {options.gaussian_min_count * count:.0f} frames of speech, and there "
            f"are {total}. Use a smaller UBM or add audio."
        )
    if len(utterances) <= dim:
        log.warning("warning: %d utterances cannot fill %d dimensions. Lower --ivector-dim.", len(utterances), dim)
    jobs.need(tv.training_bytes(count, size, dim), "Lower --ivector-dim, or use a UBM with fewer Gaussians.")
    if not utterances[0].alignment:
        entries = jobs.once("alignments", lambda: _save_alignments(utterances, aligner, jobs))
        utterances = [utterance._replace(alignment=entry) for utterance, entry in zip(utterances, entries)]
    groups = _groups(utterances, count, jobs)
    lengths = [sum(utterance.speech for utterance in group.utterances) for group in groups]
    frames = jobs.once("frames", lambda: jobs.sum("frames", partial(_scatter, speech, ubm.means), groups, lengths))
    # An utterance's products cost as much as this many frames' statistics.
    costs = [
        length * (not g.path) + len(g.utterances) * (1 + count * dim * dim // 10_000)
        for g, length in zip(groups, lengths)
    ]

    def iteration(number: int, state: tuple[Extractor, list[float]]) -> tuple[Extractor, list[float]]:
        extractor, history = state
        stats = jobs.sum(f"iteration-{number}", partial(_accumulate, extractor, speech), groups, costs)
        history = [*history, tv.log_likelihood(extractor, stats, frames, ubm.means)]
        log.info("iteration %d: log-likelihood %.4f per frame", number + 1, history[-1])
        return tv.m_step(extractor, stats, frames, ubm.means, options), history

    return jobs.iterate(iteration, lambda: (tv.initial_extractor(ubm, frames.counts, options), []), options.num_iters)


def _save_alignments(utterances: Sequence[Utterance], aligner: Aligner, jobs: Jobs) -> list[Entry]:
    path, entries = jobs.folder / "alignments", []
    aligned = jobs.map("align", aligner, utterances, [utterance.speech for utterance in utterances])
    with path.open("wb") as stream:
        writer = Writer(stream, binary=True)
        for utterance, posteriors in zip(progress.bar(utterances, "aligning frames"), aligned):
            entries.append(Entry(utterance.key, str(path), writer.written, f"{path}: '{utterance.key}'"))
            writer.begin()
            writer.array(posteriors)
    return entries


def _groups(utterances: Sequence[Utterance], gaussians: int, jobs: Jobs) -> list[Group]:
    enough = min(64 * max(gaussians, 256), sum(u.speech for u in utterances) // 64)
    groups = []
    for number, group in enumerate(batches(utterances, (u.speech for u in utterances), enough)):
        # Short utterances touch more Gaussians than they have frames, and would take more room condensed.
        worth_keeping = gaussians * len(group) < 1.5 * sum(u.speech for u in group)
        groups.append(Group(group, jobs.folder / f"condensed-{number}" if worth_keeping else None))
    return groups


def _aligned(speech: Speech, gaussians: int, group: Group) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(speech.frames(utterance), load_alignment(utterance, gaussians)) for utterance in group.utterances]


def _scatter(speech: Speech, means: np.ndarray, groups: Sequence[Group]) -> Iterator[Moments]:
    """The frames' statistics depend on the alignment alone, so one pass serves every iteration."""
    centres = means.astype(np.float32)

    def of_group(group: Group) -> Moments:
        aligned, start = _aligned(speech, len(means), group), 0
        if group.path:
            store.save_all(group.path, [[condense(*pair, centres) for pair in aligned]])
        for frames, posteriors in aligned:
            posteriors[:, 0] += start
            start += len(frames)
        frames, posteriors = map(np.concatenate, zip(*aligned))
        return moments(frames, posteriors, centres, full=True)

    yield from progress.bar(cores.imap(of_group, groups), "frame statistics", len(groups))


def _accumulate(extractor: Extractor, speech: Speech, groups: Sequence[Group]) -> Iterator[TvStats]:
    length = sum(len(group.utterances) for group in groups)
    # The copy holds the big tables, so they are gone before the M-step.
    batch, stats = Batch(dataclasses.replace(extractor), min(BATCH, length)), tv.empty_stats(extractor)

    def load(group: Group) -> list[tuple[np.ndarray, np.ndarray]]:
        return next(store.load_all(group.path)) if group.path else _aligned(speech, len(extractor.weights), group)

    aligned = itertools.chain.from_iterable(cores.imap(load, groups))
    for _ in progress.bar(range(0, length, BATCH), "extractor statistics"):
        part = list(itertools.islice(aligned, BATCH))
        tv.e_step(batch, part.__getitem__, len(part), stats)
    yield stats
