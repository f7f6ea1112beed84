"""Checking the labels that the back end was trained on."""

from collections import defaultdict

import numpy as np

from svda.io import text
from svda.io.kaldi import tables as archives
from svda.maths.labelled import Labelled
from svda.maths.projection import has_speech
from svda.maths.strays import find_strays
from svda.report.tables import Cell, Table

FILE = "stray-vectors.tsv"
MOST = 100_000  # vectors; each is compared with every speaker, so of a larger set only some speakers are checked
# The share that weak vectors alone can make look wrong: when each has many of its speaker to go by, and when only one.
USUAL, USUAL_IN_PAIRS = 0.03, 0.1


def check_labels(vectors: str, utt2spk: str) -> tuple[Table, list[str]]:
    """Return the vectors that lie nearer to another speaker, the worst first, and any warning for the results."""
    entries, of_speaker = archives.index(vectors), defaultdict[str, list[str]](list)
    for key, speaker in sorted(text.read_map(utt2spk).items()):
        of_speaker[speaker] += [key] * (key in entries)
    step = min(1 + sum(map(len, of_speaker.values())) // MOST, max(1, len(of_speaker) // 100))
    pairs = np.array([(key, speaker) for speaker in sorted(of_speaker)[::step] for key in of_speaker[speaker]])
    rows = np.array(list(archives.load_all([entries[key] for key in pairs[:, 0]], ndim=1)), np.float32)
    keys, labels = pairs[(spoken := has_speech(rows))].T.tolist()
    speakers, sizes = np.unique(labels, return_counts=True)

    found = find_strays(Labelled(rows[spoken], sizes))
    margins = np.nan_to_num(found.other - found.own)
    cells = [
        [keys[row], labels[row], str(speakers[found.nearest[row]]), f"{found.own[row]:.3f}", f"{found.other[row]:.3f}"]
        for row in np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > 0)]
    ]
    share, error = found.wrong_share()
    notes = [
        f"{len(cells)} of {len(keys)} vectors{f', of one speaker in {step},' * (step > 1)} lie nearer to another "
        f"speaker, and {FILE} lists them. Weak vectors do so too. By how far they lie from their own speaker, "
        f"about {100 * share:.0f} % of the labels look wrong."
    ]
    warning = f"About {100 * share:.0f} % of the training labels look wrong. {FILE} lists the vectors, worst first."
    heads = ["Utterance", "Speaker", "Nearest speaker", "Cosine with its own", "Cosine with the nearest"]
    table = Table(
        "Training vectors nearer to another speaker", heads, [list(map(Cell, row)) for row in cells], notes, 3
    )
    usual = max(USUAL, USUAL_IN_PAIRS / float(np.median(sizes[sizes > 1]) - 1))
    return table, [warning] * (share - 3 * error > usual)
