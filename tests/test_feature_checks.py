"""Sets whose features are made in different ways are refused."""

from pathlib import Path

import pytest
from support import read_ark, refused, tool, write, write_ark


def store(data, name, *options, record=False, change=lambda matrix: matrix):
    """Replace a set's audio with features."""
    tool("compute-mfcc", *options, f"scp:{data / name}/wav.scp", f"ark:{name}.ark")
    spec, features = f"ark,scp:{name}.feats,{data / name}/feats.scp", read_ark(f"ark:{name}.ark", 2)
    if record:
        tool("compute-mfcc", *options, f"scp:{data / name}/wav.scp", spec)
    else:
        write_ark(spec, {key: change(matrix) for key, matrix in features.items()})
        Path(f"{name}.feats.json").unlink(missing_ok=True)
    (data / name / "wav.scp").unlink()


def test_recorded_features_must_match_the_conf_for_audio(data):
    store(data, "train", "--high-freq=3400", record=True)
    with refused("--high-freq is 3700 for one and 3400 for the other"):
        tool("check-data", data, "out")
    tool("check-data", "--high-freq=3400", data, "out")


def test_other_features_beside_audio_must_say_how_they_were_made(data):
    store(data, "train")
    with refused("nothing says how .*train/feats.scp was made"):
        tool("check-data", data, "out")
    options = "--sample-frequency=8000\n--high-freq=3700\n--num-ceps=20\n"
    write(data / "train/conf/mfcc.conf", options)
    with refused("--snip-edges is false for one and true for the other"):
        tool("check-data", data, "out")
    write(data / "train/conf/mfcc.conf", options + "--snip-edges=false\n")
    tool("check-data", data, "out")


@pytest.mark.parametrize(
    "options, change, cause",
    [
        (["--cepstral-lifter=0"], lambda matrix: matrix, "--cepstral-lifter"),
        (["--use-energy=false"], lambda matrix: matrix, "--use-energy"),
        ([], lambda matrix: matrix - matrix.mean(axis=0), "means removed"),
    ],
)
def test_gross_differences_show_in_the_values(data, options, change, cause):
    store(data, "train", *options, change=change)
    store(data, "enroll")
    store(data, "test")
    with refused(f"were made in different ways: .*{cause}"):
        tool("check-data", data, "out")


def test_the_detector_needs_the_options_of_stored_features(data):
    for name in ("train", "enroll", "test"):
        store(data, name, "--cepstral-lifter=0")
    tool("check-data", data, "out")
    with refused("does not look like what mfcc.conf describes"):
        tool("check-data", "--detector=speech", data, "out")
    tool("check-data", "--detector=speech", "--cepstral-lifter=0", data, "out")
