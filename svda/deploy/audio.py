"""The audio that a packed model takes: a file, standard input, or samples."""

import contextlib
import io
import itertools
import math
import numbers
import os
from collections.abc import Iterator

import numpy as np

from svda import fingerprints
from svda.deploy.voice import Source
from svda.errors import InputError
from svda.io import files
from svda.io.audio import utterances
from svda.io.audio.sound import Sound, as_wav, open_sound
from svda.io.audio.utterances import WHOLE, AudioOptions, Segment
from svda.maths.mfcc import MfccOptions

Samples = tuple[np.ndarray, int]  # int16, or floats between -1 and 1; and their rate
Audio = str | os.PathLike[str] | Samples
START = 60  # seconds
HIGHEST_RATE = 1_000_000  # Hz


def name_of(source: Audio) -> str:
    return "the samples" if isinstance(source, tuple) else "standard input" if source == "-" else os.fspath(source)


def source_of(audio: Audio, seconds: float, channel: int) -> Source:
    """Only a regular file can be read again for its digest."""
    if isinstance(audio, tuple) or audio == "-" or not os.path.isfile(audio):
        return Source(seconds=seconds)
    return Source(os.path.abspath(audio), fingerprints.by_content(os.fspath(audio)), seconds, channel)


@contextlib.contextmanager
def opened(source: Audio) -> Iterator[Sound]:
    """Any fault met while the audio is open is reported with its name."""
    if not isinstance(source, str | os.PathLike | tuple):
        raise InputError(f"audio is a path or (samples, rate), not {type(source).__name__}. Give each recording so.")
    try:
        if isinstance(source, tuple):
            with Sound(_as_wav(source)) as sound:
                yield sound
        else:
            is_piped = source == "-"
            with open(0 if is_piped else source, "rb", 0, closefd=not is_piped) as stream, open_sound(stream) as sound:
                yield sound
    except InputError as error:
        raise type(error)(f"{name_of(source)}: {error}") from None
    except OSError as error:
        raise InputError(files.explain(error)) from None


def start_of(sound: Sound, options: AudioOptions, segment: Segment = WHOLE) -> Samples:
    """Return about the first minute of one channel, at its own rate."""
    blocks = utterances.samples(sound, segment, MfccOptions(sample_frequency=sound.samplerate), options)
    start = itertools.islice(blocks, math.ceil(START * sound.samplerate / utterances.BLOCK))
    return np.concatenate([np.empty(0, np.float32), *start]) / 32768, sound.samplerate


def _as_wav(source: Samples) -> io.BytesIO:
    if len(source) != 2 or (np.isscalar(source[0]) and not np.isscalar(source[1])):
        raise InputError("they must come first, and their rate second. Give (samples, rate).")
    samples, rate = np.asarray(source[0]), source[1]
    if not isinstance(rate, numbers.Real) or not 1 <= float(rate) <= HIGHEST_RATE:
        raise InputError(f"their rate must be a number of Hz, such as 16000, and not {rate!r:.30}. Give it second.")
    if samples.dtype != np.int16 and (samples.dtype.kind != "f" or np.abs(samples).max(initial=0) > 8):
        raise InputError("they must be int16, or floats between -1 and 1. Convert them.")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < samples.shape[1] <= 64):
        raise InputError("they must be (time,) or (time, channels). Transpose them.")
    kind, subtype = ("int16", "PCM_16") if samples.dtype == np.int16 else ("float32", "FLOAT")
    return as_wav(samples.astype(kind, copy=False), round(rate), subtype)
