"""Kaldi's coding of tokens, numbers, vectors and matrices, binary and text. The only importer of kaldiio.

Only these forms are read: an entry is never unpickled, and no size is trusted beyond the end of its file.
"""

import io
import math
import re
import struct
import sys
from collections.abc import Callable
from typing import IO, NamedTuple, NoReturn

import numpy as np

from svda.errors import InputError

_BLANKS = b" \t\r\n"
_LONGEST_TOKEN = 4096
_FLOATS: dict[bytes, np.dtype] = {b"F": np.dtype("<f4"), b"D": np.dtype("<f8")}
_PLAIN = re.compile(rb"([FD])(?:([VP]) \x04(....)|M \x04(....)\x04(....))", re.DOTALL)  # a type and its sizes


class Reader:
    def __init__(self, path: str, where: str) -> None:
        self.stream, self.where, self.binary = open(path, "rb"), where, False  # noqa: SIM115
        self.size = self.stream.seek(0, io.SEEK_END)
        self.stream.seek(0)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self.stream.close()

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"{self.where} {cause}. Check that it is the right file, or make it again.")

    def begin(self) -> None:
        """Start an object, which is binary if it says so."""
        self.binary = self.accept(b"\0B")
        if not self.binary:
            self.accept(b"\xef\xbb\xbf")

    def accept(self, expected: bytes) -> bool:
        found = self.stream.read(len(expected))
        if found != expected:
            self.stream.seek(-len(found), io.SEEK_CUR)
        return found == expected

    def word(self) -> bytes:
        """Read past blanks, a word and one blank. Empty at the end of the file."""
        start = self.stream.tell()
        while (ahead := self.stream.read(64)) and not (rest := ahead.lstrip(_BLANKS)):
            start += len(ahead)
        if not ahead:
            return b""
        start += len(ahead) - len(rest)
        word = rest.split(None, 1)[:1]
        if word in ([rest], []):
            word = (rest + self.stream.read(_LONGEST_TOKEN)).split(None, 1)[:1]
        if not word or len(word[0]) >= _LONGEST_TOKEN:
            self.fail("is not in Kaldi's format")
        self.stream.seek(min(start + len(word[0]) + 1, self.size))
        return word[0]

    def expect(self, *tokens: str) -> str:
        found = self.word().decode("ascii", "replace")
        if found not in tokens:
            self.fail(f"has {found[:20]!r} where {' or '.join(tokens)} should be" if found else "is cut short")
        return found

    def number(self) -> float:
        return float(self._binary_number("<d") if self.binary else self._floats(self.word())[0])

    def count(self) -> int:
        value = self._binary_number("<i") if self.binary else self._floats(self.word())[0]
        if not 0 <= value <= self.size:
            self.fail(f"is cut short, or gives a size ({value:.0f}) larger than the file")
        return int(value)

    def array(self, skip: bool = False) -> np.ndarray:
        """Read a vector, a matrix or a number. A packed matrix comes as the vector of its lower triangle's rows."""
        if not self.binary:
            return self._text_array(skip)
        head = self.stream.read(13)
        if plain := _PLAIN.match(head):
            self.stream.seek(plain.end() - len(head), io.SEEK_CUR)
            rows, kind = int.from_bytes(plain[3] or plain[4], "little"), _FLOATS[plain[1]]
            length = rows * (rows + 1) // 2 if plain[2] == b"P" else rows
            shape = (length,) if plain[2] else (rows, int.from_bytes(plain[5], "little"))
            data = self.take(math.prod(shape) * kind.itemsize, skip)
            return np.empty(0) if skip else np.ndarray(shape, kind, data)
        start, head = self.stream.seek(-len(head), io.SEEK_CUR), self.stream.read(3)
        if head[:1] in (b"\4", b"\x08"):
            self.stream.seek(start)
            return np.array(self._binary_number("<i" if head[0] == 4 else "<d"))
        if head.startswith(b"CM"):
            return self._compressed(start, head, skip)
        self.fail("is cut short" if self.size - start < 13 else "is not a Kaldi vector or matrix")

    def take(self, length: int, skip: bool = False) -> bytearray:
        if not 0 <= length <= self.size - self.stream.tell():
            self.fail("is cut short, or gives a size larger than the file")
        data = bytearray(0 if skip else length)
        if skip:
            self.stream.seek(length, io.SEEK_CUR)
        else:
            self.stream.readinto(data)
        return data

    def _binary_number(self, form: str) -> float:
        width = self.take(1)[0]
        if (width, form) not in ((4, "<i"), (8, "<d"), (4, "<d")):
            self.fail("has a damaged number")
        return struct.unpack("<f" if (width, form) == (4, "<d") else form, self.take(width))[0]

    def _compressed(self, start: int, head: bytes, skip: bool) -> np.ndarray:
        if head != b"CM " and head + self.take(1) not in (b"CM2 ", b"CM3 "):
            self.fail("is not a Kaldi vector or matrix")
        least, span, rows, columns = struct.unpack("<2f2i", self.take(16))
        if min(rows, columns) < 0:
            self.fail("gives a negative size")
        if head == b"CM2" and rows * columns and not skip:  # the form that compute-mfcc writes
            return Compressed(
                least, span, np.frombuffer(self.take(2 * rows * columns), "<u2").reshape(rows, -1)
            ).values()
        self.take(columns * {b"CM ": rows + 8, b"CM2": 2 * rows, b"CM3": rows}[head], skip=True)
        if skip or not rows * columns:
            self.accept(b"\0\0\0\0")  # Kaldi writes four bytes more for an empty matrix
            return np.empty((0, 0), np.float32)
        from kaldiio.matio import read_matrix_or_vector

        length = self.stream.tell() - start
        self.stream.seek(start)
        mark = b"" if sys.flags.optimize else b"\0B"  # kaldiio reads it inside an assertion, which `python -O` skips
        with np.errstate(all="ignore"):
            return read_matrix_or_vector(io.BytesIO(mark + self.take(length)))

    def _text_array(self, skip: bool) -> np.ndarray:
        while (line := self.stream.readline(1 << 24)).isspace():
            pass
        if line.startswith((b"PKL", b"NPY", b"AUDIO", b"RIFF")):
            self.fail("is a pickled, numpy or audio entry; an archive may hold only Kaldi's vectors and matrices")
        if not line.lstrip().startswith(b"["):
            numbers = self._floats(line)
            return numbers if len(numbers) > 1 else numbers[0]
        rows = [line.partition(b"[")[2]]
        while b"]" not in rows[-1]:
            rows.append(self.stream.readline())
            if not rows[-1] or b"[" in rows[-1]:
                self.fail("is cut short: a '[' has no ']'")
        rows[-1], _, after = rows[-1].partition(b"]")
        self.stream.seek(-len(after), io.SEEK_CUR)
        filled = [] if skip else [self._floats(row) for row in rows if row.strip()]
        if not filled:
            return np.empty(0)
        # Kaldi starts a matrix, but not a vector, on a new line.
        is_matrix = len(rows) > 1 and len({len(row) for row in filled}) == 1 and (len(filled) > 1 or rows[0].isspace())
        return np.array(filled) if is_matrix else np.concatenate(filled)

    def _floats(self, line: bytes) -> np.ndarray:
        try:
            numbers = np.array(list(map(float, line.split())))
        except ValueError:
            self.fail(f"has {line.strip()[:40].decode('ascii', 'replace')!r} where numbers should be")
        if not len(numbers):
            self.fail("is cut short")
        return numbers


