"""Kaldi tables of vectors and matrices. A table is first indexed, so that any thread or job can load any entry."""

import contextlib
import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svda import fingerprints
from svda.errors import InputError
from svda.io import dependencies, files, text
from svda.io.kaldi import arrays
from svda.io.kaldi.codec import Compressed, Reader, Writer
from svda.io.kaldi.commands import watch_command
from svda.io.lineage import Lineage

log = logging.getLogger(__name__)

_MODES = {"ark", "scp", "t", "b", "s", "ns", "cs", "ncs", "o", "no", "p", "np", "f", "nf", "bg"}
_PLACE = re.compile(r"^(.*?)(?::(\d+))?(?:\[(\d+:\d+|:)(?:,(\d+:\d+|:))?\])?$")

Write = Callable[[str, np.ndarray | Compressed], None]


class Entry(NamedTuple):
    key: str
    path: str
    offset: int
    where: str  # the table, the line and the key, to start a message
    ranges: tuple[str, ...] = ()

    def __str__(self) -> str:
        """The entry as the value of an scp line."""
        return f"{self.path}:{self.offset}" + (f"[{','.join(self.ranges)}]" if self.ranges else "")


def specifier(spec: str) -> tuple[set[str], str]:
    """Split `ark,t:name` into its modes and its name."""
    head, _, name = spec.partition(":")
    if not name and spec.endswith(".npz"):
        return {"ark"}, spec
    modes = set(head.split(","))
    if not name or not modes <= _MODES or not modes & {"ark", "scp"}:
        kind = "scp" if spec.endswith(".scp") else "ark"
        raise InputError(f"'{spec}' is not a table specifier. Write, for example, {kind}:{name or spec}")
    return modes, name


def index(spec: str, lineage: Lineage | None = None, report: text.Report = text.stop) -> dict[str, Entry]:
    modes, name = specifier(spec)
    entries = _index_scp(name, report) if "scp" in modes else index_ark(name, _skip_array, permissive="p" in modes)
    if {"p", "scp"} <= modes:
        entries = {key: entry for key, entry in entries.items() if _readable(entry)}
    if not entries:
        report(f"{name} has no entries. Check the step that made it.")
    is_one_file = "scp" not in modes and os.path.isfile(name)  # whose entries may be in a temporary copy
    for path in [os.path.abspath(name)] if is_one_file else dict.fromkeys(entry.path for entry in entries.values()):
        if path.endswith("|"):
            watch_command(path)
        elif dependencies.exists(path) and lineage:
            lineage.read(path)
    return entries


def load(entry: Entry, ndim: int) -> np.ndarray:
    """Load a finite number, vector or matrix, for an `ndim` of 0, 1 or 2."""
    with _open(entry) as reader:
        return _read(reader, entry, ndim)


def load_all(entries: Iterable[Entry], ndim: int) -> Iterator[np.ndarray]:
    for _, run in itertools.groupby(entries, key=lambda entry: entry.path):
        first = next(run)
        with _open(first) as reader:
            yield from (_read(reader, entry, ndim) for entry in itertools.chain([first], run))


@contextlib.contextmanager
def writer(spec: str, lineage: Lineage) -> Iterator[Write]:
    modes, ark = specifier(spec)
    scp = ""
    if "scp" in modes:
        # A folder's name may hold a comma too.
        both = re.fullmatch(r"(.*?\.ark),(.+)", ark) or re.fullmatch(r"(.+?),(.+)", ark)
        if not re.match(r"[^:]*ark[^:]*scp", spec) or not both or not files.is_file_name(both[1]):
            raise InputError(f"cannot write to '{spec}'. Use ark:FILE, ark,t:FILE or ark,scp:FILE.ark,FILE.scp")
        ark, scp = both.groups()
    with files.transaction(), files.create(ark) as stream, contextlib.ExitStack() as stack:
        listing = stack.enter_context(files.create(scp)) if scp else None
        digest, full_path = fingerprints.Digest(), os.path.abspath(ark)
        output = Writer(stream, "t" not in modes, digest.update)

        def write(key: str, array: np.ndarray | Compressed) -> None:
            output.token(key)
            if listing:
                listing.write(f"{key} {full_path}:{output.written}\n".encode())
            output.begin()
            output.array(array)

        yield write
        lineage.write(ark, stream)
        dependencies.digests[full_path] = digest.hexdigest()


def writer_if_named(spec: str, lineage: Lineage) -> contextlib.AbstractContextManager[Write]:
    return writer(spec, lineage) if spec else contextlib.nullcontext(lambda key, array: None)


def index_rows(npy: str, keys: Sequence[str], listing: str) -> dict[str, Entry]:
    """Index a numpy matrix that has a row for each of the keys in `listing`."""
    return index_ark(npy, _skip_array, path=arrays.npy_to_ark(npy, keys, listing))


