"""Opening one audio file, and catching the damage that libsndfile passes over in silence."""

import contextlib
import io
import os
import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NoReturn

import numpy as np
import soundfile

from svda.errors import InputError

UNKNOWN_LENGTH = 1 << 62  # libsndfile gives a count beyond this when the header has none
_PLACEHOLDERS = 0x7FFF0000  # SoX, ffmpeg and others write sizes from here up when they stream


class Sound(soundfile.SoundFile):
    def seekable(self) -> bool:
        # soundfile would otherwise seek after each read, which restarts lossy decoders and fails on streamed FLAC.
        return False


@contextlib.contextmanager
def open_sound(stream: IO[bytes]) -> Iterator[Sound]:
    """Open audio from a regular file that is open without buffering."""
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    head = stream.read(1024)
    with contextlib.ExitStack() as stack:
        source: int | IO[bytes] = stream.fileno()
        if head.startswith(b"RIFF") and (size_field := _check_wav(stream, size)):
            stream.seek(0)
            copy = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            shutil.copyfileobj(stream, copy)
            os.pwrite(copy.fileno(), b"\xff" * 4, size_field)
            stream, source = copy, copy.fileno()
        elif head.startswith(b"NIST_1A") and b"shorten" in head:
            source = _unshorten(stream)
        elif head.startswith(b"NIST_1A"):
            _check_sphere(head, size)
        elif head.startswith(b"OggS"):
            _check_ogg(stream, size)
        stream.seek(0)
        try:
            # libsndfile closes a descriptor that it fails to open, so it gets one of its own.
            sound = stack.enter_context(Sound(os.dup(source) if isinstance(source, int) else source))
            if sound.format in ("AIFF", "AU", "W64", "RF64", "CAF"):
                sizes = re.findall(r"(\d+) \(should be (\d+)\)", sound.extra_info)
                if any(int(actual) + 8 < int(stated) < _PLACEHOLDERS for stated, actual in sizes):
                    cut_short()
            yield sound
        except soundfile.LibsndfileError as error:
            cause = (
                "the audio is empty" if not size else f"the audio cannot be decoded ({error.error_string.strip('.')})"
            )
            raise InputError(f"{cause}. Convert it to WAV or FLAC, or remove it.") from None


def cut_short() -> NoReturn:
    raise InputError("the audio is shorter than its header says: the file is cut short. Copy it again, or remove it.")


def _check_wav(stream: IO[bytes], size: int) -> int | None:
    """Return the place of the data's size field if it is a streamed 0, which libsndfile would believe."""
    place = 12
    while place + 8 <= size:
        stream.seek(place)
        chunk = stream.read(12)
        name, length = struct.unpack_from("<4sI", chunk)
        if name == b"data":
            if size < place + 8 + length and length < _PLACEHOLDERS:
                cut_short()
            return place + 4 if not length and chunk[8:] not in (b"", b"LIST", b"id3 ") else None
        place += 8 + length + length % 2
    cut_short()


def _check_sphere(head: bytes, size: int) -> None:
    numbers = {name: int(value) for name, value in re.findall(rb"(\w+) -\w+ (\d+)\n", head)}
    length = numbers.get(b"sample_count", 0) * numbers.get(b"channel_count", 1) * numbers.get(b"sample_n_bytes", 1)
    if size < 1024 + length:
        cut_short()


def _check_ogg(stream: IO[bytes], size: int) -> None:
    """The last page must be whole, and marked as the end."""
    stream.seek(max(0, size - 66_000))
    tail = stream.read()
    for page in reversed([found.start() for found in re.finditer(b"OggS\0", tail)]):
        header = tail[page : page + 27]
        if len(header) == 27 and header[5] & 4:
            body = page + 27 + header[26]
            if body + sum(tail[page + 27 : body]) <= len(tail):
                return
    cut_short()


def _unshorten(stream: IO[bytes]) -> IO[bytes]:
    import desphere

    stream.seek(0)
    try:
        return io.BytesIO(desphere.transcode_bytes(stream.read()))
    except desphere.DesphereError as error:
        raise InputError(f"the shorten SPHERE file is damaged or cut short ({error}). Copy it again.") from None


def write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    """Write 16-bit samples. Python does the writing, so that a full disk is reported as one."""
    coded = io.BytesIO()
    soundfile.write(coded, samples, rate, format="WAV")
    path.write_bytes(coded.getbuffer())
