"""Embeddings in numpy's files. They are never unpickled."""

import contextlib
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from svda.errors import InputError
from svda.io import dependencies, files
from svda.io.kaldi.codec import Writer

NPY, NPZ = b"\x93NUMPY", b"PK\3\4"  # how each starts


def read_npy(stream: IO[bytes], where: str) -> np.ndarray:
    """Read one array of numbers, as float32."""
    with _reporting(where):
        array = np.lib.format.read_array(stream, allow_pickle=False)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{where} holds {array.dtype} values, not numbers. Save only the embeddings.")
    with np.errstate(over="ignore"):
        return array.astype(np.float32, copy=False)


def as_vector(array: np.ndarray) -> np.ndarray:
    """Networks give an embedding as a batch of one: (1, D) or (1, 1, D). Any other array is returned as it is."""
    return array.reshape(-1) if array.ndim > 1 and array.size == array.shape[-1] > 0 else array


def npz_to_ark(path: str) -> str:
    """Copy the vectors of an .npz file, keyed by utterance, to a temporary Kaldi archive."""

    def vectors() -> Iterator[tuple[str, np.ndarray]]:
        with _reporting(path), zipfile.ZipFile(dependencies.watch(path)) as archive:
            for name in archive.namelist():
                key = name.removesuffix(".npy")
                with archive.open(name) as stream:
                    vector = as_vector(read_npy(stream, f"{path}: '{key}'"))
                if vector.ndim != 1 or not re.fullmatch(r"\S+", key, re.ASCII):
                    raise InputError(
                        f"{path}: '{key}' has the shape {vector.shape}. Save one vector under each utterance's id, "
                        "which holds no spaces, or save one matrix as embeddings.npy."
                    )
                yield key, vector

    return _write_ark(vectors())


def npy_to_ark(path: str, keys: Sequence[str], listing: str) -> str:
    """Copy the rows of an .npy file, one for each key, to a temporary Kaldi archive."""
    with open(dependencies.watch(path), "rb") as stream:
        rows = read_npy(stream, path)
    if rows.ndim < 2 or len(rows) != len(keys) or rows.size != len(keys) * rows.shape[-1]:
        raise InputError(
            f"{path} has the shape {rows.shape}, and {listing} has {len(keys)} utterances. "
            "Save one row for each, in that order."
        )
    return _write_ark(zip(keys, map(as_vector, rows)))


def _write_ark(vectors: Iterator[tuple[str, np.ndarray]]) -> str:
    with files.scratch_file() as stream:
        output = Writer(stream, binary=True)
        for key, vector in vectors:
            output.token(key)
            output.begin()
            output.array(vector)
    return stream.name


@contextlib.contextmanager
def _reporting(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, SyntaxError, EOFError, tokenize.TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(f"{where} holds pickled objects, which are never loaded. Save plain numbers.") from None
        raise InputError(f"{where} is not a whole numpy file ({error}). Save it again.") from None