class Compressed(NamedTuple):
    """A matrix in Kaldi's two-byte form."""

    least: float
    span: float
    steps: np.ndarray  # uint16, each 1/65535 of the span

    def values(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.float32(self.least) + np.float32(self.span / 65535) * self.steps


def compress(matrix: np.ndarray) -> Compressed:
    least, span = float(matrix.min()), float(np.ptp(matrix)) or 1.0
    return Compressed(least, span, np.rint((matrix - least) * (65535 / span)).astype("<u2"))


class Writer:
    def __init__(self, stream: IO[bytes], binary: bool, digest: Callable[[bytes], None] | None = None) -> None:
        self.stream, self.binary, self.written, self.digest = stream, binary, 0, digest

    def write(self, data: bytes) -> None:
        if self.digest:
            self.digest(data)
        self.written += self.stream.write(data)

    def begin(self) -> None:
        self.write(b"\0B" if self.binary else b"")

    def token(self, token: str) -> None:
        self.write(token.encode() + b" ")

    def number(self, value: float) -> None:
        form = "<Bi" if isinstance(value, int) else "<Bd"
        self.write(struct.pack(form, struct.calcsize(form) - 1, value) if self.binary else f"{value!r} ".encode())

    def array(self, array: np.ndarray | Compressed, packed: bool = False) -> None:
        """Write a float32 or float64 vector or matrix; a symmetric one may be packed."""
        if isinstance(array, Compressed):
            least, span, steps = array
            if self.binary:
                self.write(b"CM2 " + struct.pack("<2f2i", least, span, *steps.shape) + steps.tobytes())
                return
            array = array.values()
        if not array.size:
            array = array.reshape((0,) * array.ndim)  # the only empty matrix that Kaldi accepts
        if self.binary:
            form = "P" if packed else "V" if array.ndim == 1 else "M"
            self.token(("F" if array.dtype == np.float32 else "D") + form)
            for size in array.shape[:1] if packed else array.shape:
                self.number(size)
            self.write((array[np.tri(len(array), dtype=bool)] if packed else array).tobytes())
            return
        digits = "{:.9g}" if array.dtype == np.float32 else "{!r}"
        rows = [row[: i + 1] if packed else row for i, row in enumerate(np.atleast_2d(array).tolist())]
        body = "\n  ".join(" ".join(map(digits.format, row)) for row in rows)
        self.write((" [ " if array.ndim == 1 or not array.size else " [\n  ").encode() + body.encode() + b" ]\n")
