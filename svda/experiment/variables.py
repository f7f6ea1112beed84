"""The shell variables of a step: the lists that it loops over, and the words that `has` tests."""

import uuid

from svda.errors import InputError
from svda.experiment.layout import Experiment
from svda.experiment.step import FEATURES, Step
from svda.io.kaldi.datadir import trial_lists

RUN = uuid.uuid4().hex


def for_step(exp: Experiment, step: Step) -> dict[str, str]:
    run = exp.settings.run
    own = {"SVDA_EXP": str(exp.root), "SVDA_STEP": step.name, "SVDA_RUN": RUN}
    own["OPENBLAS_NUM_THREADS"] = "1"  # the tools have threads of their own, and these would spin while they start
    if step.number == 0:
        return own | {"corpus": "" if run.data else run.corpus, "traits": "network" if run.network else ""}
    _check(exp)
    sets = exp.sets_with("wav.scp", "feats.scp")
    if run.fuse:  # it reads the audio for its parts, and leaves all the training to them
        sets = exp.sets_with("wav.scp") if step.number == FEATURES and (run.stage or 0) <= FEATURES else []
    traits = {
        "ivectors": bool(sets) and exp.trains_ivectors(),
        "network": bool(run.network),
        **{f"{name}/{table}": exp.has(name, table) for name in sets for table in ("wav.scp", "vad.scp")},
        "backend/own": exp.owner("backend") == "backend",
        "alignments": run.keep_alignments,
        "adaptation": exp.adapts(),
        "calibration": run.calibrate,
        "parts": bool(run.fuse),
        "sweep": exp.sweeps(),
    }
    lists = {
        "sets": sets,
        "durations": exp.durations(),
        "systems": exp.settings.chosen,
        "lists": [path.name for path in trial_lists(exp.data("test"))],
        "traits": [name for name, present in traits.items() if present],
    }
    return own | {name: " ".join(words) for name, words in lists.items()}


def _check(exp: Experiment) -> None:
    """Refuse options that the data cannot serve, before any training."""
    run = exp.settings.run
    if run.durations and exp.has("test", "embeddings.scp"):
        raise InputError("--durations cuts audio or features, and this data has only embeddings. Leave it out.")
    if run.backend_gender != "all" and not exp.backend_speakers().stat().st_size:
        raise InputError(
            f"the back end's spk2gender has no speaker of --backend-gender {run.backend_gender}. Add some."
        )
