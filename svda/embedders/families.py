"""What each family of speaker networks takes: a row of numbers for every 10 ms of audio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from svda.errors import InputError
from svda.io.networks.onnx import Network
from svda.maths.bandwidth import wide_band
from svda.maths.decibel_bank import RANGE, decibel_bank
from svda.maths.mfcc import FLOOR, MfccOptions, log_mel
from svda.options import Options, option

BANDS = 80  # unless the network's input says otherwise


@dataclass(frozen=True)
class Family:
    """Kaldi's log mel energies. The families that take something else use these only to find the speech."""

    window: str = "povey"
    unit_samples: bool = True  # samples are between -1 and 1, and not in the 16-bit range
    dither: float = 0.0  # in training
    snip_edges: bool = True
    high_freq: float = 0.0  # from half the sampling rate

    @property
    def full_scale(self) -> float:
        """The 16-bit sample that the network takes as 1."""
        return 32768.0 if self.unit_samples else 1.0

    def frames(self, signal: Sequence[np.ndarray], cepstra: np.ndarray, bank: MfccOptions) -> np.ndarray:
        """Return a row for each of the cepstra of a signal in blocks. There may be one more at the end."""
        return log_mel(cepstra, bank)

    def as_trained(self, frames: np.ndarray, bank: MfccOptions, rate: int, mend: bool) -> np.ndarray:
        """Turn the frames of one piece into the network's input. To mend them is to raise and fill what is faint."""
        floor = float(np.log(FLOOR * self.full_scale**2))
        frames = wide_band(frames, bank, rate, floor) if mend else np.maximum(frames, floor)
        return frames - frames.mean(axis=0)


class Decibels(Family):
    def frames(self, signal: Sequence[np.ndarray], cepstra: np.ndarray, bank: MfccOptions) -> np.ndarray:
        return decibel_bank(np.concatenate(signal) / self.full_scale, bank)

    def as_trained(self, frames: np.ndarray, bank: MfccOptions, rate: int, mend: bool) -> np.ndarray:
        frames = np.maximum(frames, frames.max() - RANGE)
        return frames - frames.mean(axis=0)


class Waveform(Family):
    def frames(self, signal: Sequence[np.ndarray], cepstra: np.ndarray, bank: MfccOptions) -> np.ndarray:
        samples = np.concatenate(signal) / self.full_scale
        return np.pad(samples, (0, -len(samples) % bank.shift)).reshape(-1, bank.shift)

    def as_trained(self, frames: np.ndarray, bank: MfccOptions, rate: int, mend: bool) -> np.ndarray:
        return frames


FAMILIES = {
    "wespeaker": Family("hamming", unit_samples=False, dither=1.0),
    "3d-speaker": Family(),
    "speechbrain": Decibels("hamming", snip_edges=False),
    # sherpa-onnx runs the first two kinds of network through a filter bank of its own.
    "sherpa-onnx": Family(snip_edges=False, high_freq=-400.0),
}


@dataclass(frozen=True)
class FamilyOptions(Options):
    family: str = option("auto", "Whose filter bank to use; auto goes by the file's metadata", ("auto", *FAMILIES))
    sample_frequency: float | None = option(
        None, "The network's sampling rate; auto is the metadata's, or else 16000", at_least=8000, at_most=48000
    )
    dither: float | None = option(
        0.0, "Noise for Kaldi's filter banks, in 16-bit steps; auto is what the family trains with", at_least=0
    )


def find_family(network: Network, options: FamilyOptions) -> Family:
    family = Waveform(snip_edges=False) if network.takes_waveform else FAMILIES[_family_name(network, options)]
    if "normalize_samples" in network.metadata:
        family = replace(family, unit_samples=network.metadata["normalize_samples"] != "0")
    return family


def _family_name(network: Network, options: FamilyOptions) -> str:
    stated, normalised = network.metadata.get("framework", "").lower(), network.metadata.get("feature_normalize_type")
    if stated not in ("", *FAMILIES) or normalised not in (None, "", "global-mean"):
        raise InputError(
            f"{network.name} is a {stated or 'speaker'} network that expects features of its own kind. Use one of "
            "WeSpeaker, 3D-Speaker or SpeechBrain, or export it with its front end, so that it takes the waveform."
        )
    if not (chosen := stated if options.family == "auto" else options.family):
        raise InputError(
            f"{network.name} has no metadata to say which features it expects, and the wrong ones would give poor "
            "vectors. Find out which toolkit trained it. If that is wespeaker, 3d-speaker or speechbrain, name it with "
            "--family; for run.sh, in conf/network.conf. If it is another, export a network that takes the waveform."
        )
    # The file knows its own family better than a conf file that was written for another network.
    return stated if stated and chosen != "sherpa-onnx" else chosen


def filter_bank(family: Family, bands: int, metadata: Mapping[str, str], options: FamilyOptions) -> MfccOptions:
    """Return options under which the cepstra keep the log mel energies whole."""
    stated = metadata.get("sample_rate", "")
    return MfccOptions(
        sample_frequency=float(stated) if stated.isdigit() else options.sample_frequency or 16000.0,
        snip_edges=family.snip_edges,
        dither=family.dither if options.dither is None else options.dither,
        window_type=family.window,
        high_freq=family.high_freq,
        num_mel_bins=bands,
        num_ceps=bands,
        cepstral_lifter=0,
        use_energy=False,
    )
