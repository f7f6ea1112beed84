import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from support import refused, tool, write_ark

from svda.io.kaldi import models
from svda.io.lineage import Lineage, read_notes
from svda.kernels.selection import select
from svda.maths import ubm
from svda.maths.gmm import AlignOptions, Gmm, align, select_gaussians
from svda.maths.moments import moments

THOROUGH = ("--covariance=full", "--subsample=1", "--max-frames-per-gauss=10000")
RAW = ("--delta-order=0", "--cmn-window=0")


def random_gmm(count, size, seed=0, apart=1.0):
    random = np.random.default_rng(seed)
    roots = np.eye(size) + 0.3 * random.standard_normal((count, size, size))
    return Gmm(random.dirichlet(np.full(count, 30.0)), apart * random.standard_normal((count, size)), roots @ roots.mT)


def draw(gmm, count, seed=1):
    random = np.random.default_rng(seed)
    chosen, noise = (
        random.choice(len(gmm.weights), count, p=gmm.weights),
        random.standard_normal((count, gmm.means.shape[1], 1)),
    )
    return (gmm.means[chosen] + (np.linalg.cholesky(gmm.covariances)[chosen] @ noise)[..., 0]).astype(np.float32)


def log_densities(gmm, frames):
    parts = zip(gmm.weights, gmm.means, gmm.as_full().covariances)
    return np.array([np.log(w) + multivariate_normal(mean, cov).logpdf(frames) for w, mean, cov in parts]).T


def dense(posteriors, shape):
    table = np.zeros(shape)
    np.add.at(table, (posteriors[:, 0].astype(int), posteriors[:, 1].astype(int)), posteriors[:, 2])
    return table


def stored(frames):
    parts = {f"u{i:02d}": part for i, part in enumerate(np.array_split(frames, 20))}
    return write_ark("ark:f.ark", parts), write_ark(
        "ark:v.ark", {key: np.ones(len(part)) for key, part in parts.items()}
    )


