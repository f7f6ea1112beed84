"""The float32 BLAS and LAPACK calls of the extractor, in place and without the GIL, which scipy's wrappers hold.

A symmetric matrix lives in its upper triangle; packed, that triangle's rows lie end to end.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from svda.kernels import cores
from svda.kernels.compiler import compiled


@functools.cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _call(library: str, name: str, *arguments: Any) -> None:
    def pointer(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data
        if isinstance(value, bytes):
            return value
        return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_float(value))

    _routine(library, name, len(arguments))(*map(pointer, arguments))


def _lapack(name: str, *arguments: Any) -> None:
    status = np.zeros(1, np.intc)
    _call("lapack", name, b"L", *arguments, status)  # Fortran's lower triangle is our upper one
    if status[0]:
        raise np.linalg.LinAlgError(f"{name} met a matrix that is not positive definite")


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray, keep: float = 1.0) -> None:
    """Set out = keep * out + left @ right, with each thread on its own part of `out`. Rows must be contiguous."""

    def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
        flipped = left.strides[1] != 4
        operands = (right, right.strides[0] // 4, left, max(left.strides[flipped] // 4, left.shape[not flipped]))
        shape = (*out.shape[::-1], len(right))
        _call("blas", "sgemm", b"N", b"T" if flipped else b"N", *shape, 1.0, *operands, keep, out, out.strides[0] // 4)

    if not len(right):
        return
    rows, columns = out.shape
    longer = max(rows, columns)
    parts = cores.slices(longer, -(-longer // (cores.count() * (4 if longer > 8192 else 1))))
    if rows > columns:
        cores.each(lambda i: multiply(out[parts[i]], left[parts[i]], right), len(parts), step=1)
    else:
        cores.each(lambda i: multiply(out[:, parts[i]], left, right[:, parts[i]]), len(parts), step=1)


def factor(matrix: np.ndarray) -> None:
    """Replace a positive definite matrix by its Cholesky factor."""
    _lapack("spotrf", len(matrix), matrix, len(matrix))


def solve(factored: np.ndarray, rows: np.ndarray) -> None:
    """Multiply each row by the inverse of the factored matrix."""
    size = len(factored)
    _lapack("spotrs", size, rows.size // size, factored, size, rows, size)


def invert(factored: np.ndarray) -> None:
    """Replace a Cholesky factor by the inverse of the matrix that it came from."""
    _invert_triangle(factored, len(factored))
    _lapack("slauum", len(factored), factored, len(factored))


def _invert_triangle(block: np.ndarray, stride: int) -> None:
    """Invert by halves, which leaves most of the work to products: OpenBLAS's own routine is half as fast."""
    size, half = len(block), len(block) // 2
    if size <= 128:
        _lapack("strtri", b"N", size, block, stride)
        return
    for side, sign, part in ((b"R", 1.0, block[:half, :half]), (b"L", -1.0, block[half:, half:])):
        _invert_triangle(part, stride)
        _call(
            "blas", "strmm", side, b"L", b"N", b"N", size - half, half, sign, part, stride, block[:half, half:], stride
        )


@compiled
def unpack(packed: np.ndarray, size: int, ridge: float) -> np.ndarray:
    """Return the packed matrix plus ridge * I. The lower triangle is left unset."""
    matrix, start = np.empty((size, size), np.float32), 0
    for i in range(size):
        source, target = packed[start:], matrix[i, i:]
        for j in range(size - i):
            target[j] = source[j]
        target[0] += ridge
        start += size - i
    return matrix


@compiled
def pack(matrix: np.ndarray, vector: np.ndarray, packed: np.ndarray) -> None:
    """Pack matrix + outer(vector, vector)."""
    size, start = len(matrix), 0
    for i in range(size):
        source, target, rest, scale = matrix[i, i:], packed[start:], vector[i:], vector[i]
        for j in range(size - i):
            target[j] = source[j] + scale * rest[j]
        start += size - i
