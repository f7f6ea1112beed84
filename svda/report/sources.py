"""Building a comparison from an experiment, or from any score files."""

import csv
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from svda.errors import InputError
from svda.experiment.layout import Experiment, unfused
from svda.io import dependencies, text
from svda.io.kaldi import tables
from svda.io.kaldi.datadir import trial_lists
from svda.io.kaldi.features import count_speech
from svda.io.lineage import Lineage, read_notes
from svda.io.trials.lists import Trials, read_copy, read_trials, require_both_kinds
from svda.io.trials.seconds import read_seconds
from svda.io.trials.sides import named_like
from svda.options import spell
from svda.report import flaws
from svda.report.comparison import Comparison, Scoring, TrialList, find_people
from svda.report.flaws import Flaws


def from_experiment(
    exp: Experiment, systems: Sequence[str], durations: Sequence[str], warnings: Sequence[str] = ()
) -> Comparison:
    lists = []
    for path in trial_lists(exp.data("test")):
        if len((trials := read_copy(path)).values):
            lists.append(_trial_list(exp, path.name, trials, dict(_scorings(exp, path.name, systems, durations))))
    baseline = next((system for system in systems if unfused(system) == "lda"), systems[0])
    adapted = [unfused(scoring.system) for listed in lists for scoring in listed.scores if scoring.adapted]
    hows = (read_notes(str(exp.parts()[0].plda(system))).get("adaptation", "adapted") for system in adapted[:1])
    notes = [*(f"The PLDA was {how.rstrip('.')}." for how in hows), *warnings]
    return Comparison(corpus_name(exp), baseline, lists, exp.root, "all" in exp.settings.run.projection, notes)


def from_files(trials_name: str, scores: Sequence[str], utt2spk: str, folder: Path) -> Comparison:
    trials = read_trials(trials_name)
    count = len(require_both_kinds(trials.values, trials_name))
    speakers = text.read_map(utt2spk) if utt2spk else {}
    aliases = zip(trials.test_keys, named_like(trials.test_keys, speakers))
    speakers |= {key: speakers[alias] for key, alias in aliases if alias in speakers}
    if utt2spk and speakers.keys().isdisjoint([*trials.model_keys, *trials.test_keys]):
        raise InputError(f"{utt2spk} has none of the ids in {trials_name}. Check that they are of the same set.")
    # A model is often an utterance too.
    people = find_people(trials, zip(trials.model_keys, trials.model_keys), speakers.items())
    named = {Scoring(name): Path(path) for name, path in zip(_system_names(scores), scores)}
    none_short = np.zeros(len(trials.test_keys), bool)
    name = Path(trials_name).name
    listed = TrialList(
        name, trials, people, np.full(count, ""), Flaws.none(count), named, lambda _: none_short, speakers
    )
    return Comparison(name, next(iter(named)).system, [listed], folder)


def corpus_name(exp: Experiment) -> str:
    """A prepared corpus has left its name. Any other goes by its folder's."""
    run, label = exp.settings.run, " ".join(line for _, line in text.lines(exp.data("corpus")))
    return label if label not in ("", "folders") else Path(run.data or run.corpus_dir).name


def labels(exp: Experiment, name: str, table: str) -> dict[str, str]:
    return text.read_map(exp.data(name, table))


def seconds_of_speech(exp: Experiment, name: str) -> dict[str, float]:
    """Return those of each utterance in a set. Ready-made embeddings have them only in a complete utt2dur."""
    if exp.has(owner := exp.owner(name), "embeddings.scp"):
        listed = read_seconds(str(path)) if dependencies.exists(path := exp.source() / owner / "utt2dur") else {}
        return listed if listed.keys() >= labels(exp, name, "utt2spk").keys() else {}
    if exp.settings.run.embedder != "ivector":
        entries = tables.index(f"scp:{exp.seconds(name)}")
        return {key: float(row[0]) for key, row in zip(entries, tables.load_all(entries.values(), ndim=1))}
    lineage = Lineage()
    tables.index(f"scp:{exp.feats(name)}", lineage)
    entries = tables.index(f"scp:{exp.vad(name)}")
    shift = lineage.facts.get("frame_shift", 10) / 1000
    return {key: frames * shift for key, frames in zip(entries, count_speech(list(entries.values())))}


