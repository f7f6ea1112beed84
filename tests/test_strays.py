"""Noticing wrong training labels."""

from pathlib import Path

import numpy as np
import pytest
from support import planted, write, write_labelled

from svda.maths.labelled import Labelled
from svda.maths.strays import find_strays
from svda.report import labels


def redraw(utt2spk, share):
    """Give some utterances a random speaker, and return the true speakers of those that changed."""
    random, rows = np.random.default_rng(0), dict(map(str.split, Path(utt2spk).read_text().splitlines()))
    drawn = {key: random.choice(sorted(set(rows.values()))) for key in rows if random.random() < share}
    write(utt2spk, "".join(f"{key} {speaker}\n" for key, speaker in (rows | drawn).items()))
    return {key: rows[key] for key, speaker in drawn.items() if speaker != rows[key]}


@pytest.mark.parametrize(("speakers", "dim", "spread"), [(200, 20, 0.7), (30, 400, 0.4)])
@pytest.mark.parametrize("share", [0, 0.2])
def test_the_share_of_wrong_labels_is_estimated_with_weak_vectors_and_with_few(speakers, dim, spread, share):
    vectors, utt2spk = write_labelled("v", planted([10] * speakers, dim, spread=spread))
    changed, (strays, warnings) = redraw(utt2spk, share), labels.check_labels(vectors, utt2spk)
    assert len(warnings) == bool(share) and (dim > 20 or len(strays.rows) > 2 * speakers)
    if share:
        assert int(warnings[0].split()[1]) == pytest.approx(10 * len(changed) / speakers, abs=6)
        assert all(row[0].text in changed for row in strays.rows[:10])


def test_each_wrong_label_is_listed_with_its_true_speaker():
    data = planted([12] * 20 + [1], 30, spread=3)
    data.vectors[5] = 0  # no speech
    vectors, utt2spk = write_labelled("v", data)
    changed = redraw(utt2spk, 0.05)
    changed.pop("v000-005", None)
    found = {row[0].text: row[2].text for row in labels.check_labels(vectors, utt2spk)[0].rows}
    assert found == changed and len(changed) > 5


def test_a_large_set_is_checked_in_part(monkeypatch):
    monkeypatch.setattr(labels, "MOST", 500)
    strays, _ = labels.check_labels(*write_labelled("v", planted([3] * 300, 10)))
    assert "of 450 vectors, of one speaker in 2," in strays.notes[0]


def test_two_speakers_of_whom_one_has_a_single_vector():
    found = find_strays(Labelled(np.array([[1, 0], [1, 0.1], [-1, 0]], np.float32), np.array([2, 1])))
    assert found.wrong_share() == (0, 0) and found.nearest.tolist() == [1, 1, 0]


@pytest.mark.parametrize("share", [0, 0.2])
def test_two_weak_vectors_a_speaker_are_not_taken_for_wrong_labels(shared, share):
    stored = np.load(shared / "corpora/voxceleb2-embeddings.npz")
    pairs = next(array for array in stored.values() if array.ndim == 3)[:900, :2].reshape(1800, -1)
    vectors, utt2spk = write_labelled("v", Labelled(pairs, np.full(900, 2)))
    redraw(utt2spk, share)
    assert len(labels.check_labels(vectors, utt2spk)[1]) == bool(share)
