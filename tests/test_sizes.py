from pathlib import Path

import numpy as np
import pytest
from support import read_ark, stacked, tool, write_ark

from svda.io.kaldi import models
from svda.io.lineage import Lineage
from svda.maths import sizes


def corpus(utterances, frames):
    random, keys = np.random.default_rng(0), [f"u{u}" for u in range(utterances)]
    feats = write_ark("ark:feats", {key: random.standard_normal((frames, 5)) for key in keys})
    return feats, write_ark("ark:vad", dict.fromkeys(keys, np.ones(frames)))


def scale_of(extractor):
    models.read_extractor(extractor, lineage := Lineage())
    return lineage.facts["posterior_scale"]


def test_the_rule_grows_into_the_papers_system():
    def rule(frames):
        ceps, dim = min(sizes.align_ceps(frames, 20, 3700), 20), sizes.ivector_dim(frames, 57_273, 10**6)
        return ceps, sizes.gaussians(frames, ceps < 20), dim, sizes.posterior_scale(frames)

    steps = np.diff([rule(int(frames)) for frames in np.geomspace(1, 1e11, 200)], axis=0)
    assert steps.min() >= 0
    assert rule(4800 * sizes.HOUR) == (20, 2048, 600, 1) and sizes.covariance(4800 * sizes.HOUR) == "full"


@pytest.mark.parametrize(("utterances", "frames"), [(1, 30), (3, 20), (40, 100), (2, 20_000)])
def test_a_tiny_corpus_trains_with_no_options(utterances, frames, caplog):
    caplog.set_level("INFO")
    speech = corpus(utterances, frames)
    tool("train-ubm", *speech, "ubm")
    tool("train-tv", "ubm", *speech, "ie", "ark:ivectors")
    assert np.isfinite(stacked("ark:ivectors")).all() and stacked("ark:ivectors").shape[1] <= utterances
    for name in ("num-gauss", "covariance", "ivector-dim", "posterior-scale"):
        assert caplog.text.count(f"chose --{name}=") == 1


def test_given_values_win_and_a_model_keeps_its_scale(caplog):
    caplog.set_level("INFO")
    speech = corpus(40, 100)
    tool("train-ubm", "--num-gauss=5", "--covariance=full", *speech, "ubm")
    tool("train-tv", "--ivector-dim=7", "--posterior-scale=0.9", "ubm", *speech, "ie", "ark:trained")
    tool("extract-ivectors", "--posterior-scale=auto", "ubm", "ie", *speech, "ark:extracted")
    assert "chose" not in caplog.text and scale_of("ie") == 0.9
    assert models.read_ubm("ubm", Lineage()).covariances.shape == (5, 15, 15)
    np.testing.assert_allclose(stacked("ark:extracted"), stacked("ark:trained"), atol=1e-4)


def test_a_ubm_without_a_record_has_kaldis_scale():
    speech = corpus(40, 100)
    tool("train-ubm", *speech, "ubm")
    tool("train-tv", "ubm", *speech, "ours")
    Path("ubm.json").unlink()
    tool("train-tv", "ubm", *speech, "kaldis")
    assert (scale_of("ours"), scale_of("kaldis")) == (0.2, 1)


def test_only_features_known_to_be_cepstra_align_by_their_first_columns(training):
    def aligning(*speech):
        tool("train-ubm", "--num-gauss=4", "--align-ceps=auto", *speech, "ubm")
        return np.flatnonzero(~models.read_ubm("ubm", Lineage()).common_columns).tolist()

    assert aligning(*training) == [*range(5), *range(20, 25), *range(40, 45)]
    assert aligning(write_ark("ark:unknown", read_ark(training[0], 2)), training[1]) == list(range(60))