def _trial_list(exp: Experiment, name: str, trials: Trials, scores: dict[Scoring, Path]) -> TrialList:
    gender_of = labels(exp, "enroll", "spk2gender")
    genders = np.array([gender_of.get(key, "") for key in trials.model_keys])[trials.models]
    speech = seconds_of_speech(exp.parts()[0], "test") if any(scoring.duration != "full" for scoring in scores) else {}
    seconds = np.array([speech.get(key, 0) for key in trials.test_keys])

    def is_short(duration: str) -> np.ndarray:
        return seconds < (0 if duration == "full" else float(duration) - 1e-4)

    sessions = [pair for side in ("enroll", "test") for pair in labels(exp, side, "utt2session").items()]
    enrolled, speakers = (labels(exp, side, "utt2spk").items() for side in ("enroll", "test"))
    people = find_people(trials, enrolled, speakers, sessions)
    return TrialList(name, trials, people, genders, flaws.of_trials(exp, trials), scores, is_short, dict(speakers))


def _scorings(
    exp: Experiment, trials: str, systems: Sequence[str], durations: Sequence[str]
) -> Iterator[tuple[Scoring, Path]]:
    run = exp.settings.run
    for system in systems:
        notes = {} if run.fuse else read_notes(str(exp.transform(system)))
        dim, cost = (spell(notes.get(name, "")) for name in ("dim", "cost"))
        method = " + ".join(dict.fromkeys(_method(part, unfused(system), trials) for part in exp.parts()))
        is_adapted = exp.parts()[0].adapts() and "plda" in method.split()
        plain = Scoring(system, "full", "configured", dim, cost, method, adapted=is_adapted)
        for name, path in _contrasts(exp, system, trials).items():
            other = plain._replace(scoring=_method(exp, system, trials, name), setting=name, is_contrast=True)
            yield other._replace(adapted=is_adapted and name != "unadapted"), path
        variants = text.lines(exp.sweep(system) / "variants.tsv") if exp.sweeps() and dim else ()
        rows = list(csv.DictReader((line for _, line in variants), delimiter="\t"))
        for duration in ("full", *durations):
            yield plain._replace(duration=duration, calibrated=run.calibrate), exp.scores(system, trials, duration)
            for row in rows:
                variant = plain._replace(duration=duration, setting=row["setting"], dim=row["dim"], cost=row["cost"])
                yield variant, exp.sweep(system) / row["folder"] / f"{trials}.{duration}"


def _contrasts(exp: Experiment, system: str, trials: str) -> dict[str, Path]:
    """Return the scores of a system with one step left out or put in, most of which `score --contrasts` writes."""
    folder, run = exp.root / system / "contrasts" / f"{trials}.full", exp.settings.run
    paths = {name: folder / name for name in ("raw", "as-norm", "unadapted") if dependencies.exists(folder / name)}
    # Calibration shows in the error rates only if it goes by the seconds of speech.
    if run.calibrate and not run.fuse and read_notes(str(exp.calibration(system))).get("by_seconds"):
        paths["uncalibrated"] = exp.raw_scores(system, trials)
    return paths


def _method(exp: Experiment, system: str, trials: str, contrast: str = "") -> str:
    """Name the scorer and any normalisation, as in "plda as-norm"."""
    options = exp.settings.values(f"{system}/score")
    norm = {"raw": "none", "as-norm": "as-norm"}.get(contrast, options.get("score_norm", "none"))
    if norm == "auto":
        norm = "as-norm" if "raw" in _contrasts(exp, system, trials) else "none"
    return f"{options.get('scoring', 'plda')} {norm}".removesuffix(" none")


def _system_names(scores: Sequence[str]) -> list[str]:
    """Name each system after its file, or after the part of its path that the others lack."""
    paths = [Path(os.path.abspath(name)) for name in scores]
    if len(set(paths)) < len(paths):
        raise InputError("one score file is given twice. Give each once; the first is the baseline.")
    shared = set.intersection(*(set(path.parts) for path in paths))
    for names in (
        [path.name if path.suffix[1:].isdigit() else path.stem for path in paths],
        [path.name for path in paths],
        ["/".join(part for part in path.parts if part not in shared) for path in paths],
    ):
        if len(set(names)) == len(names) and all(names):
            return names
    return list(scores)
