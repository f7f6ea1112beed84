import os
import shutil
import signal
from pathlib import Path

import pytest
from support import ROOT, TINY, recipe, tool, write_conf

from svda.kernels import cores


def pytest_configure():
    cores.use(2)
    # A shell's background jobs ignore Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def need(present, reason):
    """Skip without an outside resource, unless the run has promised them all."""
    if not present:
        (pytest.fail if os.environ.get("SVDA_TEST_EVERYTHING") else pytest.skip)(reason)


@pytest.fixture
def kaldi():
    need(shutil.which("ivector-extract"), "Kaldi's programs are not on PATH")


@pytest.fixture
def slurm():
    need(os.environ.get("SVDA_TEST_SLURM"), "no Slurm to test on; tests/slurm.sh starts one")


@pytest.fixture(scope="session")
def shared():
    path = Path(os.environ.get("SVDA_SHARED", ROOT.parent / "shared"))
    need((path / "corpora").is_dir(), "the real speech and reference files are not in ../shared or $SVDA_SHARED")
    return path


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def tiny_conf(tmp_path_factory):
    return write_conf(tmp_path_factory.mktemp("conf"), **TINY)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, tiny_conf):
    """A small finished experiment on synthetic voices. Tests only read it."""
    exp = tmp_path_factory.mktemp("finished") / "exp"
    recipe("--exp", exp, "--conf", tiny_conf)
    return exp


@pytest.fixture
def exp(finished, tmp_path):
    """A copy of that experiment to change."""
    return Path(shutil.copytree(finished, tmp_path / "exp", copy_function=shutil.copy))


@pytest.fixture
def data(finished, tmp_path):
    """A copy of its data directories, whose audio stays where it is."""
    return Path(
        shutil.copytree(
            finished / "corpus", tmp_path / "data", ignore=shutil.ignore_patterns("audio", "corpus", ".svda")
        )
    )


@pytest.fixture
def model(finished):
    tool("pack", finished, "packed")
    return Path("packed").rename("a model")


@pytest.fixture
def training(finished):
    return f"scp:{finished}/features/train.feats.scp", f"scp:{finished}/features/train.vad.scp"
