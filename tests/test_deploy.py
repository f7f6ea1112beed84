"""Calibrated and fused experiments, packed and used on new audio."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import TINY, recipe, refused, results, scores_in, speech, tool, write, write_audio, write_conf

from svda.api import Model, OperatingPoint, load_speakers, save_speakers
from svda.io import text


def audio_of(exp, key):
    return exp / f"corpus/audio/{key}.wav"


def some_scores(exp):
    lines = (exp / results(exp)[0]["scores"]).read_text().splitlines()
    return [(audio_of(exp, a), audio_of(exp, b), float(score)) for a, b, score in map(str.split, lines[::97])]


def test_a_packed_model_gives_the_recipes_scores(finished, model, capsys):
    system = Model.load(model)
    for first, second, score in some_scores(finished):
        decision = system.verify(first, second)
        assert decision.scores[0] == pytest.approx(score, abs=2e-3) and decision.accepted == (decision.llr > 0)
    for kind in ("int16", "float64"):
        assert system.verify(soundfile.read(first, dtype=kind), second) == decision
    tool("verify", "--p-target=0.01", model, first, second)
    said = capsys.readouterr().out
    assert said.startswith(f"llr {decision.llr:.4f}\ndecision reject\nthreshold 4.5951 for P_target 0.01")
    assert str(finished) not in "".join(path.read_text() for path in model.rglob("*.json"))


def test_a_model_has_the_options_and_cohort_of_the_last_run(exp, tiny_conf):
    recipe("--conf", tiny_conf, "--durations=1", "--stop-stage=7")
    changes = write_conf("changes", score="--score-norm=s-norm")
    recipe("--conf", tiny_conf, "--conf", changes, "--backend-gender=m")
    tool("pack", exp := exp.rename("moved"), "model")
    system = Model.load("model")
    assert len(system.parts[0].back_end.cohort) == 60
    for first, second, score in some_scores(exp):
        assert system.verify(first, second).scores[0] == pytest.approx(score, abs=2e-3)


def test_packing_again_loses_nothing(finished, model):
    tool("pack", finished, model)
    write(model / "speakers.json", "precious")
    with refused("something other than a packed model: speakers.json"):
        tool("pack", finished, model)
    assert (model / "speakers.json").read_text() == "precious"


def test_digital_silence_around_speech_leaves_the_score(finished, model):
    first, second, score = some_scores(finished)[0]
    padded = np.pad(soundfile.read(second, dtype="int16")[0], 8000 * 100)
    assert Model.load(model).verify(first, (padded, 8000)).scores[0] == pytest.approx(score, abs=2e-3)


def test_several_recordings_are_enrolled_as_the_recipe_does(finished, model):
    keys = [f"voice0030-0{take}" for take in range(4)]
    write("utt2spk", "".join(f"{key} one\n" for key in keys[:3]))
    vectors, folder = f"scp:{finished}/ivectors/test.scp", finished / "svda-weighted-ovo"
    options = f"--transform={folder}/transform.mat", "--utt2spk=utt2spk"
    tool("score", *options, folder / "plda", vectors, vectors, write("trials", f"one {keys[3]}"), "scores")
    system, paths = Model.load(model), [audio_of(finished, key) for key in keys]
    voice = system.enroll(system.enroll(paths[0]), *paths[1:3])
    assert system.verify(voice, paths[3]).scores[0] == pytest.approx(scores_in("scores")[0], abs=2e-3)


def test_identification(finished, model, capsys):
    paths = {
        name: audio_of(finished, f"voice003{number}-00") for number, name in enumerate(("<é> one", "two", "three"))
    }
    for name, path in (*paths.items(), ("two", paths["two"])):
        tool("enroll", model, "speakers", name, path)
    system, speakers = Model.load(model), load_speakers("speakers")
    assert [len(voice.vectors[0]) for voice in speakers.values()] == [1, 1, 1]
    found = system.identify(speakers, paths["<é> one"], OperatingPoint(0.9))
    assert found.speaker == "<é> one" and found.threshold == pytest.approx(np.log(3 / 9))
    assert found.llrs["two"] == pytest.approx(system.verify(speakers["two"], paths["<é> one"]).llr)
    save_speakers("speakers", speakers)
    tool("identify", "--p-target=1e-9", model, "speakers", paths["three"])
    assert capsys.readouterr().out.startswith("decision reject\nnearest three\n")

    write("speakers", Path("speakers").read_text().replace(system.identity, "other"))
    for arguments in (("identify", model, "speakers"), ("enroll", model, "speakers", "four")):
        with refused("enrolled with another model"):
            tool(*arguments, paths["two"])
    for store, name, message in (
        (shutil.copy(paths["two"], "own.wav"), "x", "not a file of enrolled"),
        ("new", paths["two"], "cannot be a name"),
    ):
        with refused(message):
            tool("enroll", model, store, name, paths["two"])
    assert Path("own.wav").read_bytes() == paths["two"].read_bytes()


def test_bad_audio_and_damaged_models_are_refused(finished, model):
    good, system = write_audio("good.wav", speech(seconds=3)), Model.load(model)
    for source, message in (
        (write_audio("short.wav", speech()[:3000]), r"short.wav: too little speech: 0\.\d\d s"),
        (write_audio("silent.wav", np.zeros(80_000)), "too little speech: 0.00 s"),
        (write_audio("empty.wav", np.zeros(0)), "too little speech"),
        ("touch ran |", "No such file"),
        ((speech().astype(float), 8000), "must be int16, or floats between"),
        ((speech()[None], 8000), "Transpose them"),
        ([good, good], "not list"),
    ):
        with refused(message):
            system.verify(good, source)
    manifest = json.loads((model / "model.json").read_text())
    for change, message in (
        ({"format": 3}, "later release"),
        ({"calibration": [1]}, "is damaged"),
        ({"parts": 3}, "is damaged"),
    ):
        write(model / "model.json", json.dumps(manifest | change))
        with refused(message):
            Model.load(model)
    write(model / "system/plda", (model / "system/plda").read_bytes()[:-30] + b"0" * 30)
    with refused("plda is missing, damaged"):
        Model.load(model)
    with refused("not a finished experiment"):
        tool("pack", "nowhere", "other")
    with refused("holds something other than a packed model"):
        tool("pack", finished, finished / "data")


def test_a_fusion_is_calibrated_on_held_out_speakers_and_packs_whole():
    confs = {
        "run": "--fuse=one,two --parts-at-once=2 --projection=none",
        "plda": "--model-sessions --between-shrinkage=0.5",
        "calibration": "--disguised-targets=0.03",
    }
    write_conf("mine", **TINY | confs)
    write_conf("mine/one", align="--posterior-scale=0.5", score="--score-norm=as-norm --cohort-top=20")
    write_conf("mine/two", mfcc="--num-ceps=12 --frame-length=40", ubm="--delta-order=1")
    recipe("--conf=./mine", "--exp=first")
    exp = Path("first").rename("moved").absolute()
    logs = {path: path.read_bytes() for path in exp.rglob("log/*")}
    recipe("--conf=./mine", "--exp", exp)
    assert len(logs) > 30 and logs == {path: path.read_bytes() for path in logs}  # nothing ran again
    recipe("--exp", exp, "--stage=9")  # as a step of the user's own would be run; the parts have no stage 8 to check
    assert not any("/first/" in path.read_text() for path in exp.rglob("*.scp"))
    assert (results(exp)[0]["system"], results(exp)[0]["calibrated"]) == ("fused-none", "true")

    def speakers(folder):
        return set(text.read_map(exp / folder / "utt2spk").values())

    held, inner = speakers("parts/two/held-out/data/test"), speakers("parts/two/held-out/data/train")
    assert len(held) == 8 and not held & inner and held | inner == speakers("data/train")
    tool("pack", exp, "model")
    system = Model.load("model")
    for first, second, llr in some_scores(exp):
        assert system.verify(first, second).llr == pytest.approx(llr, abs=2e-3)

    write_conf("mine/two", tv="--ivector-dim=9")
    recipe("--conf=./mine", "--exp", exp, "--stop-stage=3")
    assert not (exp / "results.tsv").exists() and (exp / "parts/one/none/scores/trials.full").exists()


def test_a_loaded_model_has_no_tables_left_for_threads_to_build(finished, model, monkeypatch):
    system, audio = Model.load(model), sorted((finished / "corpus/audio").glob("*.wav"))[:4]
    for builder in ("svda.kernels.packed.gram_into", "svda.maths.gmm.on_stack"):
        monkeypatch.setattr(builder, None)
    np.testing.assert_allclose(system.enroll(*audio).vectors[0], list(map(system.embed, audio)), atol=1e-5)
