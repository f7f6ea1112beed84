"""Experiments of earlier releases, written here by those releases."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import need
from support import (
    OWN_CODE,
    ROOT,
    TINY,
    copy_recipe,
    recipe,
    refused,
    results,
    run,
    scores_in,
    stages_run,
    tool,
    write,
    write_conf,
)

RELEASES = {1: "f62632c", 3: "b351049"}
SIZES = TINY | {"synthetic": "--train-speakers=24 --eval-speakers=8 --recordings=4 --seconds=3"}
SCORES = "svda-weighted-ovo/scores/trials.full"


def made_by(commit, commands):
    """Return that release's checkout, after some commands in it."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    need(not archive.returncode, "this copy lacks the git history")
    (folder := Path("release").absolute()).mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    write_conf(folder / "tiny", **SIZES)
    write_conf(folder / "two", run="--fuse=a,b --parts-at-once=2 --projection=none")
    write_conf(folder / "two/a", mfcc="--num-ceps=12")
    write_conf(folder / "two/b", mfcc="--num-ceps=14")
    run(["bash", "-c", commands], cwd=folder, env=OWN_CODE | {"ORT_DISABLE_TELEMETRY": "1"})
    return folder


def trained(exp):
    paths = (path for pattern in ("*.feats.ark", "final.ubm", "final.ie") for path in Path(exp).rglob(pattern))
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.mark.parametrize("commit", RELEASES.values())
def test_an_older_experiment_keeps_its_models_and_packs(commit):
    """One test, so that the old release runs once."""
    fused = "./run.sh --conf ./tiny --conf ./two --data exp/corpus --exp fused"
    release = made_by(commit, f"./run.sh --conf ./tiny --durations 1 && {fused} && . ./path.sh && svda pack exp model")
    exp = Path(shutil.copytree(release / "exp", "exp")).absolute()
    tool("pack", exp, "model")
    old, new = (json.loads((folder / "model.json").read_text()) for folder in (release / "model", Path("model")))
    assert old["sha1"].items() <= new["sha1"].items()

    # Neither a refused run nor a part of a run may leave settings that the old results would be taken to follow.
    before = trained(exp)
    assert "cannot start at a later stage" in recipe("--stage=6", "--conf=paper", ok=False).stderr
    tool("pack", exp, "model")
    done = recipe("--durations=1")
    assert set(stages_run(done)) - {0} == {5, 6, 7, 8} and trained(exp) == before
    np.testing.assert_allclose(scores_in(exp / SCORES), scores_in(release / "exp" / SCORES), atol=1e-3)
    assert stages_run(recipe("--durations=1")) == []

    # With the settings that it kept, every stage gives what that release gave.
    recipe("--stage=1")
    np.testing.assert_allclose(scores_in(exp / SCORES), scores_in(release / "exp" / SCORES), atol=0.05)
    assert [row["duration"] for row in results(exp)[:2]] == ["full", "1"]

    # An edit to conf/ counts, though no run has come between it and the upgrade.
    shutil.copytree(release / "exp", "edited")
    plda = copy_recipe("checkout") / "conf/plda.conf"
    write(plda, plda.read_text().replace("--num-em-iters=10", "--num-em-iters=3"))
    run(["checkout/run.sh", "--exp=edited", "--stop-stage=0"], env=OWN_CODE)
    assert "--num-em-iters=3" in Path("edited/conf/plda.conf").read_text()

    damaged = Path(shutil.copytree(release / "exp", "damaged"))
    write(damaged / "svda-weighted-ovo/plda", (exp / "svda-weighted-ovo/plda").read_bytes()[:-8])
    with refused("plda has changed"):
        tool("pack", damaged, "model")

    fused, before = release / "fused", trained(release / "fused")
    tool("pack", fused, "model")
    earlier = scores_in(fused / "fused-none/scores/trials.full")
    recipe("--exp", fused)
    assert len(before) == 12 and trained(fused) == before
    np.testing.assert_allclose(scores_in(fused / "fused-none/scores/trials.full"), earlier, atol=0.01)


def test_nothing_imports_the_migration():
    sources = [
        path for folder in ("svda", "bin", "local") for path in (ROOT / folder).rglob("*") if path.suffix in ("", ".py")
    ]
    imports = [
        line for path in sources if path.is_file() for line in path.read_text().splitlines() if "import " in line
    ]
    assert len(imports) > 500 and not [line for line in imports if "migrate" in line]
