#!/usr/bin/env python3
"""Print EER / minDCF (P_target 0.01) without and with AS-norm, and what auto gives, for docs/scoring.md.

The back end is the recipe's default; the first column keeps all its directions alike. Both sides of each trial are
single vectors of the test table. Each figure is the mean over several draws of the training speakers.

e.g.: benchmark/normalisation.py --speakers=10,40,200 scp:train.scp train/utt2spk scp:test.scp test/trials
"""

from dataclasses import replace

import numpy as np
from speaker_counts import CountOptions, recipe_options

from svda import cli
from svda.backend.fitting import fit_plda, fit_projection
from svda.backend.normalisation import choose_score_norm
from svda.backend.projections import PROJECTIONS
from svda.io.kaldi.vectors import SessionOptions, read_labelled, read_vectors
from svda.io.lineage import Lineage
from svda.io.trials.lists import read_trials
from svda.jobs import Jobs
from svda.maths.labelled import Labelled
from svda.maths.metrics import CostOptions, eer, min_dcf, roc
from svda.maths.plda import PldaOptions
from svda.maths.scoring import COHORT_SIZE, BackEnd, ScoreOptions, evenly
from svda.maths.svda import SvdaOptions


def back_ends(data: Labelled) -> tuple[list[BackEnd], bool]:
    """Return the unweighted, the raw and the normalised back end, and whether auto normalises."""
    projection, training, found = recipe_options(SvdaOptions, "svda"), recipe_options(PldaOptions, "plda"), []
    for options in (replace(projection, ratio_power=0.0), projection):
        fitted = fit_projection(PROJECTIONS["svda"], data, options, Jobs())
        plda, notes = fit_plda(data, fitted.transform, training)
        found.append(BackEnd(plda, fitted.transform, ScoreOptions()))
    cohort = data.vectors[evenly(len(data.vectors), COHORT_SIZE)]
    chosen = choose_score_norm(data, training.one_recording_weight, fitted.notes["shrinkage"], notes)
    return [*found, replace(found[1], options=ScoreOptions(score_norm="as-norm"), cohort=cohort)], chosen == "as-norm"


def main(vectors: str, utt2spk: str, test: str, trials: str, options: CountOptions, sessions: SessionOptions) -> None:
    data = read_labelled(vectors, utt2spk, Lineage(), sessions.utt2session)
    tests, listed = read_vectors(test, Lineage()), read_trials(trials)
    row_of = {key: row for row, key in enumerate(tests.keys)}
    left, right = (np.array([row_of[key] for key in keys]) for keys in (listed.model_keys, listed.test_keys))
    singly, everyone = Labelled(tests.rows, np.ones(len(tests.rows), int)), len(data.sizes)

    def errors(count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        drawn = data.subset(np.isin(data.speakers, np.random.default_rng(seed).permutation(everyone)[:count]))
        found, normalises = back_ends(drawn)
        scores = (one.scorer(singly, tests.rows).score(left[listed.models], right[listed.tests]) for one in found)
        rates = [(eer(curve), min_dcf(curve, CostOptions(0.01))) for curve in (roc(s, listed.values) for s in scores)]
        return [*rates, rates[1 + normalises]]

    cli.log.setLevel("WARNING")
    print("| Training speakers | Unweighted | Raw | AS-norm | Auto |")
    for count in [*(count for count in options.speakers if count < everyone), everyone]:
        means = np.mean([errors(count, seed) for seed in range(options.draws if count < everyone else 1)], axis=0)
        print(f"| {count} |", " | ".join(f"{rate:.2f} / {cost:.3f}" for rate, cost in means), "|", flush=True)


if __name__ == "__main__":
    cli.run(main)
