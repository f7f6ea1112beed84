"""Training the UBM: sample the frames once, grow a first model in memory, then run EM over the sample."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from svda import progress
from svda.errors import InputError
from svda.io.kaldi.features import Speech, Utterance
from svda.io.lineage import Lineage
from svda.jobs import Jobs, store
from svda.kernels import cores
from svda.maths import sizes, ubm
from svda.maths.frames import FrameOptions
from svda.maths.gmm import Gmm
from svda.maths.mfcc import MfccOptions
from svda.maths.moments import Moments
from svda.maths.schedule import share
from svda.maths.ubm import UbmOptions
from svda.stages.auto import chosen
from svda.stages.batches import batches, shuffled

log = logging.getLogger(__name__)

BLOCK = 1 << 15  # frames of the sample that a thread takes at a time
FEWEST = 10  # frames per Gaussian
ENOUGH = 3000  # utterances to sample from


def train_ubm(
    utterances: Sequence[Utterance], frames: FrameOptions, options: UbmOptions, jobs: Jobs
) -> tuple[Gmm, list[float]]:
    """Return the model, and the log-likelihood per frame before each pass over the sample."""
    width = utterances[0].load()[0].shape[1]
    speech = Speech(frames, width * (frames.delta_order + 1), f"'{utterances[0].key}'")
    columns = ubm.aligning_columns(options.align_ceps or 0, width, speech.size)
    gmm, history = _train(utterances, speech, columns, options, jobs)
    if len(columns) < speech.size:
        some = np.concatenate([speech.frames(u, slice(1000)) for u in shuffled(utterances)[:100]])
        gmm = gmm.widened(columns, ubm.one_gaussian(some, options))
    return gmm, history


def with_align_ceps(options: UbmOptions, lineage: Lineage, frames: int) -> UbmOptions:
    """Settle `auto`. Features without a record may not be cepstra, so all their columns align."""
    if options.align_ceps is not None or "num_ceps" not in lineage.facts:
        return options
    mfcc = MfccOptions(**{name: lineage.facts[name] for name in ("sample_frequency", "low_freq", "high_freq")})
    ceps = min(sizes.align_ceps(frames, mfcc.low_freq, mfcc.top), lineage.facts["num_ceps"])
    return replace(options, align_ceps=chosen("align_ceps", ceps, frames))


def _train(
    utterances: Sequence[Utterance], speech: Speech, columns: np.ndarray, options: UbmOptions, jobs: Jobs
) -> tuple[Gmm, list[float]]:
    size, total = len(columns), sum(u.speech for u in utterances)
    count = options.num_gauss or chosen("num_gauss", sizes.gaussians(total, size < speech.size), total)
    kind = chosen("covariance", sizes.covariance(total), total) if options.covariance == "auto" else options.covariance
    if total < FEWEST * count:
        raise InputError(
            f"--num-gauss={count} needs at least {FEWEST * count} frames of speech, "
            f"and there are {total}. Lower --num-gauss or add audio."
        )
    step, full = ubm.sampling_step(total, count, options), kind == "full"
    in_memory = max(options.num_frames, FEWEST * count)
    matrices = 8 * count * size * size * (8 + 2 * cores.count())
    jobs.need(12 * size * min(in_memory, total) + matrices, "Lower --num-gauss or --num-frames.")
    log.info("training on 1 in %d of %d frames of speech", step, total)
    if options.schedule == "growing":
        # A sparse sample comes from fewer utterances, so that the rest need not be read.
        skip = max(1, min(step // options.subsample, len(utterances) // ENOUGH))
        utterances, step = sorted(shuffled(utterances)[::skip]), -(-step // skip)
    blocks = jobs.once("sample", lambda: _save_sample(utterances, speech, columns, step, jobs))
    strides = ubm.sample_strides(sum(length for _, length in blocks), count, options)

    def start() -> tuple[Gmm, list[float]]:
        (gmm,) = jobs.map("start", partial(_first_model, blocks, in_memory, options), [count])
        return gmm, []

    def iteration(number: int, state: tuple[Gmm, list[float]]) -> tuple[Gmm, list[float]]:
        gmm, history = state
        stride = strides[number]
        task = partial(
            _accumulate, gmm, options, full and number >= options.num_iters_diag, slice(number % stride, None, stride)
        )
        # A share of one block would be too little work for the statistics that it makes.
        merged = [blocks[part] for part in cores.slices(len(blocks), stride)]
        stats = jobs.sum(f"iteration-{number}", task, merged, [sum(length for _, length in part) for part in merged])
        history = [*history, float(stats.log_likelihood / stats.counts.sum())]
        gmm, replaced = ubm.m_step(gmm, stats, options)
        note = f"; replaced {replaced} empty Gaussians" if replaced else ""
        log.info("iteration %d: log-likelihood %.4f per frame%s%s", number + 1, history[-1], share(stride), note)
        return gmm, history

    return jobs.iterate(iteration, start, len(strides))


def _save_sample(
    utterances: Sequence[Utterance], speech: Speech, columns: np.ndarray, step: int, jobs: Jobs
) -> list[tuple[str, int]]:
    """Write every step-th frame to files of about BLOCK frames, and return their paths and lengths."""
    groups = list(batches(utterances, (u.speech for u in utterances), BLOCK * step))
    items = [(str(jobs.folder / f"sample-{number}"), group) for number, group in enumerate(groups)]
    saved = jobs.map("sample", partial(_sample, speech, columns, step), items)
    return list(progress.bar(saved, "sampling frames", len(items)))


def _sample(
    speech: Speech, columns: np.ndarray, step: int, items: Sequence[tuple[str, list[Utterance]]]
) -> Iterator[tuple[str, int]]:
    def save(item: tuple[str, list[Utterance]]) -> tuple[str, int]:
        path, group = item
        frames = np.concatenate([speech.frames(u, slice(zlib.crc32(u.key.encode()) % step, None, step)) for u in group])
        store.save_all(Path(path), [frames.take(columns, axis=1)])
        return path, len(frames)

    return cores.imap(save, items)


def _load(path: str) -> np.ndarray:
    return next(store.load_all(Path(path)))


def _first_model(
    blocks: Sequence[tuple[str, int]], most: int, options: UbmOptions, counts: Sequence[int]
) -> Iterator[Gmm]:
    kept = min(1, most / sum(length for _, length in blocks))
    picked = [_load(path)[(np.arange(int(length * kept)) / kept).astype(int)] for path, length in blocks]
    yield _grow(np.concatenate(picked), counts[0], options)


def _grow(frames: np.ndarray, gaussians: int, options: UbmOptions) -> Gmm:
    gmm = ubm.one_gaussian(frames, options)
    for count, stride in progress.bar(ubm.growth_plan(len(frames), gaussians, options), "growing the first model"):
        part, gmm = frames[::stride], ubm.split(gmm, count)
        blocks = (np.ascontiguousarray(part[block]) for block in cores.slices(len(part), max(4096, 8 * count)))
        gmm, _ = ubm.m_step(gmm, cores.total(cores.imap(partial(ubm.e_step, gmm, options=options), blocks)), options)
    return gmm


def _accumulate(
    gmm: Gmm, options: UbmOptions, full: bool, taken: slice, merged: Sequence[Sequence[tuple[str, int]]]
) -> Iterator[Moments]:
    def of_blocks(blocks: Sequence[tuple[str, int]]) -> Moments:
        return ubm.e_step(gmm, np.concatenate([_load(path)[taken] for path, _ in blocks]), options, full)

    gmm.prepare()
    yield from progress.bar(cores.imap(of_blocks, merged), "UBM statistics", len(merged))
