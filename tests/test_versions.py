"""A tool whose output changes must raise its VERSION, and a changed default must raise the settings' FORMAT.

versions.json records both. To record again: . ./path.sh && python3 tests/test_versions.py
That refuses a change under the same number. If only a test's inputs changed, first delete that tool's entry.
"""

import contextlib
import json
import os
import re
import runpy
import sys
import tempfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import ROOT, script, stacked, tool
from version_cases import CASES, make_inputs

from svda import cli
from svda.experiment import confs, settings
from svda.experiment.options import RunOptions
from svda.experiment.refresh import describe
from svda.io.kaldi import models
from svda.io.lineage import Lineage

RECORD = ROOT / "tests/versions.json"
RELEASED = ROOT / "svda/experiment/released.json"
AGAIN = "record again: . ./path.sh && python3 tests/test_versions.py"
PROGRAMS = [path for folder in ("bin", "local") for path in sorted((ROOT / folder).iterdir()) if path.is_file()]
TOOLS = [path.name for path in PROGRAMS if re.search(r"^VERSION\b", path.read_text(), re.MULTILINE)]
DECIMAL = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?")


def content(path):
    """Return a file's words, and its numbers in a form that an eigenvector's sign cannot change."""
    match path.suffix:
        case ".ark" | ".post" | ".ivectors" as kind:
            rows = stacked(f"ark:{path}", 2 if b"\0BFM" in path.read_bytes()[:40] else 1)
            assert rows.any(), f"{path} is all zeros, so it shows nothing. Mend its case in tests/version_cases.py."
            if kind == ".post":  # rows of frame, Gaussian and posterior, in any order
                return "", [np.bincount((rows[:, 0] * 4 + rows[:, 1]).astype(int), rows[:, 2], 1000)]
            return "", [rows @ rows[:9].T if kind == ".ivectors" else rows]
        case ".ubm":
            ubm = models.read_ubm(str(path), Lineage())
            return "", [ubm.weights, ubm.means, ubm.covariances]
        case ".ie":
            model = models.read_extractor(str(path), Lineage())
            return "", [model.weights, model.means, model.loadings @ model.loadings.mT, model.precisions]
        case ".mat":
            return "", [abs(models.read_matrix(str(path)))]
        case ".plda":
            plda = models.read_plda(str(path), Lineage())
            return "", [plda.mean, abs(plda.transform), plda.psi]
        case ".wav":
            return "", [soundfile.read(path)[0]]
        case ".onnx":
            return f"a true copy: {path.read_bytes() == Path('net.onnx').read_bytes()}", []
    # The facts in a lineage record include fingerprints, which do follow the signs.
    text = json.dumps(json.loads(path.read_text())["notes"]) if path.suffix == ".json" else path.read_text()
    text = text.replace(os.getcwd(), "")
    return DECIMAL.sub("#", text), [np.array(DECIMAL.findall(text), float)]


def summary(paths):
    """Return a checksum of the files' words and shapes, their numbers' typical size, and two sums of those numbers."""
    words, arrays = zip(*map(content, paths))
    shapes = [[array.shape for array in some] for some in arrays]
    numbers = np.concatenate([[0.0], *(array.ravel() for some in arrays for array in some)])
    waves = np.cos(np.outer((1, 2), np.arange(len(numbers)) ** 2))
    sums = np.array([np.linalg.norm(numbers), *waves @ numbers]) / np.sqrt(len(numbers))
    return [zlib.crc32(repr((list(map(str, paths)), words, shapes)).encode()), *(float(f"{x:.6g}") for x in sums)]


def outputs(case):
    """Run a command, summarise each file or folder that it makes, and remove them."""
    before, made = set(Path().rglob("*")), defaultdict(list)
    tool(*case.split())
    new = sorted(set(Path().rglob("*")) - before)
    for path in new:
        if path.is_file() and path.parts[0] not in ("plots", "report.html"):  # these follow matplotlib's version
            made[path.parts[0]].append(path)
    found = {name: summary(paths) for name, paths in made.items()}
    for path in reversed(new):
        path.rmdir() if path.is_dir() else path.unlink()
    return found


