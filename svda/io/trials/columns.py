"""Long text files with a few fields a line. pyarrow parses them a block at a time, so memory stays bounded."""

import codecs
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svda.errors import InputError
from svda.io import text

BLOCK = 1 << 22  # bytes

_TO_SPACES = bytes.maketrans(b"\t\f\v", b"   ")


class Extent(NamedTuple):
    """Whole lines of a file."""

    name: str  # as the user gave it
    path: str
    start: int
    stop: int

    def read(self) -> bytes:
        """Return the lines, with spaces as their only blanks."""
        with open(self.path, "rb") as stream:
            stream.seek(self.start)
            data = stream.read(self.stop - self.start)
        return (data if data.isascii() else data.replace(codecs.BOM_UTF8, b"   ")).translate(_TO_SPACES)

    def where(self, row: int) -> str:
        """Return FILE:LINE for a row of this extent. Lines are counted only when a message needs them."""
        before = (self._replace(start=at, stop=min(at + BLOCK, self.start)) for at in range(0, self.start, BLOCK))
        filled = [number for number, line in enumerate(self.read().splitlines(), start=1) if line.strip()]
        line = sum(part.read().count(b"\n") for part in before) + filled[row]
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
        self.extent, data = extent, extent.read()
        if fields := _parse(data, width):
            self.fields = fields
            return
        rows = [row for line in data.splitlines() if (row := line.split())]
        for number, row in enumerate(rows):
            if len(row) != width:
                line = text.decode(b" ".join(row), where := extent.where(number))[:200]
                raise InputError(
                    f"{where}: '{line}' does not have the {width} fields '{form}'. "
                    "Correct the line; ids cannot hold spaces."
                )
        self.fields = _parse(b"\n".join(map(b" ".join, rows)), width)

    def __len__(self) -> int:
        return len(self.fields[0])

    def word(self, row: int, column: int) -> str:
        return self.fields[column][int(row)].as_py().decode(errors="replace")

    def words(self, column: int) -> tuple[np.ndarray, list[bytes]]:
        """Return for each line the number of its word, and the column's distinct words."""
        coded = self.fields[column].dictionary_encode()
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    def numbers(self, column: int) -> np.ndarray:
        try:
            numbers = self.fields[column].cast("float64").to_numpy()
        except ValueError:
            numbers = np.array([_number(word) for word in self.fields[column].to_pylist()])
        if len(bad := np.flatnonzero(~np.isfinite(numbers))):
            shown = self.word(bad[0], column)[:64]
            remedy = "Write it with a decimal point" if "," in shown else "Correct it"
            raise InputError(f"{self.extent.where(bad[0])}: the score '{shown}' is not a finite number. {remedy}.")
        return numbers

    def with_scores(self, columns: Sequence[int], scores: np.ndarray) -> bytes:
        """Return lines that hold two of the columns and a score with six decimals."""
        import pyarrow as pa
        from pyarrow.compute import binary_join_element_wise as join

        if not len(scores):
            return b""
        if not np.abs(scores).max() < 1e12:
            raise InputError("some scores are beyond 1e12. Check that the vectors suit the model, or normalise them.")
        decimals = pa.array(np.rint(scores * 1e6).astype(np.int64)).view(pa.decimal64(18, 6))
        endings = join(decimals.cast("string").cast("binary"), b"\n", b"")
        lines = join(*(self.fields[column] for column in columns), endings, b" ")
        return lines.buffers()[2][: lines.total_values_length].to_pybytes()


def _parse(data: bytes, width: int) -> list[Any]:
    """Return the columns, or nothing unless every line is `width` fields with one space between them."""
    import pyarrow as pa
    from pyarrow import csv

    names, copy = list(map(str, range(width))), pa.BufferOutputStream()
    copy.write(data)  # pyarrow's own thread may free this, and could not free Python's bytes while Python exits
    copy.write(b"\n")
    try:
        table = csv.read_csv(
            copy.getvalue(),
            csv.ReadOptions(column_names=names, block_size=len(data) + 2, use_threads=False),
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.binary()), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return []
    fields = [column.combine_chunks() for column in table.columns]
    return [] if any(field.null_count for field in fields) else fields


def _number(word: bytes) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
