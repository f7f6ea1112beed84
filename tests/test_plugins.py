"""The table of projections, and users' own rows in it."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, planted, refused, run, scores_in, tool, write, write_labelled

from svda.backend.projections import systems
from svda.io.kaldi.models import read_matrix

WITH_OPTIONS = """
from dataclasses import dataclass
import numpy as np
from svda.api import Projection, ProjectionOptions, option

@dataclass(frozen=True)
class Chosen(ProjectionOptions):
    last: bool = option(False, "Favour the last axis")

def axis(data, options):
    return np.diag(np.arange(data.dim) * (1.0 if options.last else -1.0)), np.eye(data.dim)

PROJECTIONS = {"axis": Projection(axis, Chosen)}
"""


@pytest.fixture
def example():
    page = (ROOT / "docs/back-end.md").read_text()
    return write("balanced.py", re.search(r"as `balanced.py`:\s+```python\n(.*?)```", page, re.DOTALL)[1])


def test_the_documented_example_is_lda_when_all_speakers_are_equal(example):
    training = write_labelled("train", planted([6] * 20, 8))
    run([sys.executable, "-m", "svda", "train-balanced", f"--plugins={example}", "--dim=5", *training, "own.mat"])
    tool("train-lda", "--dim=5", *training, "lda.mat")
    np.testing.assert_allclose(read_matrix("own.mat"), read_matrix("lda.mat"), atol=1e-4)
    found = systems([str(example)])
    assert [next(iter(found)), *list(found)[-2:]] == ["lda", "cosine", "balanced"]
    assert found["balanced"].confs == ("lda", "balanced")


def test_a_sweep_takes_in_a_plugin(example):
    vectors, utt2spk = write_labelled("train", planted([6] * 20, 8))
    write("test/trials", "train000-000 train000-001\ntrain000-000 train001-001\n")
    options = f"--plugins={example}", "--systems=lda,none,svda-ovo,balanced", "--dims=3", "--costs=0.1,1"
    tool("sweep-projections", *options, vectors, utt2spk, vectors, vectors, "test", "sweep")
    rows = [line.split("\t") for line in Path("sweep/variants.tsv").read_text().splitlines()]
    swept = sorted(row[4] for row in rows if row[1] == "sweep")
    assert swept == ["balanced-dim3", "lda-dim3", "svda-ovo-dim3-cost0.1", "svda-ovo-dim3-cost1"]
    np.testing.assert_allclose(*(scores_in(f"sweep/{name}/trials.full") for name in swept[:2]), atol=1e-3)


def test_a_plugin_has_options_of_its_own(capsys):
    chosen = f"--plugins={write('axis.py', WITH_OPTIONS)}", "--system=axis", "--dim=1"
    training = write_labelled("train", planted([6] * 9, 4))
    for switch, axis in (([], 0), (["--last"], 3)):
        tool("train-projection", *chosen, *switch, *training, "out.mat")
        assert np.abs(read_matrix("out.mat")[0, :4]).argmax() == axis
    tool("train-projection", *chosen, "--help")
    assert "Favour the last axis" in capsys.readouterr().out
    with refused("unknown or unsupported option --last"):
        tool("train-projection", "--last=true", *training, "out.mat")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "lists no projections"),
        ("PROJECTIONS = {'svda-ovo': Projection(len)}", "is taken"),
        ("PROJECTIONS = {'../x': Projection(len)}", "cannot name a folder"),
        ("PROJECTIONS = {'other': Projection(len)}", "no system 'own'"),
        ("PROJECTIONS = {'own': Projection(lambda data: data.vectors)}", "two finite 4 x 4 matrices"),
    ],
)
def test_faulty_plugins(source, message):
    write("own.py", f"from svda.api import Projection\n{source}\n")
    with refused(message):
        tool("train-projection", "--plugins=own.py", "--system=own", *write_labelled("v", planted([6] * 9, 4)), "out")


def test_a_system_fixes_its_strategy():
    training = write_labelled("train", planted([6] * 9, 4))
    tool("train-projection", "--system=svda-ovr", "--strategy=ovo", "--dim=2", *training, "system.mat")
    tool("train-svda", "--strategy=ovr", "--dim=2", *training, "tool.mat")
    assert Path("system.mat").read_bytes() == Path("tool.mat").read_bytes()


def test_the_cosine_system_is_the_plain_cosine():
    data = planted([6] * 9, 4)
    vectors, utt2spk = write_labelled("train", data)
    tool("train-projection", "--system=cosine", vectors, utt2spk, "transform.mat")
    write("trials", "train000-000 train001-001\n")
    tool("score", "--scoring=cosine", "--transform=transform.mat", "none", vectors, vectors, "trials", "scores")
    a, b = data.vectors[[0, 7]]
    assert scores_in("scores") == pytest.approx(a @ b / np.linalg.norm(a) / np.linalg.norm(b), abs=2e-6)
