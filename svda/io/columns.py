"""Long text files with a few fields a line, handled a block at a time and without a Python object per line."""

import codecs
import contextlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.io import text
from svda.kernels.compiler import compiled

BLOCK = 1 << 22  # bytes
LONGEST_NUMBER = 64


class Extent(NamedTuple):
    """Whole lines of a file."""

    name: str  # as the user gave it
    path: str
    start: int
    stop: int

    def read(self) -> bytes:
        with open(self.path, "rb") as stream:
            stream.seek(self.start)
            return stream.read(self.stop - self.start)

    def where(self, place: int) -> str:
        """Return FILE:LINE for a place in this extent. Lines are counted only when a message needs them."""
        stop = self.start + place
        parts = (self._replace(start=start, stop=min(start + BLOCK, stop)) for start in range(0, stop, BLOCK))
        line = 1 + sum(part.read().count(b"\n") for part in parts)
        return f"{self.name}:{line}"


def extents(name: str, path: str, start: int) -> list[Extent]:
    found = []
    with open(path, "rb") as stream:
        size = stream.seek(0, 2)
        while start < size:
            stream.seek(start + BLOCK)
            ending = re.search(rb"[\r\n]", stream.read(1 << 16))
            if not ending and stream.tell() < size:
                raise InputError(f"{name} has a line of over 64 kB. Check that it is the right file.")
            stop = start + BLOCK + ending.end() if ending else size
            found.append(Extent(name, path, start, stop))
            start = stop
    return found


class Block:
    """The fields of an extent, which must have `width` on every line that is not blank."""

    def __init__(self, extent: Extent, width: int, form: str) -> None:
        self.extent, self.bytes = extent, extent.read().replace(codecs.BOM_UTF8, b"   ") + b"\n"
        self.data = np.frombuffer(self.bytes, np.uint8)
        self.edges, bad = _split(self.data, width)
        if bad >= 0:
            line = re.split(rb"[\r\n]", self.bytes[bad : bad + 200])[0]
            raise InputError(
                f"{extent.where(bad)}: '{text.decode(line, extent.where(bad))}' does not have the {width} fields "
                f"'{form}'. Correct the line; ids cannot hold spaces."
            )

    def __len__(self) -> int:
        return len(self.edges)

    def where(self, row: int) -> str:
        return self.extent.where(int(self.edges[row, 0, 0]))

    def words(self, column: int) -> tuple[np.ndarray, list[bytes]]:
        """Return the column's distinct words, and for each line the number of its word."""
        codes, firsts = _number_words(self.data, self.edges, column)
        return codes, [self.bytes[start:stop] for start, stop in self.edges[firsts, column].tolist()]

    def numbers(self, column: int) -> np.ndarray:
        numbers = _plain_decimals(self.data, self.edges, column)
        for row in np.flatnonzero(np.isnan(numbers)):
            word = self.bytes[slice(*self.edges[row, column])]
            with contextlib.suppress(ValueError):
                numbers[row] = float(word)
            if not np.isfinite(numbers[row]):
                shown = word[:LONGEST_NUMBER].decode(errors="replace")
                raise InputError(f"{self.where(int(row))}: the score '{shown}' is not a finite number. Correct it.")
        return numbers

    def with_scores(self, columns: Sequence[int], scores: np.ndarray) -> bytes:
        """Return lines that hold two of the columns and a score with six decimals."""
        if len(scores) and not np.abs(scores).max() < 1e12:
            raise InputError("some scores are beyond 1e12. Check that the vectors suit the model, or normalise them.")
        return _join(self.data, self.edges, columns[0], columns[1], np.rint(scores * 1e6).astype(np.int64)).tobytes()


@compiled
def _split(data: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """Return the (lines, width, 2) edges of the fields, and the start of the first bad line or -1."""
    edges = np.empty(len(data) + 2 * width + 2, np.uint32)
    count, checked, inside = np.uint64(0), np.uint64(0), False
    for place in range(len(data)):
        byte = data[place]
        edges[count] = place
        count += np.uint64((byte > 32) != inside)
        inside = byte > 32
        if (byte == 10 or byte == 13) and count != checked:
            if count - checked != 2 * width:
                return edges[:0].reshape(0, width, 2), int(edges[checked])
            checked = count
    return edges[:count].copy().reshape(-1, width, 2), -1


@compiled
def _number_words(data: np.ndarray, edges: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
    codes, firsts, count = np.empty(len(edges), np.int32), np.empty(len(edges), np.int32), 0
    mask = np.uint64((1 << int(np.log2(len(edges) + 1) + 2)) - 1)
    slots = np.zeros(mask + np.uint64(1), np.int32)
    for row in range(len(edges)):
        word, digest = data[edges[row, column, 0] : edges[row, column, 1]], np.uint64(0xCBF29CE484222325)
        for i in range(len(word)):
            digest = (digest ^ np.uint64(word[i])) * np.uint64(0x100000001B3)
        slot = (digest ^ (digest >> np.uint64(32))) & mask
        while slots[slot]:
            first = firsts[slots[slot] - 1]
            other, difference = data[edges[first, column, 0] : edges[first, column, 1]], 0
            if len(other) == len(word):
                for i in range(len(word)):
                    difference |= word[i] ^ other[i]
                if not difference:
                    break
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            firsts[count], count = row, count + 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return codes, firsts[:count]


@compiled
def _plain_decimals(data: np.ndarray, edges: np.ndarray, column: int) -> np.ndarray:
    """Parse numbers such as -1.25, of up to 15 digits, for which one division is exact. Give NaN for any other."""
    numbers = np.full(len(edges), np.nan)
    for row in range(len(edges)):
        word = data[edges[row, column, 0] : edges[row, column, 1]]
        negative, digits, points, value, scale = int(word[0] == 45), 0, 0, 0, 1
        for byte in word:
            if 48 <= byte <= 57:
                digits, value, scale = digits + 1, 10 * value + byte - 48, scale * (10 if points else 1)
            points += byte == 46
        if negative + digits + points == len(word) and 0 < digits <= 15 and points <= 1:
            numbers[row] = (-value if negative else value) / scale
    return numbers


@compiled
def _join(data: np.ndarray, edges: np.ndarray, first: int, second: int, millionths: np.ndarray) -> np.ndarray:
    out, end = np.empty(len(data) + 24 * len(edges), np.uint8), 0
    for row in range(len(edges)):
        for column in (first, second):
            word, target = data[edges[row, column, 0] : edges[row, column, 1]], out[end:]
            for i in range(len(word)):
                target[i] = word[i]
            target[len(word)] = 32
            end += len(word) + 1
        out[end] = 45
        end += millionths[row] < 0
        value, length = abs(millionths[row]), 8
        while value >= 10 ** (length - 1):
            length += 1
        for i in range(length):
            if i == 6:
                out[end + length - 1 - i] = 46
            else:
                out[end + length - 1 - i], value = 48 + value % 10, value // 10
        out[end + length] = 10
        end += length + 1
    return out[:end]
