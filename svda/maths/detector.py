"""The speech detector. Speech is sound that rises above its surroundings in many bands, and never holds still.

Every measure is a ratio, so the gain does not matter. docs/speech.md has the method and how well it does.
"""

import functools
from dataclasses import dataclass

import numpy as np

from svda.errors import InputError
from svda.kernels.compiler import compiled
from svda.kernels.runs import opening, runs_with, smoothed, widen
from svda.maths.mfcc import MfccOptions, VadOptions, band_centres, compute_vad, log_bands
from svda.options import option

BANDS = 16  # the mel bands are pooled into this many, so that one threshold suits any features
HIGHEST = 3800  # Hz: bands above this are left out, as much audio has nothing there
BLOCK = 1 << 13  # frames measured at a time
DECIBELS = 10 / np.log(10)  # in one unit of the natural log of a power

# In seconds:
SMOOTHING = 0.06
FLOOR_SPAN = 0.8  # a sound that lasts this long in a band is background
SHORTEST = 0.09  # a click, once smoothed, is over sooner
HELD = 0.07  # a spectrum that stays the same for this long is a tone
TONE_EDGE = 0.08  # a tone's start and end, which are not steady
MUTE_EDGE = 0.06  # the deltas of frames this near to a mute would show the cut
PAUSE = 0.3  # how much of a pause, on each side of speech, belongs to the speaking

QUIET, FAINT, MUTED = 10, 30, 60  # dB below the speech
UNEVEN = 2.5  # dB: noise that only swells and fades rises by the same in every band
STEADY = 0.04  # the largest share of a tone's power that changes in 40 ms
TAIL = 0.75  # speech goes on while it keeps this share of --speech-rise


@dataclass(frozen=True)
class DetectorOptions(VadOptions):
    detector: str = option(
        "energy", "Kaldi's energy VAD, or the detector that tells speech from noise and tones", ("energy", "speech")
    )
    speech_rise: float = option(3.7, "How far speech stands above the background, in dB over all bands", above=0)
    speech_range: float = option(45.0, "Drop frames that are this many dB below the louder speech", above=0)
    speech_margin: float = option(0.03, "Seconds of quiet to keep on each side of speech", at_least=0, at_most=1)
    speech_network: bool = option(False, "Also drop barks, cries and tunes with Silero VAD; slow, and needs the audio")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.speech_network and self.detector != "speech":
            raise InputError("--speech-network=true is a part of the speech detector. Set --detector=speech as well.")


