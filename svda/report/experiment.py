"""Reading what the earlier stages left in an experiment's folder."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from svda import conf
from svda.io import files, tables, text
from svda.io.audio import AudioOptions
from svda.io.lineage import Lineage, read_notes
from svda.io.speech import count_speech
from svda.io.trials import Trials
from svda.io.vectors import read_vectors
from svda.maths.projection import has_speech
from svda.options import Options, option, spell
from svda.recipe.stamps import Stamps, as_settings


@dataclass(frozen=True)
class ReportOptions(Options):
    systems: tuple[str, ...] = option(("svda-weighted-ovo",), "The systems to list, in order")
    durations: tuple[float, ...] = option((), "Test durations that were scored besides the full length", above=0)
    sweep: bool = option(False, "List the scores of sweep-projections too")
    backend_gender: str = option("all", "The gender that the back end was trained on", ("all", "m", "f"))
    calibrated: bool = option(False, "The systems' scores have been calibrated")
    parts: tuple[str, ...] = option((), "The experiments in parts/ that the systems fuse")
    replicates: int = option(1000, "Bootstrap draws of the speakers; 0 for no intervals", at_least=0, at_most=100_000)


class Scoring(NamedTuple):
    """One way in which the trials were scored."""

    system: str
    duration: str
    setting: str  # configured, no-reduction or sweep
    dim: str
    cost: str
    folder: str


@dataclass(frozen=True)
class Experiment:
    path: Path
    options: ReportOptions

    @cached_property
    def corpus(self) -> str:
        return " ".join(line for _, line in text.lines(self.path / "data/corpus"))

    @cached_property
    def models(self) -> Path:
        """Where the features and models are. A fusion is illustrated by its first part."""
        return self.path / "parts" / self.options.parts[0] if self.options.parts else self.path

    def labels(self, name: str, table: str) -> dict[str, str]:
        return text.read_map(self.path / "data" / name / table)

    def notes(self, model: str) -> dict[str, Any]:
        path = self.models / model.removeprefix("fused-")
        return read_notes(str(path)) if files.exists(path) else {}

    def owner(self, name: str) -> str:
        note = self.path / "data" / name / "part-of"
        return note.read_text() if files.exists(note) else name

    def table(self, name: str, kind: str) -> str:
        """Return the specifier of a set's feats, vad or embeddings, or nothing if it has none."""
        name = self.owner(name)
        if files.exists(given := self.path / f"data/{name}/{kind}.scp"):
            return f"scp:{given}"
        if files.exists(self.path / f"data/{name}/embeddings.scp"):
            return ""
        made = f"ivectors/{name}" if kind == "embeddings" else f"features/{name}.{kind}"
        return f"scp:{self.models}/{made}.scp"

    @cached_property
    def settings(self) -> dict[str, dict[str, str]]:
        """The options that each piece of work was given, by its stamp's name."""
        return Stamps(str(self.models)).options()

    @property
    def audio_options(self) -> AudioOptions:
        return conf.build(AudioOptions, as_settings(self.settings.get("features-test", {})))

    @cached_property
    def has_frames(self) -> bool:
        return bool(self.table("test", "vad"))

    @cached_property
    def lineage(self) -> Lineage:
        lineage = Lineage()
        tables.index(self.table("test", "embeddings"), lineage)
        return lineage

    @cached_property
    def test_speech(self) -> dict[str, int]:
        entries = tables.index(self.table("test", "vad")) if self.has_frames else {}
        return dict(zip(entries, count_speech(list(entries.values()))))

    @cached_property
    def silent(self) -> dict[str, list[str]]:
        """The enrolment and test utterances without speech."""
        found = {}
        for name in {self.owner("enroll"), "test"}:
            vectors = read_vectors(self.table(name, "embeddings"), Lineage())
            found[name] = [vectors.keys[row] for row in np.flatnonzero(~has_speech(vectors.rows))]
        return {"enroll": found[self.owner("enroll")], "test": found["test"]}

    def scorings(self) -> Iterator[Scoring]:
        for duration in ("full", *map(spell, self.options.durations)):
            for system in self.options.systems:
                notes = {} if self.options.parts else self.notes(f"{system}/transform.mat")
                dim, cost = (spell(notes.get(name, "")) for name in ("dim", "cost"))
                yield Scoring(system, duration, "configured", dim, cost, f"{system}/scores")
        if self.options.sweep:
            lines = (line for _, line in text.lines(self.path / "sweep/variants.tsv"))
            for row in csv.DictReader(lines, delimiter="\t"):
                yield Scoring(row["system"], "full", row["setting"], row["dim"], row["cost"], f"sweep/{row['folder']}")

    def neutral(self, trials: Trials) -> np.ndarray:
        """Mark the trials that have a side without speech."""
        silent = {name: set(keys) for name, keys in self.silent.items()}
        heard = {speaker for key, speaker in self.labels("enroll", "utt2spk").items() if key not in silent["enroll"]}
        models = np.array([key not in heard for key in trials.model_keys])
        return models[trials.models] | np.array([key in silent["test"] for key in trials.test_keys])[trials.tests]

    def genders(self, trials: Trials) -> np.ndarray:
        """Return each trial's gender, which is its model's."""
        genders = self.labels("enroll", "spk2gender")
        return np.array([genders.get(key, "") for key in trials.model_keys])[trials.models]

    def speakers(self, trials: Trials) -> np.ndarray:
        """Return (N, 2) numbers for the people on each side of the trials.

        Lists often name each utterance as a speaker of its own, so people are found by following every link:
        target trials, shared utterances, utt2spk and utt2session.
        """
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        nodes: dict[tuple[str, str], int] = {}

        def node(kind: str, key: str) -> int:
            return nodes.setdefault((kind, key), len(nodes))

        links = [
            (node("utterance", key), node("speaker", value))
            for name in ("enroll", "test")
            for key, value in self.labels(name, "utt2spk").items()
        ]
        models = np.array([node("speaker", key) for key in trials.model_keys], np.int32)
        tests = np.array([node("utterance", key) for key in trials.test_keys], np.int32)
        sessions = [
            (node("utterance", key), node("session", value))
            for name in ("enroll", "test")
            for key, value in self.labels(name, "utt2session").items()
        ]
        sides = np.column_stack((models[trials.models], tests[trials.tests]))

        def people(*edges: Any) -> np.ndarray:
            ends = np.vstack([np.reshape(part, (-1, 2)) for part in edges]).astype(int).T
            return connected_components(coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(nodes),) * 2))[1][
                sides
            ]

        # A link that joins the two sides of a nontarget trial is not about people: a session may hold a whole call.
        for edges in ((links, sessions), (links,)):
            found = people(sides[trials.values], *edges)
            if np.mean(found[~trials.values, 0] == found[~trials.values, 1]) < 0.001:
                return found
        return people(sides[trials.values])
