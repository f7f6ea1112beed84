from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support import planted, refused, scores_in, tool, write, write_ark, write_labelled

from svda.maths.metrics import eer, roc
from svda.maths.plda import PldaOptions, diagonalise, fit, train_plda
from svda.maths.projection import Labelled, lda_scatters
from svda.maths.scoring import NO_SPEECH, BackEnd, ScoreOptions

BETWEEN = np.array([[2.0, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 0.3]])
WITHIN = np.array([[0.5, -0.2, 0], [-0.2, 1, 0.3], [0, 0.3, 0.8]])


def make_scorer(plda, transform, enrolment, tests, options, cohort=None):
    return BackEnd(plda, transform, options, cohort).scorer(enrolment, tests)


def joint_log_density(vectors, between=BETWEEN, within=WITHIN):
    """The density of one speaker's vectors, stacked."""
    count = len(vectors)
    return multivariate_normal(cov=np.kron(np.ones((count, count)), between) + np.kron(np.eye(count), within)).logpdf(
        vectors.ravel()
    )


def test_planted_covariances_are_recovered_and_the_likelihood_never_falls():
    random = np.random.default_rng(0)
    sizes = random.integers(1, 8, 6000)
    speakers = np.repeat(random.multivariate_normal(np.ones(3), BETWEEN, len(sizes)), sizes, axis=0)
    data = Labelled(speakers + random.multivariate_normal(np.zeros(3), WITHIN, sizes.sum()), sizes)
    plda, history = fit(data, 40)
    back = np.linalg.inv(plda.transform)
    np.testing.assert_allclose(back @ back.T, WITHIN, atol=0.03)
    np.testing.assert_allclose(back * plda.psi @ back.T, BETWEEN, atol=0.1)
    assert np.diff(history).min() > -1e-12


def test_the_reported_likelihood_is_the_models():
    data = planted([1, 2, 3, 4], 3)
    plda, _ = fit(data, 2)
    back = np.linalg.inv(plda.transform)
    parts = np.split(data.vectors - plda.mean, data.bounds[1:-1])
    expected = sum(joint_log_density(part, back * plda.psi @ back.T, back @ back.T) for part in parts) / 10
    assert fit(data, 3)[1][-1] == pytest.approx(expected)


def test_scores_are_the_ratio_of_equation_3():
    enrolment, tests = planted([1, 4, 2], 3), planted([5], 3, seed=1).vectors
    plain = ScoreOptions(length_norm=False, normalize_length=False)
    scorer = make_scorer(diagonalise(np.zeros(3), BETWEEN, WITHIN), None, enrolment, tests, plain)
    for m, own in enumerate(np.split(enrolment.vectors, enrolment.bounds[1:-1])):
        expected = [
            joint_log_density(np.vstack((own, t))) - joint_log_density(own) - joint_log_density(t[None]) for t in tests
        ]
        np.testing.assert_allclose(scorer.score(np.full(5, m), np.arange(5)), expected, atol=1e-9)


def test_cosines_and_sides_without_speech():
    enrolment = Labelled(np.array([[3.0, 0, 0], [0, 0, 0], [0, 0, 0]]), np.array([2, 1]))
    tests, plda = np.array([[1.0, 1, 0], [0, 0, 0]]), diagonalise(np.ones(3), BETWEEN, WITHIN)
    pairs = np.array([0, 0, 1]), np.array([0, 1, 0])
    np.testing.assert_allclose(
        make_scorer(plda, None, enrolment, tests, ScoreOptions("cosine")).score(*pairs),
        [0.5**0.5, NO_SPEECH, NO_SPEECH],
    )
    alone = make_scorer(plda, None, Labelled(enrolment.vectors[:1], np.array([1])), tests, ScoreOptions())
    expected = [alone.score(pairs[0][:1], pairs[1][:1])[0], NO_SPEECH, NO_SPEECH]
    np.testing.assert_allclose(make_scorer(plda, None, enrolment, tests, ScoreOptions()).score(*pairs), expected)


DEGENERATE = {
    "single utterances": ([1, 1, 6] * 15, lambda x: x),
    "fewer vectors than dimensions": ([3] * 9, lambda x: x),
    "constant column": ([5] * 40, lambda x: np.column_stack((x, np.full(len(x), 3)))),
    "duplicated column": ([5] * 40, lambda x: np.column_stack((x, x[:, 0]))),
    "duplicate vectors": ([5] * 40, lambda x: x[np.arange(len(x)) - (np.arange(len(x)) % 5 == 1)]),
    "huge": ([5] * 40, lambda x: 1e4 * x),
    "tiny": ([5] * 40, lambda x: 1e-4 * x),
}


