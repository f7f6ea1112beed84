"""MFCCs and the energy VAD, as Kaldi defines them. The defaults are the paper's front end."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from svda.errors import InputError
from svda.kernels.compiler import compiled
from svda.options import Options, option

FLOOR = np.finfo(np.float32).eps
BLOCK = 512  # frames: a block's spectra stay in the cache
NOISE = 1 << 17  # samples in the stretch of noise that dither is cut from


@dataclass(frozen=True)
class MfccOptions(Options):
    sample_frequency: float = option(8000.0, "Audio is resampled to this rate, in Hz", at_least=1000, at_most=192000)
    frame_length: float = option(25.0, "Window length in ms", at_least=2, at_most=200)
    frame_shift: float = option(10.0, "Window shift in ms", at_least=1, at_most=200)
    snip_edges: bool = option(False, "Keep only frames that fit in the signal, instead of mirroring its ends")
    dither: float = option(1.0, "Deviation of the added noise, in 16-bit steps; seeded per utterance", at_least=0)
    remove_dc_offset: bool = option(True, "Subtract each frame's mean")
    preemphasis_coefficient: float = option(0.97, "Pre-emphasis", at_least=0, at_most=1)
    window_type: str = option("povey", "Window", ("povey", "hamming", "hanning", "rectangular"))
    round_to_power_of_two: bool = option(True, "Pad each frame to a power of two")
    mel_bank: str = option("kaldi", "Whose mel filters to use", ("kaldi", "librosa"))
    num_mel_bins: int = option(23, "Mel filters", at_least=3, at_most=512)
    low_freq: float = option(20.0, "Lower edge of the filters, in Hz", at_least=0)
    high_freq: float | None = option(
        None, "Upper edge in Hz, or from Nyquist if 0 or less; auto is 3700 at 8 kHz, else 0"
    )
    num_ceps: int = option(20, "Coefficients, including the energy or C0", at_least=1)
    cepstral_lifter: float = option(22.0, "Liftering constant; 0 for none", at_least=0)
    use_energy: bool = option(True, "Put the log energy in place of C0")
    raw_energy: bool = option(True, "Measure the energy before pre-emphasis and the window")
    energy_floor: float = option(0.0, "Least energy", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.high_freq is None:
            object.__setattr__(self, "high_freq", 3700.0 if self.sample_frequency == 8000 else 0.0)
        if self.num_ceps > self.num_mel_bins:
            raise InputError(f"--num-ceps={self.num_ceps} exceeds --num-mel-bins={self.num_mel_bins}. Lower it.")
        if not self.low_freq < self.top <= self.sample_frequency / 2:
            raise InputError(
                f"the band {self.low_freq:g} to {self.top:g} Hz does not fit --sample-frequency="
                f"{self.sample_frequency:g}. Change --low-freq or --high-freq."
            )

    @property
    def top(self) -> float:
        edge = self.high_freq or 0.0
        return edge if edge > 0 else self.sample_frequency / 2 + edge

    @property
    def length(self) -> int:
        return int(self.sample_frequency * self.frame_length / 1000)

    @property
    def shift(self) -> int:
        return int(self.sample_frequency * self.frame_shift / 1000)

    @property
    def padded(self) -> int:
        return 1 << (self.length - 1).bit_length() if self.round_to_power_of_two else self.length

    def centres(self, count: int) -> np.ndarray:
        """Return the middle of each of the first frames, in seconds."""
        first = (self.length if self.snip_edges else self.shift) / 2
        return (first + self.shift * np.arange(count)) / self.sample_frequency


@dataclass(frozen=True)
class VadOptions(Options):
    vad_energy_threshold: float = option(5.5, "Constant part of the threshold on log energy")
    vad_energy_mean_scale: float = option(0.5, "Share of the utterance's mean log energy added to it", at_least=0)
    vad_frames_context: int = option(0, "Frames on each side that vote", at_least=0, at_most=10_000)
    vad_proportion_threshold: float = option(0.6, "Share of votes that makes a frame speech", above=0, below=1)


def compute_mfcc(signal: Iterable[np.ndarray], options: MfccOptions, seed: int = 0) -> np.ndarray:
    """Return the (T, num_ceps) MFCCs of a signal that arrives in pieces, scaled to the 16-bit range."""
    length, shift = options.length, options.shift
    origin = 0 if options.snip_edges else shift // 2 - length // 2
    held, dropped, done = np.empty(0, np.float32), 0, 0
    blocks = [np.empty((0, options.num_ceps), np.float32)]
    pieces = iter(signal)
    piece = next(pieces, None)
    while piece is not None:
        held = np.concatenate((held, piece), dtype=np.float32) if len(held) else np.ascontiguousarray(piece, np.float32)
        piece = next(pieces, None)
        seen = dropped + len(held)
        if piece is None and not options.snip_edges:
            ready = (seen + shift // 2) // shift
        else:
            ready = min((seen - origin - length) // shift + 1, (seen + shift // 2) // shift)
        while done < ready:
            count = min(BLOCK, ready - done)
            blocks.append(_cepstra(held, origin + done * shift - dropped, count, seed + done, options))
            done += count
        spent = max(0, min(origin + done * shift, seen) - length - dropped)
        held, dropped = held[spent:], dropped + spent
    return np.concatenate(blocks)


def log_mel(mfcc: np.ndarray, options: MfccOptions) -> np.ndarray:
    """Return the (T, num_mel_bins) log mel energies behind MFCCs.

    They are exact with as many cepstra as bands and no --use-energy. Fewer cepstra give a smoothed spectrum, and
    the energy gives its level only roughly, up to a constant.
    """
    return log_bands(mfcc, options, np.eye(options.num_mel_bins, dtype=np.float32))


def log_bands(mfcc: np.ndarray, options: MfccOptions, pooling: np.ndarray) -> np.ndarray:
    """The same for wider bands, each of which sums the mel energies by a column of `pooling`."""
    (inverse, weights), mfcc = _inverse_tables(options), np.asarray(mfcc, np.float32)
    shape = np.exp((mfcc[:, 1:] @ inverse[1:]).clip(-60, 60))
    level = mfcc[:, 0] - np.log(shape @ weights) if options.use_energy else mfcc[:, 0] * inverse[0, 0]
    return np.log(shape @ pooling) + level[:, None]


def log_energy(mfcc: np.ndarray, options: MfccOptions) -> np.ndarray:
    """Return each frame's log energy, or from C0 the mean of its log mel energies."""
    return mfcc[:, 0] if options.use_energy else mfcc[:, 0] / np.sqrt(options.num_mel_bins)


