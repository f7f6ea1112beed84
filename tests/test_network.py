"""Pretrained networks: their features, their files, and the recipe around them."""

import json
import re
import shutil
import sys
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import onnx
import onnxruntime
import pytest
import soundfile
import soxr
from onnx import TensorProto, helper, numpy_helper
from support import (
    ROOT,
    TINY,
    read_ark,
    recipe,
    refused,
    results,
    scores_in,
    speech,
    stacked,
    stages_run,
    tool,
    write,
    write_audio,
    write_conf,
    write_network,
)

from svda.api import Model
from svda.embedders import network
from svda.embedders.network import NetworkEmbedder
from svda.io.audio.sound import open_sound
from svda.io.audio.utterances import WHOLE


def wideband(samples):
    wide = soxr.resample(samples.astype(np.float32), 8000, 16000)
    return (wide + 0.02 * np.abs(wide) * np.random.default_rng(0).standard_normal(len(wide))).astype(np.int16)


def embedded(model, path, *options):
    tool("extract-embeddings", *options, model, f"scp:{write('wav.scp', f'u {path}')}", "ark:out", "ark:seconds")
    return read_ark("ark:out")["u"]


def independent(model, samples, window="povey", scale=1 / 32768, snip=True, high=0):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.frame_opts.snip_edges = 0, window, snip
    options.mel_opts.num_bins, options.mel_opts.high_freq = 80, high
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16000, samples * scale)
    bank.input_finished()
    frames = np.array([bank.get_frame(t) for t in range(bank.num_frames_ready)])
    return onnxruntime.InferenceSession(model).run(None, {"feats": (frames - frames.mean(axis=0))[None]})[0][0]


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize(
    ("metadata", "family", "settings"),
    [
        ({"framework": "3d-speaker"}, "auto", {}),
        ({}, "3d-speaker", {}),
        ({"framework": "wespeaker"}, "3d-speaker", {"window": "hamming", "scale": 1.0}),
        (
            {"framework": "3d-speaker", "normalize_samples": "0"},
            "sherpa-onnx",
            {"scale": 1.0, "snip": False, "high": -400},
        ),
    ],
)
def test_each_familys_features(metadata, family, settings):
    samples, model = wideband(speech()) // 20, write_network("net.onnx", **metadata)  # quiet, so that the floor shows
    ours = embedded(model, write_audio("a.wav", samples, 16000), f"--family={family}", "--all-frames")
    np.testing.assert_allclose(ours, independent(model, samples, **settings), atol=2e-3)


def test_speechbrains_features():
    """The values are those of SpeechBrain 1.1.2: Fbank(n_mels=80), and then InputNormalization by the sentence."""
    expected = [
        [46.02, 57.65, 7.3, -4.59, 2.73],
        [-8.03, -10.52, 55.42, -20.3, -13.35],
        [-8.03, -12.59, -19.5, 52.34, -11.36],
        [4.48, 1.35, 1.97, 7.97, 45.14],
    ]
    times = np.arange(8000) / 16000
    chirp = np.round(9000 * np.sin(2 * np.pi * (200 * times + 7000 * times**2))).astype(np.int16)
    model = with_shares(write_network("net.onnx", framework=""))
    embedder = NetworkEmbedder.build({"network": model}, {"family": "speechbrain", "all_frames": "true"})
    with write_audio("a.wav", chirp, 16000).open("rb") as stream, open_sound(stream) as sound:
        (frames,) = embedder.pieces(sound, WHOLE)
    assert frames.shape == (51, 80)
    np.testing.assert_allclose(frames[np.ix_([0, 12, 30, 50], [0, 9, 40, 62, 79])], expected, atol=0.01)
    theirs = onnxruntime.InferenceSession(model).run(None, {"feats": frames[None], "lens": np.ones(1, np.float32)})
    np.testing.assert_allclose(embedded(model, "a.wav", "--family=speechbrain", "--all-frames"), theirs[0][0, 0])


def with_shares(path):
    """Give a network the second input and the (batch, 1, dimensions) output of SpeechBrain's ECAPA."""
    model = onnx.load(path)
    model.graph.input.append(helper.make_tensor_value_info("lens", TensorProto.FLOAT, ["B"]))
    model.graph.initializer.append(numpy_helper.from_array(np.array([1]), "axis"))
    model.graph.node.append(helper.make_node("Mul", ["embs", "lens"], ["scaled"]))
    model.graph.node.append(helper.make_node("Unsqueeze", ["scaled", "axis"], ["embedding"]))
    model.graph.output[0].name = "embedding"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("shape", [("B", "N"), (1, 1, "N")])