def index_ark(
    name: str, skip_value: Callable[[Reader], object], permissive: bool = False, path: str = ""
) -> dict[str, Entry]:
    """Index an archive, or an .npz file of vectors. A permissive reader keeps what comes before any damage."""
    path, entries = path or os.path.abspath(files.seekable(name)), dict[str, Entry]()
    with Reader(path, name) as reader:
        if reader.accept(arrays.NPZ):
            return index_ark(name, skip_value, path=arrays.npz_to_ark(path))
        if reader.accept(arrays.NPY):
            raise InputError(f"{name} is one array, without ids. Give an .npz file, with a vector under each id.")
        try:
            while word := reader.word().removeprefix(b"\xef\xbb\xbf"):
                key = text.decode(word, f"{name}: the key of entry {len(entries) + 1}")
                reader.where = f"{name}: entry {len(entries) + 1}: '{key}'"
                entry = Entry(key, path, reader.stream.tell(), reader.where)
                skip_value(reader)
                if entries.setdefault(key, entry) is not entry:
                    break
        except InputError as error:
            if not permissive:
                raise
            log.warning("warning: stopped reading, as the specifier's 'p' asks: %s", error)
            return entries
    if word:
        raise InputError(f"{reader.where} is a duplicate key. Keep one.")
    return entries


def note_skipped(error: InputError) -> None:
    log.warning("warning: skipped, as the specifier's 'p' asks: %s", error)


def _skip_array(reader: Reader) -> None:
    reader.begin()
    reader.array(skip=True)


def _index_scp(name: str, report: text.Report) -> dict[str, Entry]:
    entries, located = {}, {}
    for key, row in text.read_table(name, report).items():
        path, offset, *ranges = _PLACE.findall(row.value)[0]
        if path not in located:
            located[path] = path if path.endswith("|") else text.locate(path, name)
        entries[key] = Entry(key, located[path], int(offset or 0), row.where, tuple(filter(None, ranges)))
    return entries


def _open(entry: Entry) -> Reader:
    try:
        if not entry.path.endswith("|"):
            return Reader(entry.path, entry.where)
        path = files.seekable(entry.path)
        reader = Reader(path, entry.where)
        os.unlink(path)
        return reader
    except (OSError, InputError) as error:
        raise InputError(f"{entry.where}: {files.explain(error) if isinstance(error, OSError) else error}") from None


def _read(reader: Reader, entry: Entry, ndim: int) -> np.ndarray:
    reader.where = entry.where
    array = _array_at(reader, entry.offset)
    if ndim == 1:
        array = arrays.as_vector(array)
    if not reader.binary and (not array.size or (ndim, array.shape) == (0, (1,))):
        array = array.reshape((0,) * ndim if ndim or array.size else 0)
    if array.ndim != ndim:
        kinds = ("number", "vector", "matrix")
        found = kinds[array.ndim] if array.ndim < 3 else "tensor"
        raise InputError(
            f"{entry.where} is a {found}, not a {kinds[ndim]}: its shape is {array.shape}. "
            "Check the table, and the order of the arguments."
        )
    if ndim == 2 and len(array) and not array.size:
        raise InputError(f"{entry.where} has {len(array)} rows but no columns. Make it again, or remove it.")
    for axis, span in enumerate(entry.ranges):
        if span != ":":
            first, last = map(int, span.split(":"))
            # Kaldi lets rows overshoot by two, as segment times are rounded.
            if axis >= ndim or first > last or not first < array.shape[axis] > last - (0 if axis else 3):
                raise InputError(
                    f"{entry.where} asks for [{span}] of an entry of shape {array.shape}. Correct the range."
                )
            array = array[(slice(None),) * axis + (slice(first, last + 1),)]
    if not 0 <= np.vdot(array, array) < 1e36:  # beyond this, float32 sums of squares overflow
        raise InputError(f"{entry.where} holds NaN, infinity or a value beyond 1e18. Make it again, or remove it.")
    return array


def _array_at(reader: Reader, offset: int) -> np.ndarray:
    reader.stream.seek(min(offset, reader.size))
    if not offset:  # the entry is a whole file
        head = reader.stream.read(4096)
        reader.stream.seek(0)
        if head.startswith(arrays.NPY):
            return arrays.read_npy(reader.stream, reader.where)
        if head.startswith((arrays.NPZ, b"\x80")):
            raise InputError(f"{reader.where} names a zipped or pickled file. Save the array with numpy.save.")
        if key := re.match(rb"[^\s\0[]+ (?=\0B| *\[)", head):
            raise InputError(
                f"{reader.where} names a whole archive, and lacks the offset of its entry. "
                f"Write FILE:OFFSET; the first entry's offset is {key.end()}."
            )
    reader.begin()
    return reader.array()


def _readable(entry: Entry) -> bool:
    try:
        with _open(entry) as reader:
            _array_at(reader, entry.offset)
    except InputError as error:
        note_skipped(error)
        return False
    return True
