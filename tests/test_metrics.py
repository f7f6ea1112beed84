import numpy as np
import pytest
from support import refused, tool, write

from svda.maths.bootstrap import Bootstrap
from svda.maths.metrics import CostOptions, eer, min_dcf, roc

COSTS = CostOptions(p_target=0.05, c_miss=3)


def measured(scores, labels):
    curve = roc(np.asarray(scores, float), np.asarray(labels, bool))
    return float(eer(curve)), float(min_dcf(curve, COSTS))


@pytest.mark.parametrize("seed", range(30))
def test_every_threshold_by_brute_force_with_ties_in_any_order(seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.r_[True, False, random.random(40) < random.random()])
    scores = np.round(random.normal(labels), seed % 3)
    cuts = np.r_[np.unique(scores), np.inf][:, None]
    misses, alarms = (scores[labels] < cuts).mean(axis=1), (scores[~labels] >= cuts).mean(axis=1)
    expected = 100 * np.interp(0, misses - alarms, misses), (0.15 * misses + 0.95 * alarms).min() / 0.15
    assert measured(scores, labels) == pytest.approx(expected) == measured(scores[::-1], labels[::-1])


def test_the_extremes():
    assert measured([1, 1, 1], [1, 0, 0]) == (50, 1)
    assert measured([2, 1], [1, 0]) == (0, 0)
    assert measured([1, 2], [1, 0]) == (100, 1)


@pytest.mark.parametrize(("name", "published"), [("plda_scores", 5.652), ("lda_scores", 7.937)])
def test_published_voxceleb_results(shared, capsys, name, published):
    folder = shared / "reference/voxceleb1-scores"
    tool("compute-eer", folder / name, folder / "trials")
    rates = printed(capsys)
    assert list(rates) == ["eer", "min_dcf"] and round(rates["eer"], 3) == published


def simulate(random, speakers, advantage=0.0, targets=20, nontargets=4):
    """Return trials and two systems' scores. Voices differ in difficulty, and each system has its own hard voices."""
    pairs = np.array([(a, b) for a in range(speakers) for b in range(speakers) if 0 <= (b - a) % speakers < 20])
    sides = np.repeat(pairs, np.where(pairs[:, 0] == pairs[:, 1], targets, nontargets), axis=0)
    labels = sides[:, 0] == sides[:, 1]

    def effects(size):
        own, lure = random.normal(0, size, (2, speakers))
        return np.where(labels, own[sides[:, 0]], lure[sides].sum(axis=1) / 2) + random.normal(
            0, 1.5 * size, len(labels)
        )

    common = 2.5 * labels + effects(0.6)
    return labels, sides, common + effects(0.3), common + effects(0.3) + advantage * labels


def test_a_replicate_equals_repeating_the_drawn_speakers_trials():
    labels, sides, scores, _ = simulate(np.random.default_rng(0), 10)
    bootstrap, scores = Bootstrap.of(labels, sides, 70), scores.round(1)
    for draws, replicate in zip(bootstrap.draws.T.astype(int), bootstrap.replicate(scores, COSTS).T):
        repeats = np.where(labels, draws[sides[:, 0]], draws[sides].prod(axis=1))
        assert replicate == pytest.approx(measured(np.repeat(scores, repeats), np.repeat(labels, repeats)), abs=1e-3)


@pytest.mark.parametrize(("speakers", "advantage"), [(15, 0), (40, 0), (40, 0.4)])
def test_intervals_cover_the_true_difference(speakers, advantage):
    random, runs, covered, detected = np.random.default_rng(speakers), 300, 0, 0
    labels, _, *systems = simulate(random, 8000, advantage) if advantage else (None, None)
    truth = eer(roc(systems[1], labels)) - eer(roc(systems[0], labels)) if advantage else 0
    for run in range(runs):
        labels, sides, first, second = simulate(random, speakers, advantage)
        bootstrap = Bootstrap.of(labels, sides, 256, seed=run)
        interval = bootstrap.interval((bootstrap.replicate(second, COSTS) - bootstrap.replicate(first, COSTS))[0])
        covered += interval.low <= truth <= interval.high
        detected += interval.excludes_zero
    print(
        f"{speakers} speakers, true difference {truth:.2f}: covered {covered / runs:.1%}, excluded zero {detected / runs:.1%}"
    )
    assert covered / runs > 0.93
    assert not advantage or detected / runs > 0.5  # so the coverage does not come from useless width


def test_too_few_speakers_give_no_interval():
    labels, sides, scores, _ = simulate(np.random.default_rng(0), 4)
    bootstrap = Bootstrap.of(labels, sides, 100)
    assert bootstrap.interval(bootstrap.replicate(scores, COSTS)[0]) is None


def printed(capsys):
    return {name: float(value) for name, value in map(str.split, capsys.readouterr().out.splitlines())}


def write_trials(scores, labels, order):
    write("trials", "".join(f"m t{row} {'target' if labels[row] else 'nontarget'}\n" for row in order))
    write("scores", "".join(f"m t{row} {scores[row]}\n" for row in order))


def test_compute_eer_counts_a_repeated_trial_once_and_says_so(capsys, caplog):
    write_trials([3, 2, 1, 0], [1, 0, 1, 0], [0, 1, 2, 3, 0, 0, 0, 3, 3, 3])
    tool("compute-eer", "scores", "trials")
    assert printed(capsys)["eer"] == 50 and "6 repeated trials" in caplog.text and "chance" not in caplog.text


@pytest.mark.parametrize("arguments", [("scores", "trials"), ("labelled",)])
def test_compute_eer_knows_distances(arguments, caplog):
    write_trials([0.1, 0.9], [1, 0], [0, 1])
    write("labelled", "0.1 target\n0.9 nontarget\n")
    tool("compute-eer", *arguments)
    assert "negate distances" in caplog.text and "repeated" not in caplog.text


def test_c_primary_is_the_mean_of_the_least_costs(capsys):
    labels, _, scores, _ = simulate(np.random.default_rng(0), 20)
    write_trials(scores, labels, range(len(labels)))
    alone = []
    for prior in (0.2, 0.005):
        tool("compute-eer", f"--p-target={prior}", "scores", "trials")
        alone.append(printed(capsys)["min_dcf"])
    tool("compute-eer", "--p-target=0.2,0.005", "scores", "trials")
    both = printed(capsys)
    assert [both["min_dcf_at_0.2"], both["min_dcf_at_0.005"]] == alone and alone[0] < alone[1]
    assert both["c_primary"] == pytest.approx(np.mean(alone), abs=1e-4)
    with refused("names no prior"):
        tool("compute-eer", "--p-target=", "scores", "trials")
