"""Run the speaker-verification recipe, redoing only what is stale.

Stages: 0 data, 1 MFCC and VAD, 2 UBM, 3 total variability, 4 i-vectors, 5 LDA or SVDA, 6 PLDA, 7 scores, 8 results.
Any of these options can also be set in conf/run.conf.

e.g.: ./run.sh --corpus librispeech --projection all --durations 3,5,10,20,40
"""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from svda import RECIPE, cli, conf
from svda.errors import InputError, suggestion
from svda.jobs import JobOptions
from svda.options import Options, option, spell

CORPORA = ("synthetic", "librispeech", "folders", "voxceleb1", "sre10")
STRATEGIES = ("weighted-ovo", "ovo", "ovr")
COMPARED = ("lda", *(f"svda-{strategy}" for strategy in STRATEGIES), "none", "nda")
RECORD = "settings.json"
SYSTEM_OPTIONS = ("projection", "strategy")
REMEMBERED = (*SYSTEM_OPTIONS, "durations", "backend_gender", "sweep_dims", "sweep_costs", "calibrate", "fuse")


@dataclass(frozen=True)
class RunOptions(Options):
    data: str = option("", "A folder of Kaldi data directories: train, enroll, test and, optionally, backend and adapt")
    corpus: str = option("synthetic", "A corpus to prepare, without --data", CORPORA)
    corpus_dir: str = option("", "Where that corpus is")
    exp: str = option("exp", "The experiment's folder; it remembers its data and --conf")
    conf: str = option("", "A folder, or a name in conf/, whose options replace the defaults; may be repeated")
    stage: int | None = option(None, "Rerun from this stage, stale or not", at_least=0, at_most=8)
    stop_stage: int = option(8, "Stop after this stage", at_least=0, at_most=8)
    projection: str = option("svda", "The system to build; all compares six", ("svda", "lda", "nda", "none", "all"))
    strategy: str = option("weighted-ovo", "SVDA's strategy, normally set in conf/svda.conf", STRATEGIES)
    durations: tuple[float, ...] = option((), "Also score tests cut to these seconds of speech", above=0)
    backend_gender: str = option("all", "Train stages 5 and 6 on one gender", ("all", "m", "f"))
    sweep_dims: tuple[int, ...] = option((), "Also score full-length tests at these dimensions", at_least=1)
    sweep_costs: tuple[float, ...] = option((), "Also score full-length tests at these SVM costs", above=0)
    calibrate: bool = option(False, "Make the scores log-likelihood ratios, by a second run with speakers held out")
    fuse: tuple[str, ...] = option((), "Fuse and calibrate one experiment for each of these folders inside --conf")
    parts_at_once: int = option(1, "Parts of a fusion to run together: faster if they are small", at_least=1)
    nj: int | None = option(None, "Threads here, or jobs with --cmd; auto is one per core", at_least=1)
    cmd: str = option("", "Run heavy stages as jobs: 'slurm', or a Kaldi launcher such as 'queue.pl --mem 4G'")


def conf_files(name: str, overlays: Sequence[str]) -> list[str]:
    return [
        str(path) for folder in (str(RECIPE / "conf"), *overlays) if (path := Path(folder, f"{name}.conf")).exists()
    ]