def test_a_network_that_takes_the_waveform(shape):
    nodes = [
        helper.make_node("Flatten", ["samples"], ["rows"]),
        *(helper.make_node(kind, ["rows"], [kind], axes=[1]) for kind in ("ReduceL1", "ReduceMax", "ReduceMin")),
        helper.make_node("Concat", ["ReduceL1", "ReduceMax", "ReduceMin"], ["embs"], axis=1),
    ]
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in (("samples", shape), ("embs", None))]
    graph = helper.make_graph(nodes, "sizes", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), "net.onnx")
    samples = wideband(speech(seconds=3))[:-7] / 32768
    expected = [np.abs(samples).sum(), samples.max(), samples.min()]
    whole = embedded("net.onnx", write_audio("a.wav", samples, 16000, subtype="FLOAT"), "--all-frames")
    np.testing.assert_allclose(whole, expected, rtol=1e-4)
    hiss = np.random.default_rng(0).normal(0, samples.std() / 30, 30 * 16000)  # which would double the sum
    spoken = embedded("net.onnx", write_audio("b.wav", np.r_[hiss, samples], 16000, subtype="FLOAT"))
    np.testing.assert_allclose(spoken, expected, rtol=0.1)
    assert not embedded("net.onnx", write_audio("c.wav", samples[:10], 16000)).any()


def test_wespeakers_dither_stays_only_in_the_models_that_were_packed_with_it():
    model, path = write_network("net.onnx", framework="wespeaker"), write_audio("a.wav", speech() // 50)
    saved = NetworkEmbedder.build({"network": model}, {}).save(Path())
    vectors = []
    for options in (saved, saved | {"dither": "auto"}):  # earlier releases wrote auto
        with path.open("rb") as stream, open_sound(stream) as sound:
            embedder = NetworkEmbedder.load(Path(), options | {"all_frames": "true"})
            vectors.append(embedder.embed(sound).vector)
    np.testing.assert_allclose(vectors, [embedded(model, path, "--all-frames", f"--dither={d}") for d in (0, 1)])
    assert not np.allclose(*vectors, atol=1e-3)
    # The saved options are what a packed model's enrolled speakers know it by.
    assert NetworkEmbedder.build({"network": write_network("other.onnx")}, {}).save(Path())["dither"] == "auto"


def test_weights_in_a_second_file():
    def export(seed):
        Path("x.onnx.data").unlink(missing_ok=True)
        model = onnx.load(write_network("whole.onnx", seed))
        onnx.save(model, "x.onnx", save_as_external_data=True, location="x.onnx.data")

    export(seed=0)
    expected = embedded("whole.onnx", path := write_audio("a.wav", speech()))
    tool("fetch-network", "x.onnx", "copy/net.onnx")
    NetworkEmbedder.build({"network": "x.onnx"}, {}).save(Path("copy"))
    for name in ("copy/net.onnx", "copy/network.onnx", "x.onnx"):
        np.testing.assert_array_equal(embedded(name, path), expected)

    first = Path("out.json").read_text()
    export(seed=1)
    embedded("x.onnx", path)
    assert json.loads(Path("out.json").read_text())["facts"]["network"] != json.loads(first)["facts"]["network"]
    with refused("keeps its weights in x.onnx.data, which is missing"):
        embedded(shutil.copy("x.onnx", "copy"), path)


def test_a_machine_without_a_fit_onnx_runtime_is_told_so(monkeypatch):
    model, path = write_network("net.onnx"), write_audio("a.wav", speech())
    monkeypatch.setattr(onnxruntime, "__version__", "1.23.2")
    with refused("net.onnx needs ONNX Runtime, which is 1.23.2 here, where 1.29 is the least"):
        embedded(model, path)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with refused("needs ONNX Runtime, which cannot be imported"):
        embedded(model, path)


def test_a_relative_path_opens_the_network_once(monkeypatch):
    opened, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: opened.append(a[0]) or session(*a, **k))
    embedded(Path(write_network("net.onnx")).name, write_audio("a.wav", speech()))
    assert len(opened) == 1


def test_a_real_network_agrees_with_an_independent_pipeline(shared):
    model, samples = (
        str(shared / "models/campplus.onnx"),
        wideband(soundfile.read(shared / "cases/clean.wav", dtype="int16")[0]),
    )
    ours = embedded(model, write_audio("a.wav", samples, 16000), "--all-frames=true")
    assert cosine(ours, independent(model, samples)) > 0.9999


def test_only_speech_reaches_a_real_network(shared):
    model, (clean, rate) = shared / "models/campplus.onnx", soundfile.read(shared / "cases/clean.wav")
    hiss, expected = np.random.default_rng(0).normal(0, 0.003, 20 * rate), embedded(model, shared / "cases/clean.wav")
    assert cosine(embedded(model, write_audio("tail.wav", np.r_[clean, hiss])), expected) > 0.97
    assert cosine(embedded(model, write_audio("quiet.wav", clean / 32, subtype="FLOAT")), expected) > 0.97
    assert cosine(embedded(model, write_audio("up.wav", soxr.resample(clean, rate, 44100), 44100)), expected) > 0.97
    assert not embedded(model, write_audio("hiss.wav", hiss)).any()


