"""Vectors that were not made as the training vectors were."""

import numpy as np
import pytest
from support import planted, refused, scores_in, tool, write, write_labelled

from svda.maths.metrics import eer, roc
from svda.maths.scoring import NO_SPEECH


def same(vectors):
    return vectors


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def scores(train=same, enrol=same, test=same, *options, speakers=60):
    data, trial_data = planted([6] * 200, 24), planted([4] * speakers, 24, seed=1)
    training = write_labelled("train", data.with_vectors(train(data.vectors)))
    sides = [
        write_labelled(n, trial_data.with_vectors(f(trial_data.vectors)))[0] for n, f in (("e", enrol), ("t", test))
    ]
    pairs = np.ndindex(speakers, speakers, 3)
    write("trials", "".join(f"e{a:03d}-003 t{b:03d}-00{u}\n" for a, b, u in pairs))
    tool("train-lda", *training, "transform.mat")
    tool("train-plda", "--transform=transform.mat", *training, "plda")
    tool("score", "--transform=transform.mat", *options, "plda", *sides, "trials", "scores")
    return scores_in("scores")


def error(*changes):
    return eer(roc(scores(*changes), np.repeat(np.eye(60, dtype=bool).ravel(), 3)))


CHANGES = {
    "hundredth": lambda x: x / 100,
    "half": lambda x: x / 2,
    "double": lambda x: 2 * x,
    "thousandfold": lambda x: 1000 * x,
    "centred": lambda x: x - x.mean(axis=0),
    "shifted": lambda x: x + 10,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_another_scale_or_offset_gives_the_same_error_rate(change):
    right = error()
    for changes in ((change, same, same), (same, change, same), (same, same, change)):
        assert error(*changes) == pytest.approx(right, abs=1)
    assert error(same, change, change, "--check-scale=false") > right + 2


def test_length_normalisation_on_one_side_only():
    np.testing.assert_allclose(scores(unit, unit, same), scores(unit, unit, unit), atol=1e-3)
    with refused("test vectors are length-normalised, and the training vectors are not"):
        scores(same, same, unit)


def test_what_cannot_be_mended_is_refused():
    with refused("test vectors are on several scales"):
        scores(same, same, lambda x: x * np.resize([1, 100], len(x))[:, None])
    with refused("enrolment vectors have another"):
        scores(same, CHANGES["shifted"], same, speakers=3)
    with refused("test vectors have another scale"):
        scores(same, same, CHANGES["hundredth"], speakers=1)


@pytest.mark.parametrize("speakers", [1, 2, 60])
def test_honest_differences_are_left_alone(speakers):
    def centred(x):
        return x - 2

    for changes in ((same, same, lambda x: x + 0.4), (centred, centred, lambda x: 0.3 * centred(x))):
        checked, unchecked = (scores(*changes, f"--check-scale={on}", speakers=speakers) for on in (True, False))
        np.testing.assert_array_equal(checked, unchecked)


def test_a_vector_without_speech_stays_one():
    found = scores(same, same, lambda x: (x + 10) * (np.arange(len(x)) > 0)[:, None])
    assert np.array_equal(np.flatnonzero(found == NO_SPEECH), np.arange(60) * 180)
