"""The audio that a packed model takes: a file, standard input, or samples."""

import contextlib
import io
import os
from collections.abc import Iterator

import numpy as np
import soundfile

from svda.errors import InputError
from svda.io import files
from svda.io.audio.sound import Sound, open_sound

# A file, or samples and their rate. Samples are int16, or floats between -1 and 1.
Audio = str | os.PathLike[str] | tuple[np.ndarray, int]


def name_of(source: Audio) -> str:
    return "the samples" if isinstance(source, tuple) else "standard input" if source == "-" else os.fspath(source)


@contextlib.contextmanager
def opened(source: Audio) -> Iterator[Sound]:
    """Any fault met while the audio is open is reported with its name."""
    if not isinstance(source, str | os.PathLike | tuple):
        raise InputError(f"audio is a path or (samples, rate), not {type(source).__name__}. Give each recording so.")
    try:
        if isinstance(source, tuple):
            with Sound(_as_wav(np.asarray(source[0]), source[1])) as sound:
                yield sound
        else:
            is_piped = source == "-"
            with open(0 if is_piped else source, "rb", 0, closefd=not is_piped) as stream, open_sound(stream) as sound:
                yield sound
    except InputError as error:
        raise type(error)(f"{name_of(source)}: {error}") from None
    except OSError as error:
        raise InputError(files.explain(error)) from None


def _as_wav(samples: np.ndarray, rate: float) -> io.BytesIO:
    if samples.dtype != np.int16 and (samples.dtype.kind != "f" or np.abs(samples).max(initial=0) > 8):
        raise InputError("they must be int16, or floats between -1 and 1. Convert them.")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < samples.shape[1] <= 64) or rate < 1:
        raise InputError("they must be (time,) or (time, channels), with their rate in Hz. Transpose them.")
    coded = io.BytesIO()
    soundfile.write(coded, samples, round(rate), "PCM_16" if samples.dtype == np.int16 else "FLOAT", format="WAV")
    coded.seek(0)
    return coded
