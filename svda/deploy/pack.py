"""Filling a model folder: with one system of an experiment, or with a network alone."""

import csv
import logging
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from svda import conf, embedders
from svda.backend.scorers import SCORERS
from svda.deploy.calibration import UNPROTECTED, Calibration
from svda.deploy.fitting import FitOptions, calibrate_on
from svda.deploy.model import ListenOptions, Model
from svda.deploy.part import Part
from svda.deploy.people import listen
from svda.deploy.trials import listen_to_trials
from svda.embedders.families import FamilyOptions
from svda.embedders.network import NetworkEmbedder
from svda.errors import InputError
from svda.experiment import seal
from svda.experiment.layout import Experiment, unfused
from svda.io.kaldi import models
from svda.io.kaldi.codec import Writer
from svda.io.lineage import Lineage
from svda.io.networks.hub import is_hub_name
from svda.io.trials.lists import Trials, read_scores, read_trials
from svda.maths.bootstrap import FEWEST
from svda.maths.calibration import CalibrationOptions, train_calibration
from svda.maths.scoring import ScoreOptions
from svda.options import Options, option, spell_all
from svda.report import flaws
from svda.stages.back_end import OthersOptions, read_normalisation

log = logging.getLogger(__name__)

ROUGH = np.array([20.0, -9.0])  # a line for any network's cosine: enough to notice a file with several voices
FEWEST_SOUND = 20  # trials of each kind, if flawed ones are to be left out


@dataclass(frozen=True)
class PackOptions(Options):
    system: str = option("", "The system to pack; by default the first in results.tsv")
    network: str = option("", "Pack this pretrained network instead: an ONNX file or a Hugging Face name")
    trust_trials: bool = option(False, "Calibrate on trials that share a recording or a training speaker")


class Packed(NamedTuple):
    described: dict[str, Any]  # for the manifest
    calibration: Calibration


def pack_network(
    network: str, family: FamilyOptions, people: str, listening: ListenOptions, fitting: FitOptions, folder: Path
) -> Packed:
    """Fill `folder` with a network that scores by the cosine, calibrated on a folder of people."""
    options = spell_all(family) | {"trim_zeros": "true", "channel": str(listening.channel)}
    (own := folder / "system").mkdir()
    # Path drops a leading "./", which would turn a mistyped file into a name to ask the hub for.
    embedder = NetworkEmbedder.build(
        {"network": Path(network if is_hub_name(network) else os.path.abspath(network))}, options
    )
    saved = embedders.save(embedder, own) | spell_all(ScoreOptions(scoring="cosine"))
    model = Model((Part.load(own, saved),), Calibration(ROUGH), "", listening)
    described = {"system": "cosine", "corpus": "", "parts": {own.name: saved}, "credits": {own.name: embedder.credit}}
    return Packed(described, calibrate_on(model, listen(model, people), people, fitting))


