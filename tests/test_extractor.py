import json
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal
from support import ROOT, TINY, read_ark, refused, stacked, tool, write, write_ark

from svda.io import files
from svda.io.kaldi import models
from svda.io.lineage import Lineage, read_notes
from svda.kernels import blas, cores, packed, products
from svda.maths import tv
from svda.maths.gmm import Gmm
from svda.maths.ivector import ivectors, statistics
from svda.maths.moments import moments

C, F, R = 4, 3, 3
PRUNING = f"--config={ROOT}/conf/align.conf"
RECIPES_UBM = f"--config={ROOT}/conf/ubm.conf"
RAW = ("--delta-order=0", "--cmn-window=0")


def planted_utterances(count, length):
    """Return a UBM, the planted loadings, and utterances with their true alignments."""
    random = np.random.default_rng(0)
    means, loadings = 3 * random.standard_normal((C, F)), random.standard_normal((C, F, R))
    utterances = []
    for _ in range(count):
        chosen = random.integers(C, size=length)
        frames = (means + loadings @ random.standard_normal(R))[chosen] + 0.5 * random.standard_normal((length, F))
        posteriors = np.column_stack((np.arange(length), chosen, np.ones(length)))
        utterances.append((frames.astype(np.float32), posteriors.astype(np.float32)))
    return Gmm(np.full(C, 1 / C), means + 0.2, np.full((C, F), 3.0)), loadings, utterances


def train(ubm, utterances, iterations, dim=R + 1):
    """Return each iteration's model with its log-likelihood."""
    options = tv.TvOptions()
    frames = cores.total(moments(*utterance, ubm.means, full=True) for utterance in utterances)
    extractor, history = tv.initial_extractor(ubm, frames.counts, dim, options), []
    for _ in range(iterations):
        stats = tv.empty_stats(extractor)
        tv.e_step(extractor, [statistics(*utterance, C) for utterance in utterances], stats)
        history.append((extractor, tv.log_likelihood(extractor, stats, frames, ubm.means)))
        extractor = tv.m_step(extractor, stats, frames, ubm.means, options)
    return history


def test_ivectors_and_the_likelihood_follow_their_definitions():
    ubm, _, utterances = planted_utterances(40, 9)
    extractor, log_likelihood = train(ubm, utterances, 3)[-1]
    vectors = ivectors(extractor, [statistics(*utterance, C) for utterance in utterances])
    total = 0
    for (frames, posteriors), found in zip(utterances, vectors):
        # An utterance's frames, stacked, are one Gaussian vector; the i-vector is a regression on it.
        chosen = posteriors[:, 1].astype(int)
        stack, centred = (
            extractor.loadings[chosen].reshape(-1, R + 1).astype(float),
            (frames - extractor.means[chosen]).ravel(),
        )
        covariance = stack @ stack.T
        for t, c in enumerate(chosen):
            covariance[t * F : t * F + F, t * F : t * F + F] += np.linalg.inv(extractor.precisions[c])
        np.testing.assert_allclose(found, stack.T @ np.linalg.solve(covariance, centred), atol=1e-4)
        total += multivariate_normal(cov=covariance).logpdf(centred)
    assert log_likelihood == pytest.approx(total / 360, abs=1e-4)


def test_planted_loadings_are_recovered_and_the_likelihood_never_falls():
    ubm, loadings, utterances = planted_utterances(600, 60)
    history = train(ubm, utterances, 15)
    assert np.diff([value for _, value in history]).min() > -1e-4
    extractor = history[-1][0]
    found, truth = extractor.loadings[:, :, 1:].reshape(-1, R), loadings.reshape(-1, R)
    assert subspace_angles(found, truth).max() < 0.05
    assert np.linalg.norm(found @ found.T - truth @ truth.T) < 0.15 * np.linalg.norm(truth @ truth.T)
    np.testing.assert_allclose(np.linalg.inv(extractor.precisions), np.tile(0.25 * np.eye(F), (C, 1, 1)), atol=0.02)


