"""The options of run.sh."""

import os
from dataclasses import dataclass
from pathlib import Path

from svda.errors import InputError
from svda.options import Options, option

CORPORA = ("synthetic", "librispeech", "folders", "voxceleb1", "sre10")
SOURCE = ("data", "corpus", "corpus_dir")  # together they say where the data is
VECTORS = ("network", "embedder")  # and these, what makes the vectors
ONE_RUN = ("exp", "conf", "stage", "stop_stage", "nj", "cmd", "parts_at_once")  # none of these changes a result


@dataclass(frozen=True)
class RunOptions(Options):
    data: str = option("", "Kaldi data directories: train, test and, optionally, enroll, backend, adapt and cohort")
    corpus: str = option("synthetic", "A corpus to prepare, without --data", CORPORA)
    corpus_dir: str = option("", "Where that corpus is")
    network: str = option(
        "", "A pretrained speaker network, to replace stages 1-4: an ONNX file or a Hugging Face name"
    )
    embedder: str = option("ivector", "What makes the vectors, without --network: ivector, or a kind that you add")
    exp: str = option("exp", "The experiment's folder; it remembers its data, --network and --conf")
    conf: str = option("", "A folder, or a name in conf/, whose options replace the defaults; may be repeated")
    stage: int | None = option(None, "Rerun from this stage, stale or not", at_least=0, at_most=99)
    stop_stage: int = option(99, "Stop after this stage", at_least=0, at_most=99)
    projection: tuple[str, ...] = option(("svda",), "The systems to build: svda, lda, nda, none, cosine, yours, or all")
    dim: int | None = option(
        None, "The dimensions that every projection keeps; auto leaves it to their confs", at_least=1
    )
    strategy: str = option("weighted-ovo", "SVDA's strategy, normally set in conf/svda.conf")
    plugins: tuple[str, ...] = option((), "Python files with projections or scorers of your own; see docs/back-end.md")
    durations: tuple[float, ...] = option((), "Also score tests cut to these seconds of speech", above=0)
    backend_gender: str = option("all", "Train stages 5 and 6 on one gender", ("all", "m", "f"))
    sweep_dims: tuple[int, ...] = option((), "Also score the tests at these dimensions", at_least=1)
    sweep_costs: tuple[float, ...] = option((), "Also score the tests at these SVM costs", above=0)
    keep_alignments: bool = option(False, "Store the frames' posteriors, so that another extractor need not align")
    calibrate: bool = option(False, "Make the scores log-likelihood ratios, by a second run with speakers held out")
    fuse: tuple[str, ...] = option((), "Fuse and calibrate one experiment for each of these folders inside --conf")
    parts_at_once: int = option(1, "Parts of a fusion to run together: faster if they are small", at_least=1)
    nj: int | None = option(None, "Threads here, or jobs with --cmd; auto is one per core", at_least=1)
    cmd: str = option("", "Run heavy stages as jobs: 'slurm', or a Kaldi launcher such as 'queue.pl --mem 4G'")


def check(options: RunOptions, names_corpus: bool) -> None:
    """Refuse options that make no sense together."""
    if options.data and (names_corpus or options.corpus_dir):
        raise InputError("--data and --corpus each name the data. Give one of them.")
    if options.corpus_dir and options.corpus == "synthetic":
        raise InputError("--corpus-dir needs --corpus to say what is there, such as --corpus folders.")
    if not options.data and not options.corpus_dir and options.corpus not in ("synthetic", "librispeech"):
        raise InputError(f"--corpus {options.corpus} needs --corpus-dir to say where it is.")
    if not options.exp or any("\n" in text for text in (options.exp, options.data, options.corpus_dir, options.cmd)):
        raise InputError("--exp cannot be empty, and no path can hold a line break. Choose another name.")
    exp = Path(options.exp).resolve()
    for folder in filter(None, (options.data, options.corpus_dir)):
        if not options.stage and not os.path.isdir(folder):
            raise InputError(f"{folder} is not a folder. Check the path.")
        place = Path(folder).resolve()
        if exp in (place, place / "train", place / "enroll", place / "test") or place.is_relative_to(exp / "data"):
            raise InputError(f"the experiment in {options.exp} would write inside {folder}. Choose another --exp.")
