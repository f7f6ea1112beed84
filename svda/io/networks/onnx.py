"""A speaker network in an ONNX file: frames of features in, one vector out."""

import functools
import os
from typing import Any

import numpy as np

from svda.errors import InputError

_WANTED = "A speaker network takes one float array (batch, frames, bands), and gives (batch, dimensions)"


class Network:
    def __init__(self, path: str, name: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # each of our threads runs an utterance of its own, which scales better
        options.enable_mem_pattern = False  # it would keep a plan for every length
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = _first_line(error).replace(path, name)
            raise InputError(f"{name} is not an ONNX model that can be run ({cause}). Check the file.") from None
        self.name, inputs = name, self._session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 3 or inputs[0].type != "tensor(float)":
            raise InputError(f"{name} expects {' and '.join(map(_describe, inputs))}. {_WANTED}.")
        if isinstance(inputs[0].shape[1], int):
            raise InputError(f"{name} expects {_describe(inputs[0])}, whose second size is fixed. {_WANTED}.")
        self._input = inputs[0]

    @property
    def input(self) -> str:
        return self._input.name

    @property
    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    @property
    def bands(self) -> int | None:
        return size if isinstance(size := self._input.shape[2], int) else None

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        try:
            # WeSpeaker's networks with two outputs give the embedding last.
            vector = self._session.run(None, {self.input: frames[None]})[-1]
        except Exception as error:
            raise InputError(
                f"{self.name} fails on {len(frames)} frames of {frames.shape[1]} bands ({_first_line(error)}). "
                f"It expects {_describe(self._input)}."
            ) from None
        if vector.ndim < 2 or vector.size != vector.shape[-1] or not np.isfinite(vector).all():
            raise InputError(f"{self.name} gives an array of the shape {vector.shape}, or one with NaN. {_WANTED}.")
        return vector.ravel().astype(np.float32)


def open_network(path: str, name: str = "") -> Network:
    """Open a network once in each process, however many tasks use it."""
    status = os.stat(path)
    return _open(path, name or path, (status.st_size, status.st_mtime_ns, status.st_ino))


@functools.lru_cache(maxsize=4)
def _open(path: str, name: str, _status: tuple[int, ...]) -> Network:
    return Network(path, name)


def _describe(argument: Any) -> str:
    return f"'{argument.name}' as a {argument.type} of the shape ({', '.join(map(str, argument.shape))})"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rpartition(" : ")[2].rstrip(".")[:200]
