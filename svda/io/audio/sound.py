"""Opening one audio file, by its content.

libsndfile reads what it reads exactly: WAV and its kin, SPHERE, FLAC and a single Ogg stream. FFmpeg decodes all
the rest. Whatever cannot be read in place is first decoded to a temporary file, so every sound can seek.
"""

import contextlib
import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from svda.errors import InputError
from svda.io.audio import ffmpeg, headers
from svda.io.audio.headers import Header

_FOR_LIBSNDFILE = re.compile(rb"(RIF[FX]|RF64)....WAVE|riff|FORM....AIF|\.snd|dns\.|caff|fLaC|NIST_1A|OggS", re.DOTALL)
_FOR_FFMPEG = re.compile(rb"....ftyp|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75|ID3[\2-\4]|#!AMR|\xff[\xe2-\xfd]", re.DOTALL)
_UNCOMPRESSED = ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_COMPANDED = {"ulaw": "ULAW", "mu-law": "ULAW", "alaw": "ALAW"}


class Sound(soundfile.SoundFile):
    mix: list[int] | None = None  # the channels to average where none is chosen, once that is known

    def seekable(self) -> bool:
        # soundfile would otherwise seek after each read, which restarts lossy decoders and fails on streamed FLAC.
        return False


@contextlib.contextmanager
def open_sound(stream: IO[bytes]) -> Iterator[Sound]:
    """Open the audio in a file, a pipe or a buffer."""
    with skim_sound(stream, decode=True) as sound:
        assert isinstance(sound, Sound)
        yield sound


def is_audio(path: Path) -> bool:
    """Go by the content. A file that starts like audio counts even if it is damaged, so that its fault is reported."""
    if not path.is_file():
        return False
    with path.open("rb", buffering=0) as stream:
        head = stream.read(12)
        try:
            return bool(head and (_FOR_LIBSNDFILE.match(head) or ffmpeg.read_header(stream.fileno())))
        except InputError as error:
            return not isinstance(error, ffmpeg.NoSound) and bool(_FOR_FFMPEG.match(head))


def as_wav(samples: np.ndarray, rate: int, subtype: str = "PCM_16") -> io.BytesIO:
    coded = io.BytesIO()
    soundfile.write(coded, samples, rate, subtype, format="WAV")
    coded.seek(0)
    return coded


def write_wav(path: Path, samples: np.ndarray, rate: int) -> None:
    """Write 16-bit samples. Python does the writing, so that a full disk is reported as one."""
    path.write_bytes(as_wav(samples, rate).getbuffer())


@contextlib.contextmanager
def skim_sound(stream: IO[bytes], decode: bool = False) -> Iterator[Sound | Header]:
    """Like `open_sound`, but unless it is to `decode`, give only the header of audio that must be decoded whole."""
    with contextlib.ExitStack() as stack:
        if isinstance(stream, io.BytesIO) or not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            stream = stack.enter_context(_copy(stream))
        try:
            sound = _open(stream.fileno(), decode)
            yield stack.enter_context(sound) if isinstance(sound, Sound) else sound
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"the audio cannot be decoded ({error.error_string.strip('.')}). Copy it again, or remove it."
            ) from None


def _open(file: int, decode: bool) -> Sound | Header:
    if not (head := os.pread(file, 12, 0)):
        raise InputError("the audio is empty. Copy it again, or remove it.")
    if head.startswith(b"NIST_1A"):
        return _open_sphere(file, decode)
    links = headers.ogg_links(file) if head.startswith(b"OggS") else []
    wav = headers.read_wav(file) if head.startswith(b"RIFF") and head.endswith(b"WAVE") else None
    if _FOR_LIBSNDFILE.match(head) and len(links) <= 1 and (sound := _open_plain(file, wav)):
        return sound
    if not decode:
        return ffmpeg.read_header(file)
    with tempfile.TemporaryFile() as samples:
        return _raw(samples, ffmpeg.decode(file, links, samples), "FLOAT")


def _open_plain(file: int, wav: headers.Wav | None) -> Sound | None:
    """Return None for a codec that libsndfile lacks, or whose length it only guesses."""
    try:
        sound = _in_place(file)
    except soundfile.LibsndfileError:
        return None
    if sound.format in ("AIFF", "AU", "W64", "RF64", "CAF"):
        sizes = re.findall(r"(\d+) \(should be (\d+)\)", sound.extra_info)
        if any(int(actual) + 8 < int(stated) < headers.PLACEHOLDERS for stated, actual in sizes):
            headers.cut_short()
    header, goes_on = Header(sound.samplerate, sound.channels), wav and wav.goes_on
    if sound.subtype.startswith("MPEG") or (goes_on and sound.subtype not in _UNCOMPRESSED):
        return None
    if wav and goes_on:
        with sound, _rest(file, wav.start) as samples:
            return _raw(samples, header, sound.subtype)
    if soundfile.SoundFile.seekable(sound):
        return sound
    with sound, tempfile.TemporaryFile() as samples:  # GSM, G.721 and their like
        length = wav.frames if wav and 0 < sound.frames - wav.frames < 1024 else sound.frames
        samples.writelines(sound.read(min(1 << 20, length - done), "int16").data for done in range(0, length, 1 << 20))
        return _raw(samples, header, "PCM_16")


def _open_sphere(file: int, decode: bool) -> Sound | Header:
    header, start, coding = headers.read_sphere(file)
    if "shorten" in coding:
        return _unshorten(file, header, start) if decode else header
    try:
        return _in_place(file)
    except soundfile.LibsndfileError:
        if coding not in _COMPANDED:
            raise
    with _rest(file, start) as samples:  # libsndfile refuses single bytes that claim a byte order
        return _raw(samples, header, _COMPANDED[coding])


def _unshorten(file: int, header: Header, start: int) -> Sound:
    from desphere_native import shorten_to_pcm

    try:
        channels, _, pcm = shorten_to_pcm(os.pread(file, os.fstat(file).st_size, start))
    except ValueError as error:
        raise InputError(f"the shorten SPHERE file is damaged or cut short ({error}). Copy it again.") from None
    with _copy(io.BytesIO(pcm[: 2 * channels * min(header.frames, len(pcm))])) as samples:
        return _raw(samples, Header(header.samplerate, channels), "PCM_16")


def _in_place(file: int, **form: object) -> Sound:
    os.lseek(file, 0, os.SEEK_SET)
    return Sound(os.dup(file), **form)  # libsndfile closes its descriptor, even one that it fails to open


def _raw(samples: IO[bytes], header: Header, subtype: str) -> Sound:
    samples.flush()
    form = {"samplerate": header.samplerate, "channels": header.channels, "subtype": subtype, "endian": "LITTLE"}
    return _in_place(samples.fileno(), format="RAW", **form)


def _rest(file: int, start: int) -> IO[bytes]:
    with open(file, "rb", buffering=0, closefd=False) as stream:
        stream.seek(start)
        return _copy(stream)


def _copy(stream: IO[bytes]) -> IO[bytes]:
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy
