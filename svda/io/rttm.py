"""Times in recordings: windows from Kaldi's segments file, and turns as NIST's RTTM."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from svda.errors import InputError
from svda.io import text

Side = tuple[str, int]  # a recording, and its channel from 0


def read_windows(segments: str) -> dict[Side, dict[str, tuple[float, float]]]:
    """Return the start and the end of each window of each recording."""
    found: dict[Side, dict[str, tuple[float, float]]] = defaultdict(dict)
    for key, row in text.read_table(segments).items():
        try:
            recording, start, end, *rest = text.fields(row.value)
            (side,) = rest or ["0"]
            if not 0 <= float(start) < float(end) < math.inf:
                raise ValueError
            channel = "AB".index(side.upper()) if side.isalpha() else max(int(side), 0)
            found[recording, channel][key] = float(start), float(end)
        except ValueError:
            raise InputError(f"{row.where} has '{row.value}'. Write: recording, start, and a later end.") from None
    return found


def as_rttm(recording: str, speakers: Iterable[tuple[str, int, np.ndarray]]) -> str:
    """Write each speaker's name, channel from 0 and (turns, 2) starts and ends, in order of time."""
    turns = sorted((a, b, channel, name) for name, channel, own in speakers for a, b in own.round(3).tolist())
    return "".join(
        f"SPEAKER {recording} {channel + 1} {start:.3f} {end - start:.3f} <NA> <NA> {name} <NA> <NA>\n"
        for start, end, channel, name in turns
        if start < end
    )
