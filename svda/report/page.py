"""The report as one HTML page with nothing outside it. Every piece of text goes through `escape`."""

import base64
import platform
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from importlib.metadata import distributions

from svda.corpora import paper
from svda.errors import examples
from svda.maths.metrics import CostOptions
from svda.options import flag
from svda.report import summary
from svda.report.experiment import Experiment
from svda.report.plots import Plot
from svda.report.results import Result, paper_scale

_PACKAGES = (
    "svda",
    "numpy",
    "scipy",
    "numba",
    "libsvm-official",
    "soundfile",
    "soxr",
    "kaldiio",
    "librosa",
    "matplotlib",
)
_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
body { color: #222; background: #fff }
h2 { margin-top: 2em; border-bottom: 1px solid #ccc } .wide { overflow-x: auto } summary { cursor: pointer }
table { border-collapse: collapse; margin: .6em 0 1.2em; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: 600; white-space: nowrap }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #e4e4e4; white-space: nowrap }
th:first-child, td:first-child { text-align: left } th { border-bottom-color: #888 }
.words td, .words th { text-align: left; white-space: normal }
.plots { display: flex; flex-wrap: wrap; gap: 1.5em; align-items: end } figure { margin: 0 }
img { max-width: 100%; zoom: .52 } figcaption { font-size: 13px; color: #555; width: 0; min-width: 100% }
.warning { background: #fff3cd; padding: .6em 1em; font-weight: 600 }
"""


def render(experiment: Experiment, results: Sequence[Result], plots: Sequence[Plot], costs: CostOptions) -> str:
    kind = ' class="warning"' if experiment.corpus == "synthetic" else ""
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<title>svda results</title><link rel="icon" href="data:,"><style>{_CSS}</style>',
        f"<h1>Speaker verification results</h1><p{kind}>{escape(summary.headline(experiment.corpus))}</p>",
        *_fusion(experiment.options.parts),
        *_findings(results),
        "<h2>Data</h2>",
        *_data(experiment, results),
        "<h2>Error rates</h2>",
        _paragraph(f"{summary.scale(costs)} The paper's apparent scale is 100 times the unnormalised cost."),
        *_error_rates(results, costs),
        '<h2>Plots</h2><div class="plots">',
        *map(_figure, plots),
        "</div>",
        *_support(experiment),
        "<h2>Conf and versions</h2>",
        *_provenance(experiment),
    ]
    return "\n".join([*parts, "</html>\n"])


def _fusion(parts: Sequence[str]) -> Iterator[str]:
    if parts:
        yield _paragraph(
            f"These systems fuse {', '.join(parts)}. The training curves and options below are those of {parts[0]}; "
            "each part has a report of its own in parts/."
        )


def _findings(results: Sequence[Result]) -> Iterator[str]:
    compared = [
        r for r in results if r.from_lda and r.condition.gender == "pooled" and r.scoring.setting == "configured"
    ]
    if compared:
        yield "<h2>Does anything beat LDA?</h2>"
        yield _paragraph(
            "Brackets are paired 95 % intervals from a bootstrap over speakers. Negative is better than LDA."
        )
    for result in compared:
        if result.scoring.duration == "full":
            yield _paragraph(f"On {result.condition.trials} at full length, {summary.verdict(result)}")


def _data(experiment: Experiment, results: Sequence[Result]) -> Iterator[str]:
    is_papers = experiment.corpus.startswith("SRE10")
    sets = {"train": "UBM and extractor", "backend": "Projection and PLDA", "enroll": "Enrolment", "test": "Test"}
    rows = []
    for name, title in sets.items():
        labels = experiment.labels(
            name, f"utt2spk.{experiment.options.backend_gender}" if name == "backend" else "utt2spk"
        )
        rows.append(
            [
                title,
                len(set(labels.values())),
                len(labels),
                *is_papers * [" / ".join(map(str, paper.TRAINING.get(name, ())))],
            ]
        )
    yield _table("Sets, as in Table 1", ["", "Speaker labels", "Segments", *is_papers * ["The paper"]], rows)
    rows = []
    for c in dict.fromkeys(result.condition for result in results):
        published = paper.TRIALS.get(c.trials.removeprefix("trials-"), ()) if c.gender == "male" else ()
        rows.append([f"{c.trials}, {c.gender}", *c[2:], *is_papers * [" / ".join(map(str, published))]])
    heads = ["", "Models", "Speakers", "Targets", "Nontargets", "Without speech", *is_papers * ["The paper"]]
    yield _table("Trials", heads, rows)
    for name, keys in experiment.silent.items():
        if keys:
            yield _paragraph(f"{len(keys)} {name} utterances have no speech: {examples(keys, 50)}.")


def _error_rates(results: Sequence[Result], costs: CostOptions) -> Iterator[str]:
    def rates(r: Result) -> str:
        return f"{r.eer:.2f} / {r.min_dcf:.3f} / {paper_scale(r.min_dcf, costs):.4f}"

    def as_llrs(r: Result) -> str:
        return " / ".join(f"{value:.3f}" for value in r.quality[1:5])

    def differences(r: Result) -> str:
        clear = r.from_lda and r.from_lda[0].interval and r.from_lda[0].interval.excludes_zero
        return summary.signed(r.from_lda[0]) + (" *" if clear else "") if r.from_lda else ""

    for condition in dict.fromkeys(result.condition for result in results):
        listed = [result for result in results if result.condition == condition]
        yield "<details open>" if condition.gender == "pooled" else "<details>"
        yield f"<summary><b>{escape(condition.trials)}, {condition.gender}</b></summary>"
        titles = {
            "configured": "As in Table 2",
            "no-reduction": "Without dimension reduction, as in Table 3",
            "two-thirds": "With two thirds of the dimensions, as in Table 2",
            "sweep": "The sweep",
        }
        for setting, title in titles.items():
            chosen = [result for result in listed if result.scoring.setting == setting]
            yield _grid(f"{title}: EER % / normalised minDCF / minDCF on the paper's scale", chosen, rates)
            yield _grid(
                "EER less LDA's, with its 95 % interval; * excludes zero",
                [r for r in chosen if r.from_lda],
                differences,
            )
        main = [result for result in listed if result.scoring.setting == "configured"]
        state = "Calibrated" if main[0].quality.calibrated else "Not calibrated (see --calibrate)"
        yield _grid(f"{state}: Cllr / minCllr / actual and minimum DCF at P_target 0.01", main, as_llrs)
        yield from map(_paragraph, summary.cautions(listed))
        if sentences := [f"{_row_name(r)}, {summary.verdict(r)}" for r in listed if r.from_lda]:
            yield f"<details><summary>Each difference in words</summary>{''.join(map(_paragraph, sentences))}</details>"
        yield "</details>"


def _row_name(result: Result) -> str:
    scoring = result.scoring
    if scoring.setting == "configured":
        return summary.length(scoring.duration)
    return f"{scoring.dim} dimensions" + (
        f", cost {scoring.cost}" if scoring.cost and scoring.setting == "sweep" else ""
    )


def _grid(caption: str, results: Sequence[Result], cell: Callable[[Result], str]) -> str:
    cells = {(_row_name(result), result.scoring.system): cell(result) for result in results}
    rows, systems = (list(dict.fromkeys(key[side] for key in cells)) for side in (0, 1))
    return _table(
        caption, ["", *systems], ([row, *(cells.get((row, system), "") for system in systems)] for row in rows)
    )


def _support(experiment: Experiment) -> Iterator[str]:
    notes = {system: experiment.notes(f"{system}/transform.mat") for system in experiment.options.systems}
    shares = ("support", "support_per_svm", "at_bound")
    rows = [
        [system, note["dim"], *(f"{100 * note[name]:.1f} %" if name in note else "" for name in shares)]
        for system, note in notes.items()
        if note
    ]
    yield "<h2>Projections and support vectors</h2>"
    yield _table(
        "", ["", "Dimensions", "Support vectors of some SVM", "Of one SVM's vectors", "Of those, at the bound"], rows
    )


def _provenance(experiment: Experiment) -> Iterator[str]:
    systems = [system.removeprefix("fused-") for system in experiment.options.systems]
    names = ["corpus"] * bool(experiment.corpus) + [
        "features-train",
        "ubm",
        "alignments-train",
        "extractor",
        "ivectors-test",
    ] * experiment.has_frames
    names += [f"{system}-{model}" for system in systems for model in ("transform", "plda")]
    names += [
        name for name in experiment.settings if name.startswith(f"{systems[0]}-trials") and name.endswith(".full")
    ][:1]
    rows = []
    for name in names:
        options = experiment.settings.get(name, {}).items()
        rows.append(
            [name, " ".join(f"{flag(key)}={value}" for key, value in options if value and "{exp}" not in value)]
        )
    yield _table(
        "Options that were set; the others had their defaults",
        ["Work", "Options"],
        [row for row in rows if row[1]],
        "words",
    )
    versions = (
        f"{name} {next((found.version for found in distributions(name=name)), '(not installed)')}" for name in _PACKAGES
    )
    yield _paragraph(", ".join([f"Python {platform.python_version()}", *versions]))


def _figure(plot: Plot) -> str:
    source, caption = base64.b64encode(plot.png).decode(), escape(plot.caption)
    return (
        f'<figure><img alt="{caption}" src="data:image/png;base64,{source}"><figcaption>{caption}</figcaption></figure>'
    )


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _table(caption: str, heads: Sequence[str], rows: Iterable[Sequence[object]], style: str = "wide") -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join(line("td", row) for row in rows)
    return (
        body
        and f'<div class="{style}"><table><caption>{escape(caption)}</caption>{line("th", heads)}\n{body}</table></div>'
    )
