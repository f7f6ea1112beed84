"""Telling ordinary stereo from channels that hold different sounds, such as the two sides of a call."""

from collections.abc import Iterable

import numpy as np

TOGETHER = 0.75  # the least correlation between the loudness of two channels that hear one sound
IN_PHASE = 0.9  # the least correlation between two waveforms that can be added without colouring the sound


def channels_to_mix(blocks: Iterable[np.ndarray], window: int) -> list[int]:
    """Return the channels to average, or none if they hold different sounds.

    The blocks are (samples, channels), and loudness is measured over `window` samples. Microphones that stand apart
    hear one sound at different times, and their sum would cancel parts of it, so then only the loudest is used.
    """
    levels, products = [], []
    for block in blocks:
        rows = np.ascontiguousarray(block.T, np.float32)
        windows = rows[:, : len(block) // window * window].reshape(len(rows), -1, window)
        levels.append(windows.std(axis=2))
        slopes = np.diff(rows)  # these stress the high frequencies, which a delay harms first
        products.append((slopes @ slopes.T).astype(np.float64))
    if not levels or not (loudness := np.hstack(levels)).any():
        return [0]
    loudest = int(np.square(loudness).sum(axis=1).argmax())
    centred = loudness - loudness.mean(axis=1, keepdims=True)
    together = _correlations(centred @ centred.T)[loudest] > TOGETHER
    phase = _correlations(sum(products[1:], products[0]))[loudest]
    silent = _silent(loudness)
    if not (silent | together | (np.abs(phase) > IN_PHASE)).all():
        return []
    return np.flatnonzero(~silent & (phase > IN_PHASE)).tolist() or [loudest]


def _silent(loudness: np.ndarray) -> np.ndarray:
    """A silent channel is 40 dB below the loudest, or is a steady hiss or hum 20 dB below it."""
    usual, high = np.percentile(loudness, (50, 99), axis=1)
    peak = loudness.max(axis=1)
    return (peak < peak.max() / 100) | ((high <= 2 * usual) & (high < high.max() / 10))


def _correlations(products: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.diag(products)).clip(min=1e-15)
    return products / np.outer(lengths, lengths)
