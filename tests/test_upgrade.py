"""Experiments, packed models and enrolled speakers of format 1, written here by the release that defined it."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import need
from support import ENV, ROOT, TINY, recipe, refused, results, run, scores_in, stages_run, tool, write_conf

from svda.api import Model, load_speakers

FORMAT_1 = "f62632c"
SIZES = TINY | {"synthetic": "--train-speakers=24 --eval-speakers=8 --recordings=4 --seconds=3"}
SCORES = "svda-weighted-ovo/scores/trials.full"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """That release's checkout, with an experiment, a packed model and a speakers.json in it."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "-C", ROOT, "archive", FORMAT_1], capture_output=True)
    need(not archive.returncode, "this copy lacks the git history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    write_conf(folder / "conf/tiny", **SIZES)
    script = """./run.sh --conf tiny --durations 1 && . ./path.sh && svda pack exp model &&
        svda enroll model speakers.json one exp/corpus/audio/voice0024-0[01].wav"""
    run(["bash", "-c", script], cwd=folder, env=ENV | {"PYTHONPATH": ""})
    return folder


def test_everything_of_format_1_goes_on(release):
    """One test, so that the old release runs once."""
    exp = Path(shutil.copytree(release / "exp", "exp")).absolute()
    trained = {name: (exp / name).stat().st_mtime_ns for name in ("ubm/final.ubm", "extractor/final.ie")}

    system, audio = Model.load(release / "model"), release / "exp/corpus/audio"
    speakers = load_speakers(release / "speakers.json")
    assert system.identify(speakers, audio / "voice0024-00.wav").speaker == "one"
    tool("enroll", release / "model", shutil.copy(release / "speakers.json", "."), "one", audio / "voice0024-02.wav")
    assert len(load_speakers("speakers.json")["one"].vectors[0]) == 3

    tool("pack", exp, "model")
    old, new = (json.loads((folder / "model.json").read_text()) for folder in (release / "model", Path("model")))
    assert new["calibration"] == pytest.approx(old["calibration"], rel=1e-3) and new["sha1"] == old["sha1"]

    # Neither a refused run nor a part of a run may leave settings that the old results would be taken to follow.
    assert "cannot start at stage 6" in recipe("--stage=6", "--conf=paper", ok=False).stderr
    shutil.rmtree(exp / "features")
    tool("pack", exp, "model")
    assert stages_run(recipe("--durations=1", "--stop-stage=1")) == [1]
    with refused("not a finished experiment"):
        tool("pack", exp, "model")

    done = recipe("--durations=1")
    assert stages_run(done) == [5, 6, 7, 8] and "conf/tiny and first defaults" in done.stderr
    assert trained == {name: (exp / name).stat().st_mtime_ns for name in trained}
    np.testing.assert_allclose(scores_in(exp / SCORES), scores_in(release / "exp" / SCORES), atol=1e-3)
    assert stages_run(recipe("--durations=1")) == []

    # With the settings that it kept, every stage gives what that release gave.
    recipe("--stage=1")
    np.testing.assert_allclose(scores_in(exp / SCORES), scores_in(release / "exp" / SCORES), atol=0.05)
    assert [row["duration"] for row in results(exp)[:2]] == ["full", "1"]
