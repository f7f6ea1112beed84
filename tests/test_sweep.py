"""A sweep is a short cut, so each of its rows must be what the separate tools give."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, planted, read_ark, refused, scores_in, tool, write, write_ark, write_labelled


@pytest.fixture
def training():
    """Half of the speakers have one recording, so that their weight matters. There are tests at two durations."""
    vectors, utt2spk = write_labelled("train", planted([6] * 24, 9))
    sessions = (f"{key} {key[:-4]}-{int(key[-3:]) % 2 * (int(key[5:8]) % 2)}\n" for key in read_ark(vectors))
    write("utt2session", "".join(sessions))
    tests = read_ark(write_labelled("test", planted([3] * 5, 9, seed=1))[0])
    write_ark("ark:test-2.5s.ark", {key: vector + np.sin(vector) for key, vector in tests.items()})
    write("lists/trials", "".join(f"{a} {b}\n" for a in tests for b in tests))
    return "--utt2session=utt2session", vectors, utt2spk


@pytest.mark.parametrize("plda", ["--one-recording-weight=0.9", "--within-shrinkage=auto"])
@pytest.mark.parametrize("system", ["lda", "svda-weighted-ovo"])
def test_each_row_is_what_the_separate_tools_give(training, system, plda):
    own = f"--config={ROOT}/conf/{system.split('-')[0]}.conf", "--one-recording-weight=0.2"
    write("plda.conf", f"{plda}\n--between-shrinkage=auto\n")
    options = f"--systems={system}", "--plda-config=plda.conf", "--dims=1,4,9", "--durations=2.5"
    tool("sweep-projections", *own, *options, *training, "ark:test.ark", "ark:test.ark", "lists", "sweep")
    rows = list(csv.DictReader(Path("sweep/variants.tsv").read_text().splitlines(), delimiter="\t"))
    assert [row["dim"] for row in rows] == ["6", "1", "4", "9"]
    for row in rows:
        tool("train-projection", f"--system={system}", *own, f"--dim={row['dim']}", *training, "mat")
        tool("train-plda", "--config=plda.conf", "--transform=mat", *training, "plda")
        for duration, table in (("full", "ark:test.ark"), ("2.5", "ark:test-2.5s.ark")):
            tool("score", "--transform=mat", "plda", "ark:test.ark", table, "lists/trials", "scores")
            swept = scores_in(f"sweep/{row['folder']}/trials.{duration}")
            np.testing.assert_allclose(swept, scores_in("scores"), atol=1e-4)


def test_a_missing_cut_or_a_stray_option_is_named(training):
    rest = *training, "ark:test.ark", "ark:test.ark", "lists", "sweep"
    with pytest.raises(FileNotFoundError, match=r"test-7s\.ark"):
        tool("sweep-projections", "--durations=7", *rest)
    with refused("plda.conf:1: .*--dim"):
        tool("sweep-projections", f"--plda-config={write('plda.conf', '--dim=3')}", *rest)
