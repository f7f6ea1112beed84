"""Pretrained networks: their features, the recipe around them, and fetching them."""

import hashlib
import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import kaldi_native_fbank as knf
import numpy as np
import onnxruntime
import pytest
import soundfile
import soxr
from support import (
    ENV,
    ROOT,
    TINY,
    command,
    read_ark,
    recipe,
    refused,
    results,
    run,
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
    ours = embedded(model, write_audio("a.wav", samples, 16000), f"--family={family}", "--all-frames", "--dither=0")
    np.testing.assert_allclose(ours, independent(model, samples, **settings), atol=2e-3)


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
        ({"framework": ""}, "no metadata .* Set --family=wespeaker"),
        ({"framework": "nemo"}, "is a nemo network that expects features of its own kind"),
        ({"shape": ["B", "T"]}, r"expects 'feats' as a tensor\(float\) of the shape \(B, T\)"),
        ({"shape": ["B", 200, 80]}, "second size is fixed"),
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

    tool("pack", "exp", "model")
    first, second, llr = Path("exp", whole["scores"]).read_text().split()[:3]
    decision = Model.load("model").verify(*(finished / f"corpus/audio/{key}.wav" for key in (first, second)))
    assert decision.llr == pytest.approx(float(llr), abs=0.01)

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
    tool("pack", "exp", "model")
    first, second, _ = Path("exp/fused-none/scores/trials.full").read_text().split()[:3]
    decision = Model.load("model").verify(*(finished / f"corpus/audio/{key}.wav" for key in (first, second)))
    assert decision.llr == pytest.approx(scores_in("exp/fused-none/scores/trials.full")[0], abs=0.01)
    assert not Path("exp/parts/net/ubm").exists() and Path("exp/parts/plain/ubm").exists()


@pytest.fixture
def hub():
    """A stand-in for Hugging Face on loopback, whose model gains a revision with each network in the list."""
    revisions = [Path(write_network("first.onnx", framework="")).read_bytes()]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            commits = {hashlib.sha1(content).hexdigest(): content for content in revisions}
            commit = next((commit for commit in commits if commit in self.path), list(commits)[-1])
            listing = {
                "id": "Wespeaker/model",
                "sha": commit,
                "siblings": [{"rfilename": n} for n in ("a.md", "v/n.onnx")],
            }
            body = json.dumps(listing).encode() if self.path.startswith("/api/") else commits[commit]
            self.send_response(200 if "/Wespeaker/model" in self.path else 404)
            for name, value in {"X-Repo-Commit": commit, "ETag": f'"{commit}"', "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(Path("hf").absolute())}
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}
        yield revisions, {name: value for name, value in ENV.items() if not name.startswith("HF_")} | own | quiet
        server.shutdown()


def test_a_name_is_fetched_and_pinned(hub, data):
    revisions, env = hub
    recipe("--data", data, "--network=Wespeaker/model", "--stop-stage=0", env=env)
    pinned = f"Wespeaker/model/v/n.onnx@{hashlib.sha1(revisions[0]).hexdigest()}"
    assert json.loads(Path("exp/network/network.onnx.json").read_text())["notes"]["pinned"] == pinned
    revisions.append(Path(write_network("second.onnx", seed=1, framework="")).read_bytes())
    shutil.rmtree("hf")
    assert stages_run(recipe("--stop-stage=0", env=env)) == []
    recipe("--stage=0", "--stop-stage=0", env=env)
    assert Path("exp/network/network.onnx").read_bytes() == revisions[0]
    run(command("fetch-network", "Wespeaker/model/v/n.onnx", "new.onnx"), env=env)
    assert Path("new.onnx").read_bytes() == revisions[1]
    run(command("extract-embeddings", "new.onnx", f"scp:{data}/test/wav.scp", "ark:out"), env=env)
    assert json.loads(Path("out.json").read_text())["facts"]["window_type"] == "hamming"  # the name tells the family
    assert (
        "cannot get Wespeaker/other from"
        in run(command("fetch-network", "Wespeaker/other", "x"), ok=False, env=env).stderr
    )
