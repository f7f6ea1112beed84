"""Each part of a fusion is an experiment of its own."""

from pathlib import Path

import numpy as np
from support import TINY, recipe, results, write_conf

from svda.experiment import resolve


def test_a_change_to_one_part_leaves_the_others_features(data):
    write_conf("mine", **TINY, run="--fuse=a,b,c")
    for name, ceps in zip("abc", (10, 12, 14)):
        write_conf(f"mine/{name}", mfcc=f"--num-ceps={ceps}")

    def written():
        recipe("--data", data, "--conf=./mine", "--stop-stage=1")
        return np.array([Path(f"exp/parts/{name}/features/train.feats.ark").stat().st_mtime_ns for name in "abc"])

    first = written()
    write_conf("mine/b", mfcc="--num-ceps=13")
    write_conf("mine/c", mfcc="--num-ceps=15")
    assert (written() != first).tolist() == [False, True, True]


def test_a_start_that_one_part_refuses_changes_no_part(data):
    write_conf("mine", **TINY, run="--fuse=a,b --projection=none")
    write_conf("mine/a", mfcc="--num-ceps=10"), write_conf("mine/b", mfcc="--num-ceps=12")
    recipe("--data", data, "--conf=./mine", "--stop-stage=2")
    before = Path("exp/parts/a/ubm/final.ubm").stat().st_mtime_ns
    write_conf("mine/b", mfcc="--num-ceps=13")
    assert "exp/parts/b is missing or stale" in recipe("--stage=2", ok=False).stderr
    assert Path("exp/parts/a/ubm/final.ubm").stat().st_mtime_ns == before


def test_a_later_conf_folder_beats_an_earlier_ones_part():
    write_conf("mine", ubm="--num-gauss=7")
    found = resolve.from_command_line(["--conf=best", "--conf=./mine"])
    assert found.values("parts/broad/ubm")["num_gauss"] == "7" and found.values("parts/broad/ubm")["align_ceps"] == "5"


def test_a_calibrated_run_can_stop_and_go_on_with_stage(finished, tiny_conf):
    recipe("--data", finished / "corpus", "--conf", tiny_conf, "--calibrate", "--stop-stage=4")
    recipe("--stage=5")
    assert results("exp")[0]["calibrated"] == "true"
