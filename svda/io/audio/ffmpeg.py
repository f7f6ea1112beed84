"""Decoding compressed audio, and the sound of videos, with FFmpeg's libraries. The only importer of PyAV."""

import contextlib
import errno
import io
import itertools
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

from svda.errors import InputError
from svda.io.audio import headers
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
_SLACK = 0.25  # seconds by which a stated length may pass the last packet


class NoSound(InputError):
    """A whole file of some other kind, such as a picture or a silent film."""


def read_header(file: int) -> Header:
    with _opened(file) as (_, track):
        return Header(track.codec_context.sample_rate, track.codec_context.layout.nb_channels)


def decode(file: int, links: Iterable[range], output: IO[bytes]) -> Header:
    """Write the sound as interleaved float32. Of an Ogg file, `links` are the recordings that it joins."""
    import av

    joined = [io.BytesIO(os.pread(file, len(link), link.start)) for link in links]
    frames = itertools.chain.from_iterable(map(_frames, joined)) if joined else _frames(file)
    rate, layout = 0, None
    # Joined files may change their rate or channels on the way; the first part's are kept.
    for _, run in itertools.groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
        first = next(run)
        rate, layout = rate or first.sample_rate, layout or first.layout
        converter = av.AudioResampler("flt", layout, rate)
        for frame in itertools.chain([first], run, [None]):
            for converted in converter.resample(frame):
                output.write(memoryview(converted.planes[0])[: 4 * converted.samples * layout.nb_channels])
    if not layout:
        raise InputError("the audio cannot be decoded: it holds no samples. Copy it again, or remove it.")
    return Header(rate, layout.nb_channels)


@contextlib.contextmanager
def _opened(source: int | IO[bytes]) -> Iterator[tuple[Any, Any]]:
    import av

    # The stream has no name, so its content alone decides the format.
    stream = open(source, "rb", closefd=False) if isinstance(source, int) else source  # noqa: SIM115
    stream.seek(0)
    allowed = {"format_whitelist": ",".join(_WITH_LENGTH + _WITHOUT_LENGTH), "protocol_whitelist": "none"}
    try:
        with av.open(stream, "r", container_options=allowed) as container:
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


def _frames(source: int | IO[bytes]) -> Iterator[Any]:
    import av

    with _opened(source) as (container, track):
        kind, end, decoded, skipped = container.format.name.partition(",")[0], 0.0, 0, 0
        for packet in container.demux():  # the picture too, as the stated length may be its
            if packet.pts is not None:
                end = max(end, (packet.pts + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream.index != track.index:
                continue
            if packet.is_corrupt and kind in _WITH_LENGTH:
                headers.cut_short()
            try:
                yield from packet.decode()
                decoded += 1
            except av.InvalidDataError:
                # The tags of joined MP3 files lie among the frames.
                skipped += 1
                if kind != "mp3" or skipped > 2 + decoded // 50:
                    raise
        if kind in _WITH_LENGTH and (container.duration or 0) / av.time_base > end + _SLACK:
            headers.cut_short()
