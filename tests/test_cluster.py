import os
import shutil
import signal
import subprocess
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import (
    ENV,
    ROOT,
    TINY,
    command,
    recipe,
    refused,
    run,
    scores_in,
    speech,
    stacked,
    tool,
    write,
    write_audio,
    write_conf,
)

from svda.corpora.layout import Clip, pair_trials, write_corpus
from svda.io import files
from svda.jobs import JobOptions, Jobs, balanced
from svda.kernels import cores

SCORES = "svda-weighted-ovo/scores/trials.full"


@pytest.fixture
def launcher():
    return f"--cmd={shutil.copy(ROOT / 'tests/launcher.sh', Path.cwd())}"


@pytest.fixture
def features(finished):
    return "compute-mfcc", f"--config={ROOT}/conf/mfcc.conf", "--nj=3", f"scp:{finished}/data/test/wav.scp", "ark:out"


def ranges():
    return [word[4:] for word in Path("calls").read_text().split() if word.startswith("JOB=")]


def test_the_recipe_through_a_kaldi_launcher(finished, tiny_conf, launcher):
    exp = Path("my JOB's $HOME")
    write("fail.2", "once\n")
    done = recipe("--exp", exp, "--conf", tiny_conf, "--nj=2", launcher, "--stop-stage=7")
    np.testing.assert_allclose(scores_in(exp / SCORES), scores_in(finished / SCORES), atol=0.05)
    assert ranges()[:2] == ["1:2", "2:2"] and Path("calls").read_text().startswith("--mem 1G ")
    for work in ("mfcc", "sample", "iteration-0", "frames", "extract", "svms-weighted-ovo-1", "score"):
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


@pytest.mark.parametrize("output", ["out", "../plain/out"])
def test_a_launcher_like_queue_pl_in_a_folder_with_a_space(monkeypatch, tmp_path, output):
    write("my work/conf/queue.conf", "")
    write("my work/path.sh", 'echo "$SVDA_JOB" >sourced')
    write("my work/wav.scp", "a cat $AUDIO/a.wav |\n")
    monkeypatch.setenv("AUDIO", str(write_audio("audio/a.wav", speech()).parent.absolute()))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir("my work")
    shutil.copy(ROOT / "tests/queue.sh", ".")
    tool("compute-mfcc", "--cmd=./queue.sh", "--job-retries=0", "scp:wav.scp", f"ark:{output}")
    assert len(stacked(f"ark:{output}", 2)) == 150 and Path("sourced").read_text() == "1\n"
    assert not list(tmp_path.glob(".cache/svda/*")) and not list(Path().glob(".svda*"))


@pytest.mark.parametrize("folder", ["checkout", "my checkout"])
def test_a_job_never_builds_the_environment(monkeypatch, tmp_path, features, folder):
    write(f"{folder}/conf/queue.conf", "")
    building = "svda_build_environment() {"
    write(f"{folder}/path.sh", (ROOT / "path.sh").read_text().replace(building, f"{building} touch built; return 1;"))
    monkeypatch.setattr("svda.jobs.launchers.RECIPE", tmp_path / folder)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.chdir(folder)
    assert "touch built" in Path("path.sh").read_text()
    tool(*features, "--nj=1", f"--cmd={ROOT}/tests/queue.sh")
    assert not Path("built").exists()


@pytest.fixture(scope="session")
def real_speech(tmp_path_factory):
    """Run the recipe here on real speech, once, and return a function that runs it as jobs and compares."""
    home = tmp_path_factory.mktemp("real")
    # Every frame is sampled, so that the UBM has more blocks of them than there are jobs.
    conf = write_conf(home / "conf", **TINY | {"ubm": f"{TINY['ubm']} --subsample=1 --max-frames-per-gauss=99999"})

    def as_jobs(shared, *options):
        if not (home / "exp").exists():
            paths = sorted((shared / "corpora/LibriSpeech/dev-clean").glob("*/*/*.opus"))[::10]
            clips = [Clip(path.stem, path.parts[-3], path.parts[-2], path) for path in paths]
            test = [clip for clip in clips if clip.speaker > "6"]
            with files.create_folder(home / "data") as folder:
                train = [clip for clip in clips if clip not in test]
                write_corpus(folder, "dev-clean", {"trials": pair_trials(test)}, train=train, test=test)
            recipe("--data", home / "data", "--conf", conf, "--exp", home / "exp", "--stop-stage=7")
        done = recipe("--data", home / "data", "--conf", conf, "--exp=exp", "--stop-stage=7", *options)
        expected = sorted(home.glob("exp/*/scores/trials.full"))
        assert expected
        for path in expected:
            np.testing.assert_allclose(scores_in(path.relative_to(home)), scores_in(path), atol=0.1)
        return done.stderr

    return as_jobs


@pytest.mark.parametrize("count", [1, 2])
def test_every_stage_on_real_speech_through_a_launcher(real_speech, shared, launcher, count):
    assert f"sample: running {count} of {count} jobs" in real_speech(shared, launcher, f"--nj={count}")


def test_every_stage_on_real_speech_through_slurm(slurm, real_speech, shared, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "closed")
    said = real_speech(shared, "--cmd=slurm", "--nj=4")  # more than tests/slurm.sh allows in one array
    assert "sample: running 4 of 4 jobs" in said and "again" not in said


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
