"""Whatever was edited, killed or run before, every row in the results is that of a run from scratch."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import ENV, ROOT, planted, recipe, results, scores_in, write, write_ark, write_conf

PLUGIN = """
import sys
from pathlib import Path
import numpy as np
from svda.api import Projection
sys.path.insert(0, str(Path(__file__).parent))
import helper
def scatters(data):
    return np.cov(data.speaker_means.T) + {} * np.diag(np.arange(data.dim)), data.within_scatter() + helper.FLOOR * np.eye(data.dim)
PROJECTIONS = {{"mine": Projection(scatters)}}
"""
OPTIONS = ("--data=data", "--conf=./mine", "--plugins=my code/plugin.py", "--dim=4")
CACHING = {name: value for name, value in ENV.items() if name != "PYTHONDONTWRITEBYTECODE"}


def extract(seed):
    """Write new vectors under the same names, so that the scp files stay as they were."""
    for name, speakers in (("train", 30), ("test", 12)):
        data = planted([4] * speakers, 8, seed=2 * seed + (name == "test"))
        keys = [f"{name}{s:02d}-{u}" for s in range(speakers) for u in range(4)]
        write(f"data/{name}/utt2spk", "".join(f"{key} {key[:-2]}\n" for key in keys))
        write_ark(f"ark,scp:{name}.ark,data/{name}/xvector.scp", dict(zip(keys, data.vectors)))
    pairs = ((a, b) for a in keys for b in keys if a < b)
    write("data/test/trials", "".join(f"{a} {b} {'target' if a[:-2] == b[:-2] else 'nontarget'}\n" for a, b in pairs))


EDITS = {
    "vectors": extract,
    "plda": lambda n: write_conf("mine", plda=f"--within-shrinkage={n / 50} --between-shrinkage=0"),
    "lda": lambda n: write_conf("mine", lda=f"--shrinkage={n / 50}"),
    "plugin": lambda n: write("my code/plugin.py", PLUGIN.format(n)),
    "helper": lambda n: write("my code/helper.py", f"FLOOR = {n}\n"),
    "model": lambda n: [path.write_bytes(path.read_bytes()[:-n]) for path in Path().glob("exp/*/transform.mat")][:0],
}


@pytest.fixture(autouse=True)
def start(scratch):
    for edit in EDITS.values():
        edit(1)
    write_conf("mine", results="--replicates=20")


def build(projection, *more):
    recipe(*OPTIONS, f"--projection={projection}", *more, env=CACHING)


def kill(projection, stage, delay, ending):
    words = [ROOT / "run.sh", *OPTIONS, f"--projection={projection}"]
    with subprocess.Popen(
        words, env=CACHING, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, process_group=0
    ) as process:
        assert any(f"Stage {stage}" in line for line in process.stderr)
        time.sleep(delay)
        os.killpg(process.pid, ending)
        process.stderr.read()  # until its last process has gone


def assert_as_from_scratch(systems):
    rows = results("exp")
    assert {row["system"] for row in rows} >= set(systems)
    shutil.rmtree("scratch", ignore_errors=True)
    build(",".join(dict.fromkeys(row["system"] for row in rows)), "--exp=scratch")
    assert rows == results("scratch")
    for row in rows:
        np.testing.assert_array_equal(scores_in(f"exp/{row['scores']}"), scores_in(f"scratch/{row['scores']}"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SVDA_TEST_SEQUENCES", 2))))
def test_any_sequence_of_edits_kills_and_runs(seed):
    random, systems = np.random.default_rng(seed), ["lda", "svda-weighted-ovo", "mine"]
    build(",".join(systems))
    for turn, names in enumerate(random.permutation(list(EDITS)).reshape(2, -1), start=2):
        for name in names:
            EDITS[name](10 * turn)
            match random.integers(3):
                case 0:
                    ending = random.choice([signal.SIGINT, signal.SIGKILL])
                    kill(random.choice(systems), random.integers(5, 8), random.uniform(0, 1), ending)
                case 1:
                    build(random.choice(systems), f"--stop-stage={random.integers(4, 8)}")
        build(random.choice(systems))
        assert_as_from_scratch(systems)


def test_a_module_that_a_plugin_imports_counts_once_python_has_cached_it():
    build("mine")
    assert list(Path("my code/__pycache__").glob("helper*"))
    EDITS["helper"](50)
    build("lda")
    assert_as_from_scratch(["lda", "mine"])


def test_a_sweep_takes_each_systems_own_options():
    write_conf("mine", lda="--shrinkage=0.9")
    build("lda,svda", "--sweep-dims=4")
    swept = next(row for row in results("exp") if (row["system"], row["setting"]) == ("lda", "sweep"))
    np.testing.assert_allclose(scores_in(f"exp/{swept['scores']}"), scores_in("exp/lda/scores/trials.full"), atol=1e-3)


def test_a_system_leaves_the_results_with_its_folder():
    build("lda,none")
    shutil.rmtree("exp/lda")
    build("none")
    assert {row["system"] for row in results("exp")} == {"none"}
