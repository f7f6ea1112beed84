"""Adapting by the set's speakers. Kaldi's rule is checked against Kaldi in test_kaldi.py."""

from pathlib import Path

import numpy as np
import pytest
from support import planted, refused, tool, write, write_labelled

from svda.backend.adaptation import fit_adapted_plda
from svda.backend.fitting import fit_plda
from svda.backend.scale import ScaleOptions
from svda.io.lineage import read_notes
from svda.maths.adaptation import AdaptOptions, find_speakers
from svda.maths.labelled import Labelled
from svda.maths.metrics import eer, roc
from svda.maths.plda import PldaOptions, normalise_length
from svda.maths.projection import centring, project
from svda.maths.scoring import BackEnd, ScoreOptions

DIM = 48
TRAINING = planted([8] * 500, DIM, spread=0.9)
TRANSFORM = centring(TRAINING)


def same(vectors):
    return vectors


def channel(vectors):
    """A shift, and new variance in three directions."""
    directions = np.random.default_rng(5).standard_normal((4, DIM))
    amounts = np.random.default_rng(len(vectors)).standard_normal((len(vectors), 3))
    return vectors + 0.7 * (directions[0] + amounts @ directions[1:])


def errors(change, sizes):
    """Return the EERs without adaptation, by Kaldi's rule and by the speakers."""
    plda, tests = fit_plda(TRAINING, TRANSFORM, PldaOptions())[0], planted([5] * 150, DIM, seed=1, spread=0.9)
    unlabelled, vectors = change(planted(sizes, DIM, seed=2, spread=0.9).vectors), change(tests.vectors)
    rules = (AdaptOptions("kaldi"), AdaptOptions("auto"))
    pairs = np.triu_indices(len(vectors), 1)
    for model in (plda, *(fit_adapted_plda(plda, {}, unlabelled, TRANSFORM, r, ScaleOptions())[0] for r in rules)):
        scorer = BackEnd(model, TRANSFORM, ScoreOptions()).scorer(
            Labelled(vectors, np.ones(len(vectors), int)), vectors
        )
        yield eer(roc(scorer.score(*pairs), np.equal.outer(tests.speakers, tests.speakers)[pairs]))


@pytest.mark.parametrize("sizes", [[1, 1], [60], [40] * 3, [40] * 10, [10] * 40, [1] * 300], ids=len)
def test_it_does_no_harm_without_a_mismatch(sizes):
    before, _, after = errors(same, sizes)
    assert after < 1.1 * before


@pytest.mark.parametrize("sizes", [[40] * 10, [10] * 100], ids=len)
def test_it_gains_what_kaldis_rule_does_in_a_new_domain(sizes):
    before, kaldi, after = errors(channel, sizes)
    assert after < kaldi < 0.8 * before


@pytest.mark.parametrize("seed", range(20))
def test_any_set_gives_a_model(seed):
    random = np.random.default_rng(seed)
    dim, count = random.choice([1, 3, 60]), random.choice([2, 3, 7, 40])
    plda = fit_plda(planted([4] * random.choice([2, 80]), dim, spread=random.choice([0, 5])), None, PldaOptions())[0]
    vectors = planted([1] * count, dim, seed, spread=4).vectors[random.integers(random.choice([1, count]), size=count)]
    adapted = fit_adapted_plda(plda, {}, vectors, None, AdaptOptions("auto"), ScaleOptions())[0]
    assert np.isfinite(adapted.transform).all() and adapted.psi.min() >= 0


def test_clusters_are_the_speakers():
    training, others = planted([8] * 200, DIM, spread=2), planted([9] * 20, DIM, seed=1, spread=2)
    plda = fit_plda(training, TRANSFORM, PldaOptions())[0]
    assert find_speakers(plda, normalise_length(project(TRANSFORM, others.vectors))).sizes.tolist() == [9] * 20


def test_the_tool_says_what_it_did_and_accepts_the_new_domain():
    training = write_labelled("train", TRAINING)
    tool("train-centring", *training, "transform.mat")
    tool("train-plda", "--transform=transform.mat", *training, "plda")
    others = planted([5] * 40, DIM, seed=1)
    far = write_labelled("far", others.with_vectors(others.vectors + np.resize([2, -2], DIM)))[0]
    write("trials", "far000-000 far000-001\n")
    with refused("another offset.*adapt to it"):
        tool("score", "--transform=transform.mat", "plda", far, far, "trials", "scores")
    for options, said in (([], "clusters: the mean moved"), (["--within-covar-scale=0.75"], "by Kaldi's rule")):
        tool("adapt-plda", "--transform=transform.mat", "--adaptation=auto", *options, "plda", far, "adapted")
        assert said in read_notes("adapted")["adaptation"]
    tool("score", "--transform=transform.mat", "adapted", far, far, "trials", "scores")
    assert Path("scores").exists()
    tiny = write_labelled("tiny", others.with_vectors(others.vectors / 100))[0]
    with refused("the vectors to adapt to have another scale"):
        tool("adapt-plda", "--transform=transform.mat", "plda", tiny, "adapted")
