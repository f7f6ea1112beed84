import re
import sys
from pathlib import Path

import pytest
from support import ROOT, command, planted, recipe, refused, run, tool, write, write_labelled

from svda import conf
from svda.maths.mfcc import MfccOptions
from svda.maths.projection import ProjectionOptions

TOOLS = sorted(path.name for pattern in ("bin/*", "local/prepare-*") for path in ROOT.glob(pattern) if path.is_file())


def built(*arguments):
    return conf.build(MfccOptions, conf.parse(list(map(str, arguments)), ["snip_edges"])[0])


def test_both_spellings_and_the_order_of_precedence():
    write(
        "a.conf",
        "\ufeff# sre10\r\n--num-ceps=13 # a comment\r\n--use-energy=true  \t # Kaldi\r\n\r\n  --Low_Freq = 40\r\n--dither 0",
    )
    write("b.conf", "--num-ceps=14\n--snip-edges\n")
    expected = MfccOptions(num_ceps=14, low_freq=60, dither=0, snip_edges=True, high_freq=-200)
    assert built("--low-freq", 60, "--config=a.conf", "--config", "b.conf", "--high-freq", -200) == expected
    assert conf.parse(["--snip-edges", "in", "--", "--odd"], ["snip_edges"])[1] == ["in", "--odd"]
    assert not built("--snip-edges", "false").snip_edges
    assert conf.build(ProjectionOptions, conf.parse(["--dim=auto"])[0]).dim is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--num-cep=3", "c:1: unknown or unsupported option --num-cep. Did you mean --num-ceps?"),
        ("--htk-compat=true", "unsupported option --htk-compat"),
        ("--num-ceps=1.5", "c:1: --num-ceps=1.5 is not a whole number"),
        ("--dither=nan", "is not a number"),
        ("--dither=-1", "c:1: --dither=-1 is out of range"),
        ("--window-type=sine", "Use one of: povey"),
        ("num-ceps=3", "c:1: 'num-ceps=3' is not an option"),
        ("--dither", "needs a value"),
    ],
)
def test_bad_options(line, message):
    with refused(message):
        tool("compute-mfcc", f"--config={write('c', line)}", "scp:a", "ark:b")


@pytest.mark.parametrize("name", TOOLS)
def test_help_needs_no_slow_import(name):
    done = run([sys.executable, "-X", "importtime", *command(name, "--help")[1:]])
    assert done.stdout.startswith(f"usage: {name}") and "e.g.:" in done.stdout
    assert not re.search(r"\| +(numba|scipy|librosa|matplotlib|libsvm)$", done.stderr, re.MULTILINE)


def test_a_fault_is_one_line():
    done = run(command("train-lda", "ark:missing.ark", "utt2spk", "out"), ok=False)
    assert done.stderr == "train-lda: error: missing.ark: No such file or directory. Check the path.\n"
    assert "Did you mean train-lda?" in run([sys.executable, "-m", "svda", "train-lad"], ok=False).stderr
    assert "Did you mean --projection?" in recipe("--projektion", "lda", ok=False).stderr
    assert "--durations" in recipe("--help").stdout and not Path("exp").exists()


def test_an_input_is_never_overwritten():
    vectors, utt2spk = write_labelled("v", planted([3] * 3, 2))
    with refused("both an input and an output"):
        tool("train-lda", vectors, utt2spk, utt2spk)


def test_standard_input_and_the_svda_command():
    assert run([sys.executable, "-m", "svda", "compute-eer", "-"], input="1 target\n0 nontarget\n").stdout == "0\n"


def test_the_reference_page_is_current():
    assert run([sys.executable, ROOT / "docs/reference.py"]).stdout == (ROOT / "docs/options.md").read_text()
