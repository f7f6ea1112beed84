"""Finding the trials that flatter a system: targets within one recording, and speakers whom it was trained on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svda.experiment.layout import Experiment
from svda.io import text
from svda.io.trials.lists import Trials


class Flaws(NamedTuple):
    same_recording: np.ndarray  # (N,) target trials whose two sides share a recording, and so a channel
    trained_on: np.ndarray  # (N,) trials with a speaker who is also in the training data

    @staticmethod
    def none(count: int) -> "Flaws":
        return Flaws(np.zeros(count, bool), np.zeros(count, bool))


def in_words(same_recording: int, trained_on: int) -> Iterator[str]:
    if same_recording:
        yield f"{same_recording} target trials pair two parts of one recording"
    if trained_on:
        yield f"{trained_on} trials have a speaker who is also in the training data"


class _Set:
    """The labels of one set in an experiment's checked copy of its data."""

    def __init__(self, exp: Experiment, name: str) -> None:
        self.exp, self.name = exp, name
        self.speakers = self._table(name, "utt2spk")

    @cached_property
    def sources(self) -> dict[str, tuple[str, str]]:
        """Each utterance's file or table entry, and its times in it."""
        owner = self.exp.owner(self.name)
        whole = self._table(owner, "wav.scp") or self._table(owner, "feats.scp") or self._table(owner, "embeddings.scp")
        cuts = {key: (*text.fields(value, 1),) for key, value in self._table(owner, "segments").items()}
        return {key: (whole[cuts[key][0]], cuts[key][1]) if cuts else (whole[key], "") for key in self.speakers}

    @cached_property
    def recordings(self) -> dict[str, set[str]]:
        """The marks of each utterance's recording. An id that only repeats a key means nothing in another set."""
        sessions, files = self._table(self.name, "utt2session"), self._table(self.exp.owner(self.name), "wav.scp")
        named = {key: session for key, session in sessions.items() if session != key and session not in files}
        marks = {key: {f"file {file}"} for key, (file, _) in self.sources.items()}
        return {key: own | {f"session {named[key]}"} if key in named else own for key, own in marks.items()}

    def _table(self, name: str, table: str) -> dict[str, str]:
        rows = text.read_table(self.exp.data(name, table)) if self.exp.has(name, table) else {}
        return {key: row.value for key, row in rows.items()}


def of_trials(exp: Experiment, trials: Trials) -> Flaws:
    enroll, test, *training = (_Set(exp, name) for name in ("enroll", "test", "train", "backend"))
    speakers = {speaker for data in training for speaker in data.speakers.values()}
    sources = {source for data in training for source in data.sources.values()}
    # An utterance may have its speaker's name in one set, and be a speaker of its own in the other.
    for data in (enroll, test):
        named = speakers | {speaker for key, speaker in data.speakers.items() if data.sources[key] in sources}
        sources |= {data.sources[key] for key, speaker in data.speakers.items() if speaker in named}
    known_models, known_tests = (
        {speaker for key, speaker in data.speakers.items() if data.sources[key] in sources} for data in (enroll, test)
    )
    of_model: dict[str, set[str]] = defaultdict(set)
    for key, speaker in enroll.speakers.items():
        of_model[speaker] |= enroll.recordings[key]
    models = np.array([key in known_models for key in trials.model_keys])[trials.models]
    tests = np.array([test.speakers[key] in known_tests for key in trials.test_keys])[trials.tests]
    return Flaws(_same_recording(trials, of_model, test.recordings), models | tests)


def of_held_out(exp: Experiment, trials: Trials) -> Flaws:
    """Judge trials among the back end's own utterances, as calibration has them."""
    recordings = _Set(exp, "backend").recordings
    return Flaws(_same_recording(trials, recordings, recordings), np.zeros(len(trials.values), bool))


def _same_recording(trials: Trials, of_model: Mapping[str, set[str]], of_test: Mapping[str, set[str]]) -> np.ndarray:
    shared, rows = np.zeros(len(trials.values), bool), np.flatnonzero(trials.values)
    pairs = zip(trials.models[rows].tolist(), trials.tests[rows].tolist())
    shared[rows] = [not of_model[trials.model_keys[m]].isdisjoint(of_test[trials.test_keys[t]]) for m, t in pairs]
    return shared
