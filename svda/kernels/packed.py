"""Stacks of symmetric float32 matrices, on all threads. Each is packed: its upper triangle's rows lie end to end."""

import numpy as np

from svda.kernels import blas, cores
from svda.kernels.compiler import compiled


def length(size: int) -> int:
    return size * (size + 1) // 2


def gram_into(out: np.ndarray, rows: np.ndarray) -> None:
    """Set one packed matrix to rows' @ rows."""
    _check(out[None], rows[:1])
    _pack(blas.gram(rows), out)


def solve(matrices: np.ndarray, rows: np.ndarray, ridge: float | np.ndarray) -> np.ndarray:
    """Return rows[n] @ inv(ridge[n] I + matrices[n]) for every n, where rows[n] is a vector or a matrix."""
    size = _check(matrices, rows)
    solutions, ridges = rows.copy(), np.broadcast_to(ridge, len(rows)).astype(float)

    def solve_one(n: int) -> None:
        matrix = _unpack(matrices[n], size, ridges[n])
        blas.factor(matrix)
        blas.solve(matrix, solutions[n].reshape(-1, size))

    cores.each(solve_one, len(rows))
    return solutions


def solve_and_invert(matrices: np.ndarray, vectors: np.ndarray, ridge: float) -> tuple[np.ndarray, float]:
    """Solve likewise, and replace each matrix by that inverse. Also returns the sum of the log determinants."""
    size = _check(matrices, vectors)
    solutions, pivots = vectors.copy(), np.empty_like(vectors)

    def solve_one(n: int) -> None:
        matrix = _unpack(matrices[n], size, ridge)
        blas.factor(matrix)
        pivots[n] = matrix.diagonal()
        blas.solve(matrix, solutions[n : n + 1])
        blas.invert(matrix)
        _pack(matrix, matrices[n])

    cores.each(solve_one, len(vectors))
    return solutions, 2 * float(np.log(pivots, dtype=np.float64).sum())


def add_outer_products(matrices: np.ndarray, vectors: np.ndarray) -> None:
    _check(matrices, vectors)
    cores.each(lambda n: _add_outer_product(matrices[n], vectors[n]), len(vectors), step=64)


def _check(matrices: np.ndarray, rows: np.ndarray) -> int:
    """Return the matrices' size."""
    blas.require_float32(matrices, rows)
    if matrices.shape != (len(rows), length(rows.shape[-1])):
        raise ValueError(f"packed matrices of shape {matrices.shape} do not fit rows of shape {rows.shape}")
    return rows.shape[-1]


@compiled
def _unpack(packed: np.ndarray, size: int, ridge: float) -> np.ndarray:
    """Return the matrix plus ridge * I. The lower triangle is left unset."""
    matrix, start = np.empty((size, size), np.float32), 0
    for i in range(size):
        source, target = packed[start:], matrix[i, i:]
        for j in range(size - i):
            target[j] = source[j]
        target[0] += ridge
        start += size - i
    return matrix


@compiled
def _pack(matrix: np.ndarray, packed: np.ndarray) -> None:
    size, start = len(matrix), 0
    for i in range(size):
        source, target = matrix[i, i:], packed[start:]
        for j in range(size - i):
            target[j] = source[j]
        start += size - i


@compiled
def _add_outer_product(packed: np.ndarray, vector: np.ndarray) -> None:
    size, start = len(vector), 0
    for i in range(size):
        target, rest, scale = packed[start:], vector[i:], vector[i]
        for j in range(size - i):
            target[j] += scale * rest[j]
        start += size - i