def test_the_likelihood_never_falls_on_speech(finished):
    assert np.diff(read_notes(f"{finished}/extractor/final.ie")["log_likelihoods"]).min() > 0


def test_order_and_threads_do_not_change_the_result(finished, training):
    lines = Path(training[0][4:]).read_text().splitlines(keepends=True)
    feats = f"scp:{write('backwards.scp', ''.join(reversed(lines)))}"
    tool("train-ubm", "--nj=1", RECIPES_UBM, *TINY["ubm"].split(), feats, training[1], "u")
    tool("train-tv", "--nj=1", "--ivector-dim=21", "--num-iters=3", PRUNING, "u", feats, training[1], "ie")
    tool("extract-ivectors", "--nj=1", PRUNING, "u", "ie", feats, training[1], "ark:ivectors")
    ours, theirs = stacked("ark:ivectors"), stacked(f"scp:{finished}/ivectors/train.scp")
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=0.02)  # rounding may turn the basis


def test_a_cut_keeps_the_first_frames_of_speech(finished, training):
    extract = ("extract-ivectors", finished / "ubm/final.ubm", finished / "extractor/final.ie", training[0])
    first = {key: vad * (np.cumsum(vad) <= 50) for key, vad in read_ark(training[1]).items()}
    write_ark("ark:first.vad", first)
    tool(*extract, training[1], "ark:expected", "--max-speech=0.5", PRUNING)
    tool("align-frames", PRUNING, finished / "ubm/final.ubm", *training, "ark:post")
    stored = "--alignments=ark:post"
    tool(*extract, training[1], "ark:cut", "--max-speech=0.5", stored)
    np.testing.assert_allclose(stacked("ark:cut"), stacked("ark:expected"), atol=1e-3)
    tool(*extract, training[1], "ark:whole", "--max-speech=60", stored)
    np.testing.assert_allclose(stacked("ark:whole"), stacked(f"scp:{finished}/ivectors/train.scp"), atol=1e-4)
    with refused("does not fit the features, VAD and UBM"):
        tool(*extract, "ark:first.vad", "ark:out", stored)


def test_things_that_do_not_belong_together_are_refused(finished, training):
    ubm, extractor = finished / "ubm/final.ubm", finished / "extractor/final.ie"
    tool("train-ubm", RECIPES_UBM, "--num-gauss=16", "--num-iters-init=1", *training, "same-size.ubm")
    with refused("come from different UBMs"):
        tool("extract-ivectors", "same-size.ubm", extractor, *training, "ark:out")
    with refused("--cmn-window is 300 for one and 100 for the other"):
        tool("extract-ivectors", "--cmn-window=100", ubm, extractor, *training, "ark:out")
    tool("compute-mfcc", "--high-freq=3400", f"scp:{finished}/data/test/wav.scp", "ark:f", "ark:v")
    with refused("--high-freq is 3400 for one and 3700 for the other"):
        tool("extract-ivectors", ubm, extractor, "ark:f", "ark:v", "ark:out")
    with refused("13 columns make 39"):
        tool(
            "extract-ivectors",
            ubm,
            extractor,
            write_ark("ark:f", {"u": np.ones((9, 13))}),
            write_ark("ark:v", {"u": np.ones(9)}),
            "ark:out",
        )
    with refused("is a vector, not a matrix"):
        tool("train-ubm", training[1], training[1], "out")
    assert not Path("out").exists()


def test_the_models_own_frame_settings_are_used(training):
    tool("train-ubm", "--num-gauss=4", "--delta-order=1", *training, "u")
    tool("train-tv", "--ivector-dim=5", "--num-iters=1", "u", *training, "ie")
    tool("extract-ivectors", "u", "ie", *training, "ark:ivectors")
    assert stacked("ark:ivectors").shape == (120, 5)


