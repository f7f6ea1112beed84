"""run.sh as people use it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import (
    ENV,
    ROOT,
    TINY,
    read_ark,
    recipe,
    refused,
    results,
    run,
    scores_in,
    stages_run,
    tool,
    write,
    write_ark,
    write_audio,
    write_conf,
)

from svda.backend import projections

DEFAULT = "svda-weighted-ovo/scores/trials.full"


def systems(exp):
    return list(dict.fromkeys(row["system"] for row in results(exp)))


def test_a_run_ends_with_labelled_results_and_a_log_per_stage(finished):
    row = results(finished)[0]
    assert (row["system"], row["duration"], row["corpus"], row["scores"]) == (
        "svda-weighted-ovo",
        "full",
        "synthetic",
        DEFAULT,
    )
    trials, scores = ((finished / name).read_text().splitlines() for name in ("data/test/trials", DEFAULT))
    assert [line.split()[:2] for line in scores] == [line.split()[:2] for line in trials]
    assert (
        "SYNTHETIC" in (finished / "results.txt").read_text() and "SYNTHETIC" in (finished / "report.html").read_text()
    )
    assert len(list((finished / "log").iterdir())) == 9


def test_voices_are_told_apart_but_not_perfectly():
    sizes = {"synthetic": "--train-speakers=80 --eval-speakers=20", "ubm": "--num-gauss=32", "tv": "--ivector-dim=60"}
    recipe("--conf", write_conf("conf", **sizes), "--durations=0.5")
    whole, cut = (float(row["eer"]) for row in results("exp")[:2])
    assert 2 < whole < 25 and cut > whole + 3


def test_only_stale_work_is_redone_and_stale_results_are_never_listed(exp, finished):
    def rerun(*arguments, ok=True, **changes):
        return recipe("--conf", write_conf("mine", **TINY | changes), *arguments, ok=ok)

    assert stages_run(done := rerun("--nj=1")) == [] and done.stdout.endswith("run.sh --exp exp --projection lda\n")
    assert not any(str(finished) in path.read_text() for path in exp.rglob("*.scp"))  # it is a copy
    assert stages_run(rerun(run="--projection=lda")) == [5, 6, 7, 8]
    assert systems(exp) == ["lda", "svda-weighted-ovo"] and results(exp)[1]["eer_diff"]
    assert stages_run(rerun("--stop-stage", 5, run="", svda="--strategy=ovr")) == [5]
    assert (exp / "svda-ovr/transform.mat").exists() and not (exp / "results.tsv").exists()

    stale = rerun("--stage", 5, ok=False, svda="", tv="--ivector-dim=21 --num-iters=2")
    assert (
        f"stage 3 of {exp} is missing or stale" in stale.stderr and "as --num-iters was 3 and is now 2" in stale.stderr
    )
    before = (exp / "ivectors/test.scp").read_bytes()
    assert stages_run(rerun(tv="--ivector-dim=21 --num-iters=2")) == [3, 4, 5, 6, 7, 8]
    assert (exp / "ivectors/test.scp").read_bytes() == before  # only the ark showed the change
    assert systems(exp) == ["svda-weighted-ovo", "lda"]  # which was made again

    assert stages_run(run([ROOT / "steps/06_plda.sh"])) == [6]
    assert stages_run(recipe("--projection=none", "--stop-stage=5")) == [5]  # the conf is remembered
    assert (
        "mine/score.conf:1: the step sets this option itself"
        in rerun(ok=False, score="--transform=x", tv="--ivector-dim=21 --num-iters=2").stderr
    )


def test_the_whole_comparison(exp, tiny_conf):
    shutil.copytree(exp / "corpus", "data", ignore=shutil.ignore_patterns("audio"))
    write("data/corpus", "<script>alert(1)</script>")
    write("data/test/trials-half", "".join(Path("data/test/trials").read_text().splitlines(keepends=True)[::2]))
    done = recipe(
        "--data=data",
        "--conf",
        tiny_conf,
        "--projection=all",
        "--durations=0.5",
        "--sweep-dims=5",
        "--sweep-costs=0.1",
        "--backend-gender=f",
    )
    assert stages_run(done) == [0, 1, 4, 5, 6, 7, 8]  # the features come out equal, so the models stay
    assert "from 12 speakers" in (exp / "log/05_projection.log").read_text()

    rows = results(exp)
    table = {(r["system"], r["duration"]): r for r in reversed(rows)}
    assert len(table) == 2 * len(projections.systems()) and {
        (r["gender"], r["setting"], r["trials"]) for r in table.values()
    } == {("pooled", "configured", "trials")}
    assert {r["gender"] for r in rows} == {"pooled", "male", "female"} and {r["trials"] for r in rows} == {
        "trials",
        "trials-half",
    }
    assert {(r["setting"], r["dim"]) for r in rows if r["system"] == "lda"} == {
        ("configured", "21"),
        ("as-norm", "21"),
        ("two-thirds", "11"),
        ("sweep", "5"),
    }
    reduced = {r["system"]: r for r in reversed(rows) if r["setting"] == "two-thirds"}
    row = reduced["svda-ovo"]
    assert float(row["eer_diff"]) == pytest.approx(float(row["eer"]) - float(reduced["lda"]["eer"]), abs=2e-4)
    assert float(row["eer_diff_low"]) < float(row["eer_diff_high"]) and row["speakers"] == "12"
    assert float(row["min_dcf_paper"]) == pytest.approx(float(row["min_dcf"]) / 10, abs=1e-4)
    assert "two thirds of the dimensions" in done.stdout

    page = (exp / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and not re.search(r'(src|href)="(?!data:)', page)
    assert {"det.pdf", "duration.pdf", "scores.pdf", "likelihood.pdf", "vad.pdf", "det-half.png"} < set(
        os.listdir(exp / "plots")
    )

    run([ROOT / "steps/08_results.sh"])  # alone, it goes on with the same comparison
    assert results(exp) == rows


def test_untidy_data_and_utterances_without_speech(data, finished, tiny_conf):
    silent, short = write_audio("é silent.wav", np.zeros(8000)), write_audio("short.wav", np.zeros(9))
    for name, lines in {
        "train/wav.scp": f"hush {silent}\nblip {short}\n",
        "train/utt2spk": "hush voice0000\nblip nobody\n",
        "test/wav.scp": f"hush2 {write_audio('s.wav', np.zeros(800))}\n",
        "test/utt2spk": "hush2 voice0030\n",
    }.items():
        write(data / name, (data / name).read_text() + lines)
    trials = (data / "test/trials").read_text() + "voice0030-00 hush2 target\n"
    for path in data.glob("*/*"):
        lines = [line.replace(" ", "\t", 1) + " " for line in reversed(path.read_text().splitlines())]
        write(path, "\ufeff" + "\r\n\r\n".join(lines).replace("\tm ", "\tMale "))
    write(
        data / "test/trials", "enrol test label\r\n" + trials.upper().replace("VOICE", "voice").replace("HUSH", "hush")
    )
    before = sorted(data.rglob("*"))

    exp = Path("it's, a $(touch ran) JOB")
    done = recipe("--data", data, "--exp", exp, "--conf", tiny_conf, "--durations=9")
    np.testing.assert_allclose(scores_in(exp / DEFAULT), [*scores_in(finished / DEFAULT), -1e6], atol=0.02)
    assert (
        "left out 2 utterances without speech" in done.stderr and "1 trials have a side without speech" in done.stdout
    )
    tests = len({line.split()[1] for line in trials.splitlines()})
    assert [(row["neutral_trials"], row["short_tests"]) for row in results(exp)[:2]] == [("1", "0"), ("1", str(tests))]
    assert sorted(data.rglob("*")) == before and not Path("ran").exists()


@pytest.mark.parametrize("kind", ["features", "embeddings"])
def test_data_without_audio(data, finished, tiny_conf, kind):
    for name, source in (("train", "train"), ("enroll", "test"), ("test", "test")):
        (data / name / "wav.scp").unlink()
        if kind == "embeddings":
            write_ark(
                f"ark,t,scp:{name}.ark,{data / name}/xvector.scp", read_ark(f"scp:{finished}/ivectors/{source}.scp")
            )
        else:
            for table in ("feats", "vad")[: 1 if name == "train" else 2]:
                shutil.copy(finished / f"features/{source}.{table}.scp", data / name / f"{table}.scp")
    recipe("--data", data, "--conf", tiny_conf)
    np.testing.assert_allclose(scores_in(f"exp/{DEFAULT}"), scores_in(finished / DEFAULT), atol=1e-3)


def test_embeddings_with_adaptation_and_calibration(data, finished):
    shutil.copytree(data / "test", data / "adapt")
    for name in ("train", "adapt", "enroll", "test"):
        shutil.copy(finished / f"ivectors/{'train' if name == 'train' else 'test'}.scp", data / name / "embeddings.scp")
    (data / "adapt/utt2spk").unlink()
    recipe("--data", data, "--calibrate", "--dim=21", "--sweep-dims=21")
    raw, llrs = scores_in(f"exp/{DEFAULT.replace('scores', 'raw-scores')}"), scores_in(f"exp/{DEFAULT}")
    assert np.abs(raw - scores_in(finished / DEFAULT)).max() > 0.5
    np.testing.assert_allclose(
        scores_in("exp/svda-weighted-ovo/sweep/svda-weighted-ovo-dim21-cost1/trials.full"), raw, atol=1e-3
    )
    weight, offset = map(float, Path("exp/svda-weighted-ovo/calibration").read_text().split()[1:3])
    np.testing.assert_allclose(llrs, weight * raw + offset, atol=1e-5)
    with refused("cannot read audio"):
        tool("pack", "exp", "model")


def test_changed_audio_is_noticed(data, tiny_conf):
    first, *rest = (data / "train/wav.scp").read_text().splitlines()
    samples, _ = soundfile.read(first.split()[1])
    write(data / "train/wav.scp", "\n".join([f"{first.split()[0]} {write_audio('own.wav', samples)}", *rest]))
    arguments = ("--conf", tiny_conf, "--stop-stage=1")
    recipe("--data", data, *arguments)
    write_audio("own.wav", samples[::-1])
    assert stages_run(recipe(*arguments)) == [0, 1]  # and the experiment remembered its data
    assert not Path("exp/corpus").exists()


def test_stage_0_lists_every_problem(data, caplog):
    lines = (data / "train/wav.scp").read_text().splitlines()
    write("cut.wav", Path(lines[0].split()[1]).read_bytes()[:999])
    write_audio("two.wav", np.random.default_rng(0).uniform(-1, 1, (900, 2)))
    broken = [f"{line.split()[0]} {name}.wav" for line, name in zip(lines, ("lost", "cut", "two"))]
    write(data / "train/wav.scp", "\n".join([*broken, *lines[3:], lines[-1], "extra cut.wav"]))
    write(data / "test/spk2gender", "voice0024 x\n")
    write(data / "test/trials", "ghost voice0024-00 target\nvoice0024-01 phantom target\n")
    with refused("has the 10 problems above"):
        tool("check-data", data, "out")
    for cause in (
        "No such file",
        "cut short",
        "none is chosen",
        "duplicate key",
        "utt2spk lacks 1",
        "gender 'x'",
        "'ghost'",
        "'phantom'",
        "no nontarget",
    ):
        assert cause in caplog.text
    assert not Path("out").exists()


def test_all_sets_come_from_the_same_kind_of_table(data, finished):
    shutil.copy(finished / "features/train.feats.scp", data / "train/feats.scp")
    tool("check-data", data, "out")
    assert Path("out/train/wav.scp").exists() and not Path("out/train/feats.scp").exists()
    (data / "train/wav.scp").unlink()
    with refused("the sizes differ: .*feats.scp.* has 20, but .*--num-ceps, has 13"):
        tool("check-data", "--num-ceps=13", data, "out")
    for name, table in (("train", "ivector"), ("enroll", "xvector"), ("test", "xvector")):
        shutil.copy(finished / f"ivectors/{'train' if name == 'train' else 'test'}.scp", data / name / f"{table}.scp")
    with refused("only some sets have embeddings of one name"):
        tool("check-data", data, "out")


def test_shared_speakers_are_warned_of(data, caplog):
    write(data / "train/utt2spk", (data / "train/utt2spk").read_text().replace(" voice0000", " voice0024"))
    tool("check-data", data, "out")
    assert "training and evaluation share 1 speakers" in caplog.text


def test_the_users_own_folders_are_safe(tiny_conf):
    write("data/precious", "keep")
    assert "holds files that svda did not make" in recipe("--exp=.", "--conf", tiny_conf, ok=False).stderr
    assert "would write inside" in recipe("--exp=.", "--data=data", ok=False).stderr
    write("exp/extractor/final.ie", "Kaldi's")
    assert "exp/extractor was not made by this recipe" in recipe(ok=False).stderr
    assert Path("data/precious").read_text() == "keep" and Path("exp/extractor/final.ie").read_text() == "Kaldi's"


def test_a_second_run_on_one_experiment_says_so(exp):
    import fcntl

    with open(exp / ".lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "in use by another run" in recipe(ok=False).stderr


def test_sourcing_path_sh_never_exits_the_shell():
    line = f". '{ROOT}/path.sh'; echo $?; command -v train-svda"
    assert run(["bash", "-c", line]).stdout.split("\n")[:2] == ["0", f"{ROOT}/bin/train-svda"]
    broken = subprocess.run(
        ["bash", "-c", line], env={**ENV, "SVDA_PYTHON": f"{sys.executable}-missing"}, capture_output=True
    )
    assert broken.stdout.startswith(b"1\n")
