import itertools
import logging
import sys
from collections import Counter

import numpy as np
import pytest
import scipy.linalg
import scipy.spatial
from support import ROOT, command, planted, refused, run, tool, write_labelled

from svda.backend import sampling, svms
from svda.io.kaldi import models
from svda.io.lineage import Lineage, read_notes
from svda.maths.svda import sampled_groups, speaker_groups


def trained(name, data, *options):
    tool(name, *options, *write_labelled("train", data), "transform.mat")
    return models.read_transform("transform.mat", data.vectors.shape[1], Lineage())


def scatter_within(vectors, labels):
    return sum((part := vectors[labels == s] - vectors[labels == s].mean(axis=0)).T @ part for s in set(labels))


def assert_solves(transform, between, within, tolerance):
    """The rows span the leading eigenvectors of inv(within) between, and whiten `within`."""
    directions = transform[:, :-1].astype(float)
    expected = scipy.linalg.eigh(between, within)[1][:, -len(directions) :]
    assert scipy.linalg.subspace_angles(directions.T, expected).max() < tolerance
    np.testing.assert_allclose(directions @ within @ directions.T, np.eye(len(directions)), atol=5 * tolerance)


@pytest.mark.parametrize("shrinkage", [0, 0.3])
def test_lda_solves_the_papers_equations(shrinkage):
    data = planted([2, 9, 1, 5] * 5, 9)
    vectors, labels = data.vectors.astype(float), np.repeat(np.arange(20), data.sizes)
    offsets = [vectors[labels == s].mean(axis=0) - vectors.mean(axis=0) for s in range(20)]
    within = scatter_within(vectors, labels) / len(vectors)
    transform = trained("train-lda", data, f"--shrinkage={shrinkage}")
    assert transform.shape == (6, 10)
    between = sum(n * np.outer(offset, offset) for n, offset in zip(data.sizes, offsets))
    assert_solves(transform, between, (1 - shrinkage) * within + shrinkage * np.trace(within) / 9 * np.eye(9), 1e-5)
    np.testing.assert_allclose(transform @ np.append(vectors.mean(axis=0), 1), 0, atol=1e-5)


@pytest.mark.parametrize("cost", [0.2, 5])
@pytest.mark.parametrize("strategy", ["ovo", "weighted-ovo", "ovr"])
def test_svda_equals_one_plain_libsvm_call_per_svm(strategy, cost):
    from libsvm.svmutil import svm_train

    from svda.kernels import svm

    # In few dimensions a speaker can lie inside the others' hull, where the support vectors are not unique.
    data = planted([30, 2, 45, 1, 25, 3, 40, 35, 28, 33, 38], 24)
    raw, labels = data.vectors.astype(float), np.repeat(np.arange(11), data.sizes)
    vectors = (raw - raw.mean(axis=0)) / np.sqrt(raw.var(axis=0).sum())
    between, support = np.zeros((24, 24)), np.zeros(len(raw), bool)
    for first, second in [(s, None) for s in range(11)] if strategy == "ovr" else itertools.combinations(range(11), 2):
        rows = np.flatnonzero((labels == first) | (labels == second) | (second is None))
        model = svm_train(np.where(labels[rows] == first, 1, -1), vectors[rows], f"-q -t 0 -e 1e-6 -c {cost}")
        chosen = rows[np.array(model.get_sv_indices()) - 1]
        normal = np.ravel(model.get_sv_coef()) @ vectors[chosen]
        weak = (
            sum(np.sum(labels[chosen] == s) == data.sizes[s] for s in (first, second)) if "weighted" in strategy else 0
        )
        between += 0.5**weak * np.outer(normal, normal)
        support[chosen] = True
    svm._library.cache_clear()  # the plain calls changed libsvm's printer
    transform = trained("train-svda", data, f"--strategy={strategy}", f"--cost={cost}", "--dim=4")
    assert read_notes("transform.mat")["support"] == pytest.approx(support.mean(), abs=0.011)
    # libsvm's stopping rule can move one vector in or out of the support.
    assert_solves(transform, between, scatter_within(raw[support], labels[support]) / support.sum(), 0.05)


@pytest.mark.parametrize("speakers", [2, 3, 4, 5, 10, 49, 50, 200])
def test_every_pair_of_speakers_is_solved_exactly_once(speakers):
    pairs = Counter(
        pair
        for group in speaker_groups(speakers, one_vs_rest=False)
        for pair in itertools.combinations(sorted(group), 2)
    )
    assert pairs == Counter(itertools.combinations(range(speakers), 2))