def compute_vad(mfcc: np.ndarray, options: VadOptions) -> np.ndarray:
    """Return 1 for each frame of speech and 0 for the others, judged by the log energy in column 0."""
    if not len(mfcc):
        return np.empty(0, np.float32)
    energy = mfcc[:, 0]
    loud = energy > options.vad_energy_threshold + options.vad_energy_mean_scale * energy.sum() / len(energy)
    if reach := options.vad_frames_context:
        before = np.concatenate(([0], np.cumsum(loud)))
        times = np.arange(len(loud))
        first, last = np.maximum(times - reach, 0), np.minimum(times + reach + 1, len(loud))
        needed = (last - first).astype(np.float32) * np.float32(options.vad_proportion_threshold)
        loud = before[last] - before[first] >= needed
    return loud.astype(np.float32)


def _cepstra(samples: np.ndarray, start: int, count: int, seed: int, options: MfccOptions) -> np.ndarray:
    import scipy.fft

    window, bank, cosines, noise = _tables(options)
    frames, energy = np.empty((count, options.padded), np.float32), np.empty(count, np.float32)
    shaping = (options.remove_dc_offset, np.float32(options.preemphasis_coefficient), options.raw_energy)
    _cut_frames(samples, start, options.shift, window, noise, seed, shaping, frames, energy)
    parts = scipy.fft.rfft(frames).view(np.float32)
    mel = np.square(parts, out=parts) @ bank
    cepstra = np.log(np.maximum(mel, FLOOR, out=mel), out=mel) @ cosines
    if options.use_energy:
        cepstra[:, 0] = np.log(np.maximum(energy, max(float(FLOOR), options.energy_floor)))
    return cepstra


