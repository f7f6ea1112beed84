import os
import shutil
import signal
import subprocess
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import ENV, ROOT, TINY, command, recipe, refused, run, scores_in, stacked, tool, write, write_conf

from svda.io import files
from svda.jobs import JobOptions, Jobs, balanced
from svda.kernels import cores

SCORES = "svda-weighted-ovo/scores/trials.full"


@pytest.fixture
def launcher():
    return f"--cmd={shutil.copy(ROOT / 'tests/launcher.sh', Path.cwd())}"


@pytest.fixture
def features(finished):
    return "compute-mfcc", "--nj=3", f"scp:{finished}/data/test/wav.scp", "ark:out"


def ranges():
    return [word[4:] for word in Path("calls").read_text().split() if word.startswith("JOB=")]


def test_the_recipe_through_a_kaldi_launcher(finished, tiny_conf, launcher):
    exp = Path("my JOB's $HOME")
    write("fail.2", "once\n")
    done = recipe("--exp", exp, "--conf", tiny_conf, "--nj=2", launcher, "--stop-stage=7")
    np.testing.assert_allclose(scores_in(exp / SCORES), scores_in(finished / SCORES), atol=0.05)
    assert ranges()[:2] == ["1:2", "2:2"] and Path("calls").read_text().startswith("--mem 1G ")
    for work in ("mfcc", "sample", "iteration-0", "align", "frames", "extract", "svms-weighted-ovo-1", "score"):
        assert f": {work}: running" in done.stderr
    assert not list(Path().glob(".svda-jobs*"))


def test_a_job_that_keeps_failing_shows_its_log_and_is_all_that_a_rerun_does(finished, features, launcher):
    write("fail.2", "1\n2\n3\n")
    done = run(command(*features, launcher), ok=False)
    assert "the node caught fire" in done.stderr and "job 2 failed 3 times" in done.stderr
    tool(*features, f"{launcher} --num-threads 2 --mem 3G")
    assert ranges() == ["1:3", "2:2", "2:2", "2:2"] and Path("calls").read_text().splitlines()[-1].startswith(
        "--num-threads 2 --mem 3G JOB"
    )
    np.testing.assert_allclose(stacked("ark:out", 2), stacked(f"scp:{finished}/features/test.feats.scp", 2), atol=1e-3)


def test_bad_input_in_a_job_is_reported_and_not_retried(launcher):
    with refused("wav.scp:1: 'u'.*No such file"):
        tool("compute-mfcc", launcher, f"scp:{write('wav.scp', 'u lost.wav')}", "ark:out")
    assert ranges() == ["1:1"]
    with refused("cannot run 'no-such.pl'"):
        tool("compute-mfcc", "--cmd=no-such.pl", "scp:wav.scp", "ark:out")


def test_saved_work_never_collides_with_a_stages_own_files(launcher):
    for options in (JobOptions(nj=2, cmd=launcher.removeprefix("--cmd=")), JobOptions()):
        with files.transaction():
            jobs = Jobs(options)
            own = [write(jobs.folder / name, "mine") for name in ("sample-2", "sample.done", "iteration", "jobs")]
            assert list(jobs.map("sample", list, [1, 2, 3], save_every=2)) == [1, 2, 3]
            assert jobs.once("sample", int) == 0 and jobs.iterate(max, int, 3) == 2
            assert all(path.read_text() == "mine" for path in own)


def test_shards_are_balanced_by_cost():
    costs = np.random.default_rng(0).lognormal(0, 1, 500).tolist()
    shards = balanced(costs, costs, 8)
    assert [cost for shard in shards for cost in shard] == costs
    assert all(abs(sum(shard) - sum(costs) / 8) <= max(costs) for shard in shards)
    assert balanced("abc", [100, 1, 1], 2) == ["a", "bc"] and balanced("a", None, 40) == ["a"]


def test_summing_holds_two_accumulators_at_most():
    made = []

    def load(_):
        assert sum(reference() is not None for reference in made) <= 1
        array = np.ones(3)
        made.append(weakref.ref(array))
        return (array,)

    assert cores.total(map(load, range(6)))[0].tolist() == [6, 6, 6]


def queue(*options):
    return run(["squeue", "--noheader", "--array", "--format=%i", *options]).stdout.split()


def first_queued(process, *options):
    while not (jobs := queue(*options)):
        assert process.poll() is None
        time.sleep(0.05)
    return jobs[-1]


def test_the_recipe_through_slurm_with_a_cancelled_job(slurm, finished):
    conf = write_conf("conf", **TINY, cluster="--partition=batch --job-time=10")
    arguments = [ROOT / "run.sh", "--exp=my exp", f"--conf={conf}", "--cmd=slurm", "--nj=3", "--stop-stage=7"]
    with subprocess.Popen(arguments, env=ENV, stderr=subprocess.PIPE, text=True) as process:
        run(["scancel", first_queued(process, "--partition=batch")])
        said = process.communicate(timeout=900)[1]
    assert process.returncode == 0 and said.count("running it again") == 1, said
    np.testing.assert_allclose(scores_in(f"my exp/{SCORES}"), scores_in(finished / SCORES), atol=0.05)


def test_ctrl_c_cancels_slurms_queued_jobs(slurm, features):
    asked = (
        "--cmd=slurm",
        "--partition=closed",
        "--num-threads=2",
        "--job-time=7",
        "--job-memory=3G",
        "--account=speech",
    )
    with subprocess.Popen(command(*features, *asked), env=ENV, process_group=0) as process:
        first_queued(process, "--partition=closed")
        assert queue("--partition=closed", "--format=%c,%m,%l,%a") == ["2,3G,7:00,speech"] * 3
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == -signal.SIGINT and not queue("--partition=closed")
    with refused("Slurm refused the jobs: .*partition"):
        tool(*features, "--cmd=slurm", "--partition=unknown")
