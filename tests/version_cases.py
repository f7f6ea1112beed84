"""What test_versions.py runs. No tool makes another's input, so a change in one never moves the next one's numbers."""

from pathlib import Path

import numpy as np
from support import planted, write, write_ark, write_audio, write_labelled, write_network
from test_corpora import mock_ldc

from svda.experiment import resolve, settings
from svda.io.kaldi import models
from svda.io.lineage import Lineage
from svda.maths.gmm import Gmm
from svda.maths.ivector import Extractor
from svda.maths.plda import Plda

FRAMES = "--delta-order=1 --delta-window=3 --cmn-window=100 ark:feats ark:vad"
MANY = "--delta-order=1 --schedule=growing ark:many.feats ark:many.vad"  # enough for iterations on a share of the data
LABELLED = "--utt2session=utt2session ark:v.ark v.utt2spk"
SIDES = "--utt2spk=v.utt2spk ark:v.ark ark:v.ark"
PLAIN = "--dim=4 --shrinkage=0 --one-recording-weight=1"
AUTO = "--dim-share=auto --shrinkage=auto --one-recording-weight=auto"

CASES = f"""
prepare-synthetic --train-speakers=2 --eval-speakers=4 --recordings=2 --seconds=0.5 out
prepare-folders --held-out=0.4 LibriSpeech/test-clean out
prepare-librispeech --corpus-dir=LibriSpeech --detector=speech --test-speech=0.3 --enroll-speech=2 out
prepare-voxceleb1 LibriSpeech/test-clean out
prepare-sre10 --condition=5 ldc out
check-data --min-sessions=2 data out
hold-out-speakers --held-out=0.33 data out
fetch-network net.onnx out.onnx
compute-mfcc --detector=energy --dither=1 scp:wav.scp ark:out.ark ark:vad.ark
compute-mfcc --detector=speech --dither=0.1 --trim-zeros=true scp:wav.scp ark:out.ark ark:vad.ark
compute-mfcc --detector=speech --speech-network=true --mel-bank=librosa scp:wav.scp ark:out.ark ark:vad.ark
compute-mfcc --detector=speech --frame-length=40 --frame-shift=20 scp:wav.scp ark:out.ark ark:vad.ark
compute-vad --detector=energy ark:cepstra ark:out.ark
compute-vad --detector=speech ark:cepstra ark:out.ark
extract-embeddings --detector=speech net.onnx scp:wav.scp ark:out.ark ark:seconds.ark
extract-embeddings --family=wespeaker --max-speech=0.5 net.onnx scp:wav.scp ark:out.ark
embed-audio --embedder=network embedder scp:wav.scp ark:out.ark ark:seconds.ark
train-ubm --num-gauss=4 --covariance=full --schedule=plain --cmn-frames=all {FRAMES} out.ubm
train-ubm --num-gauss=auto --covariance=auto --subsample=1 --max-frames-per-gauss=20000 --cmn-frames=speech {MANY} out.ubm
train-ubm --num-gauss=4 --covariance=full --align-ceps=2 --cmn-frames=all {FRAMES} out.ubm
align-frames --num-gselect=3 --min-post=0.025 --posterior-scale=1 ubm {FRAMES} ark:out.post
train-tv --ivector-dim=3 --num-iters=3 --schedule=plain --posterior-scale=1 ubm {FRAMES} out.ie
train-tv --ivector-dim=auto --num-iters=3 --posterior-scale=0.6 ubm {MANY} out.ie ark:out.ivectors
extract-ivectors --num-gselect=3 --posterior-scale=1 ubm extractor {FRAMES} ark:out.ark
extract-ivectors --num-gselect=3 --posterior-scale=0.2 --max-speech=0.5 ubm extractor {FRAMES} ark:out.ark
train-centring {LABELLED} out.mat
train-lda {PLAIN} {LABELLED} out.mat
train-nda --neighbours=3 {PLAIN} {LABELLED} out.mat
train-svda --strategy=weighted-ovo --cost=1 {PLAIN} {LABELLED} out.mat
train-svda --ratio-power=auto --sample-above=20 {AUTO} {LABELLED} out.mat
train-projection --system=none {LABELLED} out.mat
train-projection --system=cosine {LABELLED} out.mat
train-projection --system=lda {AUTO} {LABELLED} out.mat
train-projection --system=nda --neighbours=3 {AUTO} {LABELLED} out.mat
train-projection --system=svda-weighted-ovo --cost=10 {AUTO} {LABELLED} out.mat
train-projection --system=svda-ovo --cost=1 {PLAIN} {LABELLED} out.mat
train-projection --system=svda-ovr --cost=1 {PLAIN} {LABELLED} out.mat
train-projection --system=svda-whitened-ovr --cost=1 {PLAIN} {LABELLED} out.mat
train-plda --within-shrinkage=0 --between-shrinkage=0 --one-recording-weight=1 {LABELLED} out.plda
train-plda --within-shrinkage=auto --between-shrinkage=auto --one-recording-weight=auto --transform=transform {LABELLED} out.plda
train-plda --model-sessions=true {LABELLED} out.plda
train-plda --choose-score-norm=true {LABELLED} out.plda
adapt-plda --adaptation=auto --transform=transform plda ark:v.ark out.plda
adapt-plda --within-covar-scale=0.3 --between-covar-scale=0.7 --transform=transform plda ark:v.ark out.plda
score --scoring=plda --score-norm=none --transform=transform plda {SIDES} data/test/trials out
score --scoring=cosine --score-norm=as-norm --cohort=ark:v.ark --cohort-top=20 plda {SIDES} data/test/trials out
score --score-norm=auto --train=ark:v.ark --train-utt2spk=v.utt2spk --contrasts=others --transform=transform plda {SIDES} data/test/trials out
sweep-projections --systems=lda,svda-ovo --dims=3 --costs=0.1 {LABELLED} {SIDES} data/test out
train-calibration --prior=0.5 data/test/trials lda/scores/trials.full out
train-calibration --prior=0.1 --equal-weights=true data/test/trials lda/scores/trials.full none/scores/trials.full out
list-seconds . out
train-calibration --seconds=utt2dur data/test/trials lda/scores/trials.full out
apply-calibration calibration lda/scores/trials.full none/scores/trials.full out
make-report --systems=lda,none --replicates=50 --p-target=0.01 .
""".strip().splitlines()


