"""Made channels: what lines, codecs, rooms and backgrounds do to speech.

A channel is a kind and a seed. Each kind draws its settings first, so one seed treats every recording alike.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from svda.io.audio.codecs import Codec, through_codec

OCTAVES = 62.5 * 2.0 ** np.arange(8)  # Hz
CODECS = (
    Codec("libopus", "ogg", 16000, 6000),
    Codec("libopus", "ogg", 16000, 9000),
    Codec("libmp3lame", "mp3", 16000, 16000),
    Codec("libmp3lame", "mp3", 8000, 8000),
    Codec("aac", "nut", 16000, 12000),
    Codec("g723_1", "nut", 8000, 6300),
    Codec("g726", "wav", 8000, 16000),
)


def _filtered(samples: np.ndarray, rate: int, gain_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    size = 1 << len(samples).bit_length()
    pitches = np.fft.rfftfreq(size, 1 / rate).clip(min=1)
    return np.fft.irfft(np.fft.rfft(samples, size) * gain_at(pitches))[: len(samples)]


def _curve(decibels: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda pitches: 10 ** (np.interp(np.log(pitches), np.log(OCTAVES), decibels, right=-60) / 20)


def _mixed(samples: np.ndarray, background: np.ndarray, decibels_down: float) -> np.ndarray:
    return samples + background * samples.std() / background.std() * 10 ** (-decibels_down / 20)


def thin(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    edge, order = random.uniform(200, 1000), random.integers(2, 7)
    return _filtered(samples, rate, lambda pitches: 1 / np.hypot(1, (edge / pitches) ** order))


def muffled(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    edge, order = 4000 / 2 ** random.uniform(0, 2.5), random.integers(6, 20)
    return _filtered(samples, rate, lambda pitches: 1 / np.hypot(1, (pitches / edge) ** order))


def telephone(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    low, high, order = random.uniform(150, 400), random.uniform(3200, 3800), random.integers(3, 10)
    band = _filtered(samples, rate, lambda f: 1 / np.hypot(1, (low / f) ** order + (f / high) ** (2 * order)))
    return through_codec(band, rate, Codec("pcm_mulaw", "wav", 8000, 64000))


def coloured(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    return _filtered(samples, rate, _curve(random.normal(0, 9, len(OCTAVES))))


def coded(codec: Codec, samples: np.ndarray, rate: int, _: Generator) -> np.ndarray:
    return through_codec(samples, rate, codec)


def noisy(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    """From hiss to rumble, and from steady to gusts and crackles."""
    down, spectrum = random.uniform(3, 20), np.cumsum(random.normal(-2, 4, len(OCTAVES)))
    changes_a_second, unsteadiness = 10 ** random.uniform(0, 2.5), random.choice([0, 0, 0.5, 1.5])
    places = np.arange(len(samples)) * changes_a_second / rate
    levels = np.exp(unsteadiness * random.standard_normal(int(places[-1]) + 2))
    noise = random.standard_normal(len(samples)) * np.interp(places, np.arange(len(levels)), levels)
    return _mixed(samples, _filtered(noise, rate, _curve(spectrum)), down)


def with_music(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    """A few instruments in a hall, each with its own pace, register and tone."""
    down, music = random.uniform(2, 15), np.zeros(len(samples))
    hall, *players = random.spawn(int(random.integers(3, 10)))
    for player in players:
        times = np.arange(int(rate * player.choice([0.125, 0.25, 0.5, 1, 2]))) / rate
        lowest, envelope = 55 * 2 ** player.uniform(0, 3.5), np.exp(-player.choice([0, 2, 8]) * times)
        harmonics = np.arange(1, min(16, rate / 4 / lowest))
        strengths = player.random(len(harmonics)) / harmonics ** player.uniform(0, 1.5)
        cycle = strengths @ np.sin(np.outer(harmonics, np.linspace(0, 2 * np.pi, 4096, endpoint=False)))
        pitches = lowest * 2 ** (player.integers(12, size=len(samples) // len(times) + 1) / 12)
        notes = cycle[(4096 * np.outer(pitches, times)).astype(int) % 4096] * envelope * np.minimum(100 * times, 1)
        music += notes.ravel()[: len(samples)]
    return _mixed(samples, in_a_room(coloured(music, rate, hall), rate, hall), down)


def in_a_room(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    from scipy.signal import fftconvolve

    length, directness = int(rate * random.uniform(0.2, 0.9)), 10 ** random.uniform(-0.5, 0.3)
    echoes = coloured(random.standard_normal(length) * np.logspace(0, -3, length), rate, random)
    echoes[0] = directness * np.linalg.norm(echoes)
    return fftconvolve(samples, echoes / np.linalg.norm(echoes))[: len(samples)]


def far_away(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    return noisy(in_a_room(samples, rate, random), rate, random)


def clipped(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    return np.clip(samples / samples.std() * 10 ** random.uniform(-0.3, 0.6), -1, 1)


def faint(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    """So quiet that few of 16 bits are left."""
    return np.rint(samples / samples.std() * 10 ** random.uniform(0.3, 1.3)) / 32768


def higher(samples: np.ndarray, rate: int, random: Generator) -> np.ndarray:
    """As from a child: the pitch and the formants rise together, and the pace is no faster."""
    import soxr

    rise, slowness = random.uniform(1.2, 1.6), random.uniform(1, 1.4)
    return soxr.resample(_stretched(samples, rate, rise * slowness), rate * rise, rate)[: len(samples)]


def _stretched(samples: np.ndarray, rate: int, factor: float) -> np.ndarray:
    """Overlap and add short pieces, each taken where it best continues the last (WSOLA)."""
    hop = int(0.015 * rate)
    padded, window, start = np.pad(samples, (0, 5 * hop)), np.hanning(2 * hop), 0
    stretched = np.zeros(int(len(samples) * factor) + 2 * hop)
    for place in range(0, len(stretched) - 2 * hop, hop):
        stretched[place : place + 2 * hop] += window * padded[start : start + 2 * hop]
        due, next_piece = int(place / factor), padded[start + hop : start + 3 * hop]
        start = due + int(np.correlate(padded[due : due + 3 * hop], next_piece).argmax())
    return stretched


NEW_VOICE = "a higher voice"  # the one kind that makes somebody else of a speaker
# Each kind, under the words that tell a user of it. The most varied kinds are made more often.
KINDS: tuple[tuple[str, Callable[[np.ndarray, int, Generator], np.ndarray]], ...] = (
    *[("more noise", noisy), ("music", with_music), (NEW_VOICE, higher)] * 3,
    *[("a telephone's band", telephone), ("less treble", muffled), ("more noise and echo", far_away)] * 2,
    ("more echo", in_a_room),
    ("clipping", clipped),
    ("less bass", thin),
    ("a very low level", faint),
    ("another balance of tones", coloured),
    *(("a codec's distortion", partial(coded, codec)) for codec in CODECS),
)


def kind_of(channel: int) -> str:
    return KINDS[channel % len(KINDS)][0]


def through(channel: int, samples: np.ndarray, rate: int) -> np.ndarray:
    """Pass floats between -1 and 1 through the channel of this number."""
    changed = KINDS[channel % len(KINDS)][1](samples, rate, np.random.default_rng(channel))
    return changed / max(1, np.abs(changed).max())
