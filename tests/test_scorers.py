"""Scorers of the user's own, the choice of score normalisation, and the contrasts."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ive
from support import (
    ROOT,
    planted,
    recipe,
    refused,
    results,
    scores_in,
    tool,
    write,
    write_ark,
    write_conf,
    write_labelled,
    write_network,
)

from svda.api import Model
from svda.backend.projections import systems
from svda.io.lineage import read_notes
from svda.maths.labelled import Labelled
from svda.maths.metrics import eer, roc
from svda.maths.plda import Plda
from svda.maths.scoring import NO_SPEECH, BackEnd, ScoreOptions

EXAMPLES = ROOT / "benchmark/scorers"
COSINE = """
import numpy as np
from svda.api import ScoringMethod

def train(data):
    return lambda enrolled, tests: tests @ enrolled.sum(0) / np.linalg.norm(enrolled.sum(0)) / np.sqrt(data.dim)

SCORERS = {"own": ScoringMethod(train, projection="svda")}
"""
TRAINING = ("--train=ark:train.ark", "--train-utt2spk=train.utt2spk")
CHOOSING = ("--choose-score-norm=true", "--within-shrinkage=1", "--between-shrinkage=1")


def prepare(training=None, *options):
    """Train a back end, and list trials among 12 other speakers. The first vector has no speech."""
    training, tests = training or planted([6] * 40, 12), planted([3] * 12, 12, seed=1)
    tests.vectors[0] = 0
    write_labelled("test", tests)
    write("trials", "".join(f"test{a:03d} test{b:03d}-00{u}\n" for u, b, a in np.ndindex(3, 12, 12)))
    tool("train-lda", "--dim=12", "--shrinkage=1", *write_labelled("train", training), "transform.mat")
    tool("train-plda", "--transform=transform.mat", *options, "ark:train.ark", "train.utt2spk", "plda")


def score(*options, plda="plda"):
    sides = "--utt2spk=test.utt2spk", plda, "ark:test.ark", "ark:test.ark"
    tool("score", "--transform=transform.mat", *options, *sides, "trials", "scores")
    return scores_in("scores")


@pytest.mark.parametrize("norm", ["none", "as-norm"])
def test_a_plug_in_scores_as_the_built_in_that_it_copies(norm):
    prepare()
    write("own.py", COSINE)
    options = (*TRAINING, f"--score-norm={norm}", "--cohort-top=20")
    own = score("--plugins=own.py", "--scoring=own", *options)
    np.testing.assert_allclose(own, score("--scoring=cosine", *options), atol=1e-5)
    assert (own == NO_SPEECH).sum() == 12
    assert systems(["own.py"])["own"] == systems()["svda-ovo"]._replace(projection="own", options={}, scoring="own")


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("'plda': ScoringMethod(len)", TRAINING, "is taken"),
        ("'own': len", TRAINING, "write SCORERS as"),
        ("'other': ScoringMethod(len)", TRAINING, "--scoring=own is not a choice"),
        ("'own': ScoringMethod(id)", (), "Give --train"),
        ("'own': ScoringMethod(id)", TRAINING, "must return a function"),
        ("'own': ScoringMethod(lambda data: lambda a, b: b)", TRAINING, "one finite score for each row"),
    ],
)
def test_faulty_scorers(row, options, message):
    prepare()
    write("own.py", f"from svda.api import ScoringMethod\nSCORERS = {{{row}}}\n")
    with refused(message):
        score("--plugins=own.py", "--scoring=own", *options)


@pytest.mark.parametrize("name", ["diagonal", "heavy_tailed", "psda"])
def test_the_examples_tell_speakers_apart(name):
    prepare()
    found = score(f"--plugins={EXAMPLES}/{name}.py", f"--scoring={name.replace('_', '-')}", *TRAINING)
    assert eer(roc(found, np.tile(np.eye(12, dtype=bool).ravel(), 3))) < 15


def test_the_documented_example_runs():
    prepare()
    write("mine.py", (ROOT / "docs/scoring.md").read_text().split("```python\n")[1].split("```")[0])
    found = (
        score(f"--plugins={file}", "--scoring=diagonal", *TRAINING) for file in ("mine.py", EXAMPLES / "diagonal.py")
    )
    np.testing.assert_array_equal(*found)


def test_the_examples_agree_with_their_formulas():
    psda, kappas = runpy.run_path(str(EXAMPLES / "psda.py")), np.array([5.0, 50, 500, 5000])
    assert np.ptp(psda["log_partition"](kappas, 192) - np.log(ive(95, kappas)) - kappas + 95 * np.log(kappas)) < 0.01
    np.testing.assert_allclose(psda["mean_length"](kappas, 192), ive(96, kappas) / ive(95, kappas), rtol=1e-3)

    # With light tails it is the Gaussian PLDA.
    gains, vectors = np.array([4.0, 2, 0, 0]), planted([7], 4).vectors.astype(float)
    model = runpy.run_path(str(EXAMPLES / "heavy_tailed.py"))["Model"](np.diag(gains**0.5)[:, :2], np.eye(4), 1e12)
    scales, read = model.statistics(vectors)
    ratios = model.evidence(scales[0] + scales, read[0] + read) - model.evidence(scales, read)
    gaussian = BackEnd(Plda(np.zeros(4), np.eye(4), gains), None, ScoreOptions("plda", False, False))
    expected = gaussian.scorer(Labelled(vectors[:1], np.array([1])), vectors).grid(slice(None), slice(None))[0]
    np.testing.assert_allclose(ratios - model.evidence(scales[0], read[0]), expected, atol=1e-8)


def crowded(speakers, seed=0):
    """Half the speakers lie far out along one axis, where impostors score high until they are normalised."""
    data = planted([6] * speakers, 12, seed, spread=2.5)
    return data.with_vectors(data.vectors + np.outer(data.speakers % 2 * (1 + data.speakers % 3), 10 * np.eye(12)[0]))


@pytest.mark.parametrize(
    ("training", "chosen", "contrast"),
    [(crowded(400), "as-norm", "raw"), (crowded(60), "none", "as-norm"), (planted([6] * 400, 12), "none", "as-norm")],
    ids=["pays", "few speakers", "gaussian"],
)
def test_auto_follows_cross_validation_and_the_other_choice_is_a_contrast(training, chosen, contrast):
    prepare(training, *CHOOSING)
    assert read_notes("plda")["score_norm"] == chosen
    common = (*TRAINING, "--check-scale=false")
    fixed = {norm: score(*common, f"--score-norm={norm}") for norm in ("none", "as-norm")}
    np.testing.assert_array_equal(score(*common, "--score-norm=auto", "--contrasts=others"), fixed.pop(chosen))
    assert [path.name for path in Path("others").glob("[!.]*")] == [contrast]
    np.testing.assert_array_equal(scores_in(f"others/{contrast}"), *fixed.values())


def test_auto_can_follow_another_plda():
    prepare(crowded(400), *CHOOSING)
    tool("train-plda", "--transform=transform.mat", *CHOOSING[1:], "ark:train.ark", "train.utt2spk", "other")
    auto = (*TRAINING, "--check-scale=false", "--score-norm=auto")
    np.testing.assert_array_equal(score(*auto, "--norm-like=plda", plda="other"), score(*auto))
    np.testing.assert_array_equal(score(*auto, plda="other"), score("--check-scale=false"))


@pytest.mark.parametrize(("shift", "chosen"), [(0, "as-norm"), (3, "none")])
def test_the_training_vectors_are_no_cohort_for_a_new_domain(shift, chosen):
    prepare(crowded(400), *CHOOSING)
    others = crowded(100, seed=4)
    table = write_labelled("new", others.with_vectors(others.vectors + shift))[0]
    tool("adapt-plda", "--adaptation=auto", "--transform=transform.mat", "plda", table, "adapted")
    common = (*TRAINING, "--check-scale=false")
    np.testing.assert_array_equal(*(score(*common, f"--score-norm={n}", plda="adapted") for n in ("auto", chosen)))


def test_a_cohort_of_speakers_means():
    prepare()
    table, utt2spk = write_labelled("cohort", cohort := planted([4] * 30, 12, seed=2))
    write_ark("ark:means.ark", {f"s{number:03d}": mean for number, mean in enumerate(cohort.speaker_means)})
    found = score("--score-norm=as-norm", f"--cohort={table}", f"--cohort-list={utt2spk}", "--cohort-means=true")
    np.testing.assert_allclose(found, score("--score-norm=as-norm", "--cohort=ark:means.ark"), atol=1e-4)


@pytest.mark.parametrize(("speakers", "chosen"), [(1, "none"), (300, "as-norm")])
def test_a_cohort_of_ones_own_is_put_to_the_test(speakers, chosen):
    prepare(crowded(400), *CHOOSING, f"--cohort={write_labelled('cohort', crowded(speakers, seed=3))[0]}")
    assert read_notes("plda")["score_norm"] == chosen


def test_the_unadapted_contrast():
    prepare()
    tool("adapt-plda", "--transform=transform.mat", "plda", "ark:test.ark", "adapted")
    adapted = score("--contrasts=others", "--unadapted=plda", plda="adapted")
    before = scores_in("others/unadapted")
    np.testing.assert_array_equal(before, score("--contrasts=others", "--unadapted=plda"))
    assert np.abs(adapted - before).max() > 0.1
    assert not Path("others/unadapted").exists()


def test_a_plug_in_gets_the_recipes_tables_and_is_not_packed(data, tiny_conf):
    options = ("--network", write_network("tiny.onnx"), "--plugins", EXAMPLES / "psda.py", "--sweep-dims=5")
    recipe("--data", data, "--conf", tiny_conf, "--projection=lda,psda", *options)
    rows = {(row["system"], row["setting"]): row for row in results("exp")}
    assert rows["psda", "configured"]["scoring"].startswith("psda")
    assert ("psda", "sweep") in rows
    for name in ("scores/trials.full", "sweep/{}-dim5/trials.full"):
        own, lda = (scores_in(f"exp/{system}/{name.format(system)}") for system in ("psda", "lda"))
        assert np.abs(own - lda).max() > 0.1
    with refused("psda scores by a plug-in"):
        tool("pack", "--system=psda", "exp", "model")


def test_the_cosine_needs_no_training_set_and_packs_with_its_cohort(data, tiny_conf):
    shutil.move(data / "train", data / "cohort")
    shutil.rmtree(data / "backend", ignore_errors=True)
    confs = ("--conf", tiny_conf, "--conf", write_conf("mine", score="--score-norm=s-norm"))
    recipe("--data", data, *confs, "--network", write_network("tiny.onnx"), "--projection=cosine")
    tool("pack", "exp", "model")
    model = Model.load("model")
    assert len(model.parts[0].back_end.cohort) == 24  # speakers
    speaker, test, expected = Path("exp/cosine/scores/trials.full").read_text().split()[:3]
    audio = dict(
        line.split() for side in ("enroll", "test") for line in (data / side / "wav.scp").read_text().splitlines()
    )
    keys = [
        line.split()[0] for line in (data / "enroll/utt2spk").read_text().splitlines() if line.split()[1] == speaker
    ]
    voice = model.enroll(*(audio[key] for key in keys))
    assert model.verify(voice, audio[test]).scores[0] == pytest.approx(float(expected), abs=0.01)
