"""Seconds of speech as side information in calibration."""

from pathlib import Path

import numpy as np
import pytest
from support import refused, scores_in, tool, write

from svda.maths.metrics import cllr
from svda.maths.scoring import NO_SPEECH


def write_trials(name, shortest=1, longest=30, count=8000, speakers=50):
    """Scores whose reliability falls with the speech on both sides. Returns the labels and the true ratios."""
    random = np.random.default_rng(len(name))
    labels, seconds = random.random(count) < 0.3, np.geomspace(shortest, longest, speakers)
    models, tests = random.integers(speakers, size=(2, count))
    weight = 4.5 - 2.2 * (seconds[models] ** -0.5 + seconds[tests] ** -0.5)
    scores = random.normal(labels - 0.5, weight**-0.5)
    pairs = [f"m{model} t{row}" for row, model in enumerate(models)]
    write(f"{name}/trials", "".join(f"{pair} {same}\n" for pair, same in zip(pairs, labels)))
    write(f"{name}/scores", "".join(f"{pair} {score}\n" for pair, score in zip(pairs, scores)))
    write(f"{name}/models", "".join(f"m{model} {value}\n" for model, value in enumerate(seconds)))
    write(f"{name}/tests", "".join(f"t{row} {seconds[test]}\n" for row, test in enumerate(tests)))
    return labels, weight * scores


def lengths(name):
    return f"--seconds={name}/tests", f"--enroll-seconds={name}/models"


@pytest.mark.parametrize("systems", [1, 2])
def test_the_true_ratios_are_recovered_and_the_plain_calibration_stays(systems):
    write_trials("dev")
    labels, truth = write_trials("eval")
    learn = "--equal-weights=true", "dev/trials", *["dev/scores"] * systems
    tool("train-calibration", *learn, "plain")
    tool("train-calibration", *lengths("dev"), *learn, "model")
    tool("apply-calibration", "model", *["eval/scores"] * systems, "alike")
    tool("apply-calibration", *lengths("eval"), "model", *["eval/scores"] * systems, "llrs")
    assert Path("model").read_text() == Path("plain").read_text()
    assert np.abs(scores_in("llrs") - truth).mean() < 0.12 < 0.3 < np.abs(scores_in("alike") - truth).mean()
    assert cllr(scores_in("llrs"), labels) < cllr(scores_in("alike"), labels) - 0.02


@pytest.mark.parametrize("poor", [{"speakers": 5}, {"shortest": 10, "longest": 15}])
def test_few_speakers_or_like_lengths_teach_nothing(poor):
    write_trials("dev", **poor)
    write_trials("eval")
    tool("train-calibration", *lengths("dev"), "dev/trials", "dev/scores", "model")
    tool("apply-calibration", "model", "eval/scores", "alike")
    tool("apply-calibration", *lengths("eval"), "model", "eval/scores", "llrs")
    assert Path("llrs").read_text() == Path("alike").read_text()


def test_cut_tests_silence_and_faults():
    write_trials("dev", count=2000)
    tool("train-calibration", *lengths("dev"), "dev/trials", "dev/scores", "model")
    write("s", f"a long 1\na short 1\na none {NO_SPEECH}\n")
    write("utt2dur", "a 9\nlong 20\nshort 2\nnone 0\n")
    table = "--seconds=utt2dur"
    tool("apply-calibration", table, "model", "s", "whole")
    tool("apply-calibration", table, "--max-speech=2", "model", "s", "cut")
    (long, short, silent), cut = scores_in("whole"), scores_in("cut")
    assert long > short == cut[0] == cut[1] and silent == NO_SPEECH
    write("utt2dur", "a 9\nlong 3000\nshort 30\nnone 0\n")
    tool("apply-calibration", table, "model", "s", "beyond")
    assert scores_in("beyond")[0] == scores_in("beyond")[1]
    for content, message in (("a 9\nlong 20\n", "lacks the seconds of 2 ids in s"), ("a 9,5\n", "utt2dur:1: 'a' has")):
        write("utt2dur", content)
        with refused(message):
            tool("apply-calibration", table, "model", "s", "out")
    tool("train-calibration", "dev/trials", "dev/scores", "model")
    with refused("trained without --seconds"):
        tool("apply-calibration", *lengths("dev"), "model", "dev/scores", "out")
