"""Reading and changing the recipe, as a Kaldi user would. The examples come from docs/recipe.md."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import (
    ENV,
    OWN_CODE,
    ROOT,
    copy_recipe,
    recipe,
    results,
    run,
    scores_in,
    stages_run,
    tool,
    write,
    write_conf,
)

from svda.experiment import resolve
from svda.experiment.layout import Experiment

SYSTEM = "svda-weighted-ovo"


def example(after):
    return re.search(rf"{re.escape(after)}.*?```\w+\n(.*?)```", (ROOT / "docs/recipe.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def checkout():
    return copy_recipe("checkout")


def rerun(*arguments, **options):
    return run(["checkout/run.sh", *arguments], env=OWN_CODE, **options)


def add_step(lines, name="09_mine"):
    write(f"checkout/steps/{name}.sh", f'. "$(dirname "$0")/common.sh"\n{lines}\n')


def test_the_documented_stage_runs_when_it_is_stale(exp, checkout):
    write(checkout / "steps/09_best_trials.sh", example("## Add a stage"))
    assert stages_run(rerun()) == [9] and stages_run(rerun()) == []
    best = scores_in(exp / SYSTEM / "best-first")
    np.testing.assert_array_equal(best, np.sort(scores_in(exp / SYSTEM / "scores/trials.full"))[::-1])
    (exp / SYSTEM / "best-first").unlink()
    assert stages_run(rerun()) == stages_run(run(["bash", checkout / "steps/09_best_trials.sh"], env=OWN_CODE)) == [9]


def test_an_experiments_conf_folder_stands_for_all_of_conf(finished):
    earlier = write_conf("mine", ubm="--num-frames=99")
    found = resolve.from_command_line([f"--conf={earlier}", f"--conf={finished}/conf"])
    assert found.values("ubm", "tv") == Experiment.open(finished).settings.values("ubm", "tv")


def test_a_plain_script_is_a_stage_too(exp, checkout):
    write(checkout / "steps/04_mine.sh", 'echo ran >>"$exp/tally"\n')
    for arguments in ((), ("--stage=8",), ("--stop-stage=3",)):
        rerun(*arguments)
    assert (exp / "tally").read_text() == "ran\n"


def test_refresh_follows_a_script_and_all_that_its_arguments_name(exp, checkout):
    write("my script", '#!/bin/sh\necho said >&2; echo ran >>tally; cat "${1#--in=}" >"$4"\n').chmod(0o755)
    write("in, put", "1"), write("table.scp", f"key {write('vectors.ark', '1')}:12\n"), write("folder/file", "1")
    add_step('refresh "./my script" "--in=in, put" "ark:copy-vector scp:table.scp ark:- |" folder "$exp/mine.mat"')

    def runs():
        write("tally", "")
        rerun()
        return Path("tally").read_text().count("ran")

    assert (runs(), runs()) == (1, 0) and "\nsaid\n" in (exp / "log/09_mine.log").read_text()
    for name in ("my script", "in, put", "vectors.ark", "folder/file", "folder/new", exp / "mine.mat"):
        with open(name, "a") as stream:
            stream.write("\n")
        assert runs() == 1, name
    assert runs() == 0 and (exp / "results.tsv").exists()


def test_an_input_that_changes_during_a_command_is_not_taken_as_read(exp, checkout):
    write(
        "slow", '#!/bin/sh\ncat "$1" >"$2"; echo ran >>tally; [ -e once ] || { echo new >"$1"; touch once; }\n'
    ).chmod(0o755)
    write("in", "old\n")
    add_step('refresh ./slow in "$exp/out" & wait $!')
    rerun(), rerun(), rerun()
    assert ((exp / "out").read_text(), Path("tally").read_text()) == ("new\n", "ran\nran\n")


def test_a_redirected_line_is_never_skipped(exp, checkout):
    add_step('refresh cat "$exp/results.txt" >copy')
    rerun(), rerun()
    assert Path("copy").read_text() == (exp / "results.txt").read_text()


@pytest.mark.parametrize(
    ("line", "said"), [("refresh ./lost", "'./lost' is not an executable"), ("refresh false", "stage 9 stopped")]
)
def test_a_failed_line_stops_the_run_each_time(exp, checkout, line, said):
    add_step(line)
    assert said in rerun(ok=False).stderr and said in rerun(ok=False).stderr


def test_a_step_without_two_digits_is_not_passed_over(exp, checkout):
    add_step("true", "9_mine")
    assert "9_mine.sh needs two digits" in rerun(ok=False).stderr


def test_a_bad_option_is_blamed_on_the_users_own_file(exp, tiny_conf):
    done = recipe("--conf", tiny_conf, "--conf", write_conf("mine", plda="--num-em-iters=3 --nonsense=1"), ok=False)
    assert f"{Path('mine').absolute()}/plda.conf:2: unknown or unsupported option --nonsense" in done.stderr


def test_lines_from_the_logs_and_a_step_give_the_same_files_by_hand(tiny_conf):
    recipe("--conf", tiny_conf, "--exp=an exp", "--stop-stage=7")
    exp = Path("an exp")
    names = (
        "features/test.feats.ark",
        "ubm/final.ubm",
        "extractor/final.ie",
        "ivectors/test.ark",
        f"{SYSTEM}/plda",
        f"{SYSTEM}/scores/trials.full",
    )
    before = {name: (exp / name).read_bytes() for name in names}
    logged = [
        line for path in sorted(exp.glob("log/0[1-7]*")) for line in re.findall(r"^# ('?/.*)", path.read_text(), re.M)
    ]
    step = (ROOT / "steps/02_ubm.sh").read_text().partition("\nrefresh")
    for lines, made in ((logged, names), ([". 'an exp/env.sh'", "".join(step[1:])], names[1:2])):
        for name in made:
            (exp / name).unlink()
        run(["bash", "-ec", "\n".join([f". '{ROOT}/path.sh'", *lines])], env=ENV)
        assert {name: (exp / name).read_bytes() for name in names} == before
    assert stages_run(recipe("--exp=an exp", "--stop-stage=7")) == []


def test_kaldis_own_plda_takes_the_place_of_ours(kaldi, exp, checkout, tiny_conf):
    plain = write_conf("plain", plda="--within-shrinkage=0 --between-shrinkage=0", score="--score-norm=none")
    rerun("--conf", tiny_conf, "--conf", plain)
    ours, model = scores_in(exp / SYSTEM / "scores/trials.full"), (exp / SYSTEM / "plda").read_bytes()
    write(checkout / "steps/06_plda.sh", example("## Replace a stage"))
    done = rerun()
    assert stages_run(done) == [6, 7, 8] and "warning" not in done.stderr and results(exp)[0]["system"] == SYSTEM
    assert (exp / SYSTEM / "plda").read_bytes() != model and stages_run(rerun()) == []
    np.testing.assert_allclose(scores_in(exp / SYSTEM / "scores/trials.full"), ours, atol=0.05)
    tool("pack", exp, "model")


def test_a_new_embedder_takes_two_files(data, checkout):
    write(checkout / "svda/embedders/spectrum.py", example("## Add an embedder"))
    table = checkout / "svda/embedders/__init__.py"
    listing = table.read_text().replace("\nKINDS", "from svda.embedders.spectrum import Spectrum\n\nKINDS")
    write(table, listing.replace('    "ivector": ', '    "spectrum": Spectrum,\n    "ivector": '))
    rerun(
        "--data", data, "--embedder=spectrum", "--conf", write_conf("mine", spectrum="--bands=12"), "--projection=lda"
    )
    assert results("exp")[0]["dim"] == "12" and not Path("exp/ubm").exists()
    first, second, _ = Path("exp/lda/scores/trials.full").read_text().split()[:3]
    audio = dict(line.split() for line in (data / "test/wav.scp").read_text().splitlines())
    commands = f". checkout/path.sh && svda pack exp model && svda verify model {audio[first]} {audio[second]}"
    assert "decision" in run(["bash", "-c", commands], env=OWN_CODE).stdout
    assert stages_run(rerun("--projection=lda")) == []
