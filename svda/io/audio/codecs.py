"""Passing samples through a lossy codec and back, in memory."""

import io
from typing import NamedTuple

import numpy as np


class Codec(NamedTuple):
    encoder: str  # FFmpeg's names
    container: str
    rate: int
    bits_per_second: int


def through_codec(samples: np.ndarray, rate: int, codec: Codec) -> np.ndarray:
    """Take floats between -1 and 1, and return them at the same rate."""
    import av

    frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts, coded = rate, 0, io.BytesIO()
    with av.open(coded, "w", codec.container) as container:
        track = container.add_stream(codec.encoder, codec.rate, layout="mono", bit_rate=codec.bits_per_second)
        assert isinstance(track, av.AudioStream)
        container.mux([*track.encode(frame), *track.encode(None)])
    coded.seek(0)
    converter = av.AudioResampler("flt", "mono", rate)
    with av.open(coded, "r", codec.container) as container:
        frames = [part for frame in (*container.decode(audio=0), None) for part in converter.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])
