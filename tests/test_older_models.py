"""Packed models and enrolled speakers of earlier releases, written here by those releases."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import tool, write_network
from test_people import write_people
from test_upgrade import RELEASES, made_by

from svda.api import Model, load_speakers


def answers(model, speakers, tests):
    system, known = Model.load(model), load_speakers(speakers)
    return [system.identify(known, test) for test in tests]


def check_upgrade(release, tests, caplog):
    """Compare with what the release said, and then calibrate. Return the old ratios, and ours."""
    said = [dict(line.split(" ", 1) for line in (release / f"{n}.txt").read_text().splitlines()) for n in range(3)]
    found = answers(release / "model", release / "speakers.json", tests)
    assert [one.speaker for one in found] == [lines.get("speaker") for lines in said]

    shutil.copytree(release / "model", "calibrated")
    tool("calibrate", "--rounds=1", "calibrated", "people")
    caplog.clear()
    assert Model.load("calibrated").calibration.protection and "without made channels" not in caplog.text
    assert answers("calibrated", release / "speakers.json", tests[:1])[0].speaker == "one"
    return [float(lines["llr"]) for lines in said], [max(one.llrs.values()) for one in found]


def using(enrolled, tests):
    lines = (f"svda identify model speakers.json '{test}' > {number}.txt" for number, test in enumerate(tests))
    return " && ".join([f"svda enroll model speakers.json one '{enrolled[0]}' '{enrolled[1]}'", *lines])


@pytest.mark.parametrize("commit", RELEASES.values())
def test_an_ivector_model_and_its_speakers_go_on(commit, caplog):
    write_people(5)
    own, other = (sorted(Path(f"people/person {number}").absolute().iterdir()) for number in (0, 1))
    tests = [own[0], *other[:2]]
    release = made_by(commit, f"./run.sh --conf tiny && . ./path.sh && svda pack exp model && {using(own, tests)}")
    old, new = check_upgrade(release, tests, caplog)
    np.testing.assert_allclose(new, old, atol=1e-3 if commit == RELEASES[3] else 1)  # the first had another VAD

    tool("pack", shutil.copytree(release / "exp", "exp"), "again")
    tool("enroll", "--force", "again", shutil.copy(release / "speakers.json", "."), "one", own[0], own[2])
    names = [source.file for source in load_speakers("speakers.json")["one"].sources]
    assert names == [str(own[0]), "", str(own[2])]


def test_a_network_and_its_speakers_go_on(caplog):
    write_people(5)
    own, other = (sorted(Path(f"people/person {number}").absolute().iterdir()) for number in (0, 1))
    tests, network = [own[0], *other[:2]], f"--network={write_network('net.onnx')}"
    release = made_by(RELEASES[3], f". ./path.sh && svda pack {network} ../people model && {using(own, tests)}")
    Model.load(release / "model")
    assert "calibrated without made channels" in caplog.text
    np.testing.assert_allclose(*check_upgrade(release, tests, caplog), atol=1e-3)

    # A model that takes another's place keeps its speakers, even with options that leave the old name beyond guessing.
    manifest = json.loads((release / "model/model.json").read_text())
    tool("pack", "--rounds=1", "--channel=0", network, "people", release / "model")
    assert json.loads((release / "model/model.json").read_text())["parts"] != manifest["parts"]
    assert answers(release / "model", release / "speakers.json", tests[:1])[0].speaker == "one"
