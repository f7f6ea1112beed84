"""Recordings with several voices: windows, diarize, group, and what identify, verify and enroll make of them."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import spyder
from support import refused, speech, tool, write, write_audio, write_network

from svda import embedders
from svda.api import Model, load_speakers
from svda.deploy.audio import opened
from svda.io.networks.halves import halve
from svda.io.networks.onnx import open_network

RATE = 16000
ONE, TWO, STRANGER = "=1+1", "<b>Two & co", "stranger1"


@pytest.fixture(scope="module")
def real(tmp_path_factory, shared):
    """A network packed on three readers, two of whom are enrolled, and ten more seconds of each."""
    root, said = tmp_path_factory.mktemp("real"), {}
    for name, reader in {ONE: "1272", TWO: "1462", STRANGER: "2035"}.items():
        paths = sorted((shared / "corpora/wide-band" / reader).glob("*/*.opus"))
        for number, path in enumerate(paths[:5:4]):
            write_audio(root / "people" / name / f"{number}.wav", soundfile.read(path)[0][: 4 * RATE], RATE)
        said[name] = np.concatenate([soundfile.read(path)[0] for path in paths[-4:]])[: 10 * RATE]
    tool("pack", "--rounds=1", f"--network={shared}/models/campplus.onnx", root / "people", root / "model")
    shutil.rmtree(root / "people" / STRANGER)
    tool("enroll", root / "model", root / "speakers.json", root / "people")
    return root / "model", root / "speakers.json", said


def in_turns(said, *names):
    """Each speaks for 5 s, after 2 s of digital silence that must not shift the times."""
    left = {name: list(np.split(said[name], 2)) for name in names}
    return np.concatenate([np.zeros(2 * RATE), *(left[name].pop(0) for name in names)])


def test_diarize_names_the_voices_and_one_bad_file_stops_nothing(real, capsys):
    model, speakers, said = real
    names = ONE, STRANGER, TWO, ONE
    write_audio("in/a talk.wav", in_turns(said, *names), RATE)
    write_audio("in/hush.wav", np.zeros(RATE), RATE)
    with refused("1 of the 3 recordings"):
        tool("diarize", f"--speakers={speakers}", "--out=out", model, write("bad.wav", "no sound"), "in")
    rttm = capsys.readouterr().out
    assert Path("out/turns.rttm").read_text() == rttm
    rows = [line.split() for line in rttm.splitlines()]
    assert {(len(row), row[1]) for row in rows} == {(10, "a%20talk")}
    found = [(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows]
    assert list(dict.fromkeys(name for name, *_ in found)) == [ONE, STRANGER, "<b>Two%20&%20co"]
    error = spyder.DER([(name, 2.0 + 5 * n, 7.0 + 5 * n) for n, name in enumerate(names)], found, collar=0.25)
    assert error.conf < 0.1 and error.falarm < 0.01 and error.miss < 0.15
    page = Path("out/turns.html").read_text()
    assert "&lt;b&gt;Two &amp; co" in page and page.count("<rect") == len(rows) and "No speech" in page


def test_several_voices_get_an_answer_each(real, capsys):
    model, speakers, said = real
    mixed = write_audio("mixed.wav", in_turns(said, ONE, TWO, STRANGER), RATE)
    tool("identify", "--format=json", model, speakers, mixed)
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [(row["file"], row["speaker"]) for row in rows] == [("mixed.wav", name) for name in (ONE, TWO, None)]
    assert rows[0]["runner_up"] == TWO and rows[0]["llr"] > rows[0]["threshold"] > rows[0]["runner_up_llr"]
    tool("verify", model, write_audio("two.wav", said[TWO][5 * RATE :], RATE), mixed)
    assert {"decision accept", "voices 3", "threshold 0.0000 for P_target 0.5, C_miss 1, C_fa 1"} < set(
        capsys.readouterr().out.splitlines()
    )
    with refused("mixed.wav has 3 voices"):
        tool("enroll", model, "new.json", "somebody", mixed)
    assert not Path("new.json").exists()


def test_one_voice_is_judged_on_its_whole_recording(real):
    model, speakers, said = real
    system, known, audio = Model.load(model), load_speakers(speakers), (said[ONE][: 6 * RATE], RATE)
    found, whole = system.identify(known, audio), system.enroll(audio, force=True)
    assert len(found.voices) == 1 and found.llrs[ONE] == pytest.approx(system.llrs([known[ONE]], [whole])[0, 0])


@pytest.mark.parametrize("leak", [0, 0.1])
def test_the_sides_of_a_call_are_heard_apart(real, leak):
    model, speakers, said = real
    sides = np.zeros((12 * RATE, 2))
    sides[: 6 * RATE, 0], sides[6 * RATE :, 1] = said[TWO][: 6 * RATE], said[ONE][: 6 * RATE]
    call = (sides / sides.std(axis=0) * 0.03) @ [[1, leak], [leak, 1]]
    found = Model.load(model).diarize((call, RATE), load_speakers(speakers))
    assert [(one.speaker, one.channel, one.turns[0][0] > 5.9) for one in found] == [(TWO, 0, False), (ONE, 1, True)]


def test_files_are_sorted_by_voice_and_names_stay_text(real, capsys):
    model, _, said = real
    for name, file in ((ONE, "=a"), (TWO, "b\tb")):
        for number, half in enumerate(np.split(said[name], 2)):
            write_audio(f"@in/{number}{file}.wav", half, RATE)
    tool("group", "--format=tsv", model, "@in")
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out), delimiter="\t"))
    assert [(row["label"], "=a" in row["file"]) for row in rows] == [("speaker1", True)] * 2 + [("speaker2", False)] * 2
    assert all(row["file"].startswith("'") for row in rows)


def test_a_networks_halves_give_its_own_vectors(real):
    path = str(real[0] / "system/network.onnx")
    network, frames = open_network(path), np.random.default_rng(1).standard_normal((3, 100, 80), np.float32)
    firsts = np.arange(3) * 100
    assert np.allclose(
        halve(network, path, 80).slide(frames, firsts, firsts, 100), list(map(network, frames)), atol=1e-3
    )


def test_a_network_that_cannot_be_halved_still_gives_windows():
    embedder = embedders.KINDS["network"].build({"network": Path(write_network("net.onnx"))}, {})
    with opened((speech(seconds=6), 8000)) as sound:
        windows = embedder.windows(sound)
    assert len(np.unique(windows.vectors, axis=0)) > 3 and 3 < windows.seconds.sum() < 6


def test_an_ivector_window_is_the_ivector_of_its_frames(model):
    embedder = Model.load(model).parts[0].embedder
    with opened((speech(seconds=1.2), 8000)) as sound:
        window, whole = embedder.windows(sound).vectors[0], embedder.embed(sound).vector
    assert np.linalg.norm(window - whole) < 0.05 * np.linalg.norm(whole)  # their dither differs


def test_an_ivector_model_diarizes_and_files_with_one_stem_stay_apart(model, capsys):
    for folder in "ab":
        write_audio(f"{folder}/x.wav", np.concatenate([speech(voice, 0, 5) for voice in (0, 1)]))
    tool("diarize", "--num-speakers=2", model, "a", "b")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    for name in ("a/x.wav", "b/x.wav"):
        found = [(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows if row[1] == name]
        assert spyder.DER([("one", 0.0, 5.0), ("two", 5.0, 10.0)], found, collar=0.25).der < 0.3
