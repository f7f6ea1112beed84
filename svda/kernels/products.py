"""Large float32 matrix products, on all threads."""

from collections.abc import Callable

import numpy as np

from svda.kernels import blas, cores

SPARSE = 0.6  # with fewer nonzeros than this share, skipping the zeros beats BLAS
WIDE = 2048  # columns enough to pay for finding them


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    out = np.zeros((len(left), right.shape[1]), np.float32)
    add_product(out, left, right)
    return out


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Add left @ right to `out`, with each thread on its own part of it."""
    rows, columns = out.shape
    if columns >= WIDE and np.count_nonzero(left) < SPARSE * left.size:
        from svda.kernels import sparse

        sparse.add_product(out, left, right)
        return
    longer = max(rows, columns)
    parts = cores.slices(longer, -(-longer // (cores.count() * (4 if longer > 8192 else 1))))
    if rows > columns:
        cores.each(lambda i: blas.add_product(out[parts[i]], left[parts[i]], right), len(parts), step=1)
    else:
        cores.each(lambda i: blas.add_product(out[:, parts[i]], left, right[:, parts[i]]), len(parts), step=1)


def on_stack(function: Callable[[np.ndarray], np.ndarray], stack: np.ndarray) -> np.ndarray:
    """Apply one of numpy's functions for stacks of matrices, on all threads."""
    return np.concatenate(list(cores.imap(lambda part: function(stack[part]), cores.slices(len(stack), 64))))


def multiply_each(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left[c] @ right[c] for every c. One matrix on the right serves them all."""
    blas.require_float32(left, right)
    right = np.broadcast_to(right, (len(left), *right.shape[-2:]))
    out = np.empty((*left.shape[:2], right.shape[2]), np.float32)
    cores.each(lambda c: np.matmul(left[c], right[c], out=out[c]), len(left), step=32)
    return out
