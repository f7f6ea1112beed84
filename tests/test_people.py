"""From a folder of people to names."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile
from support import refused, speech, tool, write, write_audio, write_network

from svda.api import Model, load_speakers


def write_people(count, files=3, folder="people"):
    for person in range(count):
        for take in range(files):
            write_audio(f"{folder}/person {person}/{take}.wav", speech(100 + person, take, 4))


def test_five_real_people_are_named_and_strangers_are_not(shared, capsys, caplog):
    readers = sorted((shared / "corpora/LibriSpeech/dev-clean").iterdir())
    known, new = [reader for reader in readers if len(list(reader.iterdir())) > 2][:5], {}
    for reader in known:
        chapters = [
            sorted(chapter.glob("*.opus"), key=lambda p: p.stat().st_size) for chapter in sorted(reader.iterdir())
        ]
        Path("people", reader.name).mkdir(parents=True)
        for path in [*chapters[0][-2:], chapters[1][-1]]:
            shutil.copy(path, Path("people", reader.name))
        new |= dict.fromkeys(chapters[2][len(chapters[2]) // 2 :][:2], reader.name)
    new |= {sorted(reader.glob("*/*.opus"))[0]: None for reader in readers[-6:] if reader not in known}
    tool("pack", "--rounds=1", f"--network={shared}/models/campplus.onnx", "people", "model")
    tool("enroll", "model", "speakers.json", "people")
    tool("identify", "model", "speakers.json", *new)
    answers = [
        dict(line.split(" ", 1) for line in block.splitlines()) for block in capsys.readouterr().out.split("\n\n")[:-1]
    ]
    assert [answer["file"] for answer in answers] == list(map(str, new))
    assert sum(answer.get("speaker") != name for answer, name in zip(answers, new.values())) <= 1

    system, (samples, rate) = Model.load("model"), soundfile.read(first := next(iter(new)))
    thin = scipy.signal.sosfilt(scipy.signal.butter(4, 700, "high", fs=rate, output="sos"), samples)
    assert "less bass" in system.identify(load_speakers("speakers.json"), (thin, rate)).unlike
    assert "the samples: unlike the audio that the model was calibrated" in caplog.text
    assert not system.verify(next(Path("people").glob("*/*")), first).unlike


def test_the_calibration_says_how_rough_it_is(caplog):
    caplog.set_level("INFO", "svda")
    write_people(5)
    write("people/person 0/notes.txt", "no sound")
    write_audio("people/person 0/hush.wav", np.zeros(9000))
    shutil.copy("people/person 1/0.wav", "people/person 1/copy.wav")
    tool("pack", "--rounds=1", f"--network={write_network('net.onnx')}", "people", "model")
    assert json.loads(Path("model/model.json").read_text())["credits"] == {"system": "net.onnx"}
    for said in ("of 15 true speakers", "of 60 impostors", "that is rough", "notes.txt", "hush.wav: too little speech"):
        assert said in caplog.text
    tool("enroll", "model", "speakers.json", "people")
    assert {name: len(voice.vectors[0]) for name, voice in load_speakers("speakers.json").items()} == {
        f"person {number}": 3 for number in range(5)
    }


def test_one_recording_under_two_names_is_refused(model):
    write_people(2, 2)
    shutil.copy("people/person 0/0.wav", "people/person 1/copy.wav")
    with refused("person 0/0.wav and .*person 1/copy.wav are one recording"):
        tool("enroll", model, "speakers.json", "people")
    with refused("cannot be a name"):
        tool("enroll", model, "speakers.json", "people/person 0", "people/person 0/0.wav")


@pytest.mark.parametrize(("count", "files"), [(2, 3), (5, 1)])
def test_too_few_people_are_refused(count, files):
    write_people(count, files)
    with refused("people with two different files, and calibration needs 3"):
        tool("pack", f"--network={write_network('net.onnx')}", "people", "model")
    assert not Path("model").exists()


def test_a_model_is_calibrated_again_and_keeps_its_speakers(model):
    write_people(6)
    tool("enroll", model, "speakers.json", "people")
    manifest = json.loads((model / "model.json").read_text())
    write(model / "model.json", json.dumps(manifest | {"calibration": [1, 99]}))  # it accepts everyone
    tool("calibrate", "--rounds=1", model, "people")
    system, speakers = Model.load(model), load_speakers("speakers.json")
    strangers = [system.enroll((speech(200 + number, 0, 4), 8000)) for number in range(10)]
    accepted = [system.verify(voice, test).accepted for voice in speakers.values() for test in strangers]
    assert np.mean(accepted) < 0.5


def test_one_bad_file_does_not_stop_the_others(model, capsys):
    write_people(2, 1)
    tool("enroll", model, "speakers.json", "people")
    with refused("1 of the 2 recordings got no answer"):
        tool("identify", model, "speakers.json", "lost.wav", "people/person 1/0.wav")
    said = capsys.readouterr().out
    assert (
        said.startswith("file lost.wav\ndecision none\n\nfile people/person 1/0.wav\ndecision")
        and "person 1\nllr" in said
    )


def test_a_mistyped_path_is_not_sent_to_the_hub(monkeypatch):
    monkeypatch.setattr("svda.io.networks.hub._download", pytest.fail)
    with refused("modls/sub/net.onnx"):
        tool("pack", "--network=./modls/sub/net.onnx", "people", "model")