def pack_experiment(exp: Experiment, options: PackOptions, fitting: FitOptions, folder: Path) -> Packed:
    """Fill `folder` with a system of a finished experiment; by default the first in its results."""
    row = _result(exp, options.system)
    system, parts = row["system"], dict(zip(exp.settings.run.fuse or ["system"], exp.parts()))
    seal.require_unbroken(exp)  # the calibration holds only for the very models that made the scores
    credits: dict[str, str] = {}
    packed = {name: _pack_part(part, unfused(system), folder / name, credits) for name, part in parts.items()}
    trials = read_trials(str(exp.data("test", row["trials"])))
    found = flaws.of_trials(exp, trials)
    if exp.settings.run.calibrate:
        calibration, usable = _from_held_out(exp, system), ~(found.same_recording | found.trained_on)
    else:
        usable, caveat = _usable(exp, trials, found, options.trust_trials)
        scores = read_scores(str(exp.scores(system, row["trials"])), trials)
        usable &= scores != 0  # what format 1 gave a trial without speech
        line = train_calibration(scores[usable, None], trials.values[usable], CalibrationOptions())
        calibration = Calibration(line, "the experiment's trials", caveat)
    if calibration.proportions.max() <= 0:
        raise InputError(f"{system} does no better than chance on {calibration.origin}. Train it on more speech.")
    if row["corpus"] != "synthetic":  # such voices say nothing of real channels either
        loaded = tuple(Part.load(folder / name, given) for name, given in packed.items())
        trials = trials._replace(models=trials.models[usable], tests=trials.tests[usable], values=trials.values[usable])
        calibration = _protected(Model(loaded, calibration, "", ListenOptions()), exp.parts()[0], trials, fitting)
    if int(row["speakers"]) < FEWEST or float(row["eer"]) > 30:
        log.warning(
            "warning: with an EER of %.1f %% on %s speakers, its decisions are not to be trusted. Add speakers",
            *(float(row["eer"]), row["speakers"]),
        )
    log.info(
        "packed %s, with an EER of %.1f %% on %s; calibrated on %s",
        *(system, float(row["eer"]), row["corpus"], calibration.origin),
    )
    return Packed({"system": system, "corpus": row["corpus"], "parts": packed, "credits": credits}, calibration)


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
    return Calibration(models.read_calibration(str(exp.calibration(system)), len(exp.parts())), "held-out speakers")


def _usable(exp: Experiment, trials: Trials, found: flaws.Flaws, trust: bool) -> tuple[np.ndarray, str]:
    """Return the trials to calibrate on, and any caveat. Their speakers are new to the model, as its users will be."""
    honest = ~(found.same_recording | found.trained_on)
    if not (flawed := ", and ".join(flaws.in_words(*(int(marks.sum()) for marks in found)))):
        return honest, ""
    if min(np.count_nonzero(trials.values[honest]), np.count_nonzero(~trials.values[honest])) >= FEWEST_SOUND:
        log.info("%s; calibrating on the other %d trials", flawed, honest.sum())
        return honest, ""
    if not trust:
        raise InputError(
            f"{exp.root} has too few honest trials to calibrate on: {flawed}. Such a model would reject true "
            "speakers. Add second recordings of new speakers, or give --trust-trials."
        )
    log.warning("warning: %s", caveat := f"it was calibrated on flawed trials: {flawed}")
    return np.ones_like(honest), caveat


def _protected(model: Model, exp: Experiment, trials: Trials, fitting: FitOptions) -> Calibration:
    """An experiment may have outlived its audio, or have too few people. Its scores alone then calibrate it."""
    try:
        calibration = calibrate_on(model, listen_to_trials(model, exp, trials), "the experiment's test set", fitting)
    except InputError as error:
        log.warning("warning: %s So %s", error, UNPROTECTED)
        return model.calibration
    return replace(calibration, caveat=model.calibration.caveat or calibration.caveat)


def _pack_part(exp: Experiment, system: str, folder: Path, credits: dict[str, str]) -> dict[str, str]:
    """Copy one experiment's models, and return every option that they were run with. A network adds its credit."""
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
        given |= {"cohort": arks["cohort"], "cohort_list": str(exp.data("cohort", "utt2spk")), "cohort_means": "true"}
    settings = conf.as_settings(exp.settings.values(f"{system}/score") | given)
    scoring, others = conf.build(ScoreOptions, settings), conf.build(OthersOptions, settings)
    if scoring.scoring not in SCORERS:
        raise InputError(f"{system} scores by a plug-in, which a packed model cannot hold. Pack another --system.")
    scoring, cohort = read_normalisation(scoring, others, str(exp.plda(system)), Lineage())
    if cohort is not None and scoring.score_norm != "none":
        with (folder / "cohort.mat").open("wb") as stream:
            writer = Writer(stream, binary=True)
            writer.begin()
            writer.array(cohort)
    kind, own, options = exp.embedder()
    if isinstance(embedder := embedders.KINDS[kind].build(own, options), NetworkEmbedder):
        credits[folder.name] = embedder.credit
    return embedders.save(embedder, folder) | spell_all(scoring)
