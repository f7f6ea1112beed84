"""Clustering windows into speakers, and cluster-segments."""

import itertools
from pathlib import Path

import numpy as np
import pytest
import spyder
from scipy.cluster import hierarchy
from support import refused, tool, write

from svda.maths import turns
from svda.maths.linkage import link
from svda.maths.plda import Plda
from svda.maths.turns import Windows, find_speakers, in_order

DIM = 64
PLDA = Plda(np.zeros(DIM), np.eye(DIM) * 2**0.5, np.ones(DIM))


def planted(people, step=0.25, seconds=120, seed=0):
    """Turns of 5 s, heard through windows of 1.5 s that share the noise of the frames that they share."""
    draw = np.random.default_rng(seed)
    who = np.arange(seconds * 4) // 20 % people
    frames = draw.standard_normal((people, DIM))[who] + 6**0.5 * draw.standard_normal((len(who), DIM))
    starts = np.arange(0, len(who) - 5, round(4 * step))
    vectors = np.array([frames[start : start + 6].mean(axis=0) for start in starts])
    return vectors, np.column_stack((starts, starts + 6)) / 4, who[starts + 3]


def turns_in(rttm):
    rows = map(str.split, Path(rttm).read_text().splitlines())
    return [(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows]


def test_linkage_is_scipys():
    points = np.random.default_rng(0).standard_normal((80, 4))
    units = points / np.linalg.norm(points, axis=1, keepdims=True)
    for threshold in (-0.1, 0.3, 0.8):
        expected = hierarchy.fcluster(hierarchy.linkage(units, "average", "cosine"), 1 - threshold, "distance")
        assert np.array_equal(in_order(link(units @ units.T, threshold)), in_order(expected))


def test_posteriors_are_sums_over_all_paths():
    draw = np.random.default_rng(0)
    likelihoods, priors, stay = draw.random((5, 3)), draw.dirichlet(np.ones(3)), np.array([0, 0.9, 0.5, 0, 0.8])
    expected = np.zeros((5, 3))
    for path in itertools.product(range(3), repeat=5):
        moves = [stay[t] * (path[t] == path[t - 1]) + (1 - stay[t]) * priors[path[t]] for t in range(5)]
        expected[range(5), path] += np.prod(moves) * likelihoods[range(5), path].prod()
    assert np.allclose(turns._forward_backward(likelihoods, priors, stay), expected / expected[0].sum())


@pytest.mark.parametrize("plda", [None, PLDA], ids=["cosine", "plda"])
@pytest.mark.parametrize("step", [0.25, 0.75, 1.5])
@pytest.mark.parametrize("people", [1, 2, 6])
def test_planted_speakers_are_found_at_any_step(people, step, plda):
    vectors, times, who = planted(people, step)
    found = find_speakers(Windows.overlapping(vectors, times), plda)
    assert found.max() + 1 == people and np.mean(found == who) > 0.9


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_given_number_of_speakers_is_kept(count):
    assert find_speakers(Windows.overlapping(*planted(3)[:2]), None, count).max() + 1 == count


@pytest.mark.parametrize("length", [1, 2, 3, 8, 50])
@pytest.mark.parametrize("plda", [None, PLDA], ids=["cosine", "plda"])
def test_equal_vectors_are_one_speaker(length, plda):
    times = np.arange(length)[:, None] + [0, 1.5]
    assert not find_speakers(Windows.overlapping(np.ones((length, DIM)), times), plda).any()


def test_the_tool_takes_lines_in_any_order_and_keeps_recordings_channels_and_gaps_apart(caplog):
    lines, ark = ["lost b 500 501"], []
    for name, side, people in (("a", "A", 2), ("a", "B", 1), ("b", "", 3)):
        vectors, times, _ = planted(people, 0.75, 60, people)
        for number, (vector, (start, end)) in enumerate(zip(vectors, times + 10 * (times[:, :1] > 30))):
            lines.append(f"{name}{side}{number} {name} {start} {end} {side}")
            ark.append(f"{name}{side}{number} [ {' '.join(map(str, vector))} ]\n")
    write("vectors", "".join(ark))
    tool("cluster-segments", "ark:vectors", write("segments", "\r\n".join(sorted(lines)[::-1])), "rttm")
    rows = [line.split() for line in Path("rttm").read_text().splitlines()]
    assert sorted({f"{row[1]} {row[2]} {row[7][-1]}" for row in rows}) == [
        "a 1 1",
        "a 1 2",
        "a 2 3",
        "b 1 1",
        "b 1 2",
        "b 1 3",
    ]
    assert not any(start < 35 < end for _, start, end in turns_in("rttm")) and "'lost'" in caplog.text
    with refused("segments:1.*a later end"):
        tool("cluster-segments", "ark:vectors", write("segments", "b0 b 2 1"), "rttm")
    with refused("lists none of the vectors"):
        tool("cluster-segments", "ark:vectors", write("segments", "x b 1 2"), "rttm")


def test_a_real_meeting_comes_out_as_well_as_with_vbx(shared):
    folder = shared / "reference/ami-xvectors"
    tool("cluster-segments", f"--plda={folder}/plda", f"ark:{folder}/xvectors.ark", folder / "segments", "rttm")
    truth, theirs, ours = map(turns_in, (folder / "reference.rttm", folder / "vbx.rttm", "rttm"))
    assert spyder.DER(truth, ours).der < spyder.DER(truth, theirs).der + 0.01
    assert len({name for name, *_ in ours}) == 4
