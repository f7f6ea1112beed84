"""Making quiet or narrow-band speech look like the speech that a network was trained on, in log mel energies."""

import functools
from dataclasses import replace

import numpy as np

from svda.maths.mfcc import MfccOptions, band_centres, compute_mfcc, log_mel

TELEPHONE = 3700.0  # Hz: audio must reach this high, but need not fill a network's band
BEYOND = 3960.0  # Hz: only bands above this can be empty
USUAL = 14.0  # the mean log mel energy to which quieter speech is raised, clear of the floor
EMPTY = np.log(1000)  # a band that is 30 dB under the highest telephone bands holds no speech
FOLLOWING = 0.8  # how closely empty bands are made to follow those; chosen on development speakers


def wide_band(frames: np.ndarray, bank: MfccOptions, rate: int, floor: float) -> np.ndarray:
    """Raise the level of (T, bands) frames if need be, floor them, and fill the bands that the audio left empty."""
    centres = band_centres(bank)
    raised = frames + max(0.0, USUAL - float(frames[:, centres < TELEPHONE].mean()))
    highest = raised[:, (centres > 0.75 * TELEPHONE) & (centres < TELEPHONE)].mean(axis=1, keepdims=True)
    # A file's rate does not tell: telephone speech is often stored at a higher one.
    is_faint = np.quantile(highest, 0.9) - np.quantile(raised, 0.9, axis=0) > EMPTY
    empty = (centres > BEYOND) & (is_faint | (centres > 0.99 * rate / 2))
    filled = np.resize(_noise(bank), frames.shape) + FOLLOWING * highest
    return np.where(empty, filled, np.maximum(raised, floor))


@functools.cache
def _noise(bank: MfccOptions) -> np.ndarray:
    """The flutter of white noise, without which the filled bands would be unnaturally smooth."""
    dithered = replace(bank, dither=1.0)
    return log_mel(compute_mfcc([np.zeros(int(10 * bank.sample_frequency), np.float32)], dithered), dithered)
