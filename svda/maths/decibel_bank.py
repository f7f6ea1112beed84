"""The filter bank of SpeechBrain's speaker networks, as its `Fbank` defines it."""

import numpy as np

from svda.maths.mfcc import BLOCK, MfccOptions

FFT = 400  # points, at any sampling rate whose frames fit
LEAST = 1e-10  # energy
RANGE = 80.0  # decibels under an utterance's loudest value, where the rest are floored


def decibel_bank(signal: np.ndarray, options: MfccOptions) -> np.ndarray:
    """Return the (T, bands) mel energies in decibels of samples between -1 and 1. Frame t is centred on t shifts."""
    size = max(FFT, options.length)
    window, margin = np.zeros(size, np.float32), (size - options.length) // 2
    window[margin : margin + options.length] = np.hamming(options.length + 1)[:-1]  # periodic
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(signal, (size + 1) // 2), size)[:: options.shift]
    filters = _triangles(options, size)
    energies = [
        np.abs(np.fft.rfft(frames[t : t + BLOCK] * window)) ** 2 @ filters for t in range(0, len(frames), BLOCK)
    ]
    return 10 * np.log10(np.maximum(np.concatenate(energies), LEAST))


def _triangles(options: MfccOptions, size: int) -> np.ndarray:
    """Return the (frequencies, bands) filters. Unlike Kaldi's, each falls in Hz just as it rose."""
    top = options.sample_frequency / 2
    edges = 700 * np.expm1(np.linspace(0, np.log1p(top / 700), options.num_mel_bins + 2))
    distances = np.abs(np.linspace(0, top, size // 2 + 1)[:, None] - edges[1:-1])
    return np.maximum(0, 1 - distances / np.diff(edges)[:-1]).astype(np.float32)
