"""Single float32 BLAS and LAPACK calls, in place and without the GIL, which scipy's wrappers hold.

A symmetric or triangular matrix lives in its upper triangle.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np


def require_float32(*arrays: np.ndarray) -> None:
    """Code that is given bare addresses would read any other type as nonsense."""
    for array in arrays:
        if array.dtype != np.float32:
            raise TypeError(f"expected float32, not {array.dtype}")


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Add left @ right to `out`. Only `left` may be a transposed view."""
    if out.shape != (len(left), right.shape[1]) or left.shape[1] != len(right):
        raise ValueError(f"{left.shape} times {right.shape} does not give {out.shape}")
    form, stored = (b"N", left) if _has_whole_rows(left) else (b"T", left.T)
    shape = (*out.shape[::-1], len(right))
    _call("blas", "sgemm", b"N", form, *shape, 1.0, *_matrix(right), *_matrix(stored), 1.0, *_matrix(out))


def gram(rows: np.ndarray) -> np.ndarray:
    """Return rows' @ rows."""
    size = rows.shape[1]
    out = np.empty((size, size), np.float32)
    _call("blas", "ssyrk", b"L", b"N", size, len(rows), 1.0, *_matrix(rows), 0.0, *_matrix(out))
    return out


def factor(matrix: np.ndarray) -> None:
    """Replace a positive definite matrix by its Cholesky factor."""
    _lapack("spotrf", len(matrix), *_matrix(matrix))


def solve(factored: np.ndarray, rows: np.ndarray) -> None:
    """Multiply each row by the inverse of the factored matrix."""
    if rows.shape[1] != len(factored):
        raise ValueError(f"rows of {rows.shape[1]} values do not fit a matrix of size {len(factored)}")
    _lapack("spotrs", len(factored), len(rows), *_matrix(factored), *_matrix(rows))


def invert(factored: np.ndarray) -> None:
    """Replace a Cholesky factor by the inverse of the matrix that it came from."""
    _invert_triangle(factored)
    _lapack("slauum", len(factored), *_matrix(factored))


def _invert_triangle(triangle: np.ndarray) -> None:
    """Invert the two diagonal blocks, then mend the corner by products: OpenBLAS's own routine is half as fast."""
    size, cut = len(triangle), len(triangle) // 2
    if size <= 128:
        _lapack("strtri", b"N", size, *_matrix(triangle))
        return
    corner = _matrix(triangle[:cut, cut:])
    for side, sign, block in ((b"R", 1.0, triangle[:cut, :cut]), (b"L", -1.0, triangle[cut:, cut:])):
        _invert_triangle(block)
        _call("blas", "strmm", side, b"L", b"N", b"N", size - cut, cut, sign, *_matrix(block), *corner)


def _has_whole_rows(matrix: np.ndarray) -> bool:
    return matrix.shape[1] == 1 or matrix.strides[1] == matrix.itemsize


def _matrix(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    """Return a matrix as BLAS takes it: with the distance between its rows."""
    require_float32(matrix)
    if not _has_whole_rows(matrix):
        raise TypeError("expected a matrix whose rows are contiguous")
    return matrix, max(matrix.strides[0] // matrix.itemsize, matrix.shape[1])


def _lapack(name: str, *arguments: Any) -> None:
    status = np.zeros(1, np.intc)
    _call("lapack", name, b"L", *arguments, status)  # Fortran's lower triangle is our upper one
    if status[0]:
        raise np.linalg.LinAlgError(f"{name} met a matrix that is not positive definite")


def _call(library: str, name: str, *arguments: Any) -> None:
    _routine(library, name, len(arguments))(*map(_pointer, arguments))


def _pointer(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, bytes):
        return value
    return ctypes.byref(ctypes.c_int(value) if isinstance(value, int) else ctypes.c_float(value))


@functools.cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
