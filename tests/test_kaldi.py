"""Agreement with Kaldi's own programs, and files passed both ways."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import (
    ROOT,
    mfcc_of,
    planted,
    read_ark,
    refused,
    scores_in,
    shell,
    speech,
    stacked,
    tool,
    write,
    write_ark,
    write_audio,
    write_labelled,
)

from svda.io.kaldi import models
from svda.io.lineage import Lineage
from svda.maths.frames import FrameOptions, speech_frames

pytestmark = pytest.mark.usefixtures("kaldi")

SRE10 = "--sample-frequency=8000 --high-freq=3700 --num-ceps=20 --snip-edges=false --dither=0"


def kaldi_frames(feats, vad):
    return (
        f"add-deltas --delta-window=3 {feats} ark:- | apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |"
        f" select-voiced-frames ark:- {vad} ark:- |"
    )


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--snip-edges=true --frame-length=20",
        "--window-type=hamming --use-energy=false --cepstral-lifter=0 --remove-dc-offset=false",
        "--raw-energy=false --energy-floor=1e6 --round-to-power-of-two=false --high-freq=-200",
        "--sample-frequency=16000 --high-freq=7600 --num-mel-bins=30 --num-ceps=24",
    ],
)
def test_mfcc_and_vad(options):
    rate = 16000 if "16000" in options else 8000
    lengths = {"long": None, "odd": 4321, "short": 450} | ({} if "snip" in options else {"tiny": 90})
    for key, length in lengths.items():
        write_audio(f"{key}.wav", np.concatenate((speech(seconds=7), np.zeros(9000, np.int16)))[:length], rate)
    write("wav.scp", "".join(f"{key} {key}.wav\n" for key in lengths))
    vad = "--vad-energy-threshold=5.5 " + ("--vad-frames-context=2 --vad-proportion-threshold=0.12" if options else "")
    shell(f"compute-mfcc-feats {SRE10} {options} scp:wav.scp ark:k.ark; compute-vad {vad} ark:k.ark ark:k.vad")
    tool("compute-mfcc", "--dither=0", *options.split(), *vad.split(), "scp:wav.scp", "ark:ours.ark", "ark:ours.vad")
    np.testing.assert_allclose(stacked("ark:ours.ark", 2), stacked("ark:k.ark", 2), atol=1e-3)
    np.testing.assert_equal(read_ark("ark:ours.vad"), read_ark("ark:k.vad"))


def test_mfcc_of_real_speech(shared):
    import soundfile

    path = sorted((shared / "corpora/LibriSpeech/test-clean").rglob("*.opus"))[0]
    write_audio("real.wav", soundfile.read(path)[0])
    ours = mfcc_of("real.wav", "--dither=0")
    shell(f"compute-mfcc-feats {SRE10} scp:one.scp ark:k.ark")
    np.testing.assert_allclose(ours, stacked("ark:k.ark", 2), atol=1e-3)


def test_dither_has_kaldis_distribution():
    write_audio("zeros.wav", np.zeros(8000 * 120, np.int16))
    ours = mfcc_of("zeros.wav")
    shell(f"compute-mfcc-feats {SRE10} --dither=1 scp:one.scp ark:k.ark")
    theirs = stacked("ark:k.ark", 2)
    assert np.abs((ours.mean(0) - theirs.mean(0)) / theirs.std(0)).max() < 0.15
    np.testing.assert_allclose(ours.std(0), theirs.std(0), rtol=0.08)
    np.testing.assert_allclose(np.diff(ours, axis=0).std(0), np.diff(theirs, axis=0).std(0), rtol=0.08)


@pytest.mark.parametrize("length", [1, 5, 129, 300, 301, 777])
def test_deltas_mean_removal_and_selection(length):
    random = np.random.default_rng(length)
    mfcc, vad = random.normal(3, 5, (length, 20)).astype(np.float32), random.random(length) < 0.6
    vad[0] = True
    theirs = stacked("ark:" + kaldi_frames(write_ark("ark:f.ark", {"u": mfcc}), write_ark("ark:v.ark", {"u": vad})), 2)
    np.testing.assert_allclose(speech_frames(mfcc, np.flatnonzero(vad), FrameOptions()), theirs, atol=1e-4)


def test_ivectors_from_our_model_and_posteriors(finished, training):
    tool("align-frames", f"--config={ROOT}/conf/align.conf", finished / "ubm/final.ubm", *training, "ark:aligned")
    with open("post.txt", "w") as post:
        for key, rows in read_ark("ark:aligned", 2).items():
            frames = np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)
            print(
                key, *("[ " + " ".join(f"{c:.0f} {p:.9g}" for _, c, p in frame) + " ]" for frame in frames), file=post
            )
    frames = (
        f"add-deltas --delta-window=2 {training[0]} ark:- | select-voiced-frames ark:- {training[1]} ark:- |"
        " apply-cmvn-sliding --center=true --cmn-window=300 ark:- ark:- |"
    )  # the order after the speech detector
    shell(f"ivector-extract {finished}/extractor/final.ie 'ark:{frames}' ark:post.txt ark,t:k.ark")
    np.testing.assert_allclose(stacked(f"scp:{finished}/ivectors/train.scp"), stacked("ark:k.ark"), atol=1e-3)


def test_kaldi_aligns_alike_with_a_ubm_of_few_cepstra(training):
    tool("train-ubm", "--num-gauss=8", "--covariance=diag", "--align-ceps=4", "--cmn-frames=all", *training, "ubm")
    tool("align-frames", "--min-post=0", "--posterior-scale=1", "ubm", *training, "ark:ours")
    ubm = models.read_ubm("ubm", Lineage())
    fields = {"WEIGHTS": [ubm.weights], "MEANS_INVVARS": ubm.means / ubm.variances, "INV_VARS": 1 / ubm.variances}
    texts = {name: "\n".join(" ".join(map(str, row)) for row in rows) for name, rows in fields.items()}
    write("dubm", " ".join(["<DiagGMM>", *(f"<{name}> [ {text} ]" for name, text in texts.items()), "</DiagGMM>\n"]))
    shell(f"gmm-global-get-post --n=8 --min-post=0 dubm 'ark:{kaldi_frames(*training)}' ark,t:theirs")
    key, *frames = Path("theirs").read_text().splitlines()[0].replace("]", "").split("[")
    ours, theirs = np.zeros((2, len(frames), 8))
    for frame, gaussian, posterior in read_ark("ark:ours", 2)[key.strip()]:
        ours[int(frame), int(gaussian)] = posterior
    for row, pairs in zip(theirs, map(str.split, frames)):
        row[list(map(int, pairs[::2]))] = pairs[1::2]
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


@pytest.mark.parametrize("binary", ["true", "false"])
def test_ivectors_from_kaldis_models_and_compressed_features(training, binary):
    feats, vad = "scp:f.scp", training[1]
    frames = f"'ark:{kaldi_frames(feats, vad)}'"
    shell(
        f"set -e; copy-feats --compress=true {training[0]} ark,scp:f.ark,f.scp;"
        f"gmm-global-init-from-feats --num-gauss=8 --num-iters=3 --num-threads=1 --binary={binary} {frames} final.dubm;"
        f"gmm-global-to-fgmm --binary={binary} final.dubm final.ubm;"
        f"gmm-global-get-post --n=5 --min-post=0 final.dubm {frames} ark:post;"
        "ivector-extractor-init --use-weights=false --ivector-dim=10 final.ubm 0.ie;"
        f"ivector-extractor-acc-stats 0.ie {frames} ark:post acc;"
        f"ivector-extractor-est --num-threads=1 --binary={binary} 0.ie acc final.ie;"
        f"ivector-extract final.ie {frames} ark:post ark,t:k.ark"
    )
    for ubm in ("final.ubm", "final.dubm"):
        tool("extract-ivectors", "--num-gselect=5", "--min-post=0", ubm, "final.ie", feats, vad, "ark:ours.ark")
        np.testing.assert_allclose(stacked("ark:ours.ark"), stacked("ark:k.ark"), atol=3e-3)


@pytest.mark.parametrize("binary", [True, False])
def test_kaldi_reads_our_ubm_and_extractor(finished, binary):
    ubm = models.read_ubm(f"{finished}/ubm/final.ubm", Lineage())
    extractor = models.read_extractor(f"{finished}/extractor/final.ie", Lineage())
    models.write_ubm("ours.ubm", ubm, Lineage(), binary)
    models.write_extractor("ours.ie", extractor, Lineage(), binary)
    shell(
        "ivector-extractor-init --use-weights=false --ivector-dim=4 ours.ubm 0.ie && ivector-extractor-copy ours.ie k.ie"
    )
    started = models.read_extractor("0.ie", Lineage())
    np.testing.assert_allclose(started.means, ubm.means, atol=1e-3)
    np.testing.assert_allclose(np.linalg.inv(started.precisions), ubm.covariances, atol=1e-3)
    np.testing.assert_array_equal(models.read_extractor("k.ie", Lineage()).loadings, extractor.loadings)


def test_an_extractor_that_models_weights_is_refused(finished):
    shell(f"ivector-extractor-init --ivector-dim=4 {finished}/ubm/final.ubm 0.ie")
    with refused("--use-weights"):
        models.read_extractor("0.ie", Lineage())


@pytest.fixture
def back_end():
    sets = {
        "train": planted([3, 5, 8, 2] * 10, 12),
        "enroll": planted([1, 2, 5], 12, 1),
        "test": planted([2, 2], 12, 2),
    }
    for name, vectors in sets.items():
        write_labelled(name, vectors)
        keys = list(read_ark(f"ark:{name}.ark"))
        speakers = sorted({key[:-4] for key in keys})
        write(f"{name}.spk2utt", "".join(f"{s} {' '.join(k for k in keys if k[:-4] == s)}\n" for s in speakers))
    write("trials", "".join(f"enroll00{m} {test}\n" for m in range(3) for test in keys))


def kaldi_scores(options=""):
    def projected(name):
        return f"ark:ivector-transform transform.mat ark:{name}.ark ark:- | ivector-normalize-length ark:- ark:- |"

    shell(
        f"set -e; ivector-mean ark:enroll.spk2utt '{projected('enroll')}' ark,t:means.ark ark,t:num_utts.ark;"
        f"ivector-plda-scoring {options} --num-utts=ark:num_utts.ark plda "
        f"'ark:ivector-normalize-length ark:means.ark ark:- |' '{projected('test')}' trials k.scores"
    )
    return scores_in("k.scores")


def our_scores(*options):
    tool(
        "score",
        *options,
        "--transform=transform.mat",
        "--utt2spk=enroll.utt2spk",
        "plda",
        "ark:enroll.ark",
        "ark:test.ark",
        "trials",
        "scores",
    )
    return scores_in("scores")


@pytest.mark.parametrize("binary", ["true", "false"])
@pytest.mark.parametrize("option", ["--normalize-length=true", "--normalize-length=false"])
def test_scores_with_our_back_end(back_end, binary, option):
    tool("train-svda", f"--binary={binary}", "ark:train.ark", "train.utt2spk", "transform.mat")
    tool("train-plda", f"--binary={binary}", "--transform=transform.mat", "ark:train.ark", "train.utt2spk", "plda")
    np.testing.assert_allclose(our_scores(option), kaldi_scores(option), atol=1e-4)


@pytest.mark.parametrize("binary", ["true", "false"])
def test_scores_and_training_match_kaldis_back_end(back_end, binary):
    shell(
        f"set -e; ivector-compute-lda --dim=8 --binary={binary} ark:train.ark ark:train.utt2spk transform.mat;"
        f"ivector-compute-plda --binary={binary} ark:train.spk2utt "
        "'ark:ivector-transform transform.mat ark:train.ark ark:- | ivector-normalize-length ark:- ark:- |' plda"
    )
    theirs = kaldi_scores()
    np.testing.assert_allclose(our_scores(), theirs, atol=1e-4)

    shell("ivector-transform transform.mat ark:test.ark ark,t:projected.ark")
    tool("score", "--num-utts=ark:num_utts.ark", "plda", "ark:means.ark", "ark:projected.ark", "trials", "scores")
    np.testing.assert_allclose(scores_in("scores"), theirs, atol=1e-4)

    tool("train-lda", "--dim=8", "ark:train.ark", "ark:train.utt2spk", "transform.mat")
    tool("train-plda", "--transform=transform.mat", "ark:train.ark", "train.utt2spk", "plda")
    np.testing.assert_allclose(our_scores(), theirs, atol=1e-3)


def test_kaldis_mean_is_subtracted_first(back_end):
    tool("train-lda", "ark:train.ark", "train.utt2spk", "transform.mat")
    tool("train-plda", "--transform=transform.mat", "ark:train.ark", "train.utt2spk", "plda")
    shell("ivector-mean ark:enroll.ark mean.vec")
    ours = our_scores("--mean=mean.vec")
    for name in ("enroll", "test"):
        shell(f"ivector-subtract-global-mean mean.vec ark:{name}.ark ark:centred && mv centred {name}.ark")
    np.testing.assert_allclose(ours, kaldi_scores(), atol=1e-3)


def documented_scores(recipe):
    """Run the command that docs/kaldi.md gives for a recipe's back end."""
    words = (
        re.search(rf"# {recipe}\n((?:.*\\\n)*.*)", (ROOT / "docs/kaldi.md").read_text())[1].replace("\\", "").split()
    )
    tool(*words[1:])
    return scores_in("scores")


