"""Training the i-vector extractor."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from svda import progress
from svda.errors import InputError
from svda.io.codec import Writer
from svda.io.speech import Speech, Utterance
from svda.io.tables import Entry
from svda.jobs import Jobs
from svda.maths import cores, tv
from svda.maths.ivector import BATCH, Batch, Extractor
from svda.maths.moments import Moments, moments
from svda.maths.tv import TvOptions, TvStats
from svda.stages.alignment import Aligner, load_alignment
from svda.stages.batches import batches

log = logging.getLogger(__name__)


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
    lengths = [utterance.speech for utterance in utterances]
    frames = jobs.once("frames", lambda: jobs.sum("frames", partial(_scatter, speech, ubm.means), utterances, lengths))
    # An utterance's products cost as much as this many frames' statistics.
    costs = [length + count * dim * dim // 10_000 for length in lengths]

    def iteration(number: int, state: tuple[Extractor, list[float]]) -> tuple[Extractor, list[float]]:
        extractor, history = state
        stats = jobs.sum(f"iteration-{number}", partial(_accumulate, extractor, speech), utterances, costs)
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


def _scatter(speech: Speech, means: np.ndarray, utterances: Sequence[Utterance]) -> Iterator[Moments]:
    """The second moments depend on the alignment alone, so one pass serves every iteration."""

    def of_batch(batch: list[Utterance]) -> Moments:
        posteriors, start = [load_alignment(utterance, len(means)) for utterance in batch], 0
        for utterance, part in zip(batch, posteriors):
            part[:, 0] += start
            start += utterance.speech
        return moments(np.concatenate([speech.frames(u) for u in batch]), np.concatenate(posteriors), means, full=True)

    groups = list(batches(utterances, (u.speech for u in utterances), 64 * max(len(means), 256)))
    yield from progress.bar(cores.imap(of_batch, groups), "frame statistics", len(groups))


def _accumulate(extractor: Extractor, speech: Speech, utterances: Sequence[Utterance]) -> Iterator[TvStats]:
    # The copy holds the big tables, so they are gone before the M-step.
    batch, stats = Batch(dataclasses.replace(extractor), min(BATCH, len(utterances))), tv.empty_stats(extractor)

    def load(part: Sequence[Utterance], u: int) -> tuple[np.ndarray, np.ndarray]:
        return speech.frames(part[u]), load_alignment(part[u], len(extractor.weights))

    for block in progress.bar(cores.slices(len(utterances), BATCH), "extractor statistics"):
        tv.e_step(batch, partial(load, utterances[block]), block.stop - block.start, stats)
    yield stats