@functools.cache
def _tables(options: MfccOptions) -> tuple[np.ndarray, ...]:
    hann = np.hanning(options.length)
    window = {"povey": hann**0.85, "hanning": hann, "hamming": np.hamming(len(hann)), "rectangular": np.ones_like(hann)}
    cosines = _cosines(options)
    # Each row twice, so that one product adds the squared real and imaginary parts as well.
    bank = np.repeat(mel_filters(options).T, 2, axis=0)
    noise = options.dither * np.random.default_rng(0).standard_normal(NOISE + options.length)
    return tuple(np.ascontiguousarray(t, np.float32) for t in (window[options.window_type], bank, cosines, noise))


def _cosines(options: MfccOptions) -> np.ndarray:
    """Return the liftered DCT, which takes log mel energies to cepstra."""
    bins, order = options.num_mel_bins, np.arange(options.num_ceps)
    cosines = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, order)) * np.sqrt(np.where(order, 2, 1) / bins)
    return cosines * lifter(options.cepstral_lifter, options.num_ceps)


def lifter(constant: float, count: int) -> np.ndarray:
    return 1 + constant / 2 * np.sin(np.pi * np.arange(count) / constant) if constant else np.ones(count)


@functools.cache
def _inverse_tables(options: MfccOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return the way back from cepstra to log mel energies, and each band's weight in the energy."""
    emphasis = options.preemphasis_coefficient if options.raw_energy else 0.0
    gains = np.abs(1 - emphasis * np.exp(2j * np.pi * band_centres(options) / options.sample_frequency)) ** 2
    return np.linalg.pinv(_cosines(options), 1e-6).astype(np.float32), (1 / gains).astype(np.float32)


def band_centres(options: MfccOptions) -> np.ndarray:
    """Return the middle of each mel filter, in Hz."""
    low, high = np.log1p(np.array([options.low_freq, options.top]) / 700)
    return 700 * np.expm1(np.linspace(low, high, options.num_mel_bins + 2)[1:-1])


def mel_filters(options: MfccOptions) -> np.ndarray:
    """Return the (num_mel_bins, frequencies) triangles: straight on the mel scale for Kaldi, in Hz for librosa."""
    rate, bins = options.sample_frequency, options.num_mel_bins
    if options.mel_bank == "librosa":
        import librosa

        filters = librosa.filters.mel(
            sr=rate, n_fft=options.padded, n_mels=bins, fmin=options.low_freq, fmax=options.top, htk=True, norm=None
        )
    else:
        low, high = np.log1p(np.array([options.low_freq, options.top]) / 700)
        centres, width = np.linspace(low, high, bins + 2, retstep=True)
        pitches = np.log1p(np.fft.rfftfreq(options.padded, 1 / rate) / 700)
        filters = np.maximum(0, 1 - np.abs(pitches - centres[1:-1, None]) / width)
    if not filters.any(axis=1).all():
        raise InputError(f"--num-mel-bins={bins} leaves some filters empty. Lower it or raise --frame-length.")
    return filters


@compiled
def _cut_frames(
    samples: np.ndarray,
    start: int,
    shift: int,
    window: np.ndarray,
    noise: np.ndarray,
    seed: int,
    shaping: tuple[bool, np.float32, bool],
    frames: np.ndarray,
    energy: np.ndarray,
) -> None:
    remove_mean, emphasis, raw_energy = shaping
    length, size = len(window), len(samples)
    frame = np.empty(length, np.float32)
    for t in range(len(frames)):
        # Each frame takes its dither from a hashed place in the noise: far cheaper than drawing new numbers.
        mixed = np.uint64(seed + t) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        dither = noise[np.int64(mixed >> np.uint64(40)) % NOISE :]
        first = start + t * shift
        if first >= 0 and first + length <= size:
            inside = samples[first:]
            for i in range(length):
                frame[i] = inside[i] + dither[i]
        else:
            for i in range(length):
                place = (first + i) % (2 * size)
                frame[i] = samples[min(place, 2 * size - 1 - place)] + dither[i]
        mean = power = np.float32(0)
        if remove_mean:
            for i in range(length):
                mean += frame[i]
            mean /= np.float32(length)
        for i in range(length):
            frame[i] -= mean
            power += frame[i] * frame[i]
        out = frames[t]
        out[0] = (frame[0] - emphasis * frame[0]) * window[0]
        for i in range(length - 1):
            out[i + 1] = (frame[i + 1] - emphasis * frame[i]) * window[i + 1]
        out[length:] = 0
        if not raw_energy:
            power = np.float32(0)
            for i in range(length):
                power += out[i] * out[i]
        energy[t] = power