@pytest.mark.parametrize(
    "trainer",
    [
        "train-lda",
        "train-nda",
        "train-svda",
        "train-svda --strategy=ovr",
        "train-svda --strategy=whitened-ovr --shrinkage=auto --dim-share=auto",
        "train-centring",
    ],
)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gives_sensible_scores(case, trainer):
    sizes, change = DEGENERATE[case]
    train, test = (planted(sizes, 30, seed, spread=2.5) for seed, sizes in enumerate((sizes, [5] * 12)))
    training = write_labelled("train", Labelled(change(train.vectors), train.sizes))
    tests, _ = write_labelled("test", Labelled(change(test.vectors), test.sizes))
    write(
        "trials",
        "".join(f"test{a:03d}-000 test{b:03d}-00{u}\n" for a in range(12) for b in range(12) for u in (2, 3, 4)),
    )
    tool(*trainer.split(), *training, "transform.mat")
    tool("train-plda", "--transform=transform.mat", *training, "plda")
    tool("score", "--transform=transform.mat", "plda", tests, tests, "trials", "scores")
    scores = scores_in("scores")
    assert np.abs(scores).max() < 2000
    assert eer(roc(scores, np.repeat(np.eye(12, dtype=bool).ravel(), 3))) < 25


def test_a_back_end_that_does_not_belong_together_is_refused():
    training = write_labelled("train", planted([4] * 9, 4))
    score = ("score", "plda", training[0], training[0], write("trials", "train000-000 train000-001\n"), "scores")
    tool("train-lda", "--dim=4", *training, "lda.mat")
    tool("train-svda", "--dim=4", *training, "svda.mat")
    tool("train-plda", "--transform=lda.mat", *training, "plda")
    with refused("come from different transforms"):
        tool(*score, "--transform=svda.mat")
    with refused("trained with a transform"):
        tool(*score)
    with refused("it has 5 columns, and they have 7 dimensions"):
        tool("train-plda", "--transform=lda.mat", write_labelled("train", planted([4] * 9, 7))[0], training[1], "other")
    with refused("'b' has 3 dimensions, but 'a' has 2"):
        tool("score", "plda", *[write_ark("ark:ragged", {"a": [1, 2], "b": [1, 2, 3]})] * 2, "trials", "scores")
    assert not Path("scores").exists()


@pytest.mark.parametrize(("norm", "top"), [("s-norm", 30), ("as-norm", 7)])
def test_score_normalisation(norm, top):
    enrolment, tests, cohort = planted([1, 3], 3), planted([4], 3, 1).vectors, planted([1] * 30, 3, 2)
    plda = diagonalise(np.zeros(3), BETWEEN, WITHIN)

    def table(models, vectors, others=None, **options):
        rows, columns = np.indices((len(models.sizes), len(vectors)))
        return (
            make_scorer(plda, None, models, vectors, ScoreOptions(**options), others)
            .score(rows.ravel(), columns.ravel())
            .reshape(rows.shape)
        )

    raw = table(enrolment, tests)
    first, second = np.sort(table(enrolment, cohort.vectors))[:, -top:], np.sort(table(cohort, tests).T)[:, -top:]
    expected = ((raw.T - first.mean(1)) / first.std(1)).T / 2 + (raw - second.mean(1)) / second.std(1) / 2
    np.testing.assert_allclose(table(enrolment, tests, cohort.vectors, score_norm=norm, cohort_top=7), expected)


@pytest.mark.parametrize("lengths", [(30, 2), (1, 1), (8, 8), (12, 1)])
def test_a_recording_counts_once_however_many_utterances_it_has(lengths):
    random, dim, count = np.random.default_rng(0), 20, 2000
    sizes = np.tile(lengths, count)
    speakers, sessions = random.normal(0, 0.5**0.5, (count, dim)), random.normal(0, 0.3**0.5, (2 * count, dim))
    noise = random.normal(0, 0.2**0.5, (sizes.sum(), dim))
    vectors = np.repeat(np.repeat(speakers, 2, axis=0) + sessions, sizes, axis=0) + noise
    data = Labelled(vectors, np.full(count, sum(lengths)), np.repeat(np.arange(2 * count), sizes))

    def variances(**options):
        return [
            np.diag(matrix).mean()
            for matrix in train_plda(data, PldaOptions(num_em_iters=30, **options))[0].covariances
        ]

    np.testing.assert_allclose(variances(model_sessions=True), 0.5, atol=0.01)
    assert (variances()[1] < 0.4) == (max(lengths) > 1)  # the plain model misses part of the 0.5 between recordings


def test_a_speaker_of_half_the_weight_is_one_of_half_as_many():
    data = planted([3, 5, 2, 4, 6, 2], 3)
    twice = Labelled(np.vstack((data.vectors[:8], data.vectors)), np.concatenate(([3, 5], data.sizes)))
    weighted = Labelled(data.vectors, data.sizes, given_weights=np.array([1, 1, 0.5, 0.5, 0.5, 0.5]))
    for found in (lambda x: fit(x, 5)[0].covariances, lambda x: fit(x, 5)[1], lambda x: lda_scatters(x).within):
        np.testing.assert_allclose(found(weighted), found(twice), rtol=1e-6)
    np.testing.assert_allclose(2 * lda_scatters(weighted).between, lda_scatters(twice).between, rtol=1e-6)
