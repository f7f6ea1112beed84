"""Which enrolled speakers a packed model can use: those whose vectors its embedders would have made."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from svda import fingerprints

BACK_END = ("transform.mat", "plda", "cohort.mat")
# The options that change an embedder's vectors. A trained extractor fixes its own; of other kinds, all count.
FEEDING = {"ivector": (), "network": ("family", "sample_frequency", "all_frames")}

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
    paths = {PurePath(name): digest for name, digest in manifest["sha1"].items()}
    digests = [digest for path, digest in paths.items() if path.name not in BACK_END and path.suffix != ".json"]
    feeding = {
        part: [given[name] for name in FEEDING.get(given.get("embedder", "ivector"), given)]
        for part, given in manifest["parts"].items()
    }
    return fingerprints.of_text(repr((digests, feeding)))


def earlier_identities(manifest: Mapping[str, Any]) -> set[str]:
    """Return the names that earlier releases gave to this model, and to those that it has replaced."""

    def only(names: str, given: Mapping[str, str]) -> dict[str, str]:
        return {name: given[name] for name in names.split() if name in given}

    parts = manifest["parts"]
    first = {part: only(_FIRST, given) for part, given in parts.items()}
    second = {part: only(_SECOND.get(given.get("embedder"), ""), given) for part, given in parts.items()}
    # It wrote auto where a network's dither is now spelt out.
    undithered = {part: given | {"dither": "auto"} for part, given in second.items()}
    named = {fingerprints.of_text(repr((manifest["sha1"], known))) for known in (first, second, undithered)}
    return named | set(manifest.get("replaces", ()))
