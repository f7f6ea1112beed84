#!/usr/bin/env python3
"""Print the EER of several back ends, each trained on more and more of the speakers.

Both sides of each trial are single vectors of the test table. Each figure is the mean over several draws of the
training speakers, with its standard deviation.

e.g.: benchmark/speaker_counts.py --speakers=10,40,200 scp:train.scp train/utt2spk scp:test.scp test/trials
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from svda import RECIPE, cli, conf
from svda.backend.fitting import fit_plda, fit_projection
from svda.backend.projections import PROJECTIONS
from svda.io.kaldi.vectors import SessionOptions, read_labelled, read_vectors
from svda.io.lineage import Lineage
from svda.io.trials.lists import read_trials
from svda.jobs import Jobs
from svda.maths.metrics import eer, roc
from svda.maths.plda import PldaOptions
from svda.maths.projection import Labelled, ProjectionOptions, centring
from svda.maths.scoring import BackEnd, ScoreOptions
from svda.maths.svda import SvdaOptions
from svda.options import Options, option

COLUMNS = ("Centred cosine", "LDA as in the paper", "LDA", "SVDA")


@dataclass(frozen=True)
class CountOptions(Options):
    speakers: tuple[int, ...] = option((10, 40, 200), "Numbers of speakers to draw, besides all of them", at_least=2)
    draws: int = option(3, "Draws of each number", at_least=1)


def recipe_options(group: type[Options], name: str) -> Any:
    return conf.build(group, conf.read_conf(f"{RECIPE}/conf/{name}.conf"))


def back_ends(data: Labelled) -> list[BackEnd]:
    def trained(name: str, projection: ProjectionOptions, plda: PldaOptions) -> BackEnd:
        transform = fit_projection(PROJECTIONS[name], data, projection, Jobs()).transform
        return BackEnd(fit_plda(data, transform, plda)[0], transform, ScoreOptions())

    return [
        BackEnd(None, centring(data), ScoreOptions(scoring="cosine")),
        trained("lda", ProjectionOptions(), PldaOptions()),
        trained("lda", recipe_options(ProjectionOptions, "lda"), recipe_options(PldaOptions, "plda")),
        trained("svda", recipe_options(SvdaOptions, "svda"), recipe_options(PldaOptions, "plda")),
    ]


def main(vectors: str, utt2spk: str, test: str, trials: str, options: CountOptions, sessions: SessionOptions) -> None:
    data = read_labelled(vectors, utt2spk, Lineage(), sessions.utt2session)
    tests, listed = read_vectors(test, Lineage()), read_trials(trials)
    row_of = {key: row for row, key in enumerate(tests.keys)}
    left = np.array([row_of[key] for key in listed.model_keys])[listed.models]
    right = np.array([row_of[key] for key in listed.test_keys])[listed.tests]
    singly, everyone = Labelled(tests.rows, np.ones(len(tests.rows), int)), len(data.sizes)

    def errors(count: int, seed: int) -> list[float]:
        drawn = data.subset(np.isin(data.speakers, np.random.default_rng(seed).permutation(everyone)[:count]))
        scorers = (back_end.scorer(singly, tests.rows) for back_end in back_ends(drawn))
        return [float(eer(roc(scorer.score(left, right), listed.values))) for scorer in scorers]

    cli.log.setLevel("WARNING")
    print("| Training speakers |", " | ".join(COLUMNS), "|\n|" + " --- |" * (len(COLUMNS) + 1))
    for count in [*(count for count in options.speakers if count < everyone), everyone]:
        draws = np.array([errors(count, seed) for seed in range(options.draws if count < everyone else 1)])
        cells = (f"{one.mean():.2f}" + (f" ± {one.std(ddof=1):.2f}" if len(one) > 1 else "") for one in draws.T)
        print(f"| {count} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    cli.run(main)