@dataclass(frozen=True)
class Sounds:
    """What the detector measures in each frame."""

    mfcc: np.ndarray
    rise: np.ndarray  # dB above the background, on average over the bands
    unevenness: np.ndarray  # dB: how much that differs from band to band
    change: np.ndarray  # the share of the power above the background that changes around this frame
    loudness: np.ndarray  # dB
    shift: float  # seconds from one frame to the next

    def frames(self, seconds: float) -> int:
        return max(1, round(seconds / self.shift))

    def tones(self) -> np.ndarray:
        return widen(lasting(self.change < STEADY, self.frames(HELD)), self.frames(TONE_EDGE))

    def lively(self, options: DetectorOptions) -> np.ndarray:
        """Mark the sounds that could be speech."""
        clear = ~self.tones()
        starts = lasting(clear & (self.rise > options.speech_rise) & (self.unevenness > UNEVEN), self.frames(SHORTEST))
        return runs_with(clear & (self.rise > TAIL * options.speech_rise), starts, 1)

    def level(self, speech: np.ndarray) -> float:
        """Return the loudness that a quarter of these frames reach."""
        return float(np.sort(self.loudness[speech])[3 * np.count_nonzero(speech) // 4])

    def speech(self, options: DetectorOptions, lively: np.ndarray) -> np.ndarray:
        """Mark the frames of speech: the louder lively sounds with their faint edges, away from mutes."""
        if not lively.any():
            return lively
        below = self.level(lively) - self.loudness
        speech = lively & (below < options.speech_range)
        edges = widen(speech, round(options.speech_margin / self.shift)) & (below > QUIET)
        return (speech | edges) & ~widen(below > MUTED, self.frames(MUTE_EDGE))


def suits(options: MfccOptions) -> bool:
    """Tell whether such features show the detector enough: the usual windows, and the whole telephone band."""
    usual_frames = 20 <= options.frame_length <= 32 and options.frame_shift == 10
    return usual_frames and options.low_freq <= 300 and options.top >= 3300 and options.num_ceps >= 13


def decide(mfcc: np.ndarray, features: MfccOptions, options: DetectorOptions) -> np.ndarray:
    """Return 1 for each frame of speech and 0 for the others, from MFCCs alone, by the chosen detector."""
    if options.detector == "energy" or not len(mfcc):
        return compute_vad(mfcc, options)
    sounds = measure(mfcc, features)
    return sounds.speech(options, sounds.lively(options)).astype(np.float32)


def with_pauses(speech: np.ndarray, energy: np.ndarray, shift: float) -> np.ndarray:
    """Add the short pauses in and around speech: the frames near it that are quiet, but not muted."""
    if not speech.any():
        return speech
    below = DECIBELS * (np.median(energy[speech]) - energy)
    return speech | (widen(speech, round(PAUSE / shift)) & (below > QUIET) & (below < MUTED))


def measure(mfcc: np.ndarray, options: MfccOptions) -> Sounds:
    shift = options.shift / options.sample_frequency
    reach, span, step = (round(seconds / 2 / shift) for seconds in (SMOOTHING, FLOOR_SPAN, 0.04))
    margin, measures = round(2 * FLOOR_SPAN / shift), np.empty((4, len(mfcc)), np.float32)
    for start in range(0, len(mfcc), BLOCK):
        first = max(0, start - margin)
        logs = log_bands(mfcc[first : start + BLOCK + margin], options, _pooling(options))
        smooth = smoothed(logs, reach)
        floor = opening(smooth, min(2 * span + 1, len(smooth)))
        powers = np.exp(np.maximum(np.array([smooth, floor]) - smooth.max(), -60))
        found = _measure(logs, smooth, floor, powers, max(step, 1))
        measures[:, start : start + BLOCK] = found[:, start - first :][:, :BLOCK]
    rise, unevenness, change, loudness = measures
    return Sounds(mfcc, rise, unevenness, change, loudness, shift)


@compiled
def _measure(logs: np.ndarray, smooth: np.ndarray, floor: np.ndarray, powers: np.ndarray, step: int) -> np.ndarray:
    """`powers` holds the smooth and the floor without their logs. In each, the last column is the bands' mean."""
    length, bands = len(logs), logs.shape[1] - 1
    measures = np.empty((4, length), np.float32)
    for t in range(length):
        earlier, later = max(t - step, 0), min(t + step, length - 1)
        rise = squares = moved = above = np.float32(0)
        for band in range(bands):
            rise += (smooth[t, band] - floor[t, band]) / np.float32(bands)
            before = powers[0, earlier, band] - powers[1, earlier, band]
            after = powers[0, later, band] - powers[1, later, band]
            moved, above = moved + abs(after - before), above + after + before
        for band in range(bands):
            squares += (smooth[t, band] - floor[t, band] - rise) ** 2
        measures[0, t], measures[1, t] = DECIBELS * rise, DECIBELS * np.sqrt(squares / bands)
        measures[2, t], measures[3, t] = moved / (above + 1e-30), DECIBELS * logs[t, bands]
    return measures


@functools.cache
def _pooling(options: MfccOptions) -> np.ndarray:
    """Return the matrix that takes the mel energies to the detector's bands, and then to the mean of those."""
    count = max(1, int(np.sum(band_centres(options) < HIGHEST)))
    groups = np.array_split(np.eye(options.num_mel_bins, dtype=np.float32)[:count], min(BANDS, count))
    bands = np.column_stack([group.sum(axis=0) for group in groups])
    return np.column_stack((bands, bands.mean(axis=1)))


def lasting(marks: np.ndarray, least: int) -> np.ndarray:
    return runs_with(marks, marks, least)