def defaults():
    """Each option is a case of its own, since a new one changes nothing. A new line in conf/ does."""
    mains = [runpy.run_path(script(name))["main"] for name in TOOLS]
    groups = [RunOptions, *(group for main in mains for group in cli.option_groups(main).values())]
    lines = sorted({f"{group.__name__} {line}" for group in groups for line, _ in cli.describe({"": group})})
    shipped = {
        f"{folder}/{file}.conf": " ".join(f"{name}={value}" for name, value in sorted(options.items()))
        for folder, files in released().items()
        for file, options in files.items()
        if options
    }
    return {name: {"default": value} for name, value in (line.split("=", 1) for line in lines)} | {"conf": shipped}


def released():
    folders = sorted({path.parent for path in ROOT.glob("conf/**/*.conf")})
    return {
        str(folder.relative_to(ROOT)): {
            file: {name: line.value for name, line in lines.items()}
            for file, lines in confs.read_folder(folder).items()
        }
        for folder in folders
    }


def measure(name):
    if name == "defaults":
        return {"version": settings.FORMAT, "cases": defaults()}
    cases = {case: outputs(case) for case in CASES if case.split()[0] == name}
    assert cases, f"{name} has a VERSION but no case. Add one to tests/version_cases.py, and {AGAIN}"
    return {"version": describe(script(name), []).version, "cases": cases}


def same(old, new, case):
    if isinstance(old, list) and isinstance(new, list):
        share = 5e-3 if "svda" in case else 3e-4  # libsvm stops within 1e-3, at a point that rounding moves
        return old[0] == new[0] and np.allclose(old[1:], new[1:], rtol=0, atol=share * old[1])
    return old == new


def unannounced_changes(name, old, new):
    """Say what has changed without a higher number, if anything has."""
    changes = [
        f"\n  {case}: {item} was {before.get(item)} and is {now.get(item)}"
        for case, now in new["cases"].items()
        for before in [old["cases"].get(case, now)]
        for item in before | now
        if not same(before.get(item), now.get(item), case)
    ]
    if not changes or new["version"] > old["version"]:
        return ""
    what = "A default has changed" if name == "defaults" else f"The output of {name} has changed"
    number = "FORMAT in svda/experiment/settings.py" if name == "defaults" else "its VERSION"
    return f"{what}. Undo that, or raise {number} above {old['version']} and {AGAIN}{''.join(changes)}"


def recorded():
    return defaultdict(lambda: {"version": 0, "cases": {}}, json.loads(RECORD.read_text()) if RECORD.exists() else {})


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("versions")):
        make_inputs()
    return folder


@pytest.mark.parametrize("name", [*TOOLS, "defaults"])
def test_a_change_comes_with_a_higher_version(name, inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    old, new = recorded()[name], measure(name)
    if fault := unannounced_changes(name, old, new):
        pytest.fail(fault, pytrace=False)
    if (old["version"], old["cases"].keys()) != (new["version"], new["cases"].keys()):
        pytest.fail(f"{RECORD.name} has another version or other cases for {name}, so {AGAIN}", pytrace=False)


def test_the_migration_knows_what_conf_holds():
    assert json.loads(RELEASED.read_text()) == released(), AGAIN


def record():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_inputs()
        old, new = recorded(), {name: measure(name) for name in [*TOOLS, "defaults"]}
    if faults := [fault for name in new if (fault := unannounced_changes(name, old[name], new[name]))]:
        sys.exit("\n".join(["Nothing was recorded.", *faults]))
    for name, entry in new.items():
        if entry["version"] == old[name]["version"]:  # keep the first numbers, or small changes could add up unseen
            entry["cases"] = {case: old[name]["cases"].get(case, now) for case, now in entry["cases"].items()}
    RELEASED.write_text(re.sub(r"\n {3}|\n {2}(?=})", "", json.dumps(released(), indent=1)) + "\n")
    # One line for each output or default.
    RECORD.write_text(
        re.sub(r'\n {5}|\n {4}(?=]|"default")|(?<!conf)\n {3}(?=})', "", json.dumps(new, indent=1)) + "\n"
    )


if __name__ == "__main__":
    record()
