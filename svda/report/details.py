"""What an experiment's report says beyond the results: its data, its training, and its settings."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from svda.corpora import paper
from svda.errors import examples
from svda.experiment.layout import Experiment, unfused
from svda.io import dependencies, text
from svda.io.kaldi import tables
from svda.io.kaldi.vectors import read_vectors
from svda.io.lineage import Lineage, read_notes
from svda.maths.projection import has_speech
from svda.options import flag
from svda.report import plots
from svda.report.comparison import Comparison
from svda.report.page import Section
from svda.report.results import Result
from svda.report.sources import seconds_of_speech
from svda.report.tables import Table, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PACKAGES = "svda numpy scipy numba libsvm-official soundfile av soxr kaldiio librosa onnxruntime matplotlib"


def sections(
    exp: Experiment, comparison: Comparison, results: Sequence[Result], systems: Sequence[str]
) -> list[Section]:
    part, names = exp.parts()[0], list(map(unfused, systems))  # a fusion is illustrated by its first part
    of_part = f" of {exp.settings.run.fuse[0]}, the first part" if exp.settings.run.fuse else ""
    return [
        Section("Data", [_sets(exp, part, comparison), _trials(comparison, results)]),
        Section(f"Training{of_part}", [_projections(part, names)], plots.render(comparison, _drawings(part, names))),
        Section(f"Settings{of_part}", [_settings(part, names)]),
    ]


def _sets(exp: Experiment, part: Experiment, comparison: Comparison) -> Table:
    sets = {"train": ("UBM and extractor", exp.data("train", "utt2spk"))} if part.trains_ivectors() else {}
    sets |= {"backend": ("Projection and PLDA", part.backend_speakers())} if part.has("backend", "utt2spk") else {}
    sets |= {"enroll": ("Enrolment", exp.data("enroll", "utt2spk")), "test": ("Test", exp.data("test", "utt2spk"))}
    rows, notes = [], []
    for name, (title, path) in sets.items():
        speakers, published = text.read_map(path), paper.TRAINING.get(name, ()) if comparison.is_papers else ()
        rows.append([title, len(set(speakers.values())), len(speakers), " / ".join(map(str, published))])
    for name in dict.fromkeys((part.owner("enroll"), "test")):
        vectors = read_vectors(f"scp:{part.vectors(name)}", Lineage())
        if silent := [vectors.keys[row] for row in np.flatnonzero(~has_speech(vectors.rows))]:
            notes.append(f"{len(silent)} {name} utterances have no speech: {examples(silent, 50)}.")
    return plain("Sets", ["Use", "Speaker labels", "Utterances", "The paper's Table 1"], rows, notes)


def _trials(comparison: Comparison, results: Sequence[Result]) -> Table:
    rows = []
    for c in dict.fromkeys(result.condition for result in results):
        is_published = comparison.is_papers and c.gender == "male"
        published = " / ".join(map(str, paper.TRIALS.get(c.trials.removeprefix("trials-"), ()) if is_published else ()))
        rows.append([f"{c.trials}, {c.part or 'pooled'}", c.models, c.speakers, c.targets, c.nontargets, published])
    return plain("Trials", ["List", "Models", "Speakers", "Targets", "Nontargets", "The paper's Table 1"], rows)


def _projections(exp: Experiment, systems: Sequence[str]) -> Table:
    rows = []
    for system in systems:
        notes = read_notes(str(exp.transform(system)))
        shares = (
            f"{100 * notes[name]:.1f}" if name in notes else "" for name in ("support", "support_per_svm", "at_bound")
        )
        rows.append([system, notes.get("dim", ""), *shares])
    heads = ["System", "Dim", "Support some SVM, %", "Support one SVM, %", "Of those, at the bound, %"]
    return plain("Projections", heads, rows)


def _settings(exp: Experiment, systems: Sequence[str]) -> Table:
    names = [*exp.front_end_confs(), *(f"{system}/projection" for system in systems)]
    lines = [
        f"{file}.conf: " + " ".join(f"{flag(name)}={value}" for name, value in options.items())
        for file in dict.fromkeys([*names, "plda", "score"])
        if (options := exp.settings.values(file))
    ]
    versions = [f"{name} {found.version}" for name in _PACKAGES.split() for found in list(distributions(name=name))[:1]]
    lines += ["Other options had their defaults. The logs give the values that 'auto' chose."]
    return Table("", [], [], [*lines, ", ".join([f"Python {platform.python_version()}", *versions])])


def _drawings(exp: Experiment, systems: Sequence[str]) -> Iterator[plots.Drawing]:
    if panels := _trained_models(exp, systems):
        yield "likelihood", "Log-likelihood before each EM iteration.", _likelihoods(panels)
    if exp.trains_ivectors():
        yield "vad", "The start of one test utterance. The bar marks the frames kept as speech.", _speech(exp)


def _trained_models(exp: Experiment, systems: Sequence[str]) -> dict[str, dict[str, Path]]:
    panels: dict[str, dict[str, Path]] = {}
    if exp.trains_ivectors():
        panels = {"UBM, per frame": {"": exp.ubm()}, "Extractor, per frame": {"": exp.extractor()}}
    pldas = {system: exp.trained_plda(system) for system in systems if dependencies.exists(exp.trained_plda(system))}
    return panels | {"PLDA, per vector": pldas} if pldas else panels


def _likelihoods(panels: dict[str, dict[str, Path]]) -> "Figure":
    figure, (row,) = plots.canvas(max(3.4, 2.3 * len(panels)), 2.2, 1, len(panels))
    drawn: dict[str, Any] = {}
    for axes, (title, models) in zip(row, panels.items()):
        for (name, path), style in zip(models.items(), plots.styles(models).values()):
            values = read_notes(str(path)).get("log_likelihoods", [])
            (drawn[name],) = axes.plot(range(1, len(values) + 1), values, marker="o", markersize=2.5, **style)
        axes.set(title=title, xlabel="Iteration")
        axes.locator_params(axis="x", integer=True)
    if len(named := {name: line for name, line in drawn.items() if name}) > 1:
        plots.add_legend(figure, named)
    return figure


def _speech(exp: Experiment) -> "Figure":
    speech, lineage = seconds_of_speech(exp, "test"), Lineage()
    key = next((key for key, seconds in speech.items() if seconds), next(iter(speech)))
    features = tables.index(f"scp:{exp.feats('test')}", lineage)[key]
    vad = tables.load(tables.index(f"scp:{exp.vad('test')}")[key], ndim=1)[: lineage.frames_in(8)]
    times = np.arange(len(vad) + 1) * lineage.facts.get("frame_shift", 10) / 1000
    figure, ((bar,), (axes,)) = plots.canvas(6.9, 2.2, 2, 1, sharex=True, height_ratios=(1, 10))
    bar.stairs(vad, times, fill=True, color=plots.COLOURS[1])
    bar.set_axis_off()
    axes.set(xlabel="Time (s)")
    if len(vad):
        mfcc = tables.load(features, ndim=2)[: len(vad)]
        bands = _bands(mfcc, lineage.facts)
        axes.imshow(bands.T, aspect="auto", origin="lower", extent=(0, times[-1], 0, bands.shape[1]), cmap="Greys")
        axes.set(ylabel="Mel band")
    return figure


def _bands(mfcc: np.ndarray, facts: dict[str, Any]) -> np.ndarray:
    """Turn cepstra back into the smooth log spectrum that they keep. The energy stands in for the level."""
    count, lifter = facts.get("num_mel_bins", 23), facts.get("cepstral_lifter", 22)
    order = np.arange(1, mfcc.shape[1])
    shape = mfcc[:, 1:] / (1 + lifter / 2 * np.sin(np.pi * order / (lifter or 1)))
    cosines = np.cos(np.pi / count * np.outer(order, np.arange(count) + 0.5)) * np.sqrt(2 / count)
    return mfcc[:, :1] * (1 if facts.get("use_energy", True) else count**-0.5) + shape @ cosines
