"""A product whose left side is mostly zeros, as the counts of short utterances are. Importing this imports numba.

The right side is taken a tile at a time, small enough for the first cache. Each row of the result is then a weighted
sum of a few of the tile's rows.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from svda.kernels import blas, cores
from svda.kernels.compiler import compiled

HEIGHT, WIDTH = 64, 128  # of a tile


def add_product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Add left @ right to `out`, with each thread on its own columns."""
    blas.require_float32(out, left, right)
    if out.shape != (len(left), right.shape[1]) or left.shape[1] != len(right):
        raise ValueError(f"{left.shape} times {right.shape} does not give {out.shape}")
    nonzeros, parts = _nonzeros(np.ascontiguousarray(left)), cores.slices(out.shape[1], 16 * WIDTH)

    def add_part(i: int) -> None:
        _add_columns(out, *nonzeros, right, parts[i].start, parts[i].stop, _aligned(HEIGHT), _aligned(len(out)))

    cores.each(add_part, len(parts), step=1)


def _aligned(rows: int) -> np.ndarray:
    """Return zeroed rows of a tile's width that start on cache lines."""
    room = np.zeros(rows * WIDTH + 16, np.float32)
    skip = -room.ctypes.data % 64 // room.itemsize
    return room[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


@compiled
def _nonzeros(left: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the nonzeros by tile and then by row: where each such run starts, their places in the tile, their values."""
    rows, inner = left.shape
    starts = np.zeros(rows * -(-inner // HEIGHT) + 1, np.int64)
    places, values = np.empty(left.size + 1, np.int32), np.empty(left.size + 1, np.float32)
    run = found = 0
    for top in range(0, inner, HEIGHT):
        for row in range(rows):
            for place, value in enumerate(left[row, top : top + HEIGHT]):
                places[found], values[found] = place, value
                found += value != 0
            run += 1
            starts[run] = found
    return starts, places, values


@compiled
def _add_columns(
    out: np.ndarray,
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    right: np.ndarray,
    first: int,
    last: int,
    tile: np.ndarray,
    sums: np.ndarray,
) -> None:
    for column in range(first, last, WIDTH):
        width, run = min(WIDTH, last - column), 0
        for top in range(0, len(right), HEIGHT):
            for row in range(min(HEIGHT, len(right) - top)):
                source = right[top + row, column:]
                for j in range(width):
                    tile[row, j] = source[j]
            for row in range(len(out)):
                _add_weighted_rows(sums, row, tile, places, values, starts[run], starts[run + 1])  # type: ignore[call-arg]
                run += 1
        for row in range(len(out)):
            target = out[row, column:]
            for j in range(width):
                target[j] += sums[row, j]
        sums[:] = 0


@intrinsic
def _add_weighted_rows(_: Any, sums: Any, row: Any, tile: Any, places: Any, values: Any, start: Any, stop: Any) -> Any:
    """for i in range(start, stop): sums[row] += values[i] * tile[places[i]]

    Written with LLVM's vectors, so that the sum stays in registers. As a plain loop it is stored at every step,
    which halves the speed.
    """

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        sums, tile, places, values = (
            context.make_array(signature.args[i])(context, code, arguments[i]).data for i in (0, 2, 3, 4)
        )
        vector, lane = ir.VectorType(ir.FloatType(), WIDTH), ir.IntType(32)
        tile_rows = code.bitcast(tile, vector.as_pointer())
        target = code.gep(code.bitcast(sums, vector.as_pointer()), [arguments[1]])
        total = cgutils.alloca_once_value(code, code.load(target, align=4))
        with cgutils.for_range(code, arguments[6], start=arguments[5]) as loop:
            value = code.insert_element(vector(None), code.load(code.gep(values, [loop.index])), lane(0))
            repeated = code.shuffle_vector(value, value, ir.VectorType(lane, WIDTH)(None))
            source = code.load(code.gep(tile_rows, [code.load(code.gep(places, [loop.index]))]), align=4)
            term = code.fmul(repeated, source, flags=["contract"])
            code.store(code.fadd(code.load(total), term, flags=["contract"]), total)
        code.store(code.load(total), target, align=4)

    return types.void(sums, row, tile, places, values, start, stop), generate
