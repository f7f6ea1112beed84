"""Networks by name, from a stand-in for Hugging Face on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from support import ENV, command, read_ark, recipe, run, speech, stages_run, tool, write, write_audio, write_network

from svda.embedders.network import NetworkEmbedder


def revision(seed):
    return {"a.md": b"", "v/n.onnx": Path(write_network("whole.onnx", seed, framework="")).read_bytes()}


def commit_of(files):
    return hashlib.sha1(b"".join(files.values())).hexdigest()


@pytest.fixture
def hub():
    """Wespeaker/model has the revisions in the list. Anything else gets the 401 that strangers get there."""
    revisions = [revision(0)]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            files = next((files for files in revisions if commit_of(files) in self.path), revisions[-1])
            listing = {"id": "Wespeaker/model", "sha": commit_of(files), "siblings": [{"rfilename": n} for n in files]}
            is_listing, is_gated = self.path.startswith("/api/"), "/gated" in self.path
            body = json.dumps(listing).encode() if is_listing else files.get(self.path.split("/", 5)[5], b"")
            self.send_response(200 if "/Wespeaker/model" in self.path or (is_gated and is_listing) else 401)
            self.send_header("X-Error-Code", "GatedRepo" if is_gated else "")
            self.send_header("X-Repo-Commit", commit_of(files))
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(Path("hf").absolute())}
        env = {name: value for name, value in ENV.items() if not name.startswith("HF_")}
        env |= own | {"HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}

        def fetch(name, ok=True, **variables):
            return run(command("fetch-network", name, "new.onnx"), ok=ok, env=env | variables).stderr

        yield SimpleNamespace(revisions=revisions, env=env, fetch=fetch, server=server)
        server.shutdown()


def test_a_name_is_fetched_and_pinned(hub, data):
    recipe("--data", data, "--network=Wespeaker/model", "--stop-stage=0", env=hub.env)
    pinned = f"Wespeaker/model/v/n.onnx@{commit_of(hub.revisions[0])}"
    assert json.loads(Path("exp/network/network.onnx.json").read_text())["notes"]["pinned"] == pinned
    hub.revisions.append(revision(1))
    shutil.rmtree("hf")
    assert stages_run(recipe("--stop-stage=0", env=hub.env)) == []
    recipe("--stage=0", "--stop-stage=0", env=hub.env)
    assert Path("exp/network/network.onnx").read_bytes() == hub.revisions[0]["v/n.onnx"]
    hub.fetch("Wespeaker/model/v/n.onnx")
    assert Path("new.onnx").read_bytes() == hub.revisions[1]["v/n.onnx"]

    embedder = NetworkEmbedder.build({"network": "new.onnx"}, {})
    assert embedder.bank.window_type == "hamming"  # the name tells the family
    assert (
        embedder.credit
        == f"https://huggingface.co/Wespeaker/model, file v/n.onnx, revision {commit_of(hub.revisions[1])}"
    )


@pytest.mark.parametrize("by_commit", [False, True])
def test_what_has_been_downloaded_needs_no_connection(hub, by_commit):
    assert "HF_HUB_OFFLINE is set, and it has not been" in hub.fetch("Wespeaker/model", ok=False, HF_HUB_OFFLINE="1")
    hub.fetch(f"Wespeaker/model@{commit_of(hub.revisions[0])}" if by_commit else "Wespeaker/model")
    hub.server.shutdown()
    hub.server.server_close()
    for name, offline in (("Wespeaker/model", "0"), ("Wespeaker/model", "1"), ("Wespeaker/model/v/n.onnx", "1")):
        Path("new.onnx.json").unlink()
        assert commit_of(hub.revisions[0]) in hub.fetch(name, HF_HUB_OFFLINE=offline)
    assert "has not been downloaded" in hub.fetch("Wespeaker/model@v2", ok=False, HF_HUB_OFFLINE="1")


def test_a_gated_model_and_a_misspelt_name_are_told_apart(hub):
    assert "is gated. Accept its terms" in hub.fetch("Wespeaker/gated", ok=False)
    assert "no public model of that name. Check the spelling" in hub.fetch("Wespeaker/modle", ok=False)


def test_weights_in_a_second_file_are_downloaded_too(hub):
    onnx.save(onnx.load("whole.onnx"), "n.onnx", save_as_external_data=True, location="n.onnx.data")
    hub.revisions.append({f"v/{name}": Path(name).read_bytes() for name in ("n.onnx", "n.onnx.data")})
    hub.fetch("Wespeaker/model")
    write("wav.scp", f"u {write_audio('a.wav', speech())}")
    run(command("extract-embeddings", "Wespeaker/model", "scp:wav.scp", "ark:named"), env=hub.env)
    for name in ("new", "whole"):
        tool("extract-embeddings", "--family=wespeaker", f"{name}.onnx", "scp:wav.scp", f"ark:{name}")
        np.testing.assert_allclose(read_ark(f"ark:{name}")["u"], read_ark("ark:named")["u"], atol=1e-5)
