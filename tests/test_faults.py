"""Crashes, interruptions and full disks lose nothing."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import ENV, ROOT, command, recipe, refused, run, scores_in, stacked, tool, write

from svda import memory
from svda.jobs import Jobs
from svda.maths import ivector
from svda.stages import extraction


def start(words):
    return subprocess.Popen(
        list(map(str, words)), env=ENV, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, process_group=0
    )


def wait_for(process, words):
    assert any(words in line for line in process.stderr)


def test_the_recipe_survives_being_killed_at_random(finished, tiny_conf):
    random = np.random.default_rng(0)
    for stage in (0, 1, 2, 3, 4, 7):
        with start([ROOT / "run.sh", "--conf", tiny_conf]) as process:
            wait_for(process, f"Stage {stage}")
            time.sleep(random.uniform(0.3, 1.5))
            os.killpg(process.pid, signal.SIGKILL)
    recipe("--conf", tiny_conf)
    name = "svda-weighted-ovo/scores/trials.full"
    np.testing.assert_array_equal(scores_in(f"exp/{name}"), scores_in(finished / name))
    assert not [path for ending in ("partial", "work") for path in Path("exp").rglob(f"*.{ending}")]


@pytest.mark.parametrize(("name", "ending"), [("train-ubm", signal.SIGKILL), ("train-tv", signal.SIGINT)])
def test_training_resumes_from_its_last_iteration(finished, training, name, ending):
    model = ["--num-gauss=8"] if name == "train-ubm" else ["--ivector-dim=8", finished / "ubm/final.ubm"]
    arguments = (name, "--num-iters=30", *model, *training)
    write("model", "earlier")
    with start(command(*arguments, "model")) as process:
        wait_for(process, "iteration 3:")
        process.send_signal(ending)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == -ending and Path("model").read_text() == "earlier"
    resumed = run(command(*arguments, "model")).stderr
    assert "resuming after iteration" in resumed and "iteration 2:" not in resumed
    tool(*arguments, "uninterrupted")
    assert Path("model").read_bytes() == Path("uninterrupted").read_bytes()


def test_saved_work_is_not_reused_for_another_command(training):
    with start(command("train-ubm", "--num-gauss=8", "--num-iters=99", *training, "model")) as process:
        wait_for(process, "iteration 3:")
        process.kill()
    assert "resuming" not in run(command("train-ubm", "--num-gauss=4", *training, "model")).stderr


def test_extraction_resumes_from_its_last_shard(finished, training, monkeypatch):
    monkeypatch.setattr(ivector, "BATCH", 8)
    whole, shards = extraction.Extraction.__call__, []

    def failing_once(task, utterances):
        shards.append(utterances[0].key)
        if len(shards) == 3:
            raise KeyboardInterrupt
        return whole(task, utterances)

    monkeypatch.setattr(extraction.Extraction, "__call__", failing_once)
    arguments = (
        "extract-ivectors",
        "--num-gselect=10",
        finished / "ubm/final.ubm",
        finished / "extractor/final.ie",
        *training,
        "ark,scp:out.ark,out.scp",
    )
    with pytest.raises(KeyboardInterrupt):
        tool(*arguments)
    assert not list(Path().glob("out*"))
    tool(*arguments)
    assert len(shards) == 5 and shards[2] == shards[3]
    np.testing.assert_allclose(stacked("scp:out.scp"), stacked(f"scp:{finished}/ivectors/train.scp"), atol=1e-3)


@pytest.mark.parametrize("ending", ["Ctrl-C", "killed command"])
def test_no_process_is_left_and_nothing_hangs(ending):
    write("wav.scp", "u echo $$ >pid.new; mv pid.new pid; exec sleep 600 |\n")
    with start(command("compute-mfcc", "scp:wav.scp", "ark:out")) as process:
        while not Path("pid").exists():
            assert process.poll() is None
            time.sleep(0.05)
        child = int(Path("pid").read_text())
        if ending == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            os.kill(child, signal.SIGKILL)
        said = process.communicate(timeout=60)[1]
    assert process.returncode and len(said.splitlines()) == 1 and not Path("out").exists()
    assert (
        subprocess.run(["ps", "-o", "stat=", "-p", str(child)], capture_output=True, text=True).stdout.strip()[:1]
        in "Z"
    )


@pytest.mark.parametrize("name", ["compute-mfcc", "train-ubm"])
def test_a_full_disk_leaves_the_earlier_output(finished, training, name):
    def fill_up():  # writes past this size fail, as they do on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    arguments = (
        [f"scp:{finished}/data/train/wav.scp", "ark:out"]
        if name == "compute-mfcc"
        else ["--num-gauss=16", *training, "out"]
    )
    write("out", "earlier")
    assert "Make room on the disk" in run(command(name, *arguments), ok=False, preexec_fn=fill_up).stderr
    assert Path("out").read_text() == "earlier" and not list(Path().glob(".*.partial"))
    tool(name, *arguments)
    assert Path("out").stat().st_size > 100_000


def test_a_model_too_large_for_the_machine_is_refused_before_any_work(finished, training, monkeypatch):
    monkeypatch.setattr(memory, "_limits", lambda: [4 * 10**8])
    monkeypatch.setattr(Jobs, "map", None)
    with refused(r"needs about \d\.\d GB of memory, and 0\.4 GB is available. Lower --ivector-dim"):
        tool("train-tv", "--ivector-dim=960", "--nj=1", finished / "ubm/final.ubm", *training, "final.ie")
