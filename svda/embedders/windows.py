"""Sliding a window over the speech in a recording, a stretch of it at a time. Windows pass over the pauses."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.io.audio import utterances
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import WHOLE
from svda.kernels import cores
from svda.maths.bandwidth import TELEPHONE
from svda.maths.turns import PAUSE, Windows
from svda.stages.batches import batches
from svda.stages.detection import listen
from svda.stages.features import FrontEnd

STRETCH = 60  # seconds of audio that a thread takes at a time
LONG = 600  # seconds of audio that get a progress bar
LENGTH, STEP = 1.44, 0.24  # seconds


class Stretch(NamedTuple):
    blocks: list[np.ndarray]
    mfcc: np.ndarray
    speech: np.ndarray  # 1 for each frame of speech, and 0 for the others


# Gives the vectors of a stretch's windows, from their starts and their size, both counted in frames of speech.
Embed = Callable[[Stretch, np.ndarray, int], np.ndarray]


def slide(sound: Sound, front_end: FrontEnd, embed: Embed, length: float, step: float) -> Windows:
    features, audio = front_end.mfcc, replace(front_end.audio, trim_zeros=False)  # trimming would shift the times
    signal = utterances.samples(sound, WHOLE, replace(features, high_freq=min(features.top, TELEPHONE)), audio)
    rate, shift = features.sample_frequency, features.shift / features.sample_frequency
    size, hop = (max(1, round(seconds / shift)) for seconds in (length, step))

    def of_stretch(blocks: list[np.ndarray]) -> tuple[int, list[np.ndarray]]:
        samples = np.concatenate(blocks)
        stretch = Stretch(blocks, *listen(samples, 0, features, front_end.vad, strict=True))
        if not (count := len(frames := np.flatnonzero(stretch.speech))):
            return len(samples), []
        grid = np.arange(0, count, hop)
        vectors = embed(stretch, np.clip(grid + (hop - size) // 2, 0, max(count - size, 0)), min(size, count))
        # Each window speaks for the step in its middle. A step with a pause in it is two, as the speaker may change.
        first = np.union1d(grid, np.flatnonzero(np.diff(frames) * shift > PAUSE) + 1)
        spans = shift * np.column_stack((frames[first], frames[np.append(first[1:], count) - 1] + 1))
        return len(samples), [vectors[first // hop].astype(np.float32), spans]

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