def test_whitened_svda_equals_plain_svms_on_whitened_vectors():
    from sklearn.svm import SVC

    data = planted([7, 3, 9, 5] * 8, 24)
    raw = (data.vectors - data.mean) * np.geomspace(1, 30, 24)
    within = scatter_within(raw, data.speakers) / len(raw)
    root = scipy.linalg.sqrtm(within)
    white = raw @ np.linalg.inv(root)
    units = white / np.linalg.norm(white, axis=1, keepdims=True)
    units = (units - units.mean(axis=0)) / np.sqrt(units.var(axis=0).sum())
    machines = [SVC(kernel="linear", C=0.5, tol=1e-6).fit(units, data.speakers == s) for s in range(32)]
    normals, means = np.vstack([m.coef_ for m in machines]), data.with_vectors(white).speaker_means[data.speakers]
    support = np.unique(np.concatenate([m.support_ for m in machines]))
    v_w = scatter_within(white[support], data.speakers[support]) / len(support)
    v_b, s_b = (rows.T @ rows / np.trace(np.linalg.solve(v_w, rows.T @ rows)) for rows in (normals, means))
    options = "--strategy=whitened-ovr", "--cost=0.5", "--blend=0.3", "--dim=3"
    transform = trained("train-svda", data.with_vectors(raw), *options)
    assert_solves(transform @ scipy.linalg.block_diag(root, 1), 0.7 * v_b + 0.3 * s_b, v_w, 0.03)


def test_whitened_svda_drops_directions_only_with_many_speakers():
    options = "--strategy=whitened-ovr", "--dim-share=auto"
    assert [len(trained("train-svda", planted([3] * speakers, 10), *options)) for speakers in (49, 50)] == [10, 5]


def test_a_full_blend_is_lda():
    data = planted([6] * 20, 6)
    np.testing.assert_allclose(trained("train-nda", data, "--blend=1"), trained("train-lda", data), atol=1e-4)


def test_the_cost_means_the_same_at_any_scale():
    data = planted([6] * 12, 6)
    scaled = type(data)(data.vectors * 1024, data.sizes)
    np.testing.assert_allclose(
        trained("train-svda", scaled)[:, :-1] * 1024, trained("train-svda", data)[:, :-1], atol=1e-4
    )


def test_dim_follows_the_data_or_names_the_limit():
    few_speakers, few_vectors = planted([9] * 5, 12), planted([2] * 5 + [1] * 20, 12)
    assert len(trained("train-lda", few_speakers)) == len(trained("train-svda", few_speakers, "--match-lda")) == 4
    assert len(trained("train-svda", few_speakers)) == 8
    assert (
        len(trained("train-lda", few_speakers, "--dim-share=1"))
        == len(trained("train-lda", few_speakers, "--dim=12"))
        == 12
    )
    assert len(trained("train-lda", few_vectors)) == 5
    assert len(trained("train-lda", few_vectors, "--shrinkage=0.1", "--dim=12")) == 12
    for name, data, dim, message in (
        ("train-lda", few_speakers, 5, "5 speakers give LDA at most 4 directions"),
        ("train-svda", few_speakers, 11, "at most 10 directions"),
        ("train-svda", few_speakers, 13, "vectors of 12 dimensions give at most 12"),
        ("train-lda", few_vectors, 6, "at most 5 directions.*--shrinkage"),
    ):
        with refused(message):
            trained(name, data, f"--dim={dim}")


def test_data_that_cannot_teach_is_refused():
    with refused("only one speaker"):
        trained("train-svda", planted([9], 4))
    with refused("no speaker has two utterances"):
        trained("train-lda", planted([1] * 9, 4))


def test_libsvm_prints_nothing_into_a_piped_model():
    done = run(command("train-svda", "--binary=false", *write_labelled("train", planted([4] * 9, 3)), "-"))
    assert np.array(done.stdout.strip("[] \n").split(), float).shape == (8,)
    assert "support vectors" in done.stderr and "at the bound" in done.stderr


def test_nda_equals_a_loop_over_vectors():
    data = planted([9, 1, 2, 14, 6] * 3, 6)
    vectors, labels = data.vectors - data.mean, data.speakers
    units, between = vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.zeros((6, 6))
    for row, distances in enumerate(1 - units @ units.T):
        ranked = [other for other in np.argsort(distances) if other != row]
        own, rivals = (
            [other for other in ranked if (labels[other] == labels[row]) == same][:4] for same in (True, False)
        )
        reaches = distances[[(own or rivals)[-1], rivals[-1]]] ** 2
        offset = vectors[row] - vectors[rivals].mean(axis=0)
        between += reaches.min() / reaches.sum() * np.outer(offset, offset)
    transform = trained("train-nda", data, "--neighbours=4", "--distance-power=2")
    assert_solves(transform, between, scatter_within(vectors, labels) / len(vectors), 1e-4)


@pytest.mark.parametrize("name", ["train-lda", "train-svda", "train-nda"])
def test_a_power_only_stretches_the_directions_and_the_best_most(name):
    data = planted([6] * 30, 8)
    plain, stretched = (trained(name, data, "--dim=5", f"--ratio-power={power}") for power in (0, 0.5))
    factors = np.linalg.norm(stretched, axis=1) / np.linalg.norm(plain, axis=1)
    np.testing.assert_allclose(stretched, plain * factors[:, None], atol=1e-5)
    assert (np.diff(factors) < 0).all()


