"""What enrolment refuses and records, and the tool that looks after speakers.json."""

import hashlib
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import planted, refused, speech, tool, write, write_audio

from svda.api import ListenOptions, Model, load_speakers
from svda.deploy.calibration import Calibration
from svda.deploy.enrolment import EnrollOptions, add_speakers
from svda.deploy.part import Part
from svda.deploy.screening import strangers
from svda.deploy.voice import Source, Voice
from svda.io import files
from svda.maths.scoring import BackEnd, ScoreOptions


def recording(finished, speaker, take):
    return finished / f"corpus/audio/voice{speaker:04d}-{take:02d}.wav"


def sources(name):
    return [Path(source.file).name for source in load_speakers("speakers.json")[name].sources]


@pytest.mark.parametrize(
    ("places", "trusted", "expected"),
    [([9, 9, 0, 0, 0], 0, [0, 1]), ([0, 9, 9, 9], 1, [1, 2, 3]), ([0, 1, 2, 3], 1, []), ([0, 3], 1, []), ([0], 0, [])],
)
def test_wrong_recordings_cannot_vouch_for_one_another(places, trusted, expected):
    def llrs(speakers, tests):
        return np.array([[2.1 - abs(s.vectors[0].mean() - t.vectors[0].mean()) for t in tests] for s in speakers])

    voice = Voice("", (np.array(places, float)[:, None],), (Source(),) * len(places))
    assert strangers(llrs, voice, trusted) == expected


def test_somebody_elses_file_is_refused_unless_the_user_insists(finished, model):
    manifest = json.loads((model / "model.json").read_text())
    bolder = [4 * weight for weight in manifest["calibration"]]  # so small a model is sure of nothing
    write(model / "model.json", json.dumps(manifest | {"calibration": bolder}))
    system, own = Model.load(model), [recording(finished, 24, take) for take in range(3)]
    tool("enroll", "--force", model, "speakers.json", "one", *own)
    voice, before = load_speakers("speakers.json")["one"], Path("speakers.json").read_bytes()
    wrong = min((recording(finished, other, 0) for other in range(25, 36)), key=lambda p: system.verify(voice, p).llr)
    with refused(f"nothing was enrolled. one: the voice in {wrong} is clearly not .* --force"):
        tool("enroll", model, "speakers.json", "one", wrong)
    with refused(f"the voice in {wrong} is clearly not"):
        system.enroll(voice, wrong)
    assert Path("speakers.json").read_bytes() == before
    tool("enroll", "--force", model, "speakers.json", "one", wrong)
    assert sources("one")[-1] == wrong.name
    tool("speakers", "--remove=one", f"--file={os.path.relpath(wrong)}", "speakers.json")
    assert Path("speakers.json").read_bytes() == before


def test_a_second_name_for_one_voice_is_pointed_out(caplog):
    part = Part(SimpleNamespace(dim=50), BackEnd(None, None, ScoreOptions(scoring="cosine")))
    system, known = Model((part,), Calibration(np.array([20.0, -10.0])), "", ListenOptions()), {}
    one, again, other = planted([4, 2], 50, spread=3).vectors.reshape(3, 2, 50) - 2
    for name, vectors in (("one", one), ("other", other), ("again", again)):
        assert "sounds like" not in caplog.text
        add_speakers(system, known, {name: Voice("", (vectors,), (Source(),) * 2)}, EnrollOptions())
    assert "again sounds like one" in caplog.text


def test_a_file_enrolled_again_replaces_its_vector(finished, model):
    path = recording(finished, 24, 0)
    tool("enroll", model, "speakers.json", "Zoe\u0308", path)
    record = json.loads(Path("speakers.json").read_text())
    (stored,) = record["speakers"]["Zo\xeb"]["sources"]
    assert (stored["file"], stored["sha1"]) == (str(path), hashlib.sha1(path.read_bytes()).hexdigest())
    record["speakers"]["Zo\xeb"]["ivectors"][0][0].reverse()  # as if another release had heard it otherwise
    write("speakers.json", json.dumps(record))
    tool("enroll", model, "speakers.json", "Zo\xeb", shutil.copy(path, "moved.wav"))
    ((name, voice),) = load_speakers("speakers.json").items()
    assert sources(name) == ["moved.wav"]
    np.testing.assert_array_equal(voice.vectors[0], [Model.load(model).embed(path)])


def test_the_other_side_of_a_call_is_no_repeat(model):
    sides = [speech(person, seconds=3)[:20_000] for person in (0, 1)]
    call = write_audio("call.wav", np.column_stack(sides))
    for channel in (0, 1, 1):
        tool("enroll", "--force", f"--channel={channel}", model, "speakers.json", "one", call)
    assert [source.channel for source in load_speakers("speakers.json")["one"].sources] == [0, 1]


def test_speakers_are_listed_renamed_and_removed(capsys):
    old = {"model": "m", "ivectors": [[[1, 2]]]}
    new = old | {"sources": [{"file": "/a\n.wav", "sha1": "0", "seconds": 2.5, "channel": -1}]}
    write("speakers.json", json.dumps({"format": 1, "speakers": {"Zoe\u0308": old, "Zo\xeb": new, "Bo": old}}))
    tool("speakers", "speakers.json")
    assert capsys.readouterr().out == (
        "Zo\xeb\t2 recordings\n\t(file not known)\n\t'/a\\n.wav'\t2.5 s\nBo\t1 recording\n\t(file not known)\n"
    )
    for options, message in (
        (["--remove=bo"], "nobody is enrolled as 'bo'"),
        (["--rename=Bo", "--to=Zoe\u0308"], "already enrolled"),
        (["--rename=Bo", "--to=a\tb"], "cannot be a name"),
        (["--rename=Bo"], "with --to=NEW"),
        (["--remove=Bo", "--file="], "give --remove"),
        (["--remove=Bo", "--file=b.wav"], "no recording from b.wav"),
    ):
        with refused(message):
            tool("speakers", *options, "speakers.json")
    tool("speakers", "--rename=Zoe\u0308", "--to=Al", "speakers.json")
    tool("speakers", "--remove=Bo", "speakers.json")
    assert {name: len(voice) for name, voice in load_speakers("speakers.json").items()} == {"Al": 2}
    with refused("No such file"):
        tool("speakers", "--remove=Bo", "lost.json")


def test_what_people_keep_reaches_the_disk_before_it_takes_its_name(finished, model, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, Path(final).exists())))
    tool("enroll", model, final := "speakers.json", "one", recording(finished, 24, 0))
    assert synced == [(Path(final).stat().st_ino, False), (Path().stat().st_ino, True)]
    with files.create_folder(final := "folder", sync=True) as folder:
        write(folder / "part/file", "kept")
    assert (Path("folder/part/file").stat().st_ino, False) in synced and synced[-1][1]


def test_samples_in_the_wrong_form_get_the_right_advice(model):
    system, samples = Model.load(model), (speech(seconds=3) / 32768).astype(np.float16)
    same = write_audio("same.wav", samples.astype(float), subtype="FLOAT")
    np.testing.assert_array_equal(system.embed((samples, np.int64(8000))), system.embed(same))
    for audio, message in (
        ((samples, None), "rate must be a number of Hz, such as 16000, and not None"),
        ((samples, "8000"), "rate must be a number"),
        ((samples, float("nan")), "rate must be a number"),
        ((8000, samples), r"Give \(samples, rate\)"),
        ((samples,), r"Give \(samples, rate\)"),
    ):
        with refused(message):
            system.embed(audio)
