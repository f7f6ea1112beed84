"""Linear SVMs by libsvm. BLAS computes the kernel, and numpy fills libsvm's nodes; its own conversions are slow."""

import ctypes
import functools
from typing import Any

import numpy as np

from svda.errors import InputError

TOLERANCE = 1e-3  # libsvm's default stopping rule
BYTES_PER_KERNEL_ENTRY = 24  # a node, the float32 it came from, and libsvm's cache


@functools.cache
def _library() -> tuple[Any, Any]:
    try:
        from libsvm import svm
    except ImportError:
        raise InputError(
            "SVDA needs libsvm, which is not installed. Use --projection lda, or see docs/install.md."
        ) from None

    # A null pointer would bring back printing to stdout, and a Python callback would take the GIL for each pair.
    ignore_text = ctypes.cast(ctypes.CDLL(None).strlen, svm.PRINT_STRING_FUN)
    svm.libsvm.svm_set_print_string_function(ignore_text)
    return svm, ignore_text


def solve_pairs(vectors: np.ndarray, sizes: np.ndarray, cost: float) -> tuple[np.ndarray, np.ndarray]:
    """Train an SVM for each pair of classes, whose rows lie together in `vectors`.

    Returns y * alpha as (classes, N), where entry (c, n) is for row n in the SVM against class c and the earlier
    class of a pair is positive; and each pair's rho, in the order of `np.triu_indices`.
    """
    # libsvm is handed raw pointers, and checks nothing.
    if vectors.dtype != np.float32 or vectors.ndim != 2 or sizes.dtype.kind not in "iu":
        raise TypeError(f"solve_pairs needs float32 rows and integer sizes, not {vectors.dtype} and {sizes.dtype}")
    if len(sizes) < 2 or sizes.min() < 1 or sizes.sum() != len(vectors):
        raise ValueError("solve_pairs needs two or more classes, whose sizes add up to the number of rows")
    svm, _ = _library()
    count, classes = len(vectors), len(sizes)
    nodes = np.empty((count, count + 1), np.dtype([("index", np.intc), ("value", np.float64)], align=True))
    # With a precomputed kernel libsvm reads only values: each row's own number, then the row.
    nodes["value"][:, 0] = np.arange(1, count + 1)
    nodes["value"][:, 1:] = vectors @ vectors.T
    rows = nodes.ctypes.data + nodes.strides[0] * np.arange(count, dtype=np.uintp)
    own = np.repeat(np.arange(classes), sizes)
    labels = own.astype(np.float64)

    # The constructors are passed over: one converts the data, and the other turns printing back on.
    problem = svm.svm_problem.__new__(svm.svm_problem)
    problem.l = count
    problem.y = labels.ctypes.data_as(ctypes.POINTER(ctypes.c_double))
    problem.x = rows.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(svm.svm_node)))
    parameters = svm.svm_parameter.__new__(svm.svm_parameter)
    parameters.kernel_type, parameters.C, parameters.eps = svm.kernel_names.PRECOMPUTED, cost, TOLERANCE
    parameters.cache_size = 200
    model = svm.toPyModel(svm.libsvm.svm_train(problem, parameters))

    def array(pointer: Any, length: int) -> np.ndarray:
        return np.frombuffer(ctypes.string_at(pointer, length * ctypes.sizeof(pointer._type_)), pointer._type_)

    support = array(model.sv_indices, model.l) - 1
    coefficients = np.zeros((classes, count))
    for other in range(classes - 1):  # libsvm leaves out each row's own class
        coefficients[other + (other >= own[support]), support] = array(model.sv_coef[other], model.l)
    return coefficients, array(model.rho, classes * (classes - 1) // 2)