@pytest.fixture
def extracted(back_end):
    """Lay the vectors out as Kaldi's extract_ivectors.sh does."""
    for name in ("train", "enroll", "test"):
        shell(f"""mkdir {name} && cp {name}.utt2spk {name}/utt2spk
        copy-vector ark:{name}.ark ark,scp:{name}/ivector.ark,{name}/ivector.scp""")


def test_the_back_end_of_sre10_v1(extracted):
    unit, centred = "ivector-normalize-length", "ivector-subtract-global-mean mean.vec"
    shell(f"""set -e
    {unit} ark:train.ark ark:- | ivector-mean ark:- mean.vec
    ivector-compute-plda ark:train.spk2utt 'ark:{unit} ark:train.ark ark:- |' plda
    {unit} ark:enroll.ark ark:- | ivector-mean ark:enroll.spk2utt ark:- ark:- ark,t:num_utts.ark | {unit} ark:- ark:spk.ark
    ivector-plda-scoring --normalize-length=true --num-utts=ark:num_utts.ark plda 'ark:{centred} ark:spk.ark ark:- | {unit} ark:- ark:- |' \
      'ark:{unit} ark:test.ark ark:- | {centred} ark:- ark:- | {unit} ark:- ark:- |' trials kaldis""")
    np.testing.assert_allclose(documented_scores("sre10/v1"), scores_in("kaldis"), atol=1e-3)
    ready = "--normalize-first", "--mean=mean.vec", "--num-utts=num_utts.ark", "plda", "ark:spk.ark", "ark:test.ark"
    tool("score", *ready, "trials", "scores")
    np.testing.assert_allclose(scores_in("scores"), scores_in("kaldis"), atol=1e-3)


