"""The model folder: model.json, and for each part its final.ubm, final.ie, transform.mat, plda and any cohort.mat."""

import contextlib
import csv
import dataclasses
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from svda import conf, embedders, fingerprints
from svda.errors import InputError
from svda.io import files, models
from svda.io.codec import Writer
from svda.io.lineage import Lineage
from svda.io.trials import read_scores, read_trials
from svda.io.vectors import CohortOptions, read_cohort
from svda.maths.bootstrap import FEWEST
from svda.maths.calibration import CalibrationOptions, train_calibration
from svda.maths.scoring import ScoreOptions
from svda.options import spell
from svda.recipe.stamps import Stamps, as_settings

log = logging.getLogger(__name__)

FORMAT = 1
MANIFEST = "model.json"


def pack(exp: Path, system: str, folder: Path) -> None:
    """Fill `folder` with a system of a finished experiment; by default the first in its results."""
    row = _result(exp, system)
    system, parts = row["system"], _options_of(exp, "results")["parts"]
    sources = {part: exp / "parts" / part for part in parts.split(",")} if parts else {"system": exp}
    options = {
        name: _pack_part(source, system.removeprefix("fused-"), row["trials"], folder / name)
        for name, source in sources.items()
    }
    if row["calibrated"] == "true":
        calibration, origin = (
            models.read_calibration(str(exp / system / "calibration"), len(sources)),
            "held-out speakers",
        )
    else:
        calibration, origin = _calibrate(exp, row), "the experiment's trials"
    if calibration[:-1].max() <= 0:
        raise InputError(f"{system} does no better than chance on {origin}. Train it on more speech.")
    if int(row["speakers"]) < FEWEST or float(row["eer"]) > 30:
        log.warning(
            "warning: with an EER of %s %% on %s speakers, its decisions are not to be trusted. Add speakers",
            *(row["eer"], row["speakers"]),
        )
    contents = sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))
    manifest = {
        "format": FORMAT,
        "system": system,
        "corpus": row["corpus"],
        "parts": options,
        "calibration": calibration.tolist(),
        "calibrated_on": origin,
        "sha1": {name: fingerprints.by_content(str(folder / name)) for name in contents},
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
    log.info("packed %s, with an EER of %s %% on %s; calibrated on %s", system, row["eer"], row["corpus"], origin)


def refuse_to_replace_others(folder: Path) -> None:
    """Packing replaces the whole folder, where people also keep enrolments and notes."""
    own = {files.MARK, MANIFEST}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        own.update(json.loads((folder / MANIFEST).read_bytes())["sha1"])
    found = (str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir())
    if other := next((name for name in found if name not in own), None):
        raise InputError(f"{folder} holds something other than a packed model: {other}. Move it, or write elsewhere.")


def read_manifest(folder: Path) -> dict[str, Any]:
    """Read model.json, and check that the files are the ones it lists."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a packed model: it has no {MANIFEST}. Make one with: svda pack EXP MODEL")
    manifest = json.loads(path.read_bytes())
    if manifest["format"] > FORMAT:
        raise InputError(f"{folder} comes from a later release of svda. Upgrade to read it.")
    for name, digest in manifest["sha1"].items():
        if not (folder / name).is_file() or fingerprints.by_content(str(folder / name)) != digest:
            raise InputError(f"{folder / name} is missing, damaged or from another model. Copy or pack it again.")
    return manifest


def _result(exp: Path, system: str) -> dict[str, str]:
    if not (table := exp / "results.tsv").is_file():
        raise InputError(f"{exp} is not a finished experiment: it has no results.tsv. Run run.sh to the end first.")
    rows = list(csv.DictReader(table.read_text(encoding="utf-8").splitlines(), delimiter="\t"))
    if not rows:
        raise InputError(f"{exp} has no labelled trials to judge and calibrate a model by. Add some, and run again.")
    if chosen := [row for row in rows if system in ("", row["system"])]:
        return chosen[0]
    raise InputError(
        f"{table} has no system '{system}'. Choose from: {', '.join(dict.fromkeys(r['system'] for r in rows))}."
    )


def _options_of(exp: Path, *commands: str) -> dict[str, str]:
    stamps = Stamps(str(exp)).options()
    if not all(name in stamps for name in commands):
        raise InputError(f"the last run of {exp} did not finish. Run run.sh to the end first.")
    return {option: value for name in commands for option, value in stamps[name].items()}


def _calibrate(exp: Path, row: dict[str, str]) -> np.ndarray:
    """The trials' speakers are new to the model, as its users will be, and nothing is evaluated after this."""
    trials = read_trials(str(exp / "data/test" / row["trials"]))
    scores = read_scores(str(exp / row["scores"]), trials)
    return train_calibration(scores[scores != 0, None], trials.values[scores != 0], CalibrationOptions())


def _pack_part(exp: Path, system: str, trials: str, folder: Path) -> dict[str, str]:
    """Copy one experiment's models, and return every option that they were run with."""
    if not (exp / "data/test/wav.scp").exists():
        raise InputError(f"{exp} began from features or embeddings, so it cannot read audio. Train one from wav.scp.")
    folder.mkdir()
    plda = "adapted-plda" if (exp / "data/adapt").is_dir() else "plda"
    for source in (f"{system}/transform.mat", f"{system}/{plda}"):
        for ending in ("", ".json"):
            shutil.copyfile(exp / f"{source}{ending}", folder / f"{Path(source).name.removeprefix('adapted-')}{ending}")

    given = _options_of(exp, "features-test", "alignments-test", f"{system}-{trials}.full")
    # The ark, since a moved experiment's scp points to its old place until the next run.
    given["cohort"] = f"ark:{exp}/ivectors/{Path(given['cohort']).stem}.ark"
    given["cohort_list"] = given["cohort_list"].replace("{exp}", str(exp))
    settings = as_settings(given)
    cohort = read_cohort(conf.build(CohortOptions, settings), conf.build(ScoreOptions, settings), Lineage())
    if cohort is not None:
        with (folder / "cohort.mat").open("wb") as stream:
            writer = Writer(stream, binary=True)
            writer.begin()
            writer.array(cohort)
    trained = {"ubm": exp / "ubm/final.ubm", "extractor": exp / "extractor/final.ie"}
    options = embedders.save(embedders.KINDS["ivector"].build(trained, given), folder)
    scoring = dataclasses.asdict(conf.build(ScoreOptions, settings))
    return options | {name: spell(value) for name, value in scoring.items()}
