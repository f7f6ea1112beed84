"""How path.sh builds the environment, with stand-ins for Python, pip and uv. Nothing is downloaded."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, run, write

# It notes each installation in ./calls, with the packages, and fails if the line matches $LACKING.
STAND_IN = """#!/bin/bash
case "$*" in
--version) echo "Python {version}.0" ;;
"-m venv"*) mkdir -p "$5"/{{,uv/}}bin && cp "$0" "$5/bin/python" && cp "$0" "$5/uv/bin/uv" && echo {version} >"$5/version" ;;
-c*) exec {python} "$@" ;;
*install*)
  line="${{0##*/}} $* $([[ $* == */dev/stdin ]] && tr '\\n' ' ') $CCC_OVERRIDE_OPTIONS"
  echo "$line" >>calls
  [[ -z $LACKING || ! $line =~ $LACKING ]] ;;
esac
"""


def build(pythons, ok=True, **variables):
    """Source a copy of path.sh on a machine with these Pythons and no compiler."""
    for name, version in pythons.items():
        write(f"tools/{name}", STAND_IN.format(version=version, python=sys.executable)).chmod(0o755)
    for name in ("bash", "cat", "cmp", "cp", "dirname", "grep", "mkdir", "nice", "tr"):
        Path("tools", name).symlink_to(shutil.which(name))
    for name in ("path.sh", "pyproject.toml"):
        shutil.copy(ROOT / name, ".")
    return run(["bash", "-c", ". ./path.sh"], ok=ok, env={"PATH": str(Path("tools").absolute()), **variables}).stderr


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        ({"python3": "3.15", "python3.14": "3.14"}, "3.14"),
        ({"python3": "3.9", "python3.12": "3.12"}, "3.12"),
        ({"python3": "3.14", "python3.13": "3.13"}, "3.13"),
        ({"python3": "3.11", "python3.13": "3.13"}, "3.11"),
    ],
)
def test_a_python_that_works_is_chosen(pythons, chosen):
    build(pythons)
    assert Path(".venv/version").read_text() == f"{chosen}\n" and Path(".venv/built-for").exists()


def test_the_range_is_stated_if_there_is_none():
    assert "needs Python 3.11, 3.12, 3.13 or 3.14" in build({"python3": "3.15"}, ok=False)


def test_uv_uses_pips_index_and_libsvm_needs_no_openmp():
    build({"python3": "3.12"}, PIP_INDEX_URL="file:///mirror")
    last = Path("calls").read_text().splitlines()[-1]
    assert last.startswith("uv ") and "--default-index=file:///mirror" in last and last.endswith("x-fopenmp")


@pytest.mark.parametrize(("lacking", "warning"), [("onnxruntime", "networks and packed models"), ("libsvm", "SVDA")])
def test_the_recipe_is_installed_without_what_the_machine_cannot_have(lacking, warning):
    said = build({"python3": "3.12"}, LACKING=f"^uv |{lacking}")
    assert said.count("warning") == 1 and f"so {warning} will not run" in said
    assert "numba" in Path("calls").read_text() and Path(".venv/built-for").exists()


def test_a_failed_build_is_tried_again():
    build({"python3": "3.12"}, ok=False, LACKING="^uv |numba")
    assert not Path(".venv/built-for").exists()
