"""What the calibration's recordings were like. Its ratios hold only for audio like them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from svda.errors import InputError
from svda.io.audio import utterances
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import WHOLE, AudioOptions, Segment
from svda.kernels.runs import widen
from svda.maths.detector import DetectorOptions
from svda.maths.mfcc import MfccOptions, band_centres, log_mel
from svda.stages.features import FrontEnd

ANALYSIS = MfccOptions(num_ceps=23, use_energy=False, dither=0.1)
BLOCKS = 8  # of audio that are measured: over a minute
EDGES = (0, 200, 500, 1500, 3200, 4000)  # Hz
# Words for less, and for more, of each band and of the range.
WORDS = (
    ("less bass", "more bass"),
    *[("another balance of tones",) * 2] * 3,
    ("less treble", "more treble"),
    ("more noise or echo", "less noise or echo"),
)
LEAST_SPREAD = 3.0  # dB by which voices differ even on one microphone
FAR, FAR_IN_ALL = 3.0, 4.7  # standard deviations, in one measure and in all together
SPEAKERS = 16  # fewer do not show what kind of voices to expect
DIRECTIONS, FOLDS, RARE = 20, 5, 0.02


@dataclass(frozen=True)
class Profile:
    """Any of the arrays is empty where the calibration had too little to show it."""

    sound: np.ndarray  # (2, measures): the mean and the standard deviation of `measure_sound`
    directions: np.ndarray  # (k, R) in which the vectors mostly lie
    least_share: float  # of a vector's squared length, that lies in those directions for nearly every new speaker

    @staticmethod
    def of(sounds: Sequence[np.ndarray], vectors: np.ndarray, speakers: np.ndarray) -> "Profile":
        heard = np.array([sound for sound in sounds if len(sound)])
        names, numbers = np.unique(speakers, return_inverse=True)
        sound = np.empty(0)
        if len(heard) > 2:  # a few people show less than the whole spread
            sound = np.array([heard.mean(axis=0), heard.std(axis=0).clip(LEAST_SPREAD) * (1 + 1 / len(names))])
        if len(names) < SPEAKERS:
            return Profile(sound, np.empty(0), 0.0)
        folds = (numbers % FOLDS == fold for fold in range(FOLDS))
        shares = np.concatenate([_share(_main_directions(vectors[~held]), vectors[held]) for held in folds])
        return Profile(sound, _main_directions(vectors), float(np.quantile(shares, RARE)))

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Profile":
        arrays = (np.array(record.get(name, ()), float) for name in ("sound", "directions"))
        return Profile(next(arrays), next(arrays), float(record.get("least_share", 0)))

    def as_record(self) -> dict[str, Any]:
        return {name: np.round(value, 4).tolist() for name, value in vars(self).items()}

    def differences(self, sound: np.ndarray, vector: np.ndarray) -> str:
        """Say how a recording is unlike the calibration's, or nothing if it is like them."""
        if len(sound) and len(self.sound):
            scores = (sound - self.sound[0]) / self.sound[1]
            if np.abs(scores).max() > FAR or np.linalg.norm(scores) > FAR_IN_ALL:
                furthest = np.argsort(-np.abs(scores))[:2]
                return " and ".join(
                    dict.fromkeys(WORDS[i][int(scores[i] > 0)] for i in furthest if abs(scores[i]) > 1.5)
                )
        if len(self.directions) and _share(self.directions, vector[None])[0] < self.least_share:
            return "another kind of voice, language or microphone"
        return ""


def measure_sound(sound: Sound, channel: int, segment: Segment = WHOLE) -> np.ndarray:
    """Return, in dB, the speech's level in five bands against their mean, and its range from loud to quiet."""
    options = AudioOptions(channel=channel if sound.channels > 1 else -1, trim_zeros=True)
    try:
        start = itertools.islice(utterances.samples(sound, segment, ANALYSIS, options), BLOCKS)
        _, cepstra, vad = FrontEnd(ANALYSIS, DetectorOptions(detector="speech"), options).of_signal("", start)
    except InputError:  # a model may take what this analysis cannot: a narrower band, or its own channel of two
        return np.empty(0)
    if not vad.any():
        return np.empty(0)
    decibels = 10 * np.log10(np.e) * log_mel(cepstra, ANALYSIS)
    spectrum, bands = decibels[vad > 0].mean(axis=0), np.searchsorted(EDGES, band_centres(ANALYSIS))
    levels = np.array([spectrum[bands == band].mean() for band in range(1, len(EDGES))])
    loud, quiet = np.percentile(decibels[widen(vad > 0, 15)].mean(axis=1), (90, 10))
    return np.append(levels - levels.mean(), loud - quiet)


def _main_directions(vectors: np.ndarray) -> np.ndarray:
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    count = max(1, min(DIRECTIONS, vectors.shape[1] // 4))
    return np.linalg.eigh(units.T @ units)[1][:, -count:].T


def _share(directions: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.square(vectors @ directions.T).sum(axis=1) / np.square(vectors).sum(axis=1)
