"""Damage inside a compressed file. FFmpeg passes over it and carries on, so the sound must account for the bytes."""

import math
import mmap
import re
from typing import Any, NoReturn

from svda.errors import InputError

SLACK = 0.25  # seconds by which a container's times may be off

_MAY_PAUSE = ("matroska", "flv")  # a recorder of calls writes nothing while nobody speaks
_NEVER_PAUSE = ("asf", "mpeg", "mpegts")
_FRAMING = 100  # bytes that a container may put between two packets
_LARGEST_MP3_FRAME = 2881  # bytes; a larger packet has swallowed something else
_TAGS = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})|APETAGEX....(....)", re.DOTALL)


class Account:
    """Follows a file's packets, in order."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._due = math.inf  # the time at which the sound so far ends
        self._start = self._end = 0  # of the packets, in the file
        self._skipped = False  # some bytes, since the last sound
        self._seconds, self._used = 0.0, 0

    def see(self, packet: Any) -> None:
        """Note a packet of any stream."""
        if packet.pos is not None and packet.size:
            self._skipped |= packet.pos > self._end + _FRAMING
            # The packets that share a block have its position.
            self._start, self._end = self._start if self._end else packet.pos, max(self._end, packet.pos) + packet.size

    def hear(self, packet: Any, seconds: float) -> float:
        """Note the sound in a packet, and return the seconds of the pause before it."""
        is_timed = packet.pts is not None and self._kind in _MAY_PAUSE + _NEVER_PAUSE
        time = packet.pts * float(packet.time_base) if is_timed else self._due
        pause = time - self._due if time > self._due + SLACK else 0.0
        if pause and (self._skipped or self._kind in _NEVER_PAUSE):
            _damaged(f"{pause:.1f} s are missing after {self._seconds:.1f} s")
        self._due, self._seconds, self._skipped = time + seconds, self._seconds + pause + seconds, False
        self._used += min(packet.size, _LARGEST_MP3_FRAME)
        return pause

    def close(self, file: int, states_length: bool) -> None:
        """Where no time tells of a loss, the bytes that gave no sound do."""
        if not self._seconds:
            return
        with mmap.mmap(file, 0, access=mmap.ACCESS_READ) as content:
            if self._kind == "mp3":
                used, unused = self._used, len(content) - self._start - self._used
            elif self._kind in _MAY_PAUSE and not states_length:
                used, unused = self._end - self._start, len(content) - self._end
            else:
                return
            per_second, allowed = used / self._seconds, max(1, self._seconds / 100)
            if unused > allowed * per_second:
                unused -= sum(map(_tag_size, _TAGS.findall(content, self._start)))
        if unused > allowed * per_second:
            _damaged(f"about {unused / per_second:.0f} s of it cannot be decoded")


def _tag_size(sizes: tuple[bytes, bytes]) -> int:
    id3, ape = sizes
    return sum(byte << 7 * place for place, byte in enumerate(id3[::-1])) + int.from_bytes(ape, "little")


def _damaged(loss: str) -> NoReturn:
    raise InputError(f"the audio is damaged: {loss}. Copy it again, or keep the rest with: ffmpeg -i FILE rest.wav")
