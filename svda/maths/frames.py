"""From stored MFCCs to the frames that the models see: deltas, sliding mean removal, and speech only."""

import functools
from dataclasses import dataclass

import numpy as np

from svda.kernels.compiler import compiled
from svda.options import Options, option


@dataclass(frozen=True)
class FrameOptions(Options):
    delta_order: int = option(2, "Orders of deltas to append", at_least=0, at_most=4)
    delta_window: int = option(3, "Frames on each side for the deltas", at_least=1, at_most=50)
    cmn_window: int = option(300, "Frames in the centred window whose mean is removed; 0 for none", at_least=0)
    cmn_frames: str = option(
        "all",
        "Frames that count in that mean; train-ubm takes speech after that detector",
        ("all", "speech"),
    )


def speech_frames(mfcc: np.ndarray, speech: np.ndarray, options: FrameOptions, pick: slice = slice(None)) -> np.ndarray:
    """Return the frames at the ascending times `speech`, or those of them that `pick` takes.

    The deltas always see a frame's true neighbours, since closing the gaps would make jumps that nobody spoke.
    """
    keep = np.ascontiguousarray(speech[pick])
    filters = _delta_filters(options.delta_order, options.delta_window)
    frames = np.empty((len(keep), mfcc.shape[1] * len(filters)), np.float32)
    if not len(keep):
        return frames
    counted = speech if options.cmn_frames == "speech" else np.arange(len(mfcc))
    with_deltas = _append_deltas(np.ascontiguousarray(mfcc, np.float32), filters)
    _subtract_means(with_deltas, counted, options.cmn_window, np.searchsorted(counted, keep), frames)
    if options.cmn_frames == "speech" and not options.cmn_window:
        frames[:, 0] -= mfcc[speech, 0].mean()  # the gain, which says nothing of the speaker
    return frames


@functools.cache
def _delta_filters(order: int, window: int) -> np.ndarray:
    slope = np.arange(-window, window + 1.0)
    filters = [np.eye(1, 2 * order * window + 1, order * window)[0]]
    for _ in range(order):
        filters.append(np.convolve(filters[-1], slope / (slope @ slope), mode="same"))
    return np.array(filters, np.float32)


@compiled
def _append_deltas(mfcc: np.ndarray, filters: np.ndarray) -> np.ndarray:
    length, width = mfcc.shape
    orders, taps = filters.shape
    result = np.empty((length, orders * width), np.float32)
    # A run of frames is filtered as one flat signal, which gives the vector units long loops.
    run = 128
    padded, filtered = np.empty((run + taps) * width, np.float32), np.empty(run * width, np.float32)
    for start in range(0, length, run):
        count = min(run, length - start)
        for t in range(count + taps - 1):
            source, target = mfcc[min(max(start + t - taps // 2, 0), length - 1)], padded[t * width :]
            for d in range(width):
                target[d] = source[d]
        for order in range(orders):
            filtered[:] = 0
            for tap in range(taps):
                weight, shifted = filters[order, tap], padded[tap * width :]
                if weight != 0:
                    for i in range(count * width):
                        filtered[i] += weight * shifted[i]
            for t in range(count):
                source, target = filtered[t * width :], result[start + t, order * width :]
                for d in range(width):
                    target[d] = source[d]
    return result


@compiled
def _subtract_means(frames: np.ndarray, counted: np.ndarray, window: int, keep: np.ndarray, out: np.ndarray) -> None:
    """The window slides over the frames at the times `counted`, and `keep` holds places in that list."""
    length, width = len(counted), frames.shape[1]
    window = min(window, length)
    share = 1 / window if window else 0.0
    sums, start = np.zeros(width), 0
    for t in range(window):
        for d in range(width):
            sums[d] += frames[counted[t], d]
    for row in range(len(keep)):
        while window and start < min(keep[row] - window // 2, length - window):
            entering, leaving = frames[counted[start + window]], frames[counted[start]]
            for d in range(width):
                sums[d] += np.float64(entering[d]) - leaving[d]
            start += 1
        frame = frames[counted[keep[row]]]
        for d in range(width):
            out[row, d] = frame[d] - sums[d] * share
