"""A speaker network in an ONNX file: frames of features or samples in, one vector out."""

import functools
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from svda.errors import InputError
from svda.io.networks.runtime import onnx_runtime

_WANTED = (
    "A speaker network takes floats of any length, as (batch, frames, bands) or (batch, samples), "
    "and gives (batch, dimensions)"
)


class Network:
    def __init__(self, path: str, name: str) -> None:
        onnx_runtime(name, least=(1, 29))  # earlier ones average the last window of CAM++ wrongly
        try:
            self._session = new_session(path)
        except Exception as error:  # ONNX Runtime's errors have no common base
            if lost := [file.name for file in weight_files(path) if not file.exists()]:
                raise InputError(f"{name} keeps its weights in {lost[0]}, which is missing. Copy both.") from None
            cause = _first_line(error).replace(path, name)
            raise InputError(f"{name} is not an ONNX model that can be run ({cause}). Check the file.") from None
        self.name, inputs = name, self._session.get_inputs()
        # SpeechBrain's exports may take a second input: the share of each utterance that is not padding.
        ranks = [len(argument.shape) if argument.type == "tensor(float)" else 0 for argument in inputs]
        if ranks not in ([3], [2], [3, 1], [2, 1]):
            raise InputError(f"{name} expects {' and '.join(map(_describe, inputs))}. {_WANTED}.")
        self._input, *self._shares = inputs
        self.takes_waveform = self._input.shape[1:-1] in ([], [1])
        if isinstance(self._input.shape[-1 if self.takes_waveform else 1], int):
            raise InputError(f"{name} expects {_describe(self._input)}, whose length is fixed. {_WANTED}.")

    @property
    def metadata(self) -> dict[str, str]:
        return self._session.get_modelmeta().custom_metadata_map

    @property
    def bands(self) -> int | None:
        return size if isinstance(size := self._input.shape[-1], int) else None

    def inputs(self, frames: np.ndarray) -> dict[str, np.ndarray]:
        """Make a batch of one utterance. A waveform's frames are its samples, cut into rows."""
        batch = frames.reshape(1, *self._input.shape[1:-1], -1) if self.takes_waveform else frames[None]
        return {self._input.name: batch} | {share.name: np.ones(1, np.float32) for share in self._shares}

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        try:
            # WeSpeaker's networks with two outputs give the embedding last.
            vector = self._session.run(None, self.inputs(frames))[-1]
        except Exception as error:
            raise InputError(
                f"{self.name} fails on {len(frames)} frames of {frames.shape[1]} numbers ({_first_line(error)}). "
                f"It expects {_describe(self._input)}."
            ) from None
        if vector.ndim < 2 or vector.size != vector.shape[-1] or not np.isfinite(vector).all():
            raise InputError(f"{self.name} gives an array of the shape {vector.shape}, or one with NaN. {_WANTED}.")
        return vector.ravel().astype(np.float32)


def new_session(model: str | bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # each of our threads runs an utterance of its own, which scales better
    options.enable_mem_pattern = False  # it would keep a plan for every length
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_network(path: str, name: str = "") -> Network:
    """Open a network once in each process, however many tasks use it."""
    status = os.stat(path)
    return _open(path, name or path, (status.st_size, status.st_mtime_ns, status.st_ino))


@functools.lru_cache(maxsize=4)
def _open(path: str, name: str, _status: tuple[int, ...]) -> Network:
    return Network(path, name)


def weight_files(path: str) -> list[Path]:
    """Return the files beside a network that hold its weights, as NAME.onnx.data does for PyTorch's exports."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        tensors = onnx.load_from_string(Path(path).read_bytes()).graph.initializer
    except DecodeError:  # opening it says so
        return []
    names = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    # A copy of the network takes these files in, so it must not be able to name just any.
    if elsewhere := [name for name in names if os.sep in name]:
        raise InputError(f"{path} keeps its weights in another folder: {elsewhere[0]}. Export it again.")
    return [Path(path).with_name(name) for name in sorted(names)]


def with_weights(path: str) -> bytes:
    """Return a network as one file."""
    import onnx

    if not (beside := weight_files(path)):
        return Path(path).read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        # onnx follows no links, and Hugging Face's cache is made of them.
        copies = [shutil.copy(file, folder) for file in (Path(path), *beside)]
        return onnx.load(copies[0], "protobuf").SerializeToString()


def _describe(argument: Any) -> str:
    return f"'{argument.name}' as a {argument.type} of the shape ({', '.join(map(str, argument.shape))})"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rpartition(" : ")[2].rstrip(".")[:200]
