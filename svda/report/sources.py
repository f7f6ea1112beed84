"""Building a comparison from an experiment, or from any score files."""

import csv
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from svda.errors import InputError
from svda.experiment.layout import Experiment, unfused
from svda.io import text
from svda.io.kaldi import tables
from svda.io.kaldi.datadir import trial_lists
from svda.io.kaldi.features import count_speech
from svda.io.lineage import Lineage, read_notes
from svda.io.trials.lists import Trials, read_trials, require_both_kinds
from svda.options import spell
from svda.report import flaws
from svda.report.comparison import Comparison, Scoring, TrialList, find_people
from svda.report.flaws import Flaws


def from_experiment(exp: Experiment, systems: Sequence[str], durations: Sequence[str]) -> Comparison:
    lists = []
    for path in trial_lists(exp.data("test")):
        if len((trials := read_trials(str(path))).values):
            lists.append(_trial_list(exp, path.name, trials, dict(_scorings(exp, path.name, systems, durations))))
    baseline = next((system for system in systems if unfused(system) == "lda"), systems[0])
    return Comparison(corpus_name(exp), baseline, lists, exp.root, "all" in exp.settings.run.projection)


def from_files(trials_name: str, scores: Sequence[str], utt2spk: str, folder: Path) -> Comparison:
    trials = read_trials(trials_name)
    count = len(require_both_kinds(trials.values, trials_name))
    speakers = text.read_map(utt2spk) if utt2spk else {}
    if utt2spk and speakers.keys().isdisjoint([*trials.model_keys, *trials.test_keys]):
        raise InputError(f"{utt2spk} has none of the ids in {trials_name}. Check that they are of the same set.")
    # A model is often an utterance too.
    people = find_people(trials, zip(trials.model_keys, trials.model_keys), speakers.items())
    named = {Scoring(name): Path(path) for name, path in zip(_system_names(scores), scores)}
    none_short = np.zeros(len(trials.test_keys), bool)
    name = Path(trials_name).name
    listed = TrialList(name, trials, people, np.full(count, ""), Flaws.none(count), named, lambda _: none_short)
    return Comparison(name, next(iter(named)).system, [listed], folder)


def corpus_name(exp: Experiment) -> str:
    """A prepared corpus has left its name. Any other goes by its folder's."""
    run, label = exp.settings.run, " ".join(line for _, line in text.lines(exp.data("corpus")))
    return label if label not in ("", "folders") else Path(run.data or run.corpus_dir).name


def labels(exp: Experiment, name: str, table: str) -> dict[str, str]:
    return text.read_map(exp.data(name, table))


def test_speech(exp: Experiment) -> dict[str, float]:
    """Return the seconds of speech in each test."""
    if exp.settings.run.embedder != "ivector":
        entries = tables.index(f"scp:{exp.seconds('test')}")
        return {key: float(row[0]) for key, row in zip(entries, tables.load_all(entries.values(), ndim=1))}
    lineage = Lineage()
    tables.index(f"scp:{exp.feats('test')}", lineage)
    entries = tables.index(f"scp:{exp.vad('test')}")
    shift = lineage.facts.get("frame_shift", 10) / 1000
    return {key: frames * shift for key, frames in zip(entries, count_speech(list(entries.values())))}


def _trial_list(exp: Experiment, name: str, trials: Trials, scores: dict[Scoring, Path]) -> TrialList:
    gender_of = labels(exp, "enroll", "spk2gender")
    genders = np.array([gender_of.get(key, "") for key in trials.model_keys])[trials.models]
    speech = test_speech(exp.parts()[0]) if any(scoring.duration != "full" for scoring in scores) else {}
    seconds = np.array([speech.get(key, 0) for key in trials.test_keys])

    def is_short(duration: str) -> np.ndarray:
        return seconds < (0 if duration == "full" else float(duration) - 1e-4)

    sessions = [pair for side in ("enroll", "test") for pair in labels(exp, side, "utt2session").items()]
    enrolled, speakers = (labels(exp, side, "utt2spk").items() for side in ("enroll", "test"))
    people = find_people(trials, enrolled, speakers, sessions)
    return TrialList(name, trials, people, genders, flaws.of_trials(exp, trials), scores, is_short)


def _scorings(
    exp: Experiment, trials: str, systems: Sequence[str], durations: Sequence[str]
) -> Iterator[tuple[Scoring, Path]]:
    run = exp.settings.run

    def method(system: str) -> str:
        kinds = (part.settings.values(f"{unfused(system)}/score") for part in exp.parts())
        names = (" ".join({k.get("scoring", "plda"): 0, k.get("score_norm", "none"): 0}) for k in kinds)
        return " + ".join(dict.fromkeys(name.removesuffix(" none") for name in names))

    for duration in ("full", *durations):
        for system in systems:
            notes = {} if run.fuse else read_notes(str(exp.transform(system)))
            dim, cost = (spell(notes.get(name, "")) for name in ("dim", "cost"))
            scoring = Scoring(system, duration, "configured", dim, cost, method(system), run.calibrate)
            yield scoring, exp.scores(system, trials, duration)
    for system in systems if exp.sweeps() else ():
        for row in csv.DictReader((line for _, line in text.lines(exp.sweep(system) / "variants.tsv")), delimiter="\t"):
            scoring = Scoring(system, "full", row["setting"], row["dim"], row["cost"], method(system))
            yield scoring, exp.sweep(system) / row["folder"] / f"{trials}.full"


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
