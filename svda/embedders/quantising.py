"""Turning a network's convolutions into 8-bit integers, with ONNX Runtime's own quantiser."""

import itertools
import logging
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from svda.embedders.network import CREDIT, FEWEST, NetworkEmbedder
from svda.errors import InputError
from svda.io.audio import utterances
from svda.io.audio.utterances import Segment
from svda.io.networks.onnx import Network, with_weights

EXAMPLES = 32  # half show the ranges, and half test the result
FRAMES = 600  # of each
LEAST_COSINE = 0.97


def quantise(embedder: NetworkEmbedder, segments: Sequence[Segment]) -> tuple[bytes, float]:
    """Return the ONNX file, and the mean cosine between its vectors and the original's."""
    import onnx
    from onnxruntime import quantization

    if len(examples := list(_examples(embedder, segments[:: max(1, len(segments) // EXAMPLES)]))) < 4:
        raise InputError(f"only {len(examples)} of the utterances tried have speech, and four are the least. Add some.")
    model, feeds = onnx.load_from_string(with_weights(embedder.path)), map(embedder.network.inputs, examples[::2])
    # The copy must tell its family and its origin by itself.
    family = {} if embedder.options.family == "auto" else {"framework": embedder.options.family}
    origin = {CREDIT: f"{embedder.credit}, quantised to 8 bits"}
    onnx.helper.set_model_props(model, family | embedder.network.metadata | origin)
    logging.getLogger().addHandler(logging.NullHandler())  # or its advice would set up the root logger
    with tempfile.TemporaryDirectory() as folder:
        try:
            quantization.quantize_static(
                model,
                path := Path(folder, "network.onnx"),
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                quant_format=quantization.QuantFormat.QOperator,
                op_types_to_quantize=["Conv"],
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        except RuntimeError as error:  # as on SpeechBrain's ECAPA
            raise InputError(f"ONNX Runtime cannot quantise {embedder.name} ({error}). Use the original.") from None
        smaller, content = Network(str(path), "the quantised network"), path.read_bytes()
    pairs = ((embedder.network(frames), smaller(frames)) for frames in examples[1::2])
    cosine = float(np.mean([a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs]))
    if cosine < LEAST_COSINE:
        raise InputError(
            f"with 8 bits, the vectors' cosine with the original's is only {cosine:.2f}. Use the original."
        )
    return content, cosine


def _examples(embedder: NetworkEmbedder, segments: Sequence[Segment]) -> Iterator[np.ndarray]:
    for segment in segments:
        with utterances.open_recording(segment.recording) as sound:
            first = itertools.islice(embedder.pieces(sound, segment), 1)
            yield from (frames[:FRAMES] for frames in first if len(frames) >= FEWEST)
