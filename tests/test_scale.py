"""Vectors that were not made as the training vectors were."""

import numpy as np
import pytest
from support import planted, refused, scores_in, tool, write, write_labelled

from svda.backend.scale import Scale, ScaleOptions, conform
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


CHANGES = {
    "hundredth": lambda x: x / 100,
    "half": lambda x: x / 2,
    "double": lambda x: 2 * x,
    "thousandfold": lambda x: 1000 * x,
    "centred": lambda x: x - x.mean(axis=0),
    "shifted": lambda x: x + 10,
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_another_scale_or_offset_is_refused(change):
    for changes, side in (((change, same, same), "enrolment"), ((same, same, change), "test")):
        with refused(f"the {side} vectors have another (scale|offset).* --check-scale=false"):
            scores(*changes, speakers=12)
    scores(same, change, change, "--check-scale=false", speakers=2)


@pytest.mark.parametrize("shift", [0, 0.5, 1.2, 1.5, 3])
def test_a_set_is_taken_as_it_is_or_refused(shift):
    notes = Scale.of(planted([6] * 200, 24).vectors, 200).as_notes()
    vectors = planted([1] * 200, 24, seed=1).vectors + shift * np.resize([1, -1], 24)  # the spread is 1.44 a dimension
    for count in (45, 49, 50, 200):
        if shift > 1:
            with refused("have another offset"):
                conform(notes, vectors[:count], "they", ScaleOptions())
        else:
            np.testing.assert_array_equal(conform(notes, vectors[:count], "they", ScaleOptions()), vectors[:count])


def test_length_normalisation_on_one_side_only():
    np.testing.assert_allclose(scores(unit, unit, same, speakers=1), scores(unit, unit, unit, speakers=1), atol=1e-3)
    with refused("test vectors have another scale"):
        scores(same, same, unit, speakers=12)


def test_mixed_and_few_vectors_are_refused_too():
    with refused("test vectors are on several scales"):
        scores(same, same, lambda x: x * np.resize([1, 100], len(x))[:, None], speakers=12)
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
    found = scores(unit, same, lambda x: x * (np.arange(len(x)) > 0)[:, None])
    assert np.array_equal(np.flatnonzero(found == NO_SPEECH), np.arange(60) * 180)
