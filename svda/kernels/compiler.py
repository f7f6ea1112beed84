"""Compiling loops with numba."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast, get_args

import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])
Floats = NDArray[np.float32]

_ANY_ORDER = {"reassoc", "contract", "nsz", "nnan", "ninf"}  # lets sums use the vector units; division stays exact
_first_call = threading.Lock()


def compiled(function: Function) -> Function:
    """Compile a loop with numba at its first call, so that `--help` does not wait for numba's import.

    A parameter that is annotated like `NDArray[np.float32]` takes no other kind of array.
    """
    parameters = enumerate(inspect.signature(function).parameters.values())
    kinds = [(place, parameter.name, _element_type(parameter.annotation)) for place, parameter in parameters]
    typed = [
        (place, name, kind) for place, name, kind in kinds if isinstance(kind, type) and issubclass(kind, np.generic)
    ]

    @functools.cache
    def machine_code() -> Callable[..., Any]:
        import numba

        njit = functools.partial(numba.njit, function, nogil=True, fastmath=_ANY_ORDER, error_model="numpy")
        try:
            return njit(cache=True)
        except RuntimeError:  # neither the package's folder nor the home folder can be written
            return njit()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        for place, name, kind in typed:
            if not issubclass(arguments[place].dtype.type, kind):
                raise TypeError(f"{function.__name__} needs {name} as {kind.__name__}, not {arguments[place].dtype}")
        with _first_call:
            code = machine_code()
        return code(*arguments)

    return cast(Function, call)


def _element_type(annotation: Any) -> Any:
    while inner := get_args(annotation):
        annotation = inner[-1]
    return annotation
