"""Which enrolled speakers a packed model can use: those whose vectors its embedders would have made."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from svda import fingerprints

EMBEDDER_FILES = ("final.ubm", "final.ie", "network.onnx")
# A trained extractor fixes its own front end, but a network can be fed in several ways.
FEEDING = ("family", "sample_frequency", "all_frames")

# The first two releases named a model by all its files and by the options that they knew, in this order.
_MFCC = (
    "sample_frequency frame_length frame_shift snip_edges dither remove_dc_offset preemphasis_coefficient window_type "
    "round_to_power_of_two mel_bank num_mel_bins low_freq high_freq num_ceps cepstral_lifter use_energy raw_energy "
    "energy_floor"
)
_VAD = "vad_energy_threshold vad_energy_mean_scale vad_frames_context vad_proportion_threshold"
_DETECTOR = "detector speech_rise speech_range speech_margin speech_network"
_AUDIO = "channel allow_downsample allow_upsample trim_zeros"
_SCORE = "scoring length_norm normalize_length score_norm cohort_top"
_ALIGN = "num_gselect min_post posterior_scale search_groups"
_FIRST = f"{_MFCC} {_VAD} {_AUDIO} {_ALIGN} {_SCORE}"
_SECOND = {
    "ivector": f"embedder {_MFCC} {_VAD} {_DETECTOR} {_AUDIO} {_ALIGN} {_SCORE}",
    "network": f"embedder family sample_frequency dither all_frames longest_piece {_VAD} {_DETECTOR} {_AUDIO} {_SCORE}",
}


def identity(manifest: Mapping[str, Any]) -> str:
    """A new back end or calibration leaves this as it is."""
    digests = [digest for name, digest in manifest["sha1"].items() if PurePath(name).name in EMBEDDER_FILES]
    networks = [given for given in manifest["parts"].values() if given.get("embedder") == "network"]
    feeding = [[given[name] for name in FEEDING] for given in networks]
    return fingerprints.of_text(repr((digests, list(manifest["parts"]), feeding)))


def earlier_identities(manifest: Mapping[str, Any]) -> set[str]:
    """Return the names that earlier releases gave to this model, and to those that it has replaced."""

    def only(names: str, given: Mapping[str, str]) -> dict[str, str]:
        return {name: given[name] for name in names.split() if name in given}

    parts = manifest["parts"]
    first = {part: only(_FIRST, given) for part, given in parts.items()}
    second = {part: only(_SECOND.get(given.get("embedder"), ""), given) for part, given in parts.items()}
    named = {fingerprints.of_text(repr((manifest["sha1"], known))) for known in (first, second)}
    return named | set(manifest.get("replaces", ()))
