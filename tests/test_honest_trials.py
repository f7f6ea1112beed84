"""Trials that would flatter a system are not made, or else are marked and kept out of calibration."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import recipe, refused, results, speech, tool, write, write_audio

from svda.api import Model
from svda.corpora.layout import Clip
from svda.corpora.split import balanced_trials, choose_held_out
from svda.io import text


def trials_in(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


def test_held_out_targets_never_share_a_recording_of_segments(data):
    keys = list(text.read_map(data / "train/utt2spk").items())
    (data / "train/utt2session").unlink()
    write(data / "train/segments", "".join(f"{key}{n} {key} {n} {n + 1}\n" for key, _ in keys for n in (0, 1)))
    write(data / "train/utt2spk", "".join(f"{key}{n} {speaker}\n" for key, speaker in keys for n in (0, 1)))
    tool("hold-out-speakers", data, "dev")
    targets = [(a, b) for a, b, label in trials_in("dev/test/trials") if label == "target"]
    assert len(targets) == 8 * 40 and not any(a[:-1] == b[:-1] for a, b in targets)


@pytest.mark.parametrize("seed", range(5))
def test_the_split_of_an_uneven_corpus_is_balanced(seed):
    sizes = np.random.default_rng(seed).lognormal(2, 1.2, 40).astype(int) + 2
    clips = [Clip(f"{s}-{n}", str(s), f"{s}-{n % 3}", Path()) for s, size in enumerate(sizes) for n in range(size)]
    held = choose_held_out(clips, 0.2, seed)
    test = [clip for clip in clips if clip.speaker in held]
    targets = Counter(a.partition("-")[0] for a, _, same in balanced_trials(test) if same)
    assert len(held) == len(targets) == 8 and 0.08 < len(test) / len(clips) < 0.3
    assert sum(count for _, count in targets.most_common(2)) < 0.45 * targets.total()


def test_trials_within_one_recording_are_marked_and_not_calibrated_on(tiny_conf, caplog):
    for speaker in range(15):
        for take in range(4):
            write_audio(f"voices/{speaker}/only/{take}.wav", speech(speaker, take, 3))
    done = recipe("--corpus=folders", "--corpus-dir=voices", "--conf", tiny_conf)
    flaw = "18 target trials pair two parts of one recording"
    assert (results("exp")[0]["caveat"], results("exp")[0]["corpus"]) == (flaw, "voices")
    assert f"* These figures are too good: {flaw}" in done.stdout
    assert done.stdout.count("*") == 1 + 2 * len(results("exp"))  # the note, and both figures of every row
    assert all(flaw in Path("exp", name).read_text() for name in ("report.html", "results.md", "results.tex"))
    with refused(f"too few honest trials to calibrate on: {flaw}"):
        tool("pack", "exp", "model")
    tool("pack", "--trust-trials", "--rounds=1", "exp", "model")
    caplog.clear()
    Model.load("model")
    assert flaw in caplog.text


def test_speakers_who_were_trained_on_are_marked_and_left_out_of_calibration(exp, data, tiny_conf):
    clean = shutil.copytree(data, "clean")
    write(data / "train/utt2spk", (data / "train/utt2spk").read_text().replace(" voice0000", " voice0024"))
    recipe("--data", data, "--conf", tiny_conf)
    trials = trials_in(data / "test/trials")
    others = [trial for trial in trials if "voice0024" not in trial[0] + trial[1]]
    assert results(exp)[0]["caveat"].startswith(f"{len(trials) - len(others)} trials have a speaker who is also in")
    tool("pack", "--rounds=1", exp, "model")
    write(Path(clean, "others"), "".join(" ".join(trial) + "\n" for trial in others))
    tool("train-calibration", "clean/others", exp / results(exp)[0]["scores"], "expected")
    expected = list(map(float, Path("expected").read_text().split()[1:3]))
    assert json.loads(Path("model/model.json").read_text())["calibration"] == pytest.approx(expected)