def make_inputs():
    for make in (make_audio, make_frames, make_vectors):
        make(np.random.default_rng(0))
    mock_ldc("ldc", new_layout=True)
    write_network("net.onnx")
    write("embedder/network.onnx", Path("net.onnx").read_bytes())
    settings.save(resolve.from_command_line(["--exp=.", "--projection=lda,none"]))


def syllables(random, rate):
    """Two seconds of vowels with a gliding pitch, over faint noise and after digital silence."""
    time = np.arange(2 * rate) / rate
    pitch = random.uniform(100, 180) * (1 + 0.15 * np.sin(4 * time))
    formants = [550 + 200 * np.sin(13 * time), 1500 + 500 * np.cos(9 * time), 2600]
    voice = sum(
        np.sin(2 * np.pi * k * np.cumsum(pitch) / rate) / k / (1 + ((k * pitch - formant) / 80) ** 2)
        for k in range(1, 20)
        for formant in formants
    )
    loudness = np.sin(11 * time) ** 2 * (abs(time - 1) < 0.7)
    return np.r_[np.zeros(rate * 6 // 10), voice * loudness + random.normal(0, 0.001, len(time))] / 2


def make_audio(random):
    for s in range(8):
        folder = "LibriSpeech/test-clean" if s < 6 else "LibriSpeech/dev-clean"
        for chapter in (1, 2):
            write_audio(f"{folder}/{s}/{chapter}/{s}-{chapter}-0.flac", syllables(random, 8000))
    write("LibriSpeech/test-clean/veri_test.txt", "1 0/1/0-1-0.wav 0/2/0-2-0.wav\n0 0/1/0-1-0.wav 1/2/1-2-0.wav\n")
    write_audio("wide.wav", syllables(random, 16000), 16000)
    write("wav.scp", "wide wide.wav\n")


def make_frames(random):
    centres = 3 * random.standard_normal((4, 3))
    for name, count, length in (("", 30, 200), ("many.", 2000, 30)):
        voices = centres + random.normal(0, 1.5, (count, 4, 3))
        feats = voices[:, random.integers(4, size=length)] + random.standard_normal((count, length, 3))
        write_ark(f"ark:{name}feats", {f"u{u:04d}": frames for u, frames in enumerate(feats)})
        write_ark(f"ark:{name}vad", {f"u{u:04d}": random.random(length) < 0.8 for u in range(count)})
    level = np.sin(np.arange(400)[:, None] / 9) ** 2 * (np.arange(400)[:, None] % 200 < 120)
    cepstra = random.normal(0, 1, (400, 20)) + 15 * level * np.repeat(random.standard_normal((40, 20)), 10, axis=0)
    write_ark("ark:cepstra", {"u": np.c_[10 + 9 * level + cepstra[:, :1] / 50, cepstra[:, 1:]]})
    weights, means = np.array([0.1, 0.2, 0.3, 0.4]), np.column_stack((centres - centres.mean(axis=0), np.zeros((4, 3))))
    covariances = np.tile(2 * np.eye(6) + 0.2, (4, 1, 1))
    models.write_ubm("ubm", Gmm(weights, means, covariances), Lineage())
    loadings = np.dstack((means / 10, random.normal(0, 0.3, (4, 6, 2)))).astype(np.float32)
    models.write_extractor("extractor", Extractor(weights, loadings, np.linalg.inv(covariances), 10.0), Lineage())


def make_vectors(random):
    sizes = [2, 6, 7, 8] * 15
    write_labelled("v", data := planted(sizes, 8))
    keys = [f"v{s:03d}-{u:03d}" for s, size in enumerate(sizes) for u in range(size)]
    sessions = {key: f"{key[:4]}-{int(key[5:]) // 2}" for key in keys}
    write("utt2session", "".join(f"{key} {session}\n" for key, session in sessions.items()))
    directions = random.normal(0, 0.4, (4, 8))
    models.write_transform("transform", np.c_[directions, -2 * directions.sum(axis=1)], Lineage())
    models.write_plda("plda", Plda(np.full(4, 0.1), 2 * np.eye(4) + 0.1, np.array([3, 2, 1, 0.5])), Lineage())
    models.write_calibration("calibration", np.array([0.7, 0.2, -1]))

    # The same folders serve as a corpus's data and, with the scores, as a finished experiment.
    tests, enrolments = keys[1:120:2], keys[:120:2]
    for name, own in {"train": keys[138:], "backend": keys[138:], "enroll": enrolments, "test": tests}.items():
        table = {key: vector for key, vector in zip(keys, data.vectors) if key in own}
        write(f"data/{name}/utt2spk", "".join(f"{key} {key[:4]}\n" for key in own))
        write(f"data/{name}/utt2session", "".join(f"{key} {sessions[key]}\n" for key in own))
        write(f"data/{name}/spk2gender", "".join({f"{key[:4]} {'mf'[int(key[3]) % 2]}\n": 0 for key in own}))
        write(f"data/{name}/utt2dur", "".join(f"{key} {2 + place % 9}\n" for place, key in enumerate(own)))
        write_ark(f"ark,scp:data/{name}/embeddings.ark,data/{name}/embeddings.scp", table)
        write(f"ivectors/{name}.scp", Path(f"data/{name}/embeddings.scp").read_bytes())
    write(
        "utt2dur",
        "".join(f"{key} {2 + place % 9}\n" for place, key in enumerate([*keys, *(f"v{s:03d}" for s in range(20))])),
    )
    write("data/backend/utt2spk.all", "".join(f"{key} {key[:4]}\n" for key in keys[138:]))
    write("data/corpus", "planted\n")
    trials = [(f"v{s:03d}", key, int(key[1:4]) == s) for s in range(20) for key in tests]
    write("data/test/trials", "".join(f"{a} {b} {'target' if same else 'nontarget'}\n" for a, b, same in trials))
    for system, gap in (("lda", 3), ("none", 2)):
        scores = (f"{a} {b} {random.normal(gap * same):.4f}\n" for a, b, same in trials)
        write(f"{system}/scores/trials.full", "".join(scores))
