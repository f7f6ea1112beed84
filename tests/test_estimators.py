"""The scikit-learn estimators of svda.api."""

import dataclasses
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator
from support import ROOT, planted, run, scores_in, tool, write, write_labelled

from svda.api import LDA, NDA, PLDA, SVDA, InputError
from svda.maths.nda import NdaOptions
from svda.maths.plda import PldaOptions
from svda.maths.projection import ProjectionOptions
from svda.maths.scoring import NO_SPEECH
from svda.maths.svda import SvdaOptions

AUTO = {"within_shrinkage": "auto", "between_shrinkage": "auto"}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [LDA(), LDA(shrinkage="auto"), SVDA(), SVDA(strategy="whitened-ovr"), NDA(), PLDA(), PLDA(**AUTO)],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


def test_every_option_is_a_parameter():
    for kind, group in ((LDA, ProjectionOptions), (SVDA, SvdaOptions), (NDA, NdaOptions), (PLDA, PldaOptions)):
        assert dataclasses.asdict(group()).items() <= kind().get_params().items()


@pytest.mark.parametrize(
    ("estimator", "command"),
    [
        (LDA(5), "train-lda --dim=5"),
        (LDA(shrinkage="auto"), "train-lda --shrinkage=auto"),
        (NDA(neighbours=4), "train-nda --neighbours=4"),
        (SVDA(cost=0.01, strategy="ovo"), "train-svda --cost=0.01 --strategy=ovo"),
    ],
    ids=str,
)
def test_shuffled_rows_with_any_labels_score_as_in_the_tools(estimator, command):
    data, others = planted([6] * 40, 12), planted([1, 3, 2], 12, seed=1)
    training, (vectors, utt2spk) = write_labelled("train", data), write_labelled("other", others)
    keys = [line.split()[0] for line in Path(utt2spk).read_text().splitlines()]
    write("trials", "".join(f"other00{speaker} {key}\n" for speaker in range(3) for key in keys))
    tool(*command.split(), *training, "transform.mat")
    tool("train-plda", "--transform=transform.mat", "--between-shrinkage=0.5", *training, "plda")
    tool("score", "--transform=transform.mat", f"--utt2spk={utt2spk}", "plda", vectors, vectors, "trials", "scores")

    order = np.random.default_rng(0).permutation(240)
    x, labels = data.vectors[order], np.array([*"zyxwvutsrq", *np.arange(30) / 7], object)[data.speakers[order]]
    plda = PLDA(between_shrinkage=0.5).fit(estimator.fit_transform(x, labels), labels)
    tests = estimator.transform(others.vectors)
    enrolled = np.split(tests, others.bounds[1:-1])
    matrix = plda.score_matrix(enrolled, tests)
    np.testing.assert_allclose(matrix.ravel(), scores_in("scores"), atol=1e-3)
    np.testing.assert_allclose(plda.score_pairs(enrolled, tests[:3]), np.diag(matrix))


def test_silence_and_faults():
    data = planted([6] * 20, 5)
    lda = LDA().fit(data.vectors, data.speakers)
    z = lda.transform(np.vstack((data.vectors, np.zeros(5))))
    plda = PLDA().fit(z, [*data.speakers, 0])
    assert plda.score_pairs(z[:2], z[-2:])[1] == NO_SPEECH
    for faulty, message in ((LDA(6), "at most 5 directions"), (LDA(2.5), "whole number"), (SVDA(strategy="x"), "ovr")):
        with pytest.raises(InputError, match=message):
            faulty.fit(data.vectors, data.speakers)
    with pytest.raises(ValueError, match="do not make pairs"):
        plda.score_pairs(z[:2], z[:3])


def test_the_documented_example_leaves_the_callers_process_alone():
    example = re.search(r"```python\n(from svda.api import PLDA.*?)```", (ROOT / "docs/back-end.md").read_text(), re.S)[
        1
    ]
    script = f"""
import os, sys, numpy as np, threadpoolctl, svda.api
assert "sklearn" not in sys.modules
import sklearn, libsvm.svm
state = lambda: (dict(os.environ), [pool["num_threads"] for pool in threadpoolctl.threadpool_info()])
threadpoolctl.threadpool_limits(2)
before, speakers = state(), np.repeat(np.arange(160), 3)
x = np.random.default_rng(0).normal(size=(480, 160))
enrolled, tests = x[:3], x[3:6]
{example}
assert state() == before
"""
    run([sys.executable, "-c", script])
