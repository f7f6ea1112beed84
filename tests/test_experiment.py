"""What an experiment remembers, and when its files are stale."""

import dataclasses
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import ENV, OWN_CODE, ROOT, TINY, copy_recipe, recipe, refused, results, run, stages_run, write, write_conf

from svda.experiment import confs, resolve, settings
from svda.experiment.layout import Experiment


def resolved(*arguments):
    """Resolve a command line and save it, as a run does."""
    found = resolve.from_command_line(list(map(str, arguments)))
    settings.save(found)
    return found


def test_what_a_rerun_remembers():
    mine, data = write_conf("mine", ubm="--num-gauss=7"), write("data/x", "").parent.absolute()
    resolved("--data", data, "--conf", mine, "--projection=lda", "--durations=3")
    later = resolved("--stage=5")
    assert (later.run.data, later.values("ubm")["num_gauss"]) == (str(data), "7")
    assert (later.listed, later.run.durations) == (["lda"], (3,))
    write_conf("mine", run="--projection=nda")  # a change in a conf file beats what was typed before it
    assert resolved("--stage=5").listed == ["nda"]
    assert resolved("--stage=6", "--projection=none").listed == resolved("--stage=7").listed == ["none"]
    assert resolved("--stage=0").run.durations == (3,)
    again = resolved("--data", data)
    assert (again.run.data, again.listed, again.run.durations) == (str(data), ["nda"], ()) and again.overlays == [
        str(mine)
    ]
    assert resolved("--conf=default").overlays == []
    assert resolved() == Experiment.open("exp").settings


def test_several_projections_share_one_dim():
    found = resolved("--projection=lda,svda,none", "--dim=7", "--strategy=ovr")
    assert found.listed == ["lda", "svda-ovr", "none"]
    assert [found.values(f"{system}/projection").get("dim") for system in found.listed] == ["7", "7", None]


def test_a_kept_default_lasts_until_its_line_is_changed(monkeypatch):
    monkeypatch.setattr(confs, "BASE", write_conf("conf", ubm="--num-gauss=9 --delta-order=1").absolute())
    kept = {"ubm": {"num_gauss": confs.Override("5", "9"), "delta_order": confs.Override(None, "1")}}
    settings.save(dataclasses.replace(resolved(), kept=kept))
    assert resolved().values("ubm") == {"num_gauss": "5"}
    write_conf("conf", ubm="--num-gauss=11 --delta-order=1")  # the user's own change
    assert resolved().values("ubm") == {"num_gauss": "11"}
    assert resolved("--conf", write_conf("mine", ubm="--delta-order=1")).values("ubm")["delta_order"] == "1"
    assert resolved("--conf=default").values("ubm") == {"num_gauss": "11", "delta_order": "1"}


@pytest.mark.parametrize("content", ["", "[]", '{"format": 2}', '{"exp": 1}'])
def test_damaged_settings_are_named(content):
    write("exp/settings.json", content)
    with refused("settings.json is damaged"):
        resolved()


def test_only_a_new_version_of_a_tool_makes_its_results_stale(exp):
    checkout = copy_recipe("checkout")
    for name in ("svda/errors.py", "svda/maths/plda.py", "bin/train-plda", "bin/train-ubm"):
        write(checkout / name, (checkout / name).read_text() + "# a comment\n")
    assert stages_run(run([checkout / "run.sh"], env=OWN_CODE)) == []
    write(checkout / "bin/train-plda", (checkout / "bin/train-plda").read_text().replace("VERSION = ", "VERSION = 9"))
    done = run([checkout / "run.sh", "--stop-stage=6"], env=OWN_CODE)
    assert stages_run(done) == [6] and " runs again, as this release of train-plda gives other results\n" in done.stderr
    assert not (exp / "plots").exists() and not (exp / "report.html").exists()


def test_a_file_that_a_tool_reads_without_saying_so_is_still_an_input(exp):
    write("floor", "0.1")
    write(
        "mine.py",
        "import numpy as np\nfrom svda.api import Projection\n"
        "def scatters(data):\n"
        "    return np.cov(data.vectors.T), data.within_scatter() + np.loadtxt('floor') * np.eye(len(data.mean))\n"
        "PROJECTIONS = {'mine': Projection(scatters)}\n",
    )
    arguments = ("--plugins=mine.py", "--projection=mine", "--stop-stage=5")
    assert stages_run(recipe(*arguments)) == [5] and stages_run(recipe(*arguments)) == []
    write("floor", "100")
    assert f"again, as {Path('floor').absolute()} has changed" in recipe(*arguments).stderr


def test_data_that_moved_with_its_experiment_is_followed(data, finished):
    for name, source in (("train", "train"), ("enroll", "test"), ("test", "test")):
        shutil.copy(finished / f"ivectors/{source}.ark", data / name / "v.ark")
        listed = (finished / f"ivectors/{source}.scp").read_text()
        write(data / name / "embeddings.scp", listed.replace(f"{finished}/ivectors/{source}.ark", "v.ark"))
    Path("old").mkdir()
    data.rename("old/data")
    recipe("--data=old/data", "--exp=old/exp", "--projection=none", "--conf", write_conf("old/mine", plda=""))
    before = results("old/exp")

    Path("old").rename("new")
    shutil.copytree("new/data", "old/data")
    write("old/data/test/v.ark", "somebody else's")
    assert "Name it with --data" in recipe("--exp=new/exp", ok=False).stderr
    shutil.rmtree("old")
    recipe("--exp=new/exp", "--projection=none")
    assert results("new/exp") == before
    assert not any(
        "/old/" in path.read_text() for ending in ("scp", "json", "sh") for path in Path("new").rglob(f"*.{ending}")
    )


def test_a_refused_start_changes_nothing(exp):
    before = json.loads(recipe() and (exp / "settings.json").read_text())
    done = recipe("--stage=5", "--conf", write_conf("mine", **TINY | {"ubm": "--num-gauss=4"}), ok=False)
    assert f"stage 2 of {exp} is missing or stale" in done.stderr
    assert json.loads((exp / "settings.json").read_text()) == before and (exp / "results.tsv").exists()


def test_kill_on_run_sh_ends_its_stage_and_frees_the_experiment(data):
    first, *rest = (data / "train/wav.scp").read_text().splitlines()
    write(data / "train/wav.scp", "\n".join([f"{first.split()[0]} touch started; sleep 600 |", *rest]))
    with subprocess.Popen([ROOT / "run.sh", "--data", data], env=ENV, stderr=subprocess.PIPE, text=True) as process:
        while not Path("started").exists():
            assert process.poll() is None
            time.sleep(0.05)
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode
    assert len(children) > 2 and all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in children)
    recipe("--stop-stage=0")


@pytest.mark.parametrize("name", sorted(os.listdir(ROOT / "bin")))
def test_ctrl_c_during_a_tools_imports_gives_no_traceback(name):
    interrupt = "lambda event, what: event == 'import' and what[0] == 'numpy' and os.kill(os.getpid(), 2)"
    start = f"import os, runpy, sys; sys.addaudithook({interrupt}); runpy.run_path(sys.argv[1])"
    assert run([sys.executable, "-c", start, ROOT / "bin" / name], ok=False).returncode == -signal.SIGINT


def test_a_job_that_gets_only_path_builds_no_environment():
    checkout = copy_recipe("checkout")
    job = 'env -i PATH="$PATH" bash -c ". checkout/path.sh && python3 -c \'import svda; print(svda.RECIPE)\'"'
    assert run(["bash", "-c", f". checkout/path.sh && {job}"]).stdout == f"{checkout}\n"
    assert not (checkout / ".venv").exists()
