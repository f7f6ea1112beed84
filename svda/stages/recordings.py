"""From a list of recordings to tables of features. Each recording is decoded once, however many front ends hear it."""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.errors import InputError
from svda.io.audio import utterances
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import Segment
from svda.io.kaldi import tables
from svda.io.kaldi.codec import Compressed, compress
from svda.io.lineage import Lineage
from svda.jobs import Jobs
from svda.kernels import cores, forks
from svda.options import Options, option
from svda.stages.batches import batches
from svda.stages.features import FrontEnd, analyse

log = logging.getLogger(__name__)

# In bytes of 8 kHz audio:
BATCH = 1 << 21  # a thread's work at a time
LARGE = 1 << 27  # the most whose features are held at once

SHORT = 4  # utterances in a batch, from which they count as short


@dataclass(frozen=True)
class Cuts(Options):
    segments: str = option("", "A segments file: utterance, recording, start, end or -1, and optionally a channel")


@dataclass(frozen=True)
class StorageOptions(Options):
    compress: bool = option(False, "Store the features in Kaldi's two-byte form, at half the size")


class Request(NamedTuple):
    front_end: FrontEnd
    storage: StorageOptions
    feats: str
    vad: str  # or nothing, for no table


class Stored(NamedTuple):
    """An utterance's features, as small as they can travel from a job."""

    key: str
    mfcc: np.ndarray | Compressed
    speech: np.ndarray


def write_features(wav: str, cuts: Cuts, requests: Sequence[Request], jobs: Jobs) -> None:
    """The requests must agree in their audio options and their rate."""
    segments, count, silent = utterances.read_segments(wav, cuts.segments), 0, []
    recordings = by_recording(segments)
    jobs.keep_work_beside(requests[0].feats)
    reading = Reading(requests, permissive="p" in tables.specifier(wav)[0])
    computed = jobs.map("mfcc", reading, recordings, list(map(cost, recordings)))
    with contextlib.ExitStack() as stack:
        writers = [_writers(request, stack) for request in requests]
        for results in progress.bar(computed, "MFCC", len(segments)):
            count += 1
            for (key, mfcc, speech), (write_feats, write_vad) in zip(results, writers):
                write_feats(key, mfcc)
                if write_vad:
                    write_vad(key, speech.astype(np.float32))
            if not all(result.speech.any() for result in results):
                silent.append(results[0].key)
    log.info("computed the features of %d utterances", count)
    if silent:
        log.warning("warning: %d have no speech, or are shorter than a frame: %s", len(silent), " ".join(silent))


def _writers(request: Request, stack: contextlib.ExitStack) -> tuple[tables.Write, tables.Write | None]:
    (front_end, _, feats, vad), lineage = request, Lineage()
    lineage.add_options(front_end.mfcc, feats, without=["dither"])
    lineage.add("trim_zeros", front_end.audio.trim_zeros, feats)
    write_feats = stack.enter_context(tables.writer(feats, lineage))
    return write_feats, stack.enter_context(tables.writer(vad, Lineage.of(front_end.vad, vad))) if vad else None


@dataclass(frozen=True)
class Reading:
    requests: Sequence[Request]
    permissive: bool

    def __call__(self, recordings: Sequence[list[Segment]]) -> Iterator[list[Stored]]:
        """Yield the features of each recording's segments, in order, for each request.

        A thread takes whole recordings, except those that would keep the others waiting or fill the memory.
        """
        costs = list(map(cost, recordings))
        most = max(BATCH, min(sum(costs) / cores.count(), LARGE / len(self.requests)))
        for is_large, group in itertools.groupby(zip(recordings, costs), lambda r: len(r[0]) > 1 and r[1] > most):
            alike, sizes = zip(*group)
            if is_large:
                yield from itertools.chain.from_iterable(map(self._spread, alike))
            else:
                parts = list(batches(alike, sizes, BATCH))
                are_short = sum(map(len, alike)) >= SHORT * len(parts)
                # ONNX Runtime, which runs the detector's network, has threads that a copy of the process would lack.
                can_fork = not any(request.front_end.vad.speech_network for request in self.requests)
                for done in (forks if are_short and can_fork else cores).imap(self._of_recordings, parts):
                    yield from done

    def _of_recordings(self, recordings: list[list[Segment]]) -> list[list[Stored]]:
        found = []
        for segments in recordings:
            with self._permitting(), utterances.open_recording(segments[0].recording) as sound:
                found += [self._of_signal(segment.key, self._samples(sound, segment)) for segment in segments]
        return found

    def _spread(self, segments: list[Segment]) -> Iterator[list[Stored]]:
        """Read one recording on this thread, a little ahead of the threads that analyse its segments."""

        def of_batch(batch: list[tuple[str, list[np.ndarray]]]) -> list[list[Stored]]:
            return [self._of_signal(key, iter(blocks)) for key, blocks in batch]

        with self._permitting(), utterances.open_recording(segments[0].recording) as sound:
            signals = ((part.key, list(self._samples(sound, part))) for part in segments)
            for done in cores.imap(of_batch, batches(signals, (cost([part]) for part in segments), BATCH)):
                yield from done

    def _samples(self, sound: Sound, segment: Segment) -> Iterator[np.ndarray]:
        widest = max((request.front_end for request in self.requests), key=lambda front_end: front_end.mfcc.top)
        return utterances.samples(sound, segment, widest.mfcc, widest.audio)

    def _of_signal(self, key: str, signal: Iterator[np.ndarray]) -> list[Stored]:
        found = analyse([request.front_end for request in self.requests], key, signal)
        return [
            Stored(key, compress(mfcc) if request.storage.compress and len(mfcc) else mfcc, vad > 0)
            for request, (_, mfcc, vad) in zip(self.requests, found)
        ]

    @contextlib.contextmanager
    def _permitting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.permissive:
                raise
            tables.note_skipped(error)


def by_recording(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Group neighbours that share a recording, which is then opened, or its command run, once for them all."""
    return [list(run) for _, run in itertools.groupby(segments, key=lambda segment: segment.recording)]


def cost(segments: list[Segment]) -> float:
    """Estimate the work in bytes of audio, without opening it."""
    recording = segments[0].recording
    if all(segment.end > 0 for segment in segments):
        return 16_000 * sum(segment.end - segment.start + 1 for segment in segments)
    is_file = not recording.offset and os.path.isfile(recording.source)
    return len(segments) * (16_000 + (os.path.getsize(recording.source) if is_file else 1 << 19))