def test_a_quantised_network_gives_nearly_the_same_vectors(shared):
    paths, model = (
        sorted(shared.glob("corpora/LibriSpeech/dev-clean/*/*/*.opus"))[::300],
        shared / "models/campplus.onnx",
    )
    tool(
        "quantise-network",
        model,
        f"scp:{write('some.scp', ''.join(f'{p.stem} {p}{chr(10)}' for p in paths))}",
        "small.onnx",
    )
    assert Path("small.onnx").stat().st_size < model.stat().st_size / 2
    assert cosine(*(embedded(name, shared / "cases/clean.wav") for name in (model, "small.onnx"))) > 0.97
    assert NetworkEmbedder.build({"network": "small.onnx"}, {}).credit == "campplus.onnx, quantised to 8 bits"


def test_a_long_recording_goes_through_in_pieces(monkeypatch):
    model, path = write_network("net.onnx"), write_audio("long.wav", np.tile(speech(seconds=10), 15))
    whole, seconds = embedded(model, path, "--longest-piece=999"), read_ark("ark:seconds")["u"]
    lengths, call = [], network.Network.__call__
    monkeypatch.setattr(network.Network, "__call__", lambda self, x: lengths.append(len(x)) or call(self, x))
    monkeypatch.setattr(network, "STRETCH", 30)
    np.testing.assert_allclose(embedded(model, path, "--longest-piece=20"), whole, atol=0.05 * np.abs(whole).max())
    assert max(lengths) <= 2000 and read_ark("ark:seconds")["u"] == pytest.approx(seconds, rel=0.02)
    embedded(model, path, "--max-speech=70")
    assert read_ark("ark:seconds")["u"] == pytest.approx(70)


@pytest.mark.parametrize(
    ("made", "message"),
    [
        ({"framework": ""}, r"^\S*net.onnx has no metadata (?!.*--family=).* which toolkit trained it"),
        ({"framework": "nemo"}, "is a nemo network that expects features of its own kind"),
        ({"shape": ["B", "C", "T", 80]}, r"expects 'feats' as a tensor\(float\) of the shape \(B, C, T, 80\)"),
        ({"shape": ["B", 80]}, "whose length is fixed"),
        ({"shape": ["B", 200, 80]}, "whose length is fixed"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(made, message):
    with refused(message):
        embedded(write_network("net.onnx", **made), write_audio("a.wav", speech()))
    with refused("is not an ONNX model"):
        embedded("a.wav", "a.wav")
    with refused("lost/net.onnx is not a file"):
        embedded("lost/net.onnx", "a.wav")


def test_the_recipe_with_a_network(data, finished):
    shutil.copy(finished / "features/train.feats.scp", data / "train/feats.scp")
    shutil.copytree(data / "test", data / "adapt")
    model = write_network("net.onnx")
    recipe("--data", data, "--network", model, "--projection=none", "--durations=0.5", "--calibrate")
    whole, cut = results("exp")[:2]
    assert float(whole["eer"]) < float(cut["eer"]) and whole["calibrated"] == "true"
    assert not Path("exp/ubm").exists() and "UBM" not in re.sub("base64[^>]*", "", Path("exp/report.html").read_text())
    assert stages_run(recipe("--stage=8")) == [8]

    tool("pack", "--rounds=1", "exp", "model")
    first, second, score = Path("exp/none/raw-scores/trials.full").read_text().split()[:3]
    decision = Model.load("model").verify(*(finished / f"corpus/audio/{key}.wav" for key in (first, second)))
    assert decision.scores[0] == pytest.approx(float(score), abs=0.01)

    before = stacked("scp:exp/embeddings/test.scp")
    write_network("net.onnx", seed=1)
    launcher = f"--cmd={shutil.copy(ROOT / 'tests/launcher.sh', Path.cwd())}"
    assert stages_run(recipe("--stop-stage=1", launcher, "--nj=2")) == [0, 1]
    tool("extract-embeddings", "--trim-zeros=true", model, "scp:exp/data/test/wav.scp", "ark:alone")
    np.testing.assert_allclose(stacked("scp:exp/embeddings/test.scp"), stacked("ark:alone"), atol=1e-4)
    assert np.abs(stacked("ark:alone") - before).max() > 0.1


def test_a_network_fuses_with_ivectors(data, finished):
    write_conf("mine", **TINY, run="--fuse=net,plain --projection=none --parts-at-once=2")
    write_conf("mine/net", run=f"--network={write_network('net.onnx')}")
    write_conf("mine/plain")
    recipe("--data", data, "--conf=./mine")
    tool("pack", "--rounds=1", "exp", "model")
    first, second, _ = Path("exp/fused-none/scores/trials.full").read_text().split()[:3]
    system, audio = Model.load("model"), [finished / f"corpus/audio/{key}.wav" for key in (first, second)]
    assert system.calibration.protection
    assert system.unprotected().verify(*audio).llr == pytest.approx(
        scores_in("exp/fused-none/scores/trials.full")[0], abs=0.01
    )
    assert not Path("exp/parts/net/ubm").exists() and Path("exp/parts/plain/ubm").exists()