def settle(arguments: Sequence[str]) -> dict[str, str]:
    """Return the variables that the shell scripts use."""
    typed, rest = conf.parse(arguments, ["calibrate"])
    if rest:
        raise InputError(f"unexpected argument '{rest[0]}'. Options start with two dashes; see --help.")
    known = [field.name for field in dataclasses.fields(RunOptions)]
    conf.refuse_unknown(typed, known)
    first = conf.build(RunOptions, typed)
    earlier = _remembered(first.exp)
    source, confs = ("data", "corpus", "corpus_dir"), _all_confs(arguments)
    # Naming neither, or starting at a later stage, goes on with the same experiment.
    if not confs and (first.stage or not typed.keys() & source) and (confs := earlier.get("conf", [])):
        cli.log.info("keeping this experiment's --conf %s; --conf default drops it", " and ".join(confs))
    overlays = [_overlay(name) for name in confs if name != "default"]

    def read(name: str) -> dict[str, conf.Setting]:
        return conf.parse([f"--config={path}" for path in conf_files(name, overlays)])[0]

    from_files = {name: setting for name, setting in read("svda").items() if name == "strategy"} | read("run")
    conf.refuse_unknown(from_files, known)
    if first.stage:  # stage 5 is where the conf files choose another system
        kept = [name for name in earlier.get("typed", {}) if first.stage > 5 or name not in SYSTEM_OPTIONS]
        typed = {name: conf.Setting(earlier["typed"][name], "") for name in kept} | typed
    if typed.keys() & source:
        from_files = {name: setting for name, setting in from_files.items() if name not in source}
    elif not from_files.keys() & source:
        from_files |= {name: conf.Setting(earlier[name], "") for name in source if earlier.get(name)}
    options = conf.build(RunOptions, settings := from_files | typed)
    _check(options, "corpus" in settings)
    conf.build(JobOptions, cluster := read("cluster"))
    conf.refuse_unknown(cluster, [field.name for field in dataclasses.fields(JobOptions)])

    systems = {"all": COMPARED, "svda": [f"svda-{options.strategy}"]}.get(options.projection, [options.projection])
    values = {name: spell(value) for name, value in dataclasses.asdict(options).items()}
    values |= {name: os.path.abspath(values[name]) for name in ("exp", "data", "corpus_dir") if values[name]}
    values |= {"corpus": "" if options.data else options.corpus, "conf": json.dumps(overlays)}
    values["typed"] = json.dumps({name: typed[name].value for name in REMEMBERED if name in typed})
    for part in options.fuse:
        if not re.fullmatch(r"[\w-]+", part) or not any(Path(overlay, part).is_dir() for overlay in overlays):
            raise InputError(f"--fuse: no --conf folder has a folder '{part}'. Make one, with that system's options.")
    if options.fuse:
        systems, values["calibrate"] = [f"fused-{system}" for system in systems], "true"
    values |= {"parts": " ".join(options.fuse), "top": os.environ.get("SVDA_OUTERMOST", values["exp"])}
    return values | {"systems": " ".join(systems), "known_systems": " ".join(COMPARED)}


def _check(options: RunOptions, names_corpus: bool) -> None:
    if options.data and (names_corpus or options.corpus_dir):
        raise InputError("--data and --corpus each name the data. Give one of them.")
    if options.corpus_dir and options.corpus == "synthetic":
        raise InputError("--corpus-dir needs --corpus to say what is there, such as --corpus folders.")
    if not options.data and not options.corpus_dir and options.corpus not in ("synthetic", "librispeech"):
        raise InputError(f"--corpus {options.corpus} needs --corpus-dir to say where it is.")
    if (options.stage or 0) > options.stop_stage:
        raise InputError(f"--stage {options.stage} comes after --stop-stage {options.stop_stage}. Swap them.")
    if not options.exp or any("\n" in text for text in (options.exp, options.data, options.corpus_dir, options.cmd)):
        raise InputError("--exp cannot be empty, and no path can hold a line break. Choose another name.")
    exp = Path(options.exp).resolve()
    for folder in filter(None, (options.data, options.corpus_dir)):
        if not options.stage and not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder. Check the path.")
        place = Path(folder).resolve()
        if exp in (place, place / "train", place / "enroll", place / "test") or place.is_relative_to(exp / "data"):
            raise InputError(f"the experiment in {options.exp} would write inside {folder}. Choose another --exp.")


def _all_confs(arguments: Sequence[str]) -> list[str]:
    places = [i for i, word in enumerate(arguments) if word.split("=")[0] == "--conf"]
    return [arguments[i + 1] if arguments[i] == "--conf" else arguments[i].partition("=")[2] for i in places]


def _overlay(name: str) -> str:
    bundled = RECIPE / "conf" / name
    folder = bundled if "/" not in name and not name.startswith(".") and bundled.is_dir() else Path(name)
    if not folder.is_dir() and (Path("conf") / name).is_dir():
        folder = Path("conf") / name
    if not folder.is_dir():
        names = [path.name for path in (RECIPE / "conf").iterdir() if path.is_dir()]
        raise InputError(f"--conf {name} is not a folder. {suggestion(name, names, 'Check the path.')}")
    used = [path.name for path in (RECIPE / "conf").glob("*.conf")]
    for path in folder.glob("*.conf"):
        if path.name not in used:
            cli.log.warning("warning: no stage reads %s. %s", path, suggestion(path.name, used, ""))
    return os.path.abspath(folder)


def _remembered(exp: str) -> dict:
    path = Path(exp, RECORD)
    return json.loads(path.read_bytes()) if path.is_file() else {}


if __name__ == "__main__":
    with cli.reporting("run.sh"):
        if {"--help", "-h"} & set(sys.argv):
            table = cli.option_table(list(cli.describe({"run": RunOptions})))
            print(f"usage: run.sh [options]\n\n{__doc__}\n{table}")
        else:
            print("\n".join(f"svda_{name}={value}" for name, value in settle(sys.argv[1:]).items()))
