"""Synthetic voices: a pulse train through four formant resonators, then a random channel and noise."""

from typing import NamedTuple

import numpy as np

from svda.kernels.compiler import compiled

RATE = 8000
STEP = 40  # samples between updates of the resonators
PHONES = 14


class Voice(NamedTuple):
    formants: np.ndarray  # (PHONES, 4) in Hz
    bandwidths: np.ndarray  # (4,) in Hz
    pitch: float
    tilt: float  # the pole of the source's low-pass filter
    breath: float


def make_voice(random: np.random.Generator, female: bool) -> Voice:
    language = np.random.default_rng(1).uniform((280, 950, 2200, 3050), (760, 1950, 2650, 3300), (PHONES, 4))
    tract = (1.06 if female else 0.95) * random.lognormal(0, 0.03)
    return Voice(
        language * tract * random.lognormal(0, 0.035, language.shape),
        np.array([80, 100, 140, 190]) * random.lognormal(0, 0.2, 4),
        (200 if female else 115) * random.lognormal(0, 0.12),
        random.uniform(0.6, 0.9),
        0.03 * random.lognormal(0, 0.4),
    )


def record(voice: Voice, seconds: float, random: np.random.Generator) -> np.ndarray:
    """Return 16-bit samples of the voice on one day, saying random phones over one channel."""
    steps = int(seconds * RATE) // STEP
    formants = voice.formants * random.lognormal(0, 0.012) * random.lognormal(0, 0.018, voice.formants.shape)
    lengths = random.integers(12, 36, steps // 12 + 1)
    count, middles = len(lengths), np.cumsum(lengths) - lengths / 2
    loudness = random.lognormal(0, 0.25, count) * (random.random(count) > 0.12)
    pitch = voice.pitch * random.lognormal(0, 0.06) * random.lognormal(0, 0.07, count)
    targets = np.column_stack((formants[random.integers(PHONES, size=count)], pitch, loudness))
    # Each phone holds its target for half its length, and glides to the next.
    knots = np.column_stack((middles - lengths / 4, middles + lengths / 4)).ravel()
    tracks = np.column_stack([np.interp(np.arange(steps), knots, np.repeat(column, 2)) for column in targets.T])

    breath, hiss = random.standard_normal((2, steps * STEP), np.float32)
    speech = _speak(tracks, voice.bandwidths, voice.tilt, voice.breath * breath)
    channel = np.concatenate(([1], random.normal(0, 0.25, 15) * 0.8 ** np.arange(15)))
    speech = np.convolve(speech, channel, "same")
    noise = np.convolve(hiss, [1, random.uniform(-0.5, 0.9)], "same")
    mixed = speech / (speech.std() or 1) + noise / noise.std() * 10 ** (-random.uniform(15, 35) / 20)
    return np.clip(mixed * random.uniform(500, 2500), -32768, 32767).astype(np.int16)


@compiled
def _speak(tracks: np.ndarray, bandwidths: np.ndarray, tilt: float, breath: np.ndarray) -> np.ndarray:
    speech, state, feedback = np.empty(len(breath)), np.zeros((4, 2)), np.empty((4, 2))
    phase = source = 0.0
    for step in range(len(tracks)):
        for k in range(4):
            radius = np.exp(-np.pi * bandwidths[k] / RATE)
            feedback[k, 0], feedback[k, 1] = 2 * radius * np.cos(2 * np.pi * tracks[step, k] / RATE), -radius * radius
        for t in range(step * STEP, (step + 1) * STEP):
            phase += tracks[step, 4] / RATE
            source = tilt * source + (phase >= 1)
            phase %= 1
            value = tracks[step, 5] * (source + breath[t]) + 1e-9  # the constant keeps silence from underflowing
            for k in range(4):
                value += feedback[k, 0] * state[k, 0] + feedback[k, 1] * state[k, 1]
                state[k, 0], state[k, 1] = value, state[k, 0]
            speech[t] = value
    return speech
