"""Sliding a window over the speech in a recording, a stretch of it at a time. Windows pass over the pauses."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from svda import progress
from svda.io.audio import utterances
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import WHOLE, AudioOptions
from svda.kernels import cores
from svda.maths.mfcc import MfccOptions
from svda.maths.turns import PAUSE, Windows
from svda.stages.batches import batches

STRETCH = 60  # seconds of audio that a thread takes at a time
LONG = 600  # seconds of audio that get a progress bar
LENGTH, STEP = 1.44, 0.24  # seconds

# From the first frame of each window and their length, counted in frames of speech, to their vectors.
Embed = Callable[[np.ndarray, int], np.ndarray]
# From a stretch in blocks to its marks of speech, and a way to embed windows of that speech.
Analyse = Callable[[list[np.ndarray]], tuple[np.ndarray, Embed]]


def slide(
    sound: Sound, features: MfccOptions, audio: AudioOptions, analyse: Analyse, length: float, step: float
) -> Windows:
    signal = utterances.samples(sound, WHOLE, features, replace(audio, trim_zeros=False))  # which would shift the times
    rate, shift = features.sample_frequency, features.shift / features.sample_frequency
    size, hop = (max(1, round(seconds / shift)) for seconds in (length, step))

    def of_stretch(stretch: list[np.ndarray]) -> tuple[int, list[np.ndarray]]:
        speech, embed = analyse(stretch)
        if not (count := len(frames := np.flatnonzero(speech))):
            return sum(map(len, stretch)), []
        grid = np.arange(0, count, hop)
        vectors = embed(np.clip(grid + (hop - size) // 2, 0, max(count - size, 0)), min(size, count))
        # Each window speaks for the step in its middle. A step with a pause in it is two, as the speaker may change.
        first = np.union1d(grid, np.flatnonzero(np.diff(frames) * shift > PAUSE) + 1)
        spans = shift * np.column_stack((frames[first], frames[np.append(first[1:], count) - 1] + 1))
        return sum(map(len, stretch)), [vectors[first // hop].astype(np.float32), spans]

    if sound.frames > LONG * sound.samplerate:
        signal = iter(progress.bar(signal, "listening", math.ceil(sound.frames / utterances.BLOCK)))
    vectors, spans, start = [], [np.empty((0, 2))], 0
    for samples, found in cores.imap(of_stretch, stretches(signal, int(STRETCH * rate))):
        if found:
            vectors.append(found[0])
            spans.append(found[1] + start / rate)
        start += samples
    return Windows(np.vstack(vectors or [np.empty((0, 0))]), np.vstack(spans), length)


def stretches(signal: Iterator[np.ndarray], enough: int) -> Iterator[list[np.ndarray]]:
    blocks, measured = itertools.tee(signal)
    return batches(blocks, map(len, measured), enough)