def test_the_back_end_of_voxceleb_v1(extracted):
    write("trials", "".join(f"test000-000 {key}\n" for key in read_ark("ark:test.ark")))
    ready = "'ark:ivector-subtract-global-mean mean.vec ark:{}.ark ark:- | transform-vec transform.mat ark:- ark:- | ivector-normalize-length ark:- ark:- |'"
    shell(f"""set -e
    ivector-mean ark:train.ark mean.vec
    ivector-compute-lda --total-covariance-factor=0.0 --dim=8 'ark:ivector-subtract-global-mean ark:train.ark ark:- |' ark:train.utt2spk transform.mat
    ivector-compute-plda ark:train.spk2utt {ready.format("train")} plda
    ivector-plda-scoring --normalize-length=true plda {ready.format("test")} {ready.format("test")} trials kaldis""")
    np.testing.assert_allclose(documented_scores("voxceleb/v1"), scores_in("kaldis"), atol=1e-3)


@pytest.mark.parametrize("method", [1, 2, 3, 5])
def test_compressed_matrices(method):
    write_ark(
        "ark:in.ark",
        {"big": np.random.default_rng(0).normal(0, 9, (40, 6)), "empty": np.empty((0, 0)), "small": np.ones((2, 6))},
    )
    shell(
        f"copy-feats --compress=true --compression-method={method} ark:in.ark ark,scp:c.ark,c.scp && copy-feats scp:c.scp ark:k.ark"
    )
    ours, theirs = read_ark("ark:c.ark", 2), read_ark("ark:k.ark", 2)
    assert list(ours) == list(theirs)
    for key in ours:
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-4)


