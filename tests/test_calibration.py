"""Calibration, fusion, and the measures of log-likelihood ratios."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from support import refused, scores_in, tool, write

from svda.maths.calibration import CalibrationOptions, calibrate, train_calibration
from svda.maths.metrics import CostOptions, actual_dcf, cllr, min_cllr, min_dcf, roc
from svda.maths.scoring import NO_SPEECH


def true_llrs(separations, count=200_000, seed=0):
    """Independent systems whose scores are exact log-likelihood ratios."""
    random, separations = np.random.default_rng(seed), np.array(separations)
    labels = random.random(count) < 0.2
    return random.normal(np.outer(labels - 0.5, separations**2), separations), labels


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_planted_weights_are_recovered(prior):
    llrs, labels = true_llrs([1.5, 2])
    scores = llrs * [1000, -0.01] + [5e4, 3]
    found = calibrate(train_calibration(scores, labels, CalibrationOptions(prior)), scores)
    assert np.abs(found - llrs.sum(axis=1)).mean() < 0.05


def test_equal_weights_go_by_spread_alone():
    scores, labels = true_llrs([0.5, 3], 5000)
    weights = train_calibration(scores, labels, CalibrationOptions(equal_weights=True))[:2] * scores.std(axis=0)
    assert weights[0] == pytest.approx(weights[1]) and weights[0] > 0


def test_separable_constant_and_repeated_scores_give_finite_ratios():
    labels = np.arange(100) < 10
    scores = np.column_stack((2 * labels - 1.0, 2 * labels - 1.0, np.ones(100)))
    llrs = calibrate(train_calibration(scores, labels, CalibrationOptions()), scores)
    assert 1 < llrs[labels].min() < 6 and -6 < llrs[~labels].max() < -1


def test_the_measures_tell_calibrated_scores_from_others():
    llrs, labels = true_llrs([2.5])
    llrs, costs = llrs[:, 0], CostOptions(0.01)
    least, best = min_cllr(roc(llrs, labels)), min_dcf(roc(llrs, labels), costs)
    assert least < cllr(llrs, labels) < least + 0.003 and best <= actual_dcf(llrs, labels, costs) < 1.02 * best
    assert cllr(3 * llrs + 2, labels) > 1.5 * least and actual_dcf(3 * llrs + 2, labels, costs) > 2 * best
    assert cllr(0 * llrs, labels) == pytest.approx(1) == min_cllr(roc(0 * llrs, labels))


@pytest.mark.parametrize("seed", range(5))
def test_min_cllr_equals_pooling_trial_by_trial(seed):
    scores, labels = true_llrs([1.5], 150, seed)
    scores, pools = scores[:, 0].round(), []
    for level in np.unique(scores):
        pools.append(np.array([np.mean(scores[kind] == level) for kind in (labels, ~labels)]))
        while len(pools) > 1 and pools[-2][0] / pools[-2].sum() >= pools[-1][0] / pools[-1].sum():
            pools.append(pools.pop() + pools.pop())
    expected = -sum(share * np.log2(share / pool.sum()) for pool in pools for share in pool if share) / 2
    assert min_cllr(roc(scores, labels)) == pytest.approx(expected)


def by_scikit_learn(scores, labels, prior):
    """The same regression by another program. Each trial enters as both classes, in the shares of its soft label."""
    counts = np.where(labels, labels.sum(), (~labels).sum())
    soft, shares = np.where(labels, counts + 1, 1) / (counts + 2), np.where(labels, prior, 1 - prior) / counts
    model = LogisticRegression(C=1e15, solver="newton-cholesky", tol=1e-12)
    model.fit(np.vstack((scores, scores)), np.repeat([1, 0], len(labels)), np.r_[shares * soft, shares * (1 - soft)])
    return model.decision_function(scores) - np.log(prior / (1 - prior))


def test_zero_is_a_score_like_any_other():
    scores, labels = true_llrs([2], 500)
    for changed in (scores.round(), scores.round(1), np.maximum(scores, 0)):
        assert not changed.all()
        found = calibrate(train_calibration(changed, labels, CalibrationOptions()), changed)
        np.testing.assert_allclose(found, by_scikit_learn(changed, labels, 0.5), atol=1e-5)


def test_a_trial_without_speech_is_rejected_and_costs_one_bit():
    llrs, labels = np.full(2, NO_SPEECH), np.array([True, False])
    assert cllr(llrs, labels) == pytest.approx(1) and actual_dcf(llrs, labels, CostOptions(0.5)) == 1
    assert calibrate(np.array([-1.0, 0]), llrs[:, None]).tolist() == [NO_SPEECH] * 2
    with refused("with speech on both sides"):
        train_calibration(np.array([[NO_SPEECH], [1]]), labels, CalibrationOptions())


def test_the_tools_match_by_key_and_leave_out_trials_without_speech():
    scores, labels = true_llrs([1, 2], 500)
    scores, pairs = scores.round(6), [f"m{row % 7} t{row}" for row in range(500)]
    scores[:40, 0] = scores[20:50, 1] = NO_SPEECH
    write("trials", "".join(f"{pair} {'target' if same else 'nontarget'}\n" for pair, same in zip(pairs, labels)))
    for name, column, step in (("a", 0, 1), ("b", 1, -1)):
        write(name, "".join([f"{pair} {score}\n" for pair, score in zip(pairs, scores[:, column])][::step]))
    tool("train-calibration", "--prior=0.1", "trials", "a", "b", "model")
    tool("apply-calibration", "model", "a", "b", "llrs")
    expected = np.r_[[NO_SPEECH] * 50, by_scikit_learn(scores[50:], labels[50:], 0.1)]
    np.testing.assert_allclose(scores_in("llrs"), expected, atol=1e-5, rtol=0)

    before = Path("b").read_text()
    with refused("trained on 2 systems, not 1"):
        tool("apply-calibration", "model", "a", "b")
    with refused("b would be replaced"):
        tool("train-calibration", "trials", "a", "b")
    assert Path("b").read_text() == before


def test_disguised_targets_bound_the_evidence_against_a_speaker():
    llrs, labels = true_llrs([4], 20_000)
    write("trials", "".join(f"m t{i} {'target' if same else 'nontarget'}\n" for i, same in enumerate(labels)))
    write("scores", "".join(f"m t{i} {3 * llr + 1:.6f}\n" for i, llr in enumerate(llrs[:, 0])))
    tool("train-calibration", "--disguised-targets=0.05", "trials", "scores", "model")
    tool("apply-calibration", "model", "scores", "llrs")
    np.testing.assert_allclose(scores_in("llrs"), np.log(0.05 + 0.95 * np.exp(llrs[:, 0])), rtol=0.05, atol=0.15)
