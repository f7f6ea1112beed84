"""Decoding compressed audio, and the sound of videos, with FFmpeg's libraries."""

import contextlib
import errno
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np

from svda.errors import InputError
from svda.io.audio import headers, holes
from svda.io.audio.headers import Header

# Only these containers are opened. None is a playlist, so no file can make us read another, or the network.
_WITH_LENGTH = ("mov", "matroska", "asf", "avi", "flv", "flac", "wv", "ape", "tta", "caf", "aiff", "rm")
_WITHOUT_LENGTH = (
    "mp3",
    "aac",
    "loas",
    "amr",
    "ac3",
    "eac3",
    "mpeg",
    "mpegts",
    "ogg",
    "wav",
    "w64",
    "au",
    "voc",
    "ircam",
)
_SILENT = 0.003  # of full scale: a track that stays 50 dB under it


class NoSound(InputError):
    """A whole file of some other kind, such as a picture or a silent film."""


def read_header(file: int) -> Header:
    with _opened(file) as (_, track):
        return Header(track.codec_context.sample_rate, track.codec_context.layout.nb_channels)


def decode(file: int, links: Iterable[range], output: IO[bytes]) -> Header:
    """Write the sound as interleaved float32. Of an Ogg file, `links` are the recordings that it joins."""
    import av

    joined = [io.BytesIO(os.pread(file, len(link), link.start)) for link in links]
    frames = itertools.chain.from_iterable(map(_frames, joined)) if joined else _frames(file, _audible_track(file))
    rate, layout = 0, None
    # Joined files may change their rate or channels on the way; the first part's are kept.
    for _, run in itertools.groupby(frames, lambda pair: _form(pair[0])):
        first = next(run)
        rate, layout = rate or first[0].sample_rate, layout or first[0].layout
        converter = av.AudioResampler("flt", layout, rate)
        for frame, pause in itertools.chain([first], run, [(None, 0.0)]):
            if pause:  # which then reads as zeros, and takes no room on the disk
                output.seek(4 * round(pause * rate) * layout.nb_channels, os.SEEK_CUR)
            for converted in converter.resample(frame):
                output.write(memoryview(converted.planes[0])[: 4 * converted.samples * layout.nb_channels])
    if not layout:
        raise InputError("the audio cannot be decoded: it holds no samples. Copy it again, or remove it.")
    return Header(rate, layout.nb_channels)


def _form(frame: Any) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


@contextlib.contextmanager
def _opened(source: int | IO[bytes]) -> Iterator[tuple[Any, Any]]:
    import av

    # The stream has no name, so its content alone decides the format.
    stream = open(source, "rb", closefd=False) if isinstance(source, int) else source  # noqa: SIM115
    stream.seek(0)
    allowed = {"format_whitelist": ",".join(_WITH_LENGTH + _WITHOUT_LENGTH), "protocol_whitelist": "none"}
    # The releases for older machines fail on tags that are not UTF-8 unless told not to. Later ones lack the option.
    lenient: Any = {"metadata_errors": "replace"} if hasattr(av.container.Container, "metadata_errors") else {}
    try:
        with av.open(stream, "r", container_options=allowed, **lenient) as container:
            track = container.streams.best("audio")
            if track is None or track.codec_context is None:
                raise NoSound("the file has no sound that can be decoded. Remove it.")
            if isinstance(source, int):
                headers.check_size(source, container.format.name)
            yield container, track
    except (av.FFmpegError, OSError) as error:
        if not isinstance(error, av.FFmpegError) and error.errno != errno.EINVAL:  # a seek to a damaged offset
            raise
        raise InputError(
            "the audio cannot be decoded: it is damaged, cut short, or in no known format. Copy it again, or remove it."
        ) from None


def _audible_track(file: int) -> int | None:
    """Return the file's main track, or if that is silent the first that is not, as in a recording of the screen."""
    with _opened(file) as (container, main):
        tracks = [main.index, *(t.index for t in container.streams.audio if t is not main and t.codec_context)]
    audible = (track for track in tracks if any(_is_audible(frame) for frame, _ in _frames(file, track)))
    return next(audible, None) if len(tracks) > 1 else None


def _is_audible(frame: Any) -> bool:
    samples = frame.to_ndarray()
    return np.abs(samples).max() > _SILENT * (np.iinfo(samples.dtype).max if samples.dtype.kind == "i" else 1)


def _frames(source: int | IO[bytes], track: int | None = None) -> Iterator[tuple[Any, float]]:
    """Yield the frames of a track, by default the main one, each with the seconds of the pause before it."""
    import av

    with _opened(source) as (container, main):
        kind, index = container.format.name.partition(",")[0], main.index if track is None else track
        account, end = holes.Account(kind), 0.0
        for packet in container.demux():  # the picture too, as the stated length may be its
            account.see(packet)
            if packet.pts is not None:
                end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream.index != index:
                continue
            if packet.is_corrupt and kind in _WITH_LENGTH:
                headers.cut_short()
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if kind == "mp3":  # the tags of joined files lie among the frames
                    continue
                raise
            if frames:
                pause = account.hear(packet, sum(frame.samples / frame.sample_rate for frame in frames))
                yield from zip(frames, itertools.chain([pause], itertools.repeat(0.0)))
        if kind in _WITH_LENGTH and (container.duration or 0) / av.time_base > end + holes.SLACK:
            headers.cut_short()
        if isinstance(source, int):
            account.close(source, states_length=bool(container.duration))
