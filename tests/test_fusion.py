"""The parts of a fusion share one reading of the audio."""

from pathlib import Path

import numpy as np
from support import ROOT, TINY, read_ark, recipe, tool, write, write_conf

PARTS = {"usual": "--frame-length=25", "low": "--frame-length=80 --high-freq=600 --frame-shift=20"}


def test_each_recording_is_read_once_and_each_part_gets_its_own_features(data):
    listed = [line.split(maxsplit=1) for line in (data / "train/wav.scp").read_text().splitlines()]
    tally = Path("reads").absolute()
    write(data / "train/wav.scp", "".join(f"{key} echo {key} >>{tally}; cat {path} |\n" for key, path in listed))
    write_conf("mine", **TINY, run="--fuse=usual,low --parts-at-once=2")
    for name, options in PARTS.items():
        write_conf(f"mine/{name}", mfcc=options)

    def reads(*options):
        write(tally, "")
        recipe("--data", data, "--conf=./mine", "--stop-stage=1", *options)
        return tally.read_text().count("\n") / len(listed)

    assert reads() == 1
    confs = [f"--config={ROOT}/conf/{name}.conf" for name in ("audio", "mfcc", "vad")]
    for name, options in PARTS.items():
        tool("compute-mfcc", *confs, *options.split(), f"scp:{data}/train/wav.scp", "ark:feats", "ark:vad")
        for kind, ndim in (("feats", 2), ("vad", 1)):
            shared = read_ark(f"scp:exp/parts/{name}/features/train.{kind}.scp", ndim)
            np.testing.assert_equal(shared, read_ark(f"ark:{kind}", ndim))
    assert reads("--stage=1") == 1


def test_a_change_to_one_part_leaves_the_others_features(data):
    write_conf("mine", **TINY, run="--fuse=a,b,c")
    for name, ceps in zip("abc", (10, 12, 14)):
        write_conf(f"mine/{name}", mfcc=f"--num-ceps={ceps}")

    def written(said=""):
        assert said in recipe("--data", data, "--conf=./mine", "--stop-stage=1").stderr
        return np.array([Path(f"exp/parts/{name}/features/train.feats.ark").stat().st_mtime_ns for name in "abc"])

    first = written()
    write_conf("mine/b", mfcc="--num-ceps=13")
    write_conf("mine/c", mfcc="--num-ceps=15")
    assert (written("again, as --num-ceps") != first).tolist() == [False, True, True]
