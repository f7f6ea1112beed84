"""The second test for speech: which of the detector's sounds to drop, given a network's probabilities.

Only whole stretches are dropped, so clean speech keeps the very frames that the detector alone gives it.
"""

import numpy as np

from svda.kernels.runs import runs_with, widen
from svda.maths.detector import FAINT, QUIET, Sounds

SURE, POSSIBLE = 0.55, 0.05  # the probabilities that start a voice, and that carry it on
CERTAIN = 0.8  # the probability that starts a turn
MOSTLY = 0.2  # under this mean probability, a voice may be a moment's mistake, and vouches for nothing else
ALIKE = 1.5  # how far a sound's cepstra may be from the voice's and still be like it, in standard deviations

# In seconds:
LAG = 0.1  # by how much the network may miss the ends of a voice
TURN_LAG = 0.25  # and those of a turn
BREATH, LOUD_BREATH = 0.5, 0.15  # less sound, or loud sound, than this between two voices is left alone
MOMENT = 0.5
BREAK = 0.12  # a sound ends at twice this much quiet


def without_voice(sounds: Sounds, lively: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Mark the frames to drop: barks, cries, tunes and the like."""
    voiced = runs_with(probability > POSSIBLE, probability > SURE, 1)
    strange = _strange(sounds, lively, voiced, probability)
    # A moment of voice amid other sounds is the network's mistake, as on one note of a tune.
    brief = voiced & ~runs_with(voiced, probability > SURE, sounds.frames(MOMENT))
    mistaken = runs_with(brief, widen(strange & lively, sounds.frames(BREAK)), 1)
    if mistaken.any() and (voiced & ~brief).any():
        return _strange(sounds, lively, voiced & ~mistaken, probability)
    return strange


def in_turns(sounds: Sounds, probability: np.ndarray) -> np.ndarray:
    """Mark the frames in which somebody surely speaks. Breaths and rustles do an embedding no harm, but are no turn."""
    return widen(runs_with(probability > POSSIBLE, probability > CERTAIN, 1), sounds.frames(TURN_LAG))


def _strange(sounds: Sounds, lively: np.ndarray, voiced: np.ndarray, probability: np.ndarray) -> np.ndarray:
    if not (voice := lively & voiced).any():
        return lively
    below, apart = sounds.level(voice) - sounds.loudness, ~widen(voiced, sounds.frames(LAG))
    heard = lively & (below < FAINT)
    strange = runs_with(~voiced, apart & heard, sounds.frames(BREATH))
    strange |= runs_with(~voiced, apart & heard & (below < QUIET), sounds.frames(LOUD_BREATH))
    strange &= widen(heard, sounds.frames(BREAK))
    return strange & ~_continuing(sounds, strange, heard, voice) if probability[lively].mean() > MOSTLY else strange


def _continuing(sounds: Sounds, strange: np.ndarray, heard: np.ndarray, voice: np.ndarray) -> np.ndarray:
    """Mark the stretches that run on from the voice and sound like it. The network is slow on an unusual voice."""
    spoken, close, found = sounds.mfcc[voice], widen(voice, sounds.frames(BREAK)), np.zeros_like(strange)
    mean, spread = spoken.mean(axis=0), spoken.std(axis=0) + 1e-3
    for start, stop in np.flatnonzero(np.diff(strange, prepend=False, append=False)).reshape(-1, 2):
        sound = sounds.mfcc[start:stop][heard[start:stop]]
        if close[start:stop].any() and 0 < len(sound) <= len(spoken):
            found[start:stop] = np.mean(((sound - mean) / spread) ** 2) < ALIKE**2
    return found
