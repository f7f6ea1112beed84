#!/usr/bin/env python3
"""Time the whole recipe with LDA and with SVDA, on synthetic vectors of many speakers or on a folder of embeddings.

e.g.: benchmark/many_speakers.py --speakers=6000 --vectors=1000000 exp/many
"""

import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measure import measure

from svda import RECIPE, cli
from svda.io import text
from svda.options import Options, option

SCORES = "svda-weighted-ovo/scores/trials.full"
RUNS = ("lda", "svda", "exact")
TEST_SPEAKERS, TEST_VECTORS = 50, 500


@dataclass(frozen=True)
class ManyOptions(Options):
    speakers: int = option(6000, "Training speakers, with unequal numbers of vectors", at_least=2)
    vectors: int = option(300_000, "Training vectors", at_least=4)
    dim: int = option(192, "Their dimension", at_least=2)
    data: str = option("", "A folder for run.sh --data, in place of the synthetic one")
    runs: tuple[str, ...] = option(("lda", "svda"), "What to time; exact is SVDA without sampling", RUNS)


def write_set(folder: Path, speakers: int, vectors: int, dim: int, random: np.random.Generator) -> dict[str, int]:
    """Write a set of embeddings, and return each one's speaker."""
    sizes = 1 + random.multinomial(vectors - speakers, random.dirichlet([3] * speakers))
    owners = np.repeat(np.arange(speakers), sizes)
    rows = random.standard_normal((vectors, dim), np.float32)
    rows += (random.standard_normal((speakers, dim)) * np.linspace(0.7, 0.1, dim)).astype(np.float32)[owners]
    speaker_of = {f"{folder.name}{owner:06d}-{row:08d}": owner for row, owner in enumerate(owners.tolist())}
    text.write_table(folder / "utt2spk", ((key, key.partition("-")[0]) for key in speaker_of))
    np.save(folder / "embeddings.npy", rows)
    return speaker_of


def write_data(folder: Path, options: ManyOptions) -> Path:
    random = np.random.default_rng(0)
    write_set(folder / "train", options.speakers, options.vectors, options.dim, random)
    tests = write_set(folder / "test", TEST_SPEAKERS, TEST_VECTORS, options.dim, random)
    with (folder / "test/trials").open("w") as trials:
        for first, second in itertools.combinations(tests, 2):
            print(first, second, "target" if tests[first] == tests[second] else "nontarget", file=trials)
    return folder


def main(work: str, options: ManyOptions) -> None:
    Path(work).mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=work))  # a new one, as a second run in an experiment would be skipped
    data = options.data or write_data(folder / "data", options)
    (folder / "svda.conf").write_text("--sample-above=0\n")
    for name in options.runs:
        words = ["--projection=svda", f"--conf={folder}"] if name == "exact" else [f"--projection={name}"]
        cost = measure([RECIPE / "run.sh", f"--data={data}", f"--exp={folder / name}", *words], folder / "log")
        print(f"{name}: {cost.seconds:.1f} s, {cost.memory / 1e9:.2f} GB", flush=True)
    if {"svda", "exact"} <= set(options.runs):
        sampled, exact = (np.loadtxt(folder / name / SCORES, usecols=2) for name in ("svda", "exact"))
        print(f"sampled and exact scores correlate by {np.corrcoef(sampled, exact)[0, 1]:.6f}")


if __name__ == "__main__":
    cli.run(main)
