"""Model files, in Kaldi's own formats."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from svda.errors import InputError
from svda.io import files
from svda.io.kaldi.codec import Reader, Writer
from svda.io.lineage import Lineage, read_notes
from svda.kernels.products import on_stack
from svda.maths.gmm import Gmm
from svda.maths.ivector import Extractor
from svda.maths.plda import Plda
from svda.maths.projection import project
from svda.options import Options, option


@dataclass(frozen=True)
class WriteOptions(Options):
    binary: bool = option(True, "Write the model in Kaldi's binary form, not as text")


@dataclass(frozen=True)
class TransformOptions(Options):
    transform: str = option("", "A transform.mat to apply to the vectors first")


def read_ubm(name: str, lineage: Lineage) -> Gmm:
    with _reading(name, lineage) as reader:
        full = reader.expect("<FullGMM>", "<DiagGMM>") == "<FullGMM>"
        if reader.expect("<GCONSTS>", "<WEIGHTS>") == "<GCONSTS>":
            reader.array(skip=True)
            reader.expect("<WEIGHTS>")
        weights = _array(reader, None)
        reader.expect("<MEANS_INVCOVARS>" if full else "<MEANS_INVVARS>")
        scaled = _array(reader, len(weights), None)
        reader.expect("<INV_COVARS>" if full else "<INV_VARS>")
        precisions = _precisions(reader, *scaled.shape) if full else _array(reader, *scaled.shape)
        reader.expect("</FullGMM>" if full else "</DiagGMM>")
        diagonals = np.diagonal(precisions, axis1=1, axis2=2) if full else precisions
        if weights.min() < 0 or abs(weights.sum() - 1) > 0.01 or diagonals.min() <= 0:
            reader.fail("has weights or variances that no mixture can have")
    lineage.add_model("UBM", scaled, name)
    weights = np.maximum(weights, 1e-30)
    if np.count_nonzero(precisions) == diagonals.size:
        return Gmm(weights, scaled / diagonals, 1 / diagonals)
    covariances = on_stack(np.linalg.inv, precisions)
    return Gmm(weights, np.einsum("cij,cj->ci", covariances, scaled), covariances)


def write_ubm(name: str, ubm: Gmm, lineage: Lineage, binary: bool = True, **notes: Any) -> None:
    precisions = np.linalg.inv(ubm.as_full().covariances)
    scaled = np.einsum("cij,cj->ci", precisions, ubm.means)
    constants = ubm.log_peaks(-np.linalg.slogdet(precisions)[1]) - (scaled * ubm.means).sum(axis=1) / 2
    with _writing(name, lineage, binary, notes) as writer:
        writer.token("<FullGMM>")
        for token, array in (("<GCONSTS>", constants), ("<WEIGHTS>", ubm.weights), ("<MEANS_INVCOVARS>", scaled)):
            writer.token(token)
            writer.array(array.astype(np.float32))
        writer.token("<INV_COVARS>")
        for precision in precisions:
            writer.array(precision.astype(np.float32), packed=True)
        writer.token("</FullGMM>")


def read_extractor(name: str, lineage: Lineage) -> Extractor:
    with _reading(name, lineage) as reader:
        reader.expect("<IvectorExtractor>")
        reader.expect("<w>")
        if reader.array().size:
            raise InputError(
                f"{name} was made with Kaldi's --use-weights=true, which is not supported. Set it to false."
            )
        reader.expect("<w_vec>")
        weights = _array(reader, None)
        reader.expect("<M>")
        count, first = reader.count(), _array(reader, None, None)
        if count != len(weights) or count * first.size > reader.size:
            reader.fail("is cut short, or gives a size larger than the file")
        loadings = np.empty((count, *first.shape), np.float32)
        for c in range(count):
            loadings[c] = _array(reader, *first.shape) if c else first
        reader.expect("<SigmaInv>")
        precisions = _precisions(reader, count, len(first))
        reader.expect("<IvectorOffset>")
        offset = reader.number()
        reader.expect("</IvectorExtractor>")
        if not abs(offset) < 1e9:
            reader.fail("has a damaged prior offset")
    lineage.add_model("extractor", loadings, name)
    return Extractor(weights, loadings, precisions, offset)


def write_extractor(name: str, extractor: Extractor, lineage: Lineage, binary: bool = True, **notes: Any) -> None:
    with _writing(name, lineage, binary, notes) as writer:
        writer.token("<IvectorExtractor> <w>")
        writer.array(np.empty((0, 0)))
        writer.token("<w_vec>")
        writer.array(extractor.weights.astype(np.float64))
        writer.token("<M>")
        writer.number(len(extractor.weights))
        for loadings in extractor.loadings:
            writer.array(loadings.astype(np.float64))
        writer.token("<SigmaInv>")
        for precision in extractor.precisions:
            writer.array(precision, packed=True)
        writer.token("<IvectorOffset>")
        writer.number(float(extractor.offset))
        writer.token("</IvectorExtractor>")


def read_transform(name: str, size: int, lineage: Lineage) -> np.ndarray | None:
    """Read the transform for vectors of `size` dimensions, if one is named."""
    if not name:
        return None
    with _reading(name, lineage) as reader:
        transform = _array(reader, None, None)
    if transform.shape[1] - size not in (0, 1):
        raise InputError(
            f"{name} and the vectors do not belong together: it has {transform.shape[1]} columns, and they have "
            f"{size} dimensions. Use the transform that was trained on such vectors."
        )
    lineage.add_model("transform", transform, name)
    return transform


def write_transform(name: str, transform: np.ndarray, lineage: Lineage, binary: bool = True, **notes: Any) -> None:
    with _writing(name, lineage, binary, notes) as writer:
        writer.array(transform)


def read_plda(name: str, lineage: Lineage) -> Plda:
    with _reading(name, lineage) as reader:
        reader.expect("<Plda>")
        mean = _array(reader, None)
        plda = Plda(mean, _array(reader, len(mean), len(mean)), _array(reader, len(mean)))
        reader.expect("</Plda>")
        if plda.psi.min() < 0:
            reader.fail("has a negative variance")
    return plda


def write_plda(name: str, plda: Plda, lineage: Lineage, binary: bool = True, **notes: Any) -> None:
    with _writing(name, lineage, binary, notes) as writer:
        writer.token("<Plda>")
        for array in (plda.mean, plda.transform, plda.psi):
            writer.array(array)
        writer.token("</Plda>")


def read_matrix(name: str) -> np.ndarray:
    with _reading(name, Lineage()) as reader:
        return _array(reader, None, None)


def with_mean(transform: np.ndarray | None, name: str, size: int) -> np.ndarray | None:
    """Return the transform that first subtracts Kaldi's mean.vec, if one is named."""
    if not name:
        return transform
    with _reading(name, Lineage()) as reader:
        mean = _array(reader, size)
    transform = np.eye(size) if transform is None else transform
    return np.column_stack((transform[:, :size], project(transform, -mean[None])[0]))


