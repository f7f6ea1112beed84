"""Compiling loops with numba."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_ANY_ORDER = {"reassoc", "contract", "nsz", "nnan", "ninf"}  # lets sums use the vector units; division stays exact
_first_call = threading.Lock()


def compiled(function: Function) -> Function:
    """Compile a loop with numba at its first call, so that `--help` does not wait for numba's import."""

    @functools.cache
    def machine_code() -> Callable[..., Any]:
        import numba

        return numba.njit(cache=True, nogil=True, fastmath=_ANY_ORDER, error_model="numpy")(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        with _first_call:
            code = machine_code()
        return code(*arguments)

    return cast(Function, call)