@pytest.mark.parametrize("size", [1, 128, 129, 301])
def test_inversion_by_blocks(size):
    rows = np.random.default_rng(size).standard_normal((size, 2 * size))
    exact = rows @ rows.T / size + np.eye(size)
    matrix = exact.astype(np.float32)
    blas.factor(matrix)
    blas.invert(matrix)
    np.testing.assert_allclose(np.triu(matrix), np.triu(np.linalg.inv(exact)), atol=1e-5)


@pytest.mark.parametrize("density", [0, 0.3, 1])
@pytest.mark.parametrize(("rows", "inner", "columns"), [(1, 1, 1), (1, 70, 2049), (37, 1, 2200), (130, 129, 4300)])
def test_products_equal_numpys(rows, inner, columns, density):
    random = np.random.default_rng(rows)
    left = random.standard_normal((rows, inner), np.float32) * (random.random((rows, inner)) < density)
    right, start = (random.standard_normal((n, columns), np.float32) for n in (inner, rows))
    for stored in (left, left.T.copy().T):
        out = start.copy()
        products.add_product(out, stored, right)
        np.testing.assert_allclose(out, start + left @ right, atol=1e-4)


def test_kernels_refuse_other_types_and_shapes():
    single, double = np.ones((3, 3), np.float32), np.ones((3, 3))
    for call in (products.multiply, products.multiply_each, lambda a, b: packed.solve(a, b, 1.0)):
        with pytest.raises(TypeError, match="float32"):
            call(single, double)
    with pytest.raises(TypeError, match="contiguous"):
        blas.factor(single.T)
    with pytest.raises(ValueError, match="do not fit"):
        packed.solve(single, single, 1.0)
    with pytest.raises(ValueError, match="does not give"):
        products.multiply(single, single[:2])


def test_the_schedule_ends_on_everything_and_spares_small_corpora():
    assert tv.utterance_strides(60_000, 600, tv.TvOptions()) == [16, 16, 8, 4, 1]
    assert tv.utterance_strides(7000, 600, tv.TvOptions()) == [3, 3, 3, 3, 1]
    assert tv.utterance_strides(1999, 50, tv.TvOptions()) == [1] * 5
    assert tv.utterance_strides(60_000, 600, tv.TvOptions(schedule="plain")) == [1] * 5


def test_growing_shares_reach_the_model_of_plain_em(caplog):
    caplog.set_level("INFO")
    ubm, _, utterances = planted_utterances(4000, 60)
    feats = write_ark("ark:f", {f"u{u}": frames for u, (frames, _) in enumerate(utterances)})
    vad = write_ark("ark:v", {f"u{u}": np.ones(60) for u in range(4000)})
    with files.transaction():
        models.write_ubm("ubm", ubm, Lineage())
    for name in ("plain", "growing"):
        tool("train-tv", f"--schedule={name}", "--ivector-dim=4", "--num-iters=12", *RAW, "ubm", feats, vad, name)
    assert caplog.text.count("on 1/4 of the data") == 11
    plain, growing = (models.read_extractor(name, Lineage()).loadings[:, :, 1:] for name in ("plain", "growing"))
    assert subspace_angles(plain.reshape(-1, R), growing.reshape(-1, R)).max() < 0.15


def test_training_writes_the_ivectors_that_extraction_would(finished, training):
    decisions = read_ark(training[1])
    decisions[min(decisions)] = 0 * decisions[min(decisions)]
    speech, ubm = (training[0], write_ark("ark:v", decisions)), finished / "ubm/final.ubm"
    tool("train-tv", "--ivector-dim=9", ubm, *speech, "ie", "ark:trained")
    tool("extract-ivectors", ubm, "ie", *speech, "ark:extracted")
    assert list(read_ark("ark:trained")) == list(decisions) and not stacked("ark:trained")[0].any()
    np.testing.assert_allclose(stacked("ark:trained"), stacked("ark:extracted"), atol=1e-4)
    records = [json.loads(Path(f"{name}.json").read_text())["facts"] for name in ("trained", "extracted")]
    assert records[0] == records[1]