def test_the_weights_are_a_power_of_the_ratios():
    data = planted([6] * 30, 8)
    within = scatter_within(data.vectors, data.speakers) / len(data.vectors)
    ratios = scipy.linalg.eigvalsh(np.cov(data.speaker_means.T), within)[::-1]
    directions = trained("train-lda", data, "--dim=8", "--ratio-power=0.5")[:, :-1]
    np.testing.assert_allclose(directions @ within @ directions.T, np.diag(ratios / ratios.mean() + 0.3), atol=1e-4)


def test_with_the_recipes_confs_svda_is_not_lda_turned():
    def metric(name, *options):
        directions = trained(f"train-{name}", data, f"--config={ROOT}/conf/{name}.conf", *options)[:, :-1]
        return directions.T @ directions

    data = planted([3] * 60, 8)
    np.testing.assert_allclose(metric("svda", "--ratio-power=0"), metric("lda", "--ratio-power=0"), atol=0.01)
    assert np.abs(metric("svda", "--shrinkage=0") - metric("lda", "--shrinkage=0")).max() > 0.01
    assert read_notes("transform.mat")["ratio_power"] > 0


@pytest.mark.parametrize("option", ["--dim=8", "--dim-share=0.5", f"--config={ROOT}/conf/paper/lda.conf --dim=auto"])
def test_a_set_dimension_and_the_papers_conf_keep_the_papers_equations(option):
    data, options = planted([6] * 30, 8), (f"--config={ROOT}/conf/lda.conf", *option.rsplit(" ", 1))
    np.testing.assert_array_equal(*(trained("train-lda", data, *options, *more) for more in ([], ["--ratio-power=0"])))


@pytest.mark.parametrize("speakers", [100, 1115, 1600])
def test_a_sample_of_pairs_is_balanced(speakers):
    rivals = np.zeros(speakers, int)
    for group in sampled_groups(speakers, 0.3):
        rivals[group] += len(group) - 1
    assert rivals.min() >= 0.92 * rivals.max()
    assert rivals.mean() == pytest.approx(0.3 * speakers, rel=0.15)
    assert sampled_groups(speakers, 1) is None is sampled_groups(30, 0.01)


@pytest.mark.parametrize(
    ("name", "options", "sizes", "logged"),
    [
        ("train-svda", [], [5, 15] * 100, "sampled 2880 of the 19900 pairs"),
        ("train-svda", [], [150, 20] * 10, "sampled 700 of the 1700 vectors"),
        ("train-svda", ["--strategy=whitened-ovr"], [150, 20] * 10, "sampled 700 of the 1700 vectors"),
        ("train-nda", [], [150, 20] * 10, "sampled 700 of the 1700 vectors"),
    ],
)
def test_a_sample_is_logged_and_gives_nearly_the_same_distances(name, options, sizes, logged, caplog):
    caplog.set_level(logging.INFO)
    data, options = planted(sizes, 12), (*options, "--dim-share=1", "--ratio-power=0.25")
    exact = trained(name, data, *options)
    np.testing.assert_array_equal(trained(name, data, *options, "--sample-above=2000"), exact)
    assert "sampled" not in caplog.text
    sampled = trained(name, data, *options, "--sample-above=500")
    assert logged in caplog.text
    distances = [scipy.spatial.distance.pdist(data.vectors[::9] @ one[:, :-1].T) for one in (exact, sampled)]
    assert 0.99 < np.corrcoef(distances)[0, 1] < 1


def test_leaving_out_one_vector_does_not_make_svda_lda():
    data = planted([501, 30, 30, 30, 30], 4, spread=3)
    exact, sampled = (trained("train-svda", data, "--dim=2", f"--sample-above={n}") for n in (0, 15000))
    assert np.abs(sampled - exact).max() < 0.5 * np.abs(trained("train-lda", data, "--dim=2") - exact).max()


def test_a_huge_speaker_is_thinned_even_in_a_small_set(caplog):
    caplog.set_level(logging.INFO)
    trained("train-svda", planted([900, 9, 9], 4), "--sample-above=15000")
    assert "at most 500 of each speaker" in caplog.text


@pytest.mark.parametrize("name", ["train-svda", "train-nda"])
def test_long_work_is_announced(name, caplog, monkeypatch):
    data = planted([4] * 30, 5)
    monkeypatch.setattr(svms, "WORTH_TIMING", 0)
    trained(name, data)
    assert "minutes" not in caplog.text
    monkeypatch.setattr(sampling, "LONG", 0)
    trained(name, data)
    assert "minutes" in caplog.text and "--sample-above" in caplog.text


def test_a_missing_libsvm_is_named(monkeypatch):
    from svda.kernels import svm

    monkeypatch.setitem(sys.modules, "libsvm", None)
    svm._library.cache_clear()
    with refused("SVDA needs libsvm"):
        trained("train-svda", planted([4] * 9, 3))
