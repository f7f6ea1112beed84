"""Filling a model folder: with one system of an experiment, or with a network alone."""

import contextlib
import csv
import logging
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from svda import conf, embedders
from svda.backend.scorers import SCORERS
from svda.deploy.manifest import Calibration, write_manifest
from svda.deploy.model import ListenOptions, Model
from svda.deploy.part import Part
from svda.deploy.people import calibrate_on, listen
from svda.deploy.profile import Profile, measure_sound
from svda.embedders.families import FamilyOptions
from svda.errors import InputError
from svda.experiment import seal
from svda.experiment.layout import Experiment, unfused
from svda.io.audio import utterances
from svda.io.audio.utterances import Segment
from svda.io.kaldi import models
from svda.io.kaldi.codec import Writer
from svda.io.kaldi.vectors import read_vectors
from svda.io.lineage import Lineage
from svda.io.trials.lists import Trials, read_scores, read_trials
from svda.kernels import cores
from svda.maths.bootstrap import FEWEST
from svda.maths.calibration import CalibrationOptions, train_calibration
from svda.maths.scoring import ScoreOptions
from svda.options import Options, option, spell_all
from svda.report import flaws
from svda.report.comparison import find_people
from svda.stages.back_end import CohortOptions, read_normalisation

log = logging.getLogger(__name__)

LISTENED = 100  # files that show what the calibration's audio is like
FEWEST_SOUND = 20  # trials of each kind, if flawed ones are to be left out


@dataclass(frozen=True)
class PackOptions(Options):
    system: str = option("", "The system to pack; by default the first in results.tsv")
    network: str = option("", "Pack this pretrained network instead: an ONNX file or a Hugging Face name")
    trust_trials: bool = option(False, "Calibrate on trials that share a recording or a training speaker")


def pack_network(network: str, family: FamilyOptions, people: str, listening: ListenOptions, folder: Path) -> None:
    """Fill `folder` with a network that scores by the cosine, calibrated on a folder of people."""
    options = spell_all(family) | {"trim_zeros": "true", "channel": str(listening.channel)}
    (own := folder / "system").mkdir()
    saved = embedders.save(embedders.KINDS["network"].build({"network": Path(network)}, options), own)
    saved |= spell_all(ScoreOptions(scoring="cosine"))
    uncalibrated = Model((Part.load(own, saved),), np.array([1.0, 0.0]), "", listening)
    write_manifest(
        folder, "cosine", "", {own.name: saved}, calibrate_on(uncalibrated, listen(uncalibrated, people), people)
    )


def pack_experiment(exp: Experiment, options: PackOptions, folder: Path) -> None:
    """Fill `folder` with a system of a finished experiment; by default the first in its results."""
    row = _result(exp, options.system)
    system, parts = row["system"], dict(zip(exp.settings.run.fuse or ["system"], exp.parts()))
    seal.require_unbroken(exp)  # the calibration holds only for the very models that made the scores
    packed = {name: _pack_part(part, unfused(system), folder / name) for name, part in parts.items()}
    if exp.settings.run.calibrate:
        calibration = _from_held_out(exp, system)
    else:
        calibration = _from_trials(exp, system, row["trials"], options.trust_trials)
    if calibration.weights[..., :-1].max() <= 0:
        raise InputError(f"{system} does no better than chance on {calibration.origin}. Train it on more speech.")
    if int(row["speakers"]) < FEWEST or float(row["eer"]) > 30:
        log.warning(
            "warning: with an EER of %.1f %% on %s speakers, its decisions are not to be trusted. Add speakers",
            *(float(row["eer"]), row["speakers"]),
        )
    write_manifest(folder, system, row["corpus"], packed, calibration)
    log.info(
        "packed %s, with an EER of %.1f %% on %s; calibrated on %s",
        *(system, float(row["eer"]), row["corpus"], calibration.origin),
    )


def _result(exp: Experiment, system: str) -> dict[str, str]:
    if not (table := exp.results()).is_file():
        raise InputError(
            f"{exp.root} is not a finished experiment: it has no {table.name}. Run run.sh to the end first."
        )
    rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines(), delimiter="\t"))
    if not rows:
        raise InputError(
            f"{exp.root} has no labelled trials to judge and calibrate a model by. Add some, and run again."
        )
    if chosen := [row for row in rows if system in ("", row["system"])]:
        return chosen[0]
    raise InputError(
        f"{table} has no system '{system}'. Choose from: {', '.join(dict.fromkeys(r['system'] for r in rows))}."
    )


def _from_held_out(exp: Experiment, system: str) -> Calibration:
    trials = read_trials(str(exp.held_out_trials()))
    if shared := int(flaws.of_held_out(exp.parts()[0], trials).same_recording.sum()):
        raise InputError(
            f"{shared} calibration trials pair two parts of one recording. Run run.sh again, and then pack."
        )
    weights = models.read_calibration(str(exp.calibration(system)), len(exp.parts()))
    return Calibration(weights, "held-out speakers", _profile(exp.parts()[0], trials, "backend"))