@pytest.mark.parametrize(("count", "wanted"), [(1, 1), (5, 5), (70, 20), (300, 20), (300, 64), (300, 100), (2048, 20)])
def test_selection_finds_the_best_gaussians(count, wanted):
    full = random_gmm(count, 4)
    gmm, frames = Gmm(full.weights, full.means, full.variances), draw(full, 600)
    chosen, scores = select_gaussians(gmm, frames, AlignOptions(wanted))
    expected = log_densities(gmm, frames)
    np.testing.assert_allclose(np.sort(scores), np.sort(expected)[:, -wanted:], rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(np.take_along_axis(expected, chosen, axis=1), scores, rtol=1e-4, atol=1e-3)


def test_selection_among_equal_gaussians_picks_each_once():
    chosen, _ = select_gaussians(
        Gmm(np.full(200, 0.005), np.zeros((200, 2)), np.ones((200, 2))), np.ones((3, 2), np.float32), AlignOptions(20)
    )
    assert all(len(set(row)) == 20 and max(row) < 200 for row in chosen)


@pytest.mark.parametrize("min_post", [0, 0.025, 0.9])
def test_posteriors_follow_the_recipes_rule(min_post):
    gmm = random_gmm(40, 5)
    frames = draw(gmm, 20_000)
    diagonal, scores = log_densities(Gmm(gmm.weights, gmm.means, gmm.variances), frames), log_densities(gmm, frames)
    scores[diagonal < np.sort(diagonal)[:, [-6]]] = -np.inf
    expected = np.exp(scores - logsumexp(scores, axis=1, keepdims=True))
    expected[expected < np.minimum(min_post, expected.max(axis=1, keepdims=True))] = 0
    posteriors, total = align(gmm, frames, AlignOptions(6, min_post))
    errors = np.abs(dense(posteriors, expected.shape) - expected / expected.sum(axis=1, keepdims=True)).max(axis=1)
    assert np.mean(errors > 1e-4) < 5e-4  # rounding can move a value across a cut
    assert total == pytest.approx(logsumexp(scores, axis=1).sum(), rel=1e-5)


def test_moments_are_weighted_sums_about_the_means():
    gmm = random_gmm(3, 4)
    frames = draw(gmm, 2000)
    posteriors, _ = align(gmm, frames, AlignOptions())
    weights, offsets = dense(posteriors, (2000, 3)), frames[:, None] - gmm.means
    second = np.einsum("tc,tci,tcj->cij", weights, offsets, offsets)
    for full, expected in ((True, second), (False, np.diagonal(second, axis1=1, axis2=2))):
        stats = moments(frames, posteriors, gmm.means, full)
        np.testing.assert_allclose(stats.counts, weights.sum(axis=0), rtol=1e-6)
        np.testing.assert_allclose(stats.first, np.einsum("tc,tci->ci", weights, offsets), atol=1e-2)
        np.testing.assert_allclose(stats.second, expected, atol=2e-2)


def recovers_planted_mixture(seed):
    truth = random_gmm(6, 5, seed, apart=7)
    tool("train-ubm", "--num-gauss=6", *THOROUGH, *RAW, *stored(draw(truth, 40_000)), "final.ubm")
    found = models.read_ubm("final.ubm", Lineage())
    order = [np.linalg.norm(found.means - mean, axis=1).argmin() for mean in truth.means]
    limits = {"weights": 0.01, "means": 0.1, "covariances": 0.2}
    return all(np.abs(getattr(found, name)[order] - getattr(truth, name)).max() < limits[name] for name in limits)


def test_planted_mixtures_are_recovered():
    assert sum(map(recovers_planted_mixture, range(8))) >= 5  # EM may stop at a local optimum


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_the_likelihood_never_falls(training, covariance):
    tool(
        "train-ubm",
        "--num-gauss=32",
        f"--covariance={covariance}",
        "--num-iters-init=0",
        "--schedule=plain",
        "--num-iters=8",
        *training,
        "u",
    )
    history = read_notes("u")["log_likelihoods"]
    assert len(history) == 12 and np.diff(history).min() > 0
    assert models.read_ubm("u", Lineage()).is_full == (covariance == "full")


@pytest.mark.parametrize("full", [False, True])
def test_an_empty_gaussian_is_moved_to_where_the_data_are(full):
    frames, options = draw(random_gmm(2, 3), 3000), ubm.UbmOptions(num_gauss=2)
    gmm = Gmm(np.full(2, 0.5), np.array([[0.0] * 3, [500.0] * 3]), np.ones((2, 3)))
    gmm, replaced = ubm.m_step(gmm, ubm.e_step(gmm, frames, options, full), options)
    assert replaced == 1 and ubm.e_step(gmm, frames, options).counts.min() > 500


def test_constant_and_repeated_columns_meet_the_floor():
    frames = draw(random_gmm(3, 3), 4000)
    data = stored(np.column_stack((frames, frames[:, 0], np.full(4000, 7))))
    tool("train-ubm", "--num-gauss=4", "--covariance=full", *RAW, *data, "final.ubm")
    assert np.linalg.eigvalsh(models.read_ubm("final.ubm", Lineage()).covariances).min() > 1e-8
    tool("train-tv", "--ivector-dim=3", "final.ubm", *data, "final.ie")
    assert np.isfinite(read_notes("final.ie")["log_likelihoods"]).all()


def test_too_few_frames_are_refused():
    with refused("--num-gauss=512 needs at least 5120 frames of speech, and there are 400"):
        tool("train-ubm", "--num-gauss=512", *stored(draw(random_gmm(2, 3), 400)), "final.ubm")


@pytest.mark.parametrize("count", [200, 256])
def test_the_search_in_two_levels_is_exact_within_its_groups(count):
    random = np.random.default_rng(count)
    gmm = Gmm(np.full(count, 1 / count), random.normal(0, 3, (count, 4)), random.uniform(0.5, 2, (count, 4)))
    frames = random.normal(0, 3, (1500, 4)).astype(np.float32)
    densities = norm.logpdf(frames[:, None], gmm.means, np.sqrt(gmm.covariances)).sum(axis=2) - np.log(count)
    chosen, scores = select_gaussians(gmm, frames, AlignOptions(num_gselect=5, search_groups=3))
    shortlists = gmm.groups.members[select(gmm.groups.terms, frames, 4)[0]].reshape(len(frames), -1)
    best = np.sort(np.take_along_axis(np.pad(densities, ((0, 0), (0, 1)), constant_values=-np.inf), shortlists, 1))[
        :, -5:
    ]
    np.testing.assert_allclose(np.sort(scores), best, atol=1e-3)
    np.testing.assert_allclose(np.take_along_axis(densities, chosen, 1), scores, atol=1e-3)
    assert np.mean((chosen == densities.argmax(axis=1)[:, None]).any(axis=1)) > 0.97


@pytest.mark.parametrize("full", [False, True])
def test_columns_common_to_all_gaussians_have_no_say(full):
    random, columns = np.random.default_rng(0), np.array([0, 1, 4])
    roots = random.standard_normal((6, 3, 5))
    covariances = roots @ roots.mT if full else np.square(roots).sum(axis=2)
    narrow = Gmm(np.full(6, 1 / 6), random.standard_normal((6, 3)), covariances)
    wide = narrow.widened(columns, Gmm(np.ones(1), random.standard_normal((1, 7)), random.uniform(1, 2, (1, 7))))
    assert np.flatnonzero(~wide.common_columns).tolist() == [0, 1, 4] and not narrow.common_columns.any()
    np.testing.assert_array_equal(wide.narrowed(columns).covariances, covariances)
    frames, options = random.standard_normal((50, 7)).astype(np.float32), AlignOptions(min_post=0.01)
    found = [align(gmm, part, options)[0] for gmm, part in ((wide, frames), (narrow, frames[:, columns].copy()))]
    np.testing.assert_allclose(*(rows[np.lexsort(rows.T[1::-1])] for rows in found), atol=1e-4)
