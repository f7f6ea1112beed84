"""Bringing an older release's experiment up to this one, once: python -m svda.experiment.migrate EXP

Nothing imports this. Format 3 named its stamps. Format 1 also kept its options in them, and listed the code that ran.
The stamps of stages 0 to 4 are carried over, so the features and models stay. The later stages are quick to run again.
"""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from svda import RECIPE, conf, fingerprints
from svda.conf import as_settings
from svda.experiment import confs, resolve, seal, settings
from svda.experiment.confs import Confs, Override
from svda.experiment.layout import Experiment, unfused
from svda.experiment.settings import Settings
from svda.experiment.stamps import Stamp, Stamps
from svda.io import files
from svda.messages import reporting

Record = dict[str, Any]

# What conf/ holds as it is released, since the user may have edited it by now. tests/test_versions.py records it.
RELEASED = Path(__file__).with_name("released.json")
CARRIED = r"prepare-\w+|check-data|hold-out-speakers|fetch-network|compute-\w+|train-(ubm|tv)|align-frames|extract-\w+"

# The values that give format 1's behaviour where a default has changed since, or an option is new.
FORMAT_1: dict[str, dict[str, str]] = {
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
# Each tool's conf files in format 1. An option belongs to the last, unless its name says otherwise.
_CONFS = {
    "prepare-librispeech": ("mfcc", "vad", "librispeech"),
    "check-data": ("data", "audio", "mfcc"),
    "compute-mfcc": ("audio", "vad", "mfcc"),
    "align-frames": ("align",),
    "extract-ivectors": ("ivectors",),
    **{f"train-{name}": (name,) for name in ("ubm", "tv", "lda", "nda", "svda", "plda", "calibration")},
    **{tool: (tool.rpartition("-")[2],) for tool in ("prepare-synthetic", "compute-vad", "score")},
}
_NAMES = {"data": r"min_sessions", "audio": r"channel|allow_\w+|trim_zeros", "vad": r"vad_\w+"}
_SET_BY_STEPS = r"segments|alignments|max_speech|strategy|transform|utt2\w+|cohort|cohort_list"
_BACK_END = ("lda", "svda", "nda", "plda", "score", "adapt", "calibration")  # these held only the tools' defaults


def migrate(root: Path) -> None:
    with (root / ".lock").open("a") as lock:
        files.lock(lock.fileno(), str(root))
        record = json.loads((root / settings.FILE).read_bytes())
        if record.get("format") == settings.FORMAT:
            return
        for inner in (*root.glob(f"parts/*/{settings.FILE}"), *root.glob(f"held-out/{settings.FILE}")):
            migrate(inner.parent)
        old_files = sorted(root.glob("stamps/*.json"))
        stamps = {path.stem: json.loads(path.read_bytes()) for path in old_files}
        if "format" not in record:
            record = _settings_of_format_1(root, record, stamps)
        exp = Experiment(root, _settings(root, record))
        stamps = {name: s if "version" in s else _stamp_of_format_1(exp, record, s) for name, s in stamps.items()}
        for stamp in stamps.values():
            _carry(exp, stamp)
        _seal(exp, stamps)
        settings.save(exp.settings, root)  # until here, the same migration can start again
        for path in old_files:
            path.unlink()


def _settings(root: Path, record: Record) -> Settings:
    old = settings.decode(record)
    run = replace(old.run, projection=(record["run"]["projection"],), embedder="network" * bool(old.run.network))
    run, saved = replace(run, embedder=run.embedder or "ivector"), dict(old.confs)
    if run.network:  # the only choice then was the dither that the family trains with
        saved["network"] = as_settings({"dither": "auto"}) | saved["network"]
    for part in (part for part in run.fuse if (root / "parts" / part / settings.FILE).exists()):
        own = Experiment.open(root / "parts" / part).settings.confs
        saved |= {f"parts/{part}/{file}": lines for file, lines in own.items() if "/" not in file}
    kept = _changed_defaults(saved, old.overlays, run.fuse)
    for name in map(unfused, old.listed):
        names, scoring = record["systems"][name]
        saved |= resolve.system_confs(name, names, scoring, saved)
    return replace(old, run=run, confs=saved, kept=kept)


def _changed_defaults(saved: Confs, overlays: list[str], parts: tuple[str, ...]) -> dict[str, dict[str, Override]]:
    """Return the overrides that undo what this release has changed in its own conf files."""
    released = json.loads(RELEASED.read_bytes())
    own = [overlay for overlay in overlays if overlay not in confs.SHIPPED]

    def as_released(folder: Path) -> Confs:
        return {file: as_settings(lines) for file, lines in released.get(os.path.relpath(folder, RECIPE), {}).items()}

    kept: dict[str, dict[str, Override]] = {}
    for file, new in confs.read(overlays, parts, as_released).items():
        for name in sorted({*new, *(old := saved.get(file, new))}):
            is_users = name in old and any(f"{folder}/" in old[name].where for folder in own)
            if not is_users and confs.value_of(old, name) != confs.value_of(new, name):
                kept.setdefault(file, {})[name] = Override(confs.value_of(old, name), confs.value_of(new, name))
    return kept


def _carry(exp: Experiment, old: Record) -> None:
    tool, *arguments = old["command"]
    if not re.fullmatch(CARRIED, name := Path(tool).name):
        return
    if not re.fullmatch("prepare-.*|check-data|hold-out-speakers", name):
        # Features that came with the data are now read from a copy of their table.
        def copied(text: str) -> str:
            return re.sub(r"\{exp\}/data/(\w+)/(feats|vad)\.scp", r"{exp}/features/\1.\2.scp", text)

        arguments, old["files"] = list(map(copied, arguments)), {copied(k): v for k, v in old["files"].items()}
    if name == "extract-embeddings":
        old["options"].setdefault("dither", "auto")
    stamp = Stamp(old["options"], old["version"], old["files"], old.get("variables", {}), old.get("unknown", ""))
    Stamps(exp).write([name, *arguments], stamp)


def _seal(exp: Experiment, stamps: dict[str, Record]) -> None:
    """Seal the results with the digests that their files had when they were made, unless a conf has changed since."""
    calls = ((word, stamp) for stamp in stamps.values() for word in stamp.get("call", ()) if word.startswith("--conf="))
    used = (
        (exp.settings.values(*word[7:].split(",")), s) for word, s in calls if "{exp}/extractor/" in str(s["files"])
    )
    if exp.results().exists() and all(values.items() <= stamp["options"].items() for values, stamp in used):
        then = {path: state for stamp in stamps.values() for path, state in stamp["files"].items() if state}
        found = {name: then.get(f"{{exp}}/{name}", digest) for name, digest in seal.digests(exp).items()}
        for part in exp.settings.run.fuse:
            own = json.loads(path.read_bytes()) if (path := exp.root / "parts" / part / seal.FILE).exists() else {}
            found |= {f"parts/{part}/{name}": digest for name, digest in own.get("files", {seal.FILE: ""}).items()}
        seal.write(exp, found)


def _settings_of_format_1(root: Path, record: Record, stamps: dict[str, Record]) -> Record:
    """Return the settings as format 3 has them."""
    report = stamps["results"]["options"] if "results" in stamps else {}
    listed = [name for name in report.get("systems", "").split(",") if name]
    names = (os.path.relpath(path, f"{_old_recipe(root)}/conf") for path in record["conf"])
    overlays = [name if Path(name).parts[0] in confs.SHIPPED else path for name, path in zip(names, record["conf"])]

    now, saved = confs.read(overlays), {}
    for file, lines in now.items():
        laid_over = {name: line for name, line in lines.items() if Path(line.where).parent != confs.BASE}
        saved[file] = ({} if file in _BACK_END else lines) | as_settings(FORMAT_1.get(file, {})) | laid_over
    # Other systems may be left from earlier runs, so the one in the results has the last word.
    for name in sorted(stamps, key=lambda name: name.startswith(tuple(listed[:1]))):
        saved |= _confs_of(stamps[name])
    saved["svda"] |= {name: line for name, line in now.get("svda", {}).items() if name == "strategy"}
    if "best" in overlays:
        saved["run"] |= as_settings({"fuse": "broad,harmonics,quick,low,high", "projection": "none"})

    said = {"durations": "durations", "backend_gender": "backend_gender", "calibrate": "calibrated", "fuse": "parts"}
    options = {name: report[option] for name, option in said.items() if option in report}
    options |= {name: record[name] for name in ("exp", "data", "corpus", "corpus_dir") if record[name]}
    run = vars(conf.build(resolve.RunOptions, as_settings(options)))
    return {
        "run": run | {"projection": "all" if report.get("sweep") == "true" else "svda"},
        "top": record["top"],
        "overlays": overlays,
        "confs": saved,
        "listed": listed,
        "systems": {name: (row.confs, row.scoring) for name, row in resolve.projections.systems().items()},
        "typed": {k: (v or "true", confs.value_of(now.get("run", {}), k)) for k, v in record["typed"].items()},
        "kept": {},
    }


def _stamp_of_format_1(exp: Experiment, saved: Record, record: Record) -> Record:
    recipe, stamps = _old_recipe(exp.root), Stamps(exp)
    tool, *arguments = (word.replace("{recipe}", recipe) for word in record["command"])
    name, seen = Path(tool).name, {}
    for path, state in record["files"].items():
        path = path.replace("{recipe}", recipe)
        if path.endswith(".scp") and os.path.isfile(table := stamps.actual(path)):
            text = os.fsdecode(Path(table).read_bytes())
            text = (
                stamps.portable(text).replace(f"{saved['run']['exp']}/", "{exp}/").replace(f"{saved['top']}/", "{top}/")
            )
            if state == fingerprints.of_text(text.replace(f"{recipe}/", "{recipe}/")):  # it left out that place too
                state = fingerprints.of_text(text)
        # Equal features that are made again get a fuller record, which must not cost the models that rest on them.
        if path != tool and not path.startswith("{package}/") and not path.endswith(".ark.json"):
            seen[path] = state
    options = {option: value for file in _CONFS.get(name, ()) for option, value in FORMAT_1.get(file, {}).items()}
    options |= {k: v.replace("{recipe}", recipe).replace("None", "true") for k, v in record["options"].items()}
    if name == "compute-vad":  # it is now told how the features were made
        options |= exp.settings.values("mfcc")
    return {"command": [tool, *arguments], "options": options, "version": 1, "files": seen}


def _confs_of(record: Record) -> Confs:
    tool = Path(record["command"][0]).name
    if tool not in _CONFS or tool == "prepare-librispeech":
        return {}
    found = {file: dict(FORMAT_1.get(file, {})) for file in _CONFS[tool]}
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


if __name__ == "__main__":
    with reporting("migrate"):
        try:
            migrate(Path(sys.argv[1]))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise settings.damaged(Path(sys.argv[1], settings.FILE)) from None
