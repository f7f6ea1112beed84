"""The report's figures, sized for one column of a paper and readable in grey."""

import io
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svda.io import audio, tables
from svda.maths.mfcc import MfccOptions
from svda.report.experiment import Experiment
from svda.report.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#999999", "#CC79A7", "#E69F00")
_DASHES = ("-", "--", "-.", ":", (0, (5, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (1, 2)))
_ORDER = ("lda", "svda-weighted-ovo", "svda-ovo", "svda-ovr", "none", "nda")
_STYLE: Any = {
    "font.size": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "lines.linewidth": 1.1,
    "legend.frameon": False,
}


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    pdf: bytes


def draw_all(experiment: Experiment, results: Sequence[Result]) -> list[Plot]:
    import matplotlib

    plots = []
    with matplotlib.rc_context(_STYLE):
        for name, caption, figure in _figures(experiment, results):
            if experiment.corpus == "synthetic":
                figure.suptitle("Synthetic voices", fontsize=8)
            png, pdf = io.BytesIO(), io.BytesIO()
            figure.savefig(png, format="png", dpi=200, pil_kwargs={"compress_level": 3})
            figure.set_layout_engine("none")
            figure.savefig(pdf, format="pdf", dpi=200, metadata={"CreationDate": None})
            plots.append(Plot(name, caption, png.getvalue(), pdf.getvalue()))
    return plots


def _figures(experiment: Experiment, results: Sequence[Result]) -> Iterator[tuple[str, str, "Figure"]]:
    pooled = [r for r in results if r.condition.gender == "pooled" and r.scoring.setting == "configured"]
    for trials in dict.fromkeys(result.condition.trials for result in pooled):
        listed = [result for result in pooled if result.condition.trials == trials]
        full = [result for result in listed if result.scoring.duration == "full"]
        suffix = trials.removeprefix("trials")
        yield f"det{suffix}", f"DET curves on probit axes: {trials}, full-length tests.", _det(full)
        if len(listed) > len(full):
            yield f"duration{suffix}", f"EER against the seconds of speech in a test: {trials}.", _duration(listed)
        yield f"scores{suffix}", f"Scores of targets and nontargets: {trials}, full-length tests.", _histograms(full)
    yield "likelihood", "Log-likelihood before each EM iteration.", _likelihoods(experiment)
    if experiment.has_frames:
        yield "vad", "The start of one test utterance. The bar marks the frames kept as speech.", _speech(experiment)


def _canvas(width: float, height: float, *grid: int, **sharing: Any) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(*grid, squeeze=not grid, **sharing)


def _line(system: str) -> dict[str, Any]:
    place = _ORDER.index(kind) if (kind := system.removeprefix("fused-")) in _ORDER else -1
    return {"color": _COLOURS[place], "linestyle": _DASHES[place], "label": system}


def _det(results: Sequence[Result]) -> "Figure":
    from scipy.special import ndtri

    figure, axes = _canvas(3.4, 3.4)
    for result in results:
        misses, false_alarms = (ndtri(rates.clip(1e-9, 1 - 1e-9)) for rates in result.curve)
        axes.plot(false_alarms, misses, **_line(result.scoring.system))
    percents = [0.1, 0.5, 2, 5, 10, 20, 40, 60] + [80] * (max(result.eer for result in results) > 10)
    ticks = [NormalDist().inv_cdf(percent / 100) for percent in percents]
    axes.plot(ticks, ticks, color="0.8", linewidth=0.6, zorder=0)
    axes.set_xticks(ticks, map(str, percents))
    axes.set_yticks(ticks, map(str, percents))
    limits = (ticks[0], ticks[-1])
    axes.set(xlim=limits, ylim=limits, xlabel="False alarms (%)", ylabel="Misses (%)", aspect="equal")
    axes.grid(color="0.92")
    axes.legend(loc="upper right")
    return figure


def _duration(results: Sequence[Result]) -> "Figure":
    figure, axes = _canvas(3.4, 2.8)
    order = sorted({result.scoring.duration for result in results}, key=lambda name: float(name.replace("full", "inf")))
    for system in dict.fromkeys(result.scoring.system for result in results):
        rates = {result.scoring.duration: result.eer for result in results if result.scoring.system == system}
        axes.plot(order, [rates[duration] for duration in order], marker="o", markersize=2.5, **_line(system))
    axes.set(xlabel="Speech in the test (s)", ylabel="EER (%)", ylim=(0, None))
    axes.grid(color="0.92")
    axes.legend()
    return figure


def _histograms(results: Sequence[Result]) -> "Figure":
    figure, grid = _canvas(3.4, max(2.2, 0.7 + 0.6 * len(results)), len(results), 1, sharex=True)
    for (axes,), result in zip(grid, results):
        edges, targets, nontargets = result.histogram
        axes.stairs(nontargets, edges, fill=True, color="0.75", label="nontargets")
        axes.stairs(targets, edges, color=_COLOURS[1], label="targets")
        axes.text(0.02, 0.9, result.scoring.system, transform=axes.transAxes, verticalalignment="top")
        axes.set_yticks([])
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    grid[-1, 0].set_xlabel("Score")
    return figure


def _likelihoods(experiment: Experiment) -> "Figure":
    panels = (
        {"UBM, per frame": ["ubm/final.ubm"], "Extractor, per frame": ["extractor/final.ie"]}
        if experiment.has_frames
        else {}
    )
    panels["PLDA, per vector"] = [f"{system}/plda" for system in experiment.options.systems]
    figure, (row,) = _canvas(max(3.4, 2.3 * len(panels)), 2.2, 1, len(panels))
    for axes, (title, models) in zip(row, panels.items()):
        for model in models:
            values = experiment.notes(model).get("log_likelihoods", [])
            style = _line(model.partition("/")[0]) if model.endswith("plda") else {"color": "black"}
            axes.plot(range(1, len(values) + 1), values, marker="o", markersize=2.5, **style)
        axes.set(title=title, xlabel="Iteration")
        axes.locator_params(axis="x", integer=True)
    row[-1].legend(fontsize=6)
    return figure


def _speech(experiment: Experiment) -> "Figure":
    key = next((key for key, frames in experiment.test_speech.items() if frames), next(iter(experiment.test_speech)))
    facts, folder = experiment.lineage.facts, experiment.path / "data/test"
    vad = tables.load(tables.index(experiment.table("test", "vad"))[key], ndim=1)[: experiment.lineage.frames_in(8)]
    times = np.arange(len(vad) + 1) * facts.get("frame_shift", 10) / 1000
    figure, ((bar,), (axes,)) = _canvas(6.9, 2.2, 2, 1, sharex=True, height_ratios=(1, 10))
    bar.stairs(vad, times, fill=True, color=_COLOURS[1])
    bar.set_axis_off()
    axes.set(xlabel="Time (s)")
    if (folder / "wav.scp").exists() and len(vad) > 8:
        cuts = str(folder / "segments") if (folder / "segments").exists() else ""
        segment = next(segment for segment in audio.read_segments(f"scp:{folder}/wav.scp", cuts) if segment.key == key)
        rate = facts["sample_frequency"]
        front_end = MfccOptions(sample_frequency=rate, high_freq=facts["high_freq"])
        with audio.open_recording(segment.recording) as sound:
            signal = next(audio.samples(sound, segment, front_end, experiment.audio_options))[: int(times[-1] * rate)]
        with np.errstate(divide="ignore"):
            *_, image = axes.specgram(signal, NFFT=256, Fs=rate, noverlap=192, cmap="Greys")
        image.set_clim(image.get_clim()[1] - 70, None)
        axes.set(ylabel="Frequency (Hz)", xlim=(0, times[-1]))
    elif len(vad):
        mfcc = tables.load(tables.index(experiment.table("test", "feats"))[key], ndim=2)[: len(vad)]
        axes.imshow(mfcc.T, aspect="auto", origin="lower", extent=(0, times[-1], 0, mfcc.shape[1]), cmap="Greys")
        axes.set(ylabel="Coefficient")
    return figure
