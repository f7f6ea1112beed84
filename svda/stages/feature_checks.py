"""Checking that the features of every set are made alike, since any difference gives wrong scores."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from svda import conf
from svda.errors import InputError
from svda.io import dependencies
from svda.io.kaldi import tables
from svda.io.kaldi.datadir import DataDir
from svda.io.lineage import Lineage
from svda.maths.detector import DetectorOptions
from svda.maths.mfcc import MfccOptions, lifter

KALDI_DEFAULTS = {"sample_frequency": "16000", "snip_edges": "true", "num_ceps": "13", "high_freq": "0"}
SAMPLE = 50  # utterances of a set that are measured
FAR = 3.5  # other speakers, noise and channels change a step by less than this factor
USUAL_STEP = 0.45  # in speech, of the log energy and of a cepstrum without a lifter


class Look(NamedTuple):
    """What can be told of features from their values alone."""

    steps: np.ndarray  # each column's mean change from one frame to the next
    centred: bool = False


def check_features(sets: Mapping[str, DataDir], mfcc: MfccOptions, detector: DetectorOptions) -> None:
    stored = [data for data in sets.values() if data.tables.get("feats")]
    from_audio = next((data for data in sets.values() if data.segments), None)
    together = Lineage()
    if from_audio:
        together.add_options(mfcc, f"{from_audio.path}/wav.scp with mfcc.conf", without=["dither"])
    looks = {}
    for data in stored:
        recorded, stated = _add_record(data, together), _add_conf(data, together)
        if from_audio and not (recorded or stated):
            raise InputError(
                f"nothing says how {data.path}/feats.scp was made, so it may not match {from_audio.path}/wav.scp. "
                f"Put the options that made it in {data.path}/conf/mfcc.conf, or give every set in one form."
            )
        if look := _look(data):
            looks[f"{data.path}/feats.scp"] = look
            needs_options = from_audio or (detector.detector == "speech" and "vad" not in data.tables)
            if needs_options and not recorded and (cause := _difference(look, _usual_look(mfcc, len(look.steps)))):
                raise InputError(
                    f"{data.path}/feats.scp does not look like what mfcc.conf describes: {cause}. "
                    "Correct mfcc.conf, or give every set a feats.scp and a vad.scp."
                )
    for (first, one), (second, other) in itertools.combinations(looks.items(), 2):
        if cause := _difference(one, other):
            raise InputError(f"{first} and {second} were made in different ways: {cause}. Make them in one way.")


def _add_record(data: DataDir, together: Lineage) -> bool:
    """Note the options in the records beside a set's archives. Tell whether every archive has one."""
    recorded = True
    for path in dict.fromkeys(entry.path for entry in data.tables["feats"].values()):
        recorded &= dependencies.exists(path) and together.read(path)
    return recorded


def _add_conf(data: DataDir, together: Lineage) -> bool:
    """Note the options in the set's own conf/mfcc.conf. It is Kaldi's file, so Kaldi's defaults apply."""
    if not dependencies.exists(path := data.path / "conf/mfcc.conf"):
        return False
    settings = conf.as_settings(KALDI_DEFAULTS) | conf.read_conf(str(path))
    together.add_options(conf.build(MfccOptions, settings), str(path), without=["dither"])
    return True


def _look(data: DataDir) -> Look | None:
    entries = list(data.tables["feats"].values())
    steps, centred = [], []
    for matrix in tables.load_all(entries[:: 1 + len(entries) // SAMPLE], ndim=2):
        changes = np.abs(np.diff(matrix, axis=0))
        changes = changes[changes.any(axis=1)]  # digital silence without dither holds still
        if len(changes) >= 50:
            steps.append(changes.mean(axis=0))
            centred.append(np.all(np.abs(matrix.mean(axis=0)) <= 0.2 * matrix.std(axis=0)))
    return Look(np.median(steps, axis=0) + 1e-6, bool(np.mean(centred) > 0.5)) if steps else None


def _usual_look(mfcc: MfccOptions, width: int) -> Look:
    steps = USUAL_STEP * np.abs(lifter(mfcc.cepstral_lifter, width)) + 1e-6
    steps[0] = USUAL_STEP * (1 if mfcc.use_energy else np.sqrt(mfcc.num_mel_bins))
    return Look(steps)


def _difference(one: Look, other: Look) -> str:
    first, *rest = np.log(one.steps / other.steps)
    if one.centred != other.centred:
        return "only one has its means removed"
    if rest and abs(np.median(rest)) > np.log(FAR):
        return f"the cepstra differ {np.exp(abs(np.median(rest))):.0f} times in size, as with another --cepstral-lifter"
    if abs(first) > np.log(FAR):
        return f"the first columns differ {np.exp(abs(first)):.0f} times in size, as with another --use-energy"
    return ""