def test_kaldi_reads_our_compressed_features():
    mfcc_of(write_audio("a.wav", speech()), "--compress=true")
    shell("copy-feats ark:one.ark ark:k.ark")
    np.testing.assert_allclose(stacked("ark:one.ark", 2), stacked("ark:k.ark", 2), atol=1e-4)


def test_eer_of_labelled_scores(capsys):
    random = np.random.default_rng(0)
    labels = random.random(20_000) < 0.5
    write(
        "labelled", "".join(f"{random.normal(2 * same):.5f} {'target' if same else 'nontarget'}\n" for same in labels)
    )
    tool("compute-eer", "labelled")
    import shutil

    program = Path(shutil.which("ivector-extract")).with_name("compute-eer")
    assert float(capsys.readouterr().out) == pytest.approx(float(shell(f"{program} labelled")), abs=0.021)


@pytest.mark.parametrize("options", ["", "--within-covar-scale=0.75 --between-covar-scale=0.25 --mean-diff-scale=0.5"])
def test_plda_adaptation(back_end, options):
    other, _ = write_labelled("other", planted([9] * 5, 12, 3, spread=3))
    tool("train-lda", "ark:train.ark", "train.utt2spk", "transform.mat")
    tool("train-plda", "--transform=transform.mat", "ark:train.ark", "train.utt2spk", "plda")
    before = our_scores()
    tool("adapt-plda", *options.split(), "--transform=transform.mat", "plda", other, "ours")
    shell(
        f"ivector-adapt-plda {options} plda 'ark:ivector-transform transform.mat {other} ark:- | ivector-normalize-length ark:- ark:- |' plda"
    )
    theirs = kaldi_scores()
    Path("ours").replace("plda"), Path("ours.json").replace("plda.json")
    np.testing.assert_allclose(our_scores(), theirs, atol=1e-3)
    assert np.abs(theirs - before).max() > 0.5
