"""Finding the recordings that should not join a voice: repeats, and other people's."""

from collections.abc import Callable, Sequence

import numpy as np

from svda.deploy.part import Part
from svda.deploy.voice import Voice
from svda.kernels import cores

SAME_RECORDING = 0.99  # a cosine that copies of one recording reach, and two recordings do not
HEARD_ANEW = 0.92  # and one that a recording reaches with the vector that the first release made of it
CLEARLY_ANOTHER, UNTEMPERED = -2.0, -6.0  # log-likelihood ratios; those of a model without protection run larger
TRIED = 20  # recordings of a new speaker among which the most typical is sought

Llrs = Callable[[Sequence[Voice], Sequence[Voice]], np.ndarray]


def repeats(part: Part, voice: Voice) -> np.ndarray:
    """Return each recording's place, or that of the first with the same sound."""
    units = part.units(voice.vectors[0]).astype(np.float32)
    blocks = (units[rows] @ units[: rows.stop].T > SAME_RECORDING for rows in cores.slices(len(units), 256))
    return np.concatenate([block.argmax(axis=1) for block in blocks])


def originals(part: Part, voice: Voice, known: int) -> np.ndarray:
    """Like `repeats`, but one of the first `known` files is recognised even if another release made its vector."""
    firsts, by_digest = repeats(part, voice), dict[tuple[str, int], int]()
    unsourced = [row for row in range(known) if part.energy_vad and not voice.sources[row].seconds]
    units = part.units(voice.vectors[0])
    cosines = units[unsourced] @ units[known:].T
    for row, own in zip(unsourced, cosines):
        if own.max() > HEARD_ANEW and own.max() == cosines[:, own.argmax()].max():  # each is the other's nearest
            firsts[known + own.argmax()] = min(firsts[known + own.argmax()], row)
    for row, source in enumerate(voice.sources):
        if source.sha1:
            firsts[row] = min(firsts[row], by_digest.setdefault((source.sha1, source.channel), row))
        firsts[row] = firsts[firsts[row]]
    return firsts


def strangers(llrs: Llrs, voice: Voice, trusted: int, tempered: bool = True) -> list[int]:
    """Return the recordings that are clearly not of the speaker in the first `trusted` ones, or in most of them.

    The speaker grows by the recordings that match, so that wrong ones cannot vouch for one another.
    """
    recordings, inside = voice.each(), np.arange(len(voice)) < trusted
    if not trusted:
        tried = recordings[:: len(voice) // TRIED + 1]
        likeness = llrs(tried, tried)
        np.fill_diagonal(likeness, 0)
        inside[(likeness + likeness.T).sum(axis=1).argmax() * (len(voice) // TRIED + 1)] = True
    while len(outside := np.flatnonzero(~inside)):
        evidence = llrs([voice.only(np.flatnonzero(inside))], [recordings[row] for row in outside])[0]
        if evidence.max() <= 0:
            return outside[evidence < (CLEARLY_ANOTHER if tempered else UNTEMPERED)].tolist()
        inside[outside[evidence > 0]] = True
    return []
