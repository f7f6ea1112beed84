"""Files that people keep: their modes, concurrent writers, and the checks before a model replaces another."""

import errno
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import ENV, command, recipe, refused, tool, write, write_audio

from svda.api import Model, load_speakers, save_speakers
from svda.io import files


def mode(path):
    return Path(path).stat().st_mode & 0o777


def voices(finished, count):
    return [finished / f"corpus/audio/voice{24 + number:04d}-00.wav" for number in range(count)]


def test_a_rewritten_file_or_folder_keeps_its_mode(finished, model):
    write("secret", "old").chmod(0o640)
    with files.create("secret") as stream:
        assert mode(stream.name) == 0o600
        stream.write(b"new")
    assert (mode("secret"), Path("secret").read_text()) == (0o640, "new")
    model.chmod(0o750)
    (model / "system/plda").chmod(0o600)
    tool("pack", finished, model)
    assert (mode(model), mode(model / "system/plda")) == (0o750, 0o600)


def test_enrolled_speakers_are_private(finished, model):
    tool("enroll", model, "speakers.json", "one", *voices(finished, 1))
    save_speakers("copy.json", load_speakers("speakers.json"))
    assert mode("speakers.json") == mode("copy.json") == 0o600


def test_concurrent_enrolments_all_succeed(finished, model):
    started = [
        subprocess.Popen(command("enroll", model, "speakers.json", path.stem, path), env=ENV)
        for path in voices(finished, 4)
    ]
    assert [process.wait() for process in started] == [0] * 4
    assert sorted(load_speakers("speakers.json")) == [path.stem for path in voices(finished, 4)]
    assert sorted(path.name for path in Path().iterdir()) == [model.name, "speakers.json"]


def test_waiting_writers_lose_no_change():
    script = (
        "from svda.io import files\nfor _ in range(100):\n"
        "    with files.create('count', wait=True) as out: out.write(b'%d' % (int(open('count').read()) + 1))"
    )
    write("count", "0")
    started = [subprocess.Popen([ENV["SVDA_PYTHON"], "-c", script], env=ENV) for _ in range(5)]
    assert [process.wait() for process in started] == [0] * 5 and Path("count").read_text() == "500"


def test_a_recording_enrolled_again_is_no_new_evidence(finished, model):
    (first, test), system = voices(finished, 2), Model.load(model)
    copy = write_audio("copy.flac", soundfile.read(first, dtype="int16")[0])
    for path in (first, copy):
        tool("enroll", model, "speakers.json", "one", path, first)
    voice = load_speakers("speakers.json")["one"]
    assert len(voice.vectors[0]) == 1 and system.verify(voice, test) == system.verify(first, test)
    np.testing.assert_array_equal(system.embed(first), voice.vectors[0][0])


@pytest.mark.parametrize("vectors", ["[]", "[[]]", "[[1, 2]]", "[[[1, 2]]]", "[[[1], [2, 3]]]", "null"])
def test_damaged_speakers_are_refused(finished, model, vectors):
    voice = f'{{"model": "{Model.load(model).identity}", "ivectors": {vectors}}}'
    write("speakers.json", f'{{"format": 1, "speakers": {{"one": {voice}}}}}')
    with refused("damaged"):
        tool("identify", model, "speakers.json", *voices(finished, 1))


@pytest.mark.parametrize("change", ["cut extractor", "other PLDA", "other scores"])
def test_models_that_did_not_make_the_results_are_not_packed(exp, model, change):
    system, before = exp / "svda-weighted-ovo", (model / "model.json").read_bytes()
    if change == "cut extractor":
        path = write(exp / "extractor/final.ie", (exp / "extractor/final.ie").read_bytes()[:-999])
    elif change == "other PLDA":
        vectors = f"ark:{exp}/ivectors/train.ark", exp / "data/train/utt2spk"
        tool("train-plda", "--num-em-iters=1", f"--transform={system}/transform.mat", *vectors, path := system / "plda")
    else:
        path = write(system / "scores/trials.full", (system / "scores/trials.full").read_text().replace(" -", " "))
    with refused(f"out of date, as {path} has changed"):
        tool("pack", exp, model)
    assert (model / "model.json").read_bytes() == before


def test_a_packed_model_gives_the_recipes_scores_on_audio_far_from_training(exp, data):
    lines = [line.split() for line in (data / "test/wav.scp").read_text().splitlines()]
    for key, path in lines:
        samples = soundfile.read(path)[0]
        write_audio(f"{key}.wav", samples + 0.9 * np.roll(samples, 300) + 0.8 * np.roll(samples, 700))
    for name in ("enroll", "test"):
        write(data / name / "wav.scp", "".join(f"{key} {key}.wav\n" for key, _ in lines))
    recipe("--data", data)
    tool("pack", exp, "model")
    first, second, score = (exp / "svda-weighted-ovo/scores/trials.full").read_text().split()[:3]
    assert "--check-scale=false" in (exp / "log/07_scores.log").read_text()
    assert Model.load("model").verify(f"{first}.wav", f"{second}.wav").scores[0] == pytest.approx(
        float(score), abs=0.01
    )


def test_a_full_disk_names_the_destination(finished, monkeypatch):
    def full(source, destination):
        raise OSError(errno.ENOSPC, "No space left on device", str(source), None, str(destination))

    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError) as caught:
        tool("pack", finished, "model")
    assert files.explain(caught.value).startswith("model: No space left")
