"""From audio to MFCCs and VAD."""

import contextlib
import itertools
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.io import audio, tables
from svda.io.audio import AudioOptions, Segment
from svda.io.sound import Sound
from svda.kernels import cores
from svda.maths import detector
from svda.maths.detector import DetectorOptions
from svda.maths.mfcc import MfccOptions, compute_mfcc
from svda.options import Options, option
from svda.stages.batches import batches
from svda.stages.listening import FAINT_DITHER, find_speech

# In bytes of 8 kHz audio:
BATCH = 1 << 21  # a thread's work at a time
LARGE = 1 << 27  # the most whose features are held at once


@dataclass(frozen=True)
class Cuts(Options):
    segments: str = option("", "A segments file: utterance, recording, start, end or -1, and optionally a channel")


class Features(NamedTuple):
    key: str
    mfcc: np.ndarray
    vad: np.ndarray


@dataclass(frozen=True)
class FrontEnd:
    mfcc: MfccOptions
    vad: DetectorOptions
    audio: AudioOptions
    permissive: bool = False

    def __call__(self, recordings: Sequence[list[Segment]]) -> Iterator[Features]:
        """Yield the features of each recording's segments, in order.

        A thread takes whole recordings, except those that would keep the others waiting or fill the memory.
        """
        most = max(BATCH, min(sum(map(cost, recordings)) / cores.count(), LARGE))
        for is_large, group in itertools.groupby(recordings, lambda parts: len(parts) > 1 and cost(parts) > most):
            alike = list(group)
            if is_large:
                yield from itertools.chain.from_iterable(map(self._spread, alike))
            else:
                for done in cores.imap(self._of_recordings, batches(alike, map(cost, alike), BATCH)):
                    yield from done

    def _of_recordings(self, recordings: list[list[Segment]]) -> list[Features]:
        found = []
        for segments in recordings:
            with self._permitting(), audio.open_recording(segments[0].recording) as sound:
                found += [self.of_segment(sound, segment) for segment in segments]
        return found

    def _spread(self, segments: list[Segment]) -> Iterator[Features]:
        """Read one recording on this thread, a little ahead of the threads that analyse its segments."""

        def analyse(batch: list[tuple[str, list[np.ndarray]]]) -> list[Features]:
            return [self.of_signal(key, iter(blocks)) for key, blocks in batch]

        with self._permitting(), audio.open_recording(segments[0].recording) as sound:
            signals = ((part.key, list(audio.samples(sound, part, self.mfcc, self.audio))) for part in segments)
            for done in cores.imap(analyse, batches(signals, (cost([part]) for part in segments), BATCH)):
                yield from done

    @contextlib.contextmanager
    def _permitting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self.permissive:
                raise
            tables.note_skipped(error)

    def guarded(self) -> "FrontEnd":
        """Return this front end as packed models use it on unknown audio: with both tests for speech."""
        mfcc = replace(self.mfcc, dither=min(self.mfcc.dither, FAINT_DITHER))
        vad = self.vad
        if vad.detector == "energy":  # the model knows only the louder frames
            vad = replace(vad, detector="speech", speech_range=detector.FAINT, speech_margin=0)
        return replace(self, mfcc=mfcc, vad=replace(vad, speech_network=True))

    def of_sound(self, sound: Sound, channel: int = -1) -> Features:
        """Analyse a whole recording."""
        front_end = replace(self, audio=self.audio.for_sound(sound, channel))
        return front_end.of_segment(sound, audio.WHOLE)

    def of_segment(self, sound: Sound, segment: Segment) -> Features:
        return self.of_signal(segment.key, audio.samples(sound, segment, self.mfcc, self.audio))

    def of_signal(self, key: str, signal: Iterator[np.ndarray]) -> Features:
        # The seed comes from the sound, not its name, so a recording has the same features under any key.
        first = next(signal, np.empty(0, np.float32))
        seed, pieces = zlib.crc32(first[:8192].data) << 24, itertools.chain([first], signal)
        if self.vad.detector == "energy" or (detector.suits(self.mfcc) and not self.vad.speech_network):
            mfcc = compute_mfcc(pieces, self.mfcc, seed)
            return Features(key, mfcc, detector.decide(mfcc, self.mfcc, self.vad))
        whole = np.concatenate(list(pieces))
        mfcc = compute_mfcc([whole], self.mfcc, seed)
        return Features(key, mfcc, find_speech(whole, mfcc, self.mfcc, self.vad).astype(np.float32))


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
