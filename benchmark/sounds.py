"""Sounds that are not speech, made afresh from a random generator: at 8 kHz, with a root mean square near 1."""

import numpy as np

RATE = 8000
# The pitches in Hz, and the seconds on and off, of American, British, European and French ringing and of a busy line.
RINGING = (
    ((440, 480), (2, 4)),
    ((400, 450), (0.4, 0.2, 0.4, 2)),
    ((425,), (1, 4)),
    ((440,), (1.5, 3.5)),
    ((480, 620), (0.5, 0.5)),
)


def _times(seconds: float) -> np.ndarray:
    return np.arange(int(seconds * RATE)) / RATE


def _waves(pitches: np.ndarray, seconds: float, random: np.random.Generator) -> np.ndarray:
    return np.sin(2 * np.pi * (np.outer(_times(seconds), pitches) + random.random(len(pitches))))


def noise(seconds: float, random: np.random.Generator) -> np.ndarray:
    """White, pink or brown."""
    spectrum = np.fft.rfft(random.standard_normal(int(seconds * RATE)))
    pitches = np.linspace(0, RATE / 2, len(spectrum))
    sound = np.fft.irfft(spectrum / np.maximum(pitches, 10) ** random.choice([0, 0.5, 1]))
    return sound / sound.std()


def hum(seconds: float, random: np.random.Generator) -> np.ndarray:
    harmonics = np.arange(1, random.integers(2, 20))
    sound = _waves(random.choice([50, 60]) * harmonics, seconds, random) @ (random.random(len(harmonics)) / harmonics)
    return sound / sound.std()


def tone(seconds: float, random: np.random.Generator) -> np.ndarray:
    sound = _waves(random.uniform(200, 3000, random.integers(1, 3)), seconds, random).sum(axis=1)
    return sound / sound.std()


def ringing(seconds: float, random: np.random.Generator) -> np.ndarray:
    pitches, cadence = RINGING[random.integers(len(RINGING))]
    on = np.searchsorted(np.cumsum(cadence), _times(seconds) % sum(cadence), side="right") % 2 == 0
    return _waves(np.array(pitches), seconds, random).sum(axis=1) * on


def tune(seconds: float, random: np.random.Generator) -> np.ndarray:
    """Notes with harmonics, held or plucked."""
    lowest, decay = random.uniform(110, 440), random.choice([0, 3, 8])
    notes: list[np.ndarray] = []
    harmonics = np.arange(1, random.integers(2, 9))
    while sum(map(len, notes)) < seconds * RATE:
        length, pitches = random.choice([0.125, 0.25, 0.5]), lowest * 2 ** (random.integers(13) / 12) * harmonics
        note = _waves(pitches, length, random) @ ((pitches < RATE / 2) / harmonics)
        notes.append(note * np.exp(-decay * _times(length)) * np.minimum(_times(length) / 0.01, 1))
    sound = np.concatenate(notes)[: int(seconds * RATE)]
    return sound / sound.std()


KINDS = (noise, hum, tone, ringing, tune)