def _from_trials(exp: Experiment, system: str, name: str, trust: bool) -> Calibration:
    """The trials' speakers are new to the model, as its users will be, and nothing is evaluated after this."""
    trials = read_trials(str(exp.data("test", name)))
    scores = read_scores(str(exp.scores(system, name)), trials)
    found = flaws.of_trials(exp, trials)
    usable, origin, caveat = ~(found.same_recording | found.trained_on), "the experiment's trials", ""
    if flawed := ", and ".join(flaws.in_words(*(int(marks.sum()) for marks in found))):
        if min(np.count_nonzero(trials.values[usable]), np.count_nonzero(~trials.values[usable])) >= FEWEST_SOUND:
            log.info("%s; calibrating on the other %d trials", flawed, usable.sum())
        elif trust:
            usable, caveat = np.ones_like(usable), f"it was calibrated on flawed trials: {flawed}"
            log.warning("warning: %s", caveat)
        else:
            raise InputError(
                f"{exp.root} has too few honest trials to calibrate on: {flawed}. Such a model would reject true "
                "speakers. Add second recordings of new speakers, or give --trust-trials."
            )
    usable &= scores != 0  # what format 1 gave a trial without speech
    weights = train_calibration(scores[usable, None], trials.values[usable], CalibrationOptions())
    return Calibration(weights, origin, _profile(exp, trials, "test"), caveat)


def _profile(exp: Experiment, trials: Trials, name: str) -> Profile:
    """Describe the tests of the trials, which are in the set of this name."""
    people = dict(
        zip(trials.tests.tolist(), find_people(trials, zip(trials.model_keys, trials.model_keys))[:, 1].tolist())
    )
    if not (ark := exp.vectors(name).with_suffix(".ark")).exists():
        return Profile.from_record({})
    stored = read_vectors(f"ark:{ark}", Lineage())
    rows = dict(zip(stored.keys, stored.rows))
    tests = {key: people[test] for test, key in enumerate(trials.test_keys) if key in rows and rows[key].any()}

    def sound_of(segment: Segment) -> np.ndarray:
        with contextlib.suppress(InputError), utterances.open_recording(segment.recording) as sound:  # it may have gone
            return measure_sound(sound, channel, segment)
        return np.empty(0)

    owner, channel = exp.owner(name), int(exp.settings.values("audio").get("channel", -1))
    table, cuts = f"scp:{exp.data(owner, 'wav.scp')}", str(exp.segments(owner))
    segments = [s for s in utterances.read_segments(table, cuts) if s.key in tests] if exp.has(owner, "wav.scp") else []
    sounds = list(cores.imap(sound_of, segments[:: len(segments) // LISTENED + 1]))
    return Profile.of(sounds, np.array([rows[key] for key in tests]), np.array(list(tests.values())))


def _pack_part(exp: Experiment, system: str, folder: Path) -> dict[str, str]:
    """Copy one experiment's models, and return every option that they were run with."""
    if not exp.has("test", "wav.scp"):
        raise InputError(
            f"{exp.root} began from features or embeddings, so it cannot read audio. Train one from wav.scp."
        )
    folder.mkdir()
    trained = (
        {"transform.mat": exp.transform(system), "plda": exp.plda(system)} if exp.has("backend", "utt2spk") else {}
    )
    for name, source in trained.items():
        for ending in ("", ".json")[: 1 + Path(f"{source}.json").exists()]:  # Kaldi's models have no record
            shutil.copyfile(f"{source}{ending}", folder / f"{name}{ending}")

    # The ark, since a moved experiment's scp points to its old place until the next run.
    arks = {name: f"ark:{exp.vectors(name).with_suffix('.ark')}" for name in ("backend", "cohort")}
    given = {"train": arks["backend"], "train_utt2spk": str(exp.backend_speakers())} if trained else {}
    if exp.has("cohort", "utt2spk"):
        given |= {"cohort": arks["cohort"], "cohort_list": str(exp.data("cohort", "utt2spk"))}
    settings = conf.as_settings(exp.settings.values(f"{system}/score") | given)
    scoring, others = conf.build(ScoreOptions, settings), conf.build(CohortOptions, settings)
    if scoring.scoring not in SCORERS:
        raise InputError(f"{system} scores by a plug-in, which a packed model cannot hold. Pack another --system.")
    scoring, cohort = read_normalisation(scoring, others, str(exp.plda(system)), Lineage())
    if cohort is not None and scoring.score_norm != "none":
        with (folder / "cohort.mat").open("wb") as stream:
            writer = Writer(stream, binary=True)
            writer.begin()
            writer.array(cohort)
    kind, own, options = exp.embedder()
    saved = embedders.save(embedders.KINDS[kind].build(own, options), folder)
    return saved | spell_all(scoring)
