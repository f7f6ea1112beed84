"""Running tools and the recipe, and making small inputs."""

import csv
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from svda import cli
from svda.corpora import voices
from svda.errors import InputError
from svda.io import dependencies
from svda.io.kaldi import tables
from svda.io.lineage import Lineage
from svda.kernels import cores
from svda.maths.projection import Labelled

ROOT = Path(__file__).resolve().parent.parent
ENV = {**os.environ, "SVDA_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
OWN_CODE = ENV | {"PYTHONPATH": ""}
TINY = {
    "synthetic": "--train-speakers=24 --eval-speakers=12 --recordings=5 --seconds=2",
    "ubm": "--num-gauss=16 --covariance=full --num-iters-diag=1 --num-iters=2",
    "tv": "--ivector-dim=21 --num-iters=3",
    "results": "--replicates=100",
}


def script(name):
    return str(ROOT / ("local" if name.startswith("prepare-") else "bin") / name)


def tool(name, *arguments):
    """Run an executable in this process, which saves its start-up time."""
    for state in (dependencies.inputs, dependencies.outputs, cli.given):
        state.clear()
    try:
        cli.call(runpy.run_path(script(name))["main"], list(map(str, arguments)))
    finally:
        dependencies.inputs.clear()
        cores.use(2)


def refused(pattern):
    return pytest.raises(InputError, match=pattern)


def command(name, *arguments):
    return [sys.executable, script(name), *map(str, arguments)]


def run(words, ok=True, **options):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, **{"env": ENV, "timeout": 600, **options}
    )
    assert (done.returncode == 0) == ok, done.stderr
    assert "Traceback" not in done.stderr
    return done


def recipe(*arguments, **options):
    return run([ROOT / "run.sh", *arguments], **options)


def copy_recipe(folder):
    """Return a checkout that a test may edit. Its run.sh needs `env=OWN_CODE`."""
    for name in ("svda", "bin", "local", "steps", "conf"):
        shutil.copytree(ROOT / name, Path(folder, name))
    for name in ("run.sh", "path.sh"):
        shutil.copy(ROOT / name, folder)
    return Path(folder).absolute()


def stages_run(done):
    """Return the stages in which `refresh` ran something."""
    return [
        int(number)
        for number in re.findall(
            r"^== Stage (\d+): \w+\n(?:   .* is up to date\n)*   (?!.* is up to date$)", done.stderr, re.MULTILINE
        )
    ]


def shell(line):
    return run(["bash", "-o", "pipefail", "-c", line]).stdout


def write_conf(folder, **confs):
    Path(folder).mkdir(exist_ok=True)
    for name, options in confs.items():
        Path(folder, f"{name}.conf").write_text("\n".join(options.split()) + "\n")
    return Path(folder).absolute()


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(path)


def write_ark(spec, entries):
    with tables.writer(spec, Lineage()) as put:
        for key, array in entries.items():
            put(key, np.asarray(array, np.float32))
    return spec


def read_ark(spec, ndim=1):
    entries = tables.index(str(spec))
    dependencies.inputs.clear()
    return dict(zip(entries, tables.load_all(entries.values(), ndim)))


def stacked(spec, ndim=1):
    return np.vstack([array for _, array in sorted(read_ark(spec, ndim).items())])


def scores_in(path):
    return np.array([float(line.split()[2]) for line in Path(path).read_text().splitlines()])


def results(exp):
    return list(csv.DictReader(Path(exp, "results.tsv").read_text().splitlines(), delimiter="\t"))


def speech(speaker=0, take=0, seconds=1.5):
    voice = voices.make_voice(np.random.default_rng(speaker), female=speaker % 2 == 1)
    return voices.record(voice, seconds, np.random.default_rng([speaker, take]))


def write_audio(path, samples, rate=8000, **form):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **form)
    return Path(path)


def write_network(path, seed=0, shape=("B", "T", 80), **metadata):
    """Write a tiny speaker network: the mean size of some smooth sums of the bands."""
    from onnx import TensorProto, helper, numpy_helper, save

    phases = np.random.default_rng(seed).uniform(0, 6.3, 24)
    weights = np.cos(np.outer(np.arange(80) / 25, np.arange(1, 25)) + phases) * (np.arange(80) < 58)[:, None] / 10
    nodes = [
        helper.make_node("MatMul", ["feats", "weights"], ["sums"]),
        helper.make_node("Abs", ["sums"], ["sizes"]),
        helper.make_node("ReduceMean", ["sizes"], ["mean"], axes=[1], keepdims=0),
        helper.make_node("Log", ["mean"], ["embs"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, s)] for name, s in (("feats", shape), ("embs", None))
    ]
    graph = helper.make_graph(nodes, "tiny", *ends, [numpy_helper.from_array(weights.astype(np.float32), "weights")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    helper.set_model_props(model, {"framework": "3d-speaker"} | metadata)
    save(model, path)
    return str(Path(path).absolute())


def mfcc_of(source, *options):
    """Return the MFCCs of one wav.scp value."""
    write("one.scp", f"u {source}\n")
    tool("compute-mfcc", *options, "scp:one.scp", "ark:one.ark")
    return read_ark("ark:one.ark", 2)["u"]


def planted(sizes, dim, seed=0, spread=1.0):
    """Return vectors of speakers with these numbers of utterances."""
    random, sizes = np.random.default_rng(seed), np.array(sizes)
    centres = spread * random.standard_normal((len(sizes), dim)) * np.linspace(1.5, 0.5, dim)
    return Labelled(
        (np.repeat(centres, sizes, axis=0) + random.standard_normal((sizes.sum(), dim)) + 2).astype(np.float32), sizes
    )


def write_labelled(name, data):
    """Write NAME.ark and NAME.utt2spk."""
    keys = [f"{name}{s:03d}-{u:03d}" for s, size in enumerate(data.sizes) for u in range(size)]
    write(f"{name}.utt2spk", "".join(f"{key} {key[:-4]}\n" for key in keys))
    return write_ark(f"ark:{name}.ark", dict(zip(keys, data.vectors))), f"{name}.utt2spk"