def read_calibration(name: str, systems: int) -> np.ndarray:
    """Read a Kaldi vector of one weight per system, and then the offset; or a matrix of such rows."""
    with _reading(name, Lineage()) as reader:
        calibration = np.atleast_1d(reader.array()).astype(np.float64)
        if not calibration.size or not np.isfinite(calibration).all():
            reader.fail("is not a calibration")
    if not 0 < systems == (trained := calibration.shape[-1] - 1):
        raise InputError(
            f"{name} was trained on {trained} systems, not {systems}. Give the same ones, then the output."
        )
    return calibration


def is_other_than_calibration(name: str) -> bool:
    """Guards a score file that stands last on a command line because the output was left out."""
    if not os.path.isfile(name):
        return False
    with open(name, "rb") as stream:
        return stream.read(2) not in (b"", b" [")


def write_calibration(name: str, calibration: np.ndarray, **notes: object) -> None:
    with files.create(name) as stream:
        Writer(stream, binary=False).array(calibration)
        Lineage().write(name, stream, **notes)


def read_back_end(plda_name: str, transform_name: str, size: int, lineage: Lineage) -> tuple[Plda, np.ndarray | None]:
    """Read a PLDA and its transform, for vectors of `size` dimensions."""
    plda = read_plda(plda_name, lineage)
    transform = read_transform(transform_name, size, lineage)
    dim, notes = size if transform is None else len(transform), read_notes(plda_name)
    if notes.get("vector_size") == size and notes["transformed"] != (transform is not None):
        how = "with a transform. Give the same" if notes["transformed"] else "without a transform. Leave out"
        raise InputError(f"{plda_name} and these vectors do not belong together: it was trained {how} --transform.")
    if dim != len(plda.mean):
        raise InputError(
            f"{plda_name} and {transform_name or 'the vectors'} do not belong together: they have {len(plda.mean)} "
            f"and {dim} dimensions. Give the --transform that the PLDA was trained with."
        )
    return plda, transform


@contextlib.contextmanager
def _reading(name: str, lineage: Lineage) -> Iterator[Reader]:
    path = files.seekable(name)
    with Reader(path, name) as reader:
        reader.begin()
        yield reader
    lineage.read(path)


@contextlib.contextmanager
def _writing(name: str, lineage: Lineage, binary: bool, notes: dict[str, Any]) -> Iterator[Writer]:
    with files.create(name) as stream:
        writer = Writer(stream, binary)
        writer.begin()
        yield writer
        lineage.write(name, stream, **notes)


def _array(reader: Reader, *shape: int | None) -> np.ndarray:
    """Read a finite float64 array of this shape, in which None is any size above zero."""
    array = reader.array()
    if shape == (1,):
        array = array.ravel()  # as text, a packed 1 x 1 matrix looks like any other
    if array.ndim != len(shape) or not array.size or any(n not in (None, m) for n, m in zip(shape, array.shape)):
        reader.fail(f"has an array of the unexpected shape {array.shape}")
    if not np.vdot(array, array) < 1e36:
        reader.fail("holds NaN, infinity or a value beyond 1e18")
    return array.astype(np.float64, copy=False)


def _precisions(reader: Reader, count: int, size: int) -> np.ndarray:
    if count * size * size > reader.size:
        reader.fail("is cut short, or gives a size larger than the file")
    rows, columns = np.tril_indices(size)
    places = np.empty((size, size), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    precisions = np.empty((count, size, size))
    for precision in precisions:
        precision[:] = _array(reader, len(rows))[places]
    try:
        on_stack(lambda part: np.linalg.cholesky(part)[:, 0, 0].copy(), precisions)
    except np.linalg.LinAlgError:
        reader.fail("has a covariance that is not positive definite")
    return precisions
