"""From a list of recordings to tables of features. Each recording is decoded once, however many segments it has."""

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
from svda.stages.features import FrontEnd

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


class Stored(NamedTuple):
    """An utterance's features, as small as they can travel from a job."""

    key: str
    mfcc: np.ndarray | Compressed
    speech: np.ndarray


def write_features(wav: str, cuts: Cuts, reading: "Reading", feats: str, vad: str, jobs: Jobs) -> None:
    segments, count, silent = utterances.read_segments(wav, cuts.segments), 0, []
    recordings, front_end, lineage = by_recording(segments), reading.front_end, Lineage()
    lineage.add_options(front_end.mfcc, feats, without=["dither"])
    lineage.add("trim_zeros", front_end.audio.trim_zeros, feats)
    of_vad = Lineage.of(front_end.vad, vad)
    jobs.keep_work_beside(feats)
    computed = jobs.map("mfcc", reading, recordings, list(map(cost, recordings)))
    with tables.writer(feats, lineage) as write_feats, tables.writer_if_named(vad, of_vad) as write_vad:
        for key, mfcc, speech in progress.bar(computed, "MFCC", len(segments)):
            count += 1
            write_feats(key, mfcc)
            write_vad(key, speech.astype(np.float32))
            if not speech.any():
                silent.append(key)
    log.info("computed the features of %d utterances", count)
    if silent:
        log.warning("warning: %d have no speech, or are shorter than a frame: %s", len(silent), " ".join(silent))


@dataclass(frozen=True)
class Reading:
    front_end: FrontEnd
    storage: StorageOptions
    permissive: bool

    def __call__(self, recordings: Sequence[list[Segment]]) -> Iterator[Stored]:
        """Yield the features of each recording's segments, in order.

        A thread takes whole recordings, except those that would keep the others waiting or fill the memory.
        """
        costs = list(map(cost, recordings))
        most = max(BATCH, min(sum(costs) / cores.count(), LARGE))
        for is_large, group in itertools.groupby(zip(recordings, costs), lambda r: len(r[0]) > 1 and r[1] > most):
            alike, sizes = zip(*group)
            if is_large:
                yield from itertools.chain.from_iterable(map(self._spread, alike))
            else:
                parts = list(batches(alike, sizes, BATCH))
                are_short = sum(map(len, alike)) >= SHORT * len(parts)
                # ONNX Runtime, which runs the detector's network, has threads that a copy of the process would lack.
                can_fork = not self.front_end.vad.speech_network
                for done in (forks if are_short and can_fork else cores).imap(self._of_recordings, parts):
                    yield from done

    def _of_recordings(self, recordings: list[list[Segment]]) -> list[Stored]:
        found = []
        for segments in recordings:
            with self._permitting(), utterances.open_recording(segments[0].recording) as sound:
                found += [self._of_signal(segment.key, self._samples(sound, segment)) for segment in segments]
        return found

    def _spread(self, segments: list[Segment]) -> Iterator[Stored]:
        """Read one recording on this thread, a little ahead of the threads that analyse its segments."""

        def of_batch(batch: list[tuple[str, list[np.ndarray]]]) -> list[Stored]:
            return [self._of_signal(key, iter(blocks)) for key, blocks in batch]

        with self._permitting(), utterances.open_recording(segments[0].recording) as sound:
            signals = ((part.key, list(self._samples(sound, part))) for part in segments)
            for done in cores.imap(of_batch, batches(signals, (cost([part]) for part in segments), BATCH)):
                yield from done

    def _samples(self, sound: Sound, segment: Segment) -> Iterator[np.ndarray]:
        return utterances.samples(sound, segment, self.front_end.mfcc, self.front_end.audio)

    def _of_signal(self, key: str, signal: Iterator[np.ndarray]) -> Stored:
        mfcc, vad = self.front_end.of_signal(signal)
        return Stored(key, compress(mfcc) if self.storage.compress and len(mfcc) else mfcc, vad > 0)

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
