"""Reading an experiment of format 1, whose options are in its stamps, and whose stamps list the code that ran."""

import json
import os
import re
from pathlib import Path
from typing import Any

from svda import RECIPE, conf, fingerprints
from svda.conf import as_settings
from svda.experiment import confs, resolve
from svda.experiment.command import version_of
from svda.experiment.confs import Override
from svda.experiment.freshness import Stamp, Stamps
from svda.experiment.options import RunOptions
from svda.experiment.settings import Settings

# The defaults of format 1 that have changed since, and the values that give its behaviour in options that it lacked.
DEFAULTS: dict[str, dict[str, str]] = {
    "run": {"keep_alignments": "true"},
    "ubm": {"num_gauss": "512", "covariance": "full", "schedule": "plain"}
    | {"max_frames_per_gauss": "10000", "num_gselect": "20", "align_ceps": "0", "delta_window": "3"},
    "align": {"num_gselect": "20", "posterior_scale": "1"},
    "vad": {"detector": "energy"},
    "mfcc": {"dither": "1"},
    "tv": {"ivector_dim": "200", "schedule": "plain"},
    **{file: {"dim_share": "0.66667", "shrinkage": "0", "one_recording_weight": "1"} for file in ("lda", "svda")},
    "plda": {"within_shrinkage": "0", "between_shrinkage": "0", "one_recording_weight": "1"},
}
BEST = {"fuse": "broad,harmonics,quick,low,high", "projection": "none"}

# Each tool's conf files. An option belongs to the last, unless its name says otherwise.
_CONFS = {
    "prepare-synthetic": ("synthetic",),
    "prepare-librispeech": ("mfcc", "vad", "librispeech"),
    "check-data": ("data", "audio", "mfcc"),
    "compute-mfcc": ("audio", "vad", "mfcc"),
    "compute-vad": ("vad",),
    "train-ubm": ("ubm",),
    "align-frames": ("align",),
    "train-tv": ("tv",),
    "extract-ivectors": ("ivectors",),
    "train-lda": ("lda",),
    "train-nda": ("nda",),
    "train-svda": ("svda",),
    "train-plda": ("plda",),
    "score": ("score",),
    "train-calibration": ("calibration",),
}
_NAMES = {"data": r"min_sessions", "audio": r"channel|allow_\w+|trim_zeros", "vad": r"vad_\w+"}
_SET_BY_STEPS = r"segments|alignments|max_speech|strategy|transform|utt2\w+|cohort|cohort_list"
# What these made is still right, so it counts as made by this release. The rest is quick to make again.
_KEPT = r"prepare-\w+|check-data|compute-\w+|train-ubm|align-frames|train-tv|extract-ivectors"


def settings(exp: Path, record: dict[str, Any]) -> Settings:
    stamps = {path.stem: json.loads(path.read_bytes()) for path in sorted(exp.glob("stamps/*.json"))}
    report = stamps["results"]["options"] if "results" in stamps else {}
    listed = [name for name in report.get("systems", "").split(",") if name]
    overlays = [_overlay(path, _old_recipe(exp)) for path in record["conf"]]

    now = confs.read(overlays)
    saved = dict(now)
    for file, options in DEFAULTS.items():
        laid_over = {name for name, line in now.get(file, {}).items() if Path(line.where).parent != confs.BASE}
        saved[file] = now.get(file, {}) | as_settings({k: v for k, v in options.items() if k not in laid_over})
    # Other systems may be left from earlier runs, so the one in the results has the last word.
    for name in sorted(stamps, key=lambda name: name.startswith(tuple(listed[:1]))):
        saved |= _confs_of(stamps[name])
    saved["svda"] |= {name: line for name, line in now.get("svda", {}).items() if name == "strategy"}
    if "best" in overlays:
        saved["run"] |= as_settings(BEST)

    from_files = now.get("run", {})
    typed = {
        name: Override("true" if value is None else value, confs.value_of(from_files, name))
        for name, value in record["typed"].items()
    }
    said = {"durations": "durations", "backend_gender": "backend_gender", "calibrate": "calibrated", "fuse": "parts"}
    options = {name: report[option] for name, option in said.items() if option in report}
    options |= {name: record[name] for name in ("exp", "data", "corpus", "corpus_dir") if record[name]}
    if report.get("sweep") == "true":
        options["projection"] = "all"
    run = conf.build(RunOptions, as_settings(options))
    return Settings(run, record["top"], overlays, saved, resolve.all_systems(), listed, listed, typed, format=1)


def stamp(stamps: Stamps, record: dict[str, Any]) -> Stamp:
    recipe = _old_recipe(stamps.exp.root)

    def placed(text: str) -> str:
        return text.replace("{recipe}", recipe)

    tool, *arguments = record["command"]
    name = Path(tool).name
    seen = {}
    for path, state in record["files"].items():
        if path != tool and not path.startswith("{package}/"):
            actual = stamps.actual(placed(path))
            if path.endswith(".scp") and os.path.isfile(actual):  # its digest left out the recipe's place too
                text = stamps.portable(os.fsdecode(Path(actual).read_bytes())).replace(f"{recipe}/", "{recipe}/")
                state = stamps.content(actual) if state == fingerprints.of_text(text) else state
            seen[placed(path)] = state
    # A stamp does not say which of its files were written, but a tool's outputs are its last arguments.
    written = re.findall(r"\{exp\}/[^,]+", ",".join(arguments[-2 if name == "compute-mfcc" else -1 :]))
    outputs = [path for path in seen if any(path in (w, f"{w}.json") or path.startswith(f"{w}/") for w in written)]
    # Equal features that are made again get a fuller record, which must not cost the models that rest on them.
    seen = {path: state for path, state in seen.items() if path in outputs or not path.endswith(".ark.json")}
    options = {option: value for file in _CONFS.get(name, ()) for option, value in DEFAULTS.get(file, {}).items()}
    options |= {option: placed(value).replace("None", "true") for option, value in record["options"].items()}
    if name == "compute-vad":  # it is now told how the features were made
        options |= stamps.exp.settings.values("mfcc")
    tool = tool.removeprefix("{recipe}/")
    # Without utt2session, the held-out trials paired the segments of one recording.
    is_honest = name == "hold-out-speakers" and not stamps.exp.sets_with("segments")
    version = version_of(tool) if is_honest or re.fullmatch(_KEPT, name) else 0
    return Stamp([], [tool, *map(placed, arguments)], options, version, seen, outputs)


def _confs_of(record: dict[str, Any]) -> confs.Confs:
    tool = Path(record["command"][0]).name
    if tool not in _CONFS or tool == "prepare-librispeech":
        return {}
    found = {file: dict(DEFAULTS.get(file, {})) for file in _CONFS[tool]}
    for name, value in record["options"].items():
        if not re.fullmatch(_SET_BY_STEPS, name):
            file = next((file for file in found if re.fullmatch(_NAMES.get(file, ""), name)), _CONFS[tool][-1])
            found[file][name] = "true" if value == "None" else value
    return {file: as_settings(options) for file, options in found.items()}


def _old_recipe(exp: Path) -> str:
    """Return the folder that run.sh was in, which only the logs name."""
    log = exp / "log/00_data.log"
    found = re.findall(r"^# '?(/.*?)/bin/check-data", os.fsdecode(log.read_bytes()), re.M) if log.is_file() else []
    return found[-1] if found else str(RECIPE)


def _overlay(path: str, recipe: str) -> str:
    name = os.path.relpath(path, f"{recipe}/conf")
    return name if Path(name).parts[0] in confs.SHIPPED else path
