"""Libraries that report to their makers are told not to. Stand-ins take their place, so nothing can connect."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ENV, ROOT, command, run, speech, write, write_audio, write_network

STAND_IN = """
import os
with open({log!r}, "a") as log:
    print(__name__, os.environ.get({variable!r}), file=log)
os._exit(1)
"""
SWITCHES = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "huggingface_hub": "HF_HUB_DISABLE_TELEMETRY"}
API = """
import svda.api
from svda.embedders import KINDS
KINDS["network"].build({"network": "net.onnx"}, {})
"""
DETECT = ("compute-mfcc", "--detector=speech", "--speech-network=true", "scp:wav.scp", "ark:mfcc", "ark:vad")


@pytest.mark.parametrize(
    ("words", "library"),
    [
        (command("extract-embeddings", "net.onnx", "scp:wav.scp", "ark:out"), "onnxruntime"),
        (command(DETECT[0], "--cmd=./launcher.sh", "--nj=1", "--job-retries=0", *DETECT[1:]), "onnxruntime"),
        ([sys.executable, "-c", API], "onnxruntime"),
        ([sys.executable, "-m", "svda", "fetch-network", "owner/model", "copy.onnx"], "huggingface_hub"),
    ],
    ids=["tool", "job", "api", "download"],
)
def test_telemetry_is_off_before_a_library_is_imported(words, library):
    Path("stand-ins").mkdir()
    for name, variable in SWITCHES.items():
        write(f"stand-ins/{name}.py", STAND_IN.format(log=str(Path("seen").absolute()), variable=variable))
    write_network("net.onnx")
    write("wav.scp", f"u {write_audio('a.wav', speech())}\n")
    shutil.copy(ROOT / "tests/launcher.sh", ".")  # which passes a job no variable but PATH
    left_on = dict.fromkeys(SWITCHES.values(), "0")
    run(words, ok=False, env=ENV | left_on | {"PYTHONPATH": f"{Path('stand-ins').absolute()}:{ROOT}"})
    assert set(Path("seen").read_text().splitlines()) == {f"{library} 1"}
    assert Path("calls").exists() == ("--cmd=./launcher.sh" in words)
