"""The filter banks that each family of speaker networks was trained on. All are Kaldi's log mel energies."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from svda.errors import InputError
from svda.maths.mfcc import MfccOptions
from svda.options import Options, option

BANDS = 80  # unless the network's input says otherwise


@dataclass(frozen=True)
class Family:
    window: str
    unit_samples: bool  # samples are between -1 and 1, and not in the 16-bit range
    dither: float = 0.0
    snip_edges: bool = True
    high_freq: float = 0.0  # from half the sampling rate


FAMILIES = {
    "wespeaker": Family("hamming", unit_samples=False, dither=1.0),
    "3d-speaker": Family("povey", unit_samples=True),
    # sherpa-onnx runs both kinds of network through a filter bank of its own.
    "sherpa-onnx": Family("povey", unit_samples=True, snip_edges=False, high_freq=-400.0),
}


@dataclass(frozen=True)
class FamilyOptions(Options):
    family: str = option("auto", "Whose filter bank to use; auto goes by the file's metadata", ("auto", *FAMILIES))
    sample_frequency: float | None = option(
        None, "The network's sampling rate; auto is the metadata's, or else 16000", at_least=8000, at_most=48000
    )
    dither: float | None = option(None, "Added noise, in 16-bit steps; auto is the family's", at_least=0)


def find_family(name: str, metadata: Mapping[str, str], options: FamilyOptions) -> Family:
    stated = metadata.get("framework", "").lower()
    if stated not in ("", *FAMILIES) or metadata.get("feature_normalize_type", "") not in ("", "global-mean"):
        raise InputError(
            f"{name} is a {stated or 'speaker'} network that expects features of its own kind. Use one of WeSpeaker "
            "or 3D-Speaker, which take Kaldi's log mel energies less their mean."
        )
    if not (chosen := stated if options.family == "auto" else options.family):
        raise InputError(
            f"{name} has no metadata to say which features it expects. Set --family=wespeaker or --family=3d-speaker; "
            "for run.sh, in conf/network.conf."
        )
    # The file knows its own family better than a conf file that was written for another network.
    family = FAMILIES[stated if stated and chosen != "sherpa-onnx" else chosen]
    if "normalize_samples" in metadata:
        family = replace(family, unit_samples=metadata["normalize_samples"] != "0")
    return family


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
