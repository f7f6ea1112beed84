"""What a report is about: some lists of trials, and several ways in which each was scored."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from svda.io.trials.lists import Trials
from svda.maths.metrics import Costs
from svda.options import option
from svda.report.flaws import Flaws

Pairs = Iterable[tuple[str, str]]


@dataclass(frozen=True)
class ReportOptions(Costs):
    replicates: int = option(1000, "Bootstrap draws of the speakers; 0 for no intervals", at_least=0, at_most=100_000)
    by: tuple[str, ...] = option((), "Give rows for each value in these columns of the trial list, by name or number")


class Scoring(NamedTuple):
    """One way in which the trials were scored."""

    system: str
    duration: str = "full"
    setting: str = "configured"  # or what a sweep or a contrast calls it
    dim: str = ""
    cost: str = ""
    scoring: str = ""
    calibrated: bool = False
    adapted: bool = False
    is_contrast: bool = False  # the system with one step left out or put in, to show what that step does

    @property
    def name(self) -> str:
        return f"{self.system} at cost {self.cost}" if self.setting == "sweep" and self.cost else self.system

    @property
    def steps(self) -> str:
        return self.scoring + " adapted" * self.adapted + " calibrated" * self.calibrated

    @property
    def group(self) -> tuple[str, str, str]:
        """What a scoring shares with those that it is compared with."""
        return self.duration, "configured" if self.is_contrast else self.setting, self.dim * (self.setting == "sweep")


@dataclass(frozen=True)
class TrialList:
    name: str
    trials: Trials
    people: np.ndarray  # (N, 2) a number for the person on each side
    genders: np.ndarray  # (N,) of the model: m, f or empty
    flaws: Flaws
    scores: Mapping[Scoring, Path]
    is_short: Callable[[str], np.ndarray]  # given a duration, marks the tests with less speech than that
    speakers: Mapping[str, str] = field(default_factory=dict)  # of the models and tests, where known


@dataclass(frozen=True)
class Comparison:
    corpus: str
    baseline: str  # the system that the others are compared with
    lists: Sequence[TrialList]
    folder: Path  # results.tsv names the score files from here
    recommends: bool = False  # put first a system that clearly beats the baseline
    notes: Sequence[str] = ()  # what must be known to read any of its results

    @property
    def is_synthetic(self) -> bool:
        return self.corpus == "synthetic"

    @property
    def is_papers(self) -> bool:
        return self.corpus.startswith("SRE10")


def find_people(trials: Trials, enrolled: Pairs = (), speakers: Pairs = (), sessions: Pairs = ()) -> np.ndarray:
    """Return (N, 2) numbers for the people in the trials, given each utterance's model, speaker and session.

    Lists often name each utterance as a speaker of its own, so people are found by following every link:
    target trials, shared utterances, utt2spk and utt2session.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    nodes: dict[tuple[str, str], int] = {}

    def node(kind: str, key: str) -> int:
        return nodes.setdefault((kind, key), len(nodes))

    by_speaker = [(node("utterance", key), node("model", model)) for key, model in enrolled]
    by_speaker += [(node("utterance", key), node("speaker", label)) for key, label in speakers]
    by_session = [(node("utterance", key), node("session", label)) for key, label in sessions]
    models = np.array([node("model", key) for key in trials.model_keys], np.int32)
    tests = np.array([node("utterance", key) for key in trials.test_keys], np.int32)
    sides = np.column_stack((models[trials.models], tests[trials.tests]))

    def people(*edges: Any) -> np.ndarray:
        ends = np.vstack([np.reshape(part, (-1, 2)) for part in edges]).astype(int).T
        _, numbers = connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(nodes),) * 2))
        return numbers[sides]

    # A link that joins the two sides of a nontarget trial is not about people: a session may hold a whole call.
    for edges in ((by_speaker, by_session), (by_speaker,)):
        found = people(sides[trials.values], *edges)
        if np.mean(found[~trials.values, 0] == found[~trials.values, 1]) < 0.001:
            return found
    return people(sides[trials.values])
