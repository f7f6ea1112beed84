"""What audio files say about their own length. Decoders pass over a file that is cut short, so it is caught here."""

import logging
import os
import re
import struct
from typing import NamedTuple, NoReturn

from svda.errors import InputError

log = logging.getLogger(__name__)

UNKNOWN_LENGTH = 1 << 62  # libsndfile gives a count beyond this when the header has none
PLACEHOLDERS = 0x7FFF0000  # SoX, ffmpeg and others write sizes from here up when they stream

_MP3_SIZE = re.compile(rb"(?:Xing|Info)\0\0\0[\3\7\x0b\x0f]....(....)|VBRI......(....)", re.DOTALL)
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class Header(NamedTuple):
    samplerate: int
    channels: int
    frames: int = UNKNOWN_LENGTH


class Wav(NamedTuple):
    start: int  # of the samples
    goes_on: bool  # past the size in its header, which was written before the end was known
    frames: int  # as a compressed file states them, without the padding of its last block


class Sphere(NamedTuple):
    header: Header
    start: int
    coding: str


def cut_short() -> NoReturn:
    raise InputError("the audio is shorter than its header says: the file is cut short. Copy it again, or remove it.")


def read_wav(file: int) -> Wav:
    size, place, frames = os.fstat(file).st_size, 12, UNKNOWN_LENGTH
    has_no_size = os.pread(file, 4, 4) in (bytes(4), b"\xff" * 4)
    while place + 8 <= size:
        name, length, first_number = struct.unpack("<4sII", os.pread(file, 12, place).ljust(12))
        place += 8
        if name == b"fact":
            frames = first_number
        elif name == b"data":
            streamed = has_no_size or not 0 < length < PLACEHOLDERS  # Kaldi reads these to the end of the file
            if size < place + length and not streamed:
                cut_short()
            following = os.pread(file, 4, place + length + length % 2)
            return Wav(place, streamed and following not in (b"", b"LIST", b"id3 "), frames)
        place += length + length % 2
    cut_short()


def read_sphere(file: int) -> Sphere:
    try:
        start = int(os.pread(file, 16, 0).split()[1])
        head = os.pread(file, min(start, 1 << 16), 0).decode("latin-1").partition("end_head")[0]
        fields = dict(re.findall(r"^(\w+) +-\w+ +(\S+)", head, re.MULTILINE))
        rate, channels = round(float(fields["sample_rate"])), int(fields.get("channel_count", 1))
        stated, width = int(fields.get("sample_count", 0)), int(fields.get("sample_n_bytes", 1))
        if min(rate, channels, width) < 1:
            raise ValueError
    except (ValueError, LookupError, OverflowError, OSError):
        raise InputError("the SPHERE header is damaged or cut short. Copy the file again, or remove it.") from None
    coding = fields.get("sample_coding", "pcm")
    if "shorten" in coding:  # the stream marks its own end
        if (mark := os.pread(file, 5, start)).startswith(b"ajkg") and mark[4:] in (b"\0", b"\1"):
            raise InputError(
                f"the audio is packed with version {mark[4]} of shorten, and only version 2 can be read. "
                "List it in wav.scp as: sph2pipe -f wav -p FILE |"
            )
        return Sphere(Header(rate, channels, stated or UNKNOWN_LENGTH), start, coding)
    frames, spare_bytes = divmod(os.fstat(file).st_size - start, channels * width)
    # sph2pipe believes the file's size. So do we, where the count is a little too large or is not of frames at all.
    if stated > frames and stated not in (frames * channels, frames * channels * width) and stated < 999_999_999:
        if spare_bytes or stated - frames > min(stated // 5, max(rate, stated // 100)):
            cut_short()
        log.warning("warning: a SPHERE header counts %d samples, and its file holds %d", stated, frames)
    return Sphere(Header(rate, channels, frames), start, coding)


def ogg_links(file: int) -> list[range]:
    """Return the bytes of each recording that was joined into an Ogg file. Every stream in them must have its end."""
    size, place, start, links, playing = os.fstat(file).st_size, 0, 0, [], set()
    while len(page := os.pread(file, 282, place)) > 27 and page.startswith(b"OggS"):
        flags, serial, parts = page[5], page[14:18], page[26]
        place += 27 + parts + sum(page[27 : 27 + parts])
        if flags & 2:
            playing.add(serial)
        elif serial not in playing:
            cut_short()
        if flags & 4:
            playing.discard(serial)
            if not playing:
                links.append(range(start, place))
                start = place
        if not playing and place < size:  # taggers leave their own bytes between streams and after them
            start = place = place + max(0, os.pread(file, 1 << 16, place).find(b"OggS"))
    if playing or not links or place > size:
        cut_short()
    return links


def check_size(file: int, container: str) -> None:
    """WMA files, and most MP3 files, state their size in bytes. FFmpeg only guesses their length if it is wrong."""
    head, stated = os.pread(file, 1 << 16, 0), 0
    if container == "asf" and (found := re.search(re.escape(_ASF_PROPERTIES) + rb".{24}(.{8})", head, re.DOTALL)):
        stated = int.from_bytes(found[1], "little")
    elif container == "mp3":
        tag = 10 + sum(byte << 7 * i for i, byte in enumerate(head[9:5:-1])) if head.startswith(b"ID3") else 0
        if found := _MP3_SIZE.search(os.pread(file, 64, tag)):
            stated = int.from_bytes(found[1] or found[2], "big") - 128  # some encoders count a final tag too
    if stated > os.fstat(file).st_size:
        cut_short()
