"""Dot products of listed pairs of rows, without copying the rows."""

import numpy as np
from numpy.typing import NDArray

from svda.kernels.compiler import compiled


@compiled
def dot_rows(
    left: NDArray[np.float64],
    right: NDArray[np.float64],
    left_rows: NDArray[np.integer],
    right_rows: NDArray[np.integer],
) -> np.ndarray:
    products = np.empty(len(left_rows))
    for trial in range(len(products)):
        a, b, product = left[left_rows[trial]], right[right_rows[trial]], 0.0
        for d in range(len(a)):
            product += a[d] * b[d]
        products[trial] = product
    return products
