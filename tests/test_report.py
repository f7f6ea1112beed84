"""`compare`, and the tables and plots that it shares with the recipe's report."""

import csv
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import planted, recipe, refused, results, tool, write, write_conf

from svda.io.trials.lists import read_trials
from svda.maths.metrics import eer, roc
from svda.report import formats, plots, sources
from svda.report.comparison import ReportOptions, Scoring, find_people
from svda.report.results import measure
from svda.report.writing import summary


def write_systems(speakers=30, takes=6, **separations):
    """Write trials, and scores that share their noise. Returns the labels and each system's scores."""
    random, keys = np.random.default_rng(0), [(s, f"s{s}-{take}") for s in range(speakers) for take in range(takes)]
    pairs = [(a, b, s == t) for s, a in keys for t, b in keys if a < b]
    labels = np.array([same for _, _, same in pairs])
    write("trials", "".join(f"{a} {b} {'target' if same else 'nontarget'}\n" for a, b, same in pairs))
    write("utt2spk", "".join(f"{key} {speaker}\n" for speaker, key in keys))
    noise, systems = random.standard_normal(len(pairs)), {}
    for name, separation in separations.items():
        systems[name] = scores = (noise + 0.2 * random.standard_normal(len(pairs)) + separation * labels).round(4)
        write(name, "".join([f"{a} {b} {score}\n" for (a, b, _), score in zip(pairs, scores)][::-1]))
    return labels, systems


def test_any_score_files_are_ranked_against_the_first(capsys):
    labels, systems = write_systems(**{"base.scores": 2, "worse.scores": 1, "better.txt": 3})
    tool("compare", "--utt2spk=utt2spk", "--out=out", "--p-target=0.05", "trials", *systems)
    said, rows = capsys.readouterr().out, results("out")
    assert [(row["system"], row["baseline"], row["speakers"]) for row in rows] == [
        (name, "base", "30") for name in ("base", "worse", "better")
    ]
    for row, scores in zip(rows, systems.values()):
        assert float(row["eer"]) == pytest.approx(float(eer(roc(scores, labels))), abs=1e-4)
        assert float(row["eer_low"]) < float(row["eer"]) < float(row["eer_high"])
        assert float(row["min_dcf_low"]) < float(row["min_dcf"]) <= float(row["min_dcf_high"])
        assert Path("out", row["scores"]).exists()
    assert float(rows[2]["eer_diff_high"]) < 0 < float(rows[1]["eer_diff_low"]) and not rows[0]["eer_diff"]
    assert re.findall(r"^(\w+) +\d+\.\d \[\d+\.\d, \d+\.\d\] ", said, re.MULTILINE) == ["better", "base", "worse"]
    assert "Clearly lower EER than base: better." in said and "Clearly higher EER than base: worse." in said
    assert "No system is distinguishable" not in said and said == Path("out/results.txt").read_text()
    assert {"det.pdf", "det.png", "scores.pdf"} < set(os.listdir("out/plots"))
    page = Path("out/report.html").read_text()
    assert page.index("<table") < page.index('alt="DET') < page.index("<h2") and "paper" not in page.split("base64")[0]


def test_equal_systems_are_not_told_apart_and_speakers_are_found_without_utt2spk(capsys):
    write_systems(**{"a/trials.full": 2, "b/trials.full": 2})
    tool("compare", "trials", "a/trials.full", "b/trials.full")
    said = capsys.readouterr().out
    assert "No system is distinguishable from a." in said and "Clearly" not in said and "30 speakers" in said
    assert sorted(os.listdir()) == ["a", "b", "trials", "utt2spk"]


def test_few_trials_give_few_digits(capsys):
    write_systems(speakers=4, takes=3, only=1)
    tool("compare", "trials", "only")
    assert (
        re.search(r"^only +\d+\.\d +\d\.\d\d$", said := capsys.readouterr().out, re.MULTILINE)
        and "no intervals" in said
    )


def test_names_stay_text_in_every_format():
    name = r"=_<b>&%$\input{x}|[y](z)"
    write_systems(speakers=8, takes=3, **{"plain": 2, name: 2})
    tool("compare", "--out=out", "--replicates=20", "trials", "plain", name)
    assert results("out")[1]["system"] == f"'{name}"
    assert "=_&lt;b&gt;&amp;" in Path("out/report.html").read_text()
    assert r"| =\_\<b\>\&%\$\\input{x}\|\[y\](z) |" in Path("out/results.md").read_text()
    assert r"=\_\textless{}b\textgreater{}\&\%\$\textbackslash{}input\{x\}" in Path("out/results.tex").read_text()


@pytest.mark.parametrize("form", ["{a} {b} {label} {score}", "{a},{b},{label},{score}", "{a} {b} {capped}"])
def test_labels_and_zeros_in_a_score_file_are_not_misread(form):
    labels, systems = write_systems(speakers=8, takes=3, plain=2)
    rows = zip(map(str.split, Path("trials").read_text().splitlines()), systems["plain"])
    lines = [
        form.format(a=a, b=b, label=int(kind == "target"), score=s, capped=f"{min(s / 3 - 0.7, 0):.6f}")
        for (a, b, kind), s in rows
    ]
    tool("compare", "--out=out", "--replicates=0", "trials", "plain", write("other", "\n".join(lines)))
    assert float(results("out")[1]["eer"]) == pytest.approx(float(eer(roc(systems["plain"], labels))), abs=1e-3)


def test_numbered_utterances_are_not_taken_for_numbered_speakers():
    pairs = [(a, b) for a in range(40) for b in range(a)]
    write(
        "trials",
        "".join(
            f"{a} {b} {'target' if a // 4 == b // 4 else 'nontarget'}\n"
            for a, b in pairs
            if a // 4 != b // 4 or a % 4 == 1
        ),
    )
    trials = read_trials("trials")
    people = find_people(trials, zip(trials.model_keys, trials.model_keys), [(str(n), str(n // 4)) for n in range(40)])
    assert len(np.unique(people)) == 10


def test_every_system_has_its_own_style():
    assert len({repr(style) for style in plots.styles(map(str, range(40))).values()}) == 40


def test_bad_comparisons_are_refused(finished):
    write_systems(speakers=4, takes=2, one=1)
    for arguments, message in (
        (("trials", "one", "./one"), "given twice"),
        ((f"--out={finished}", "trials", "one"), "is an experiment"),
        ((f"--utt2spk={write('other', 'x y')}", "trials", "one"), "none of the ids"),
        ((f"--out={write('paper/results.tex', 'mine').parent}", "trials", "one"), "was not made by svda"),
        (("trials", write("two", "s0-0 s0-1 0.5 0.25")), "could both be the score"),
        (("trials", write("short", "s0-0 s0-1 1")), "no score for 27 trials"),
    ):
        with refused(message):
            tool("compare", *arguments)


def test_the_recipes_report_speaks_of_the_paper_only_for_its_data(finished):
    page = re.sub(r'src="[^"]*"', "", (finished / "report.html").read_text())
    assert "Table" not in page and "scale" not in page.replace("-scale", "") and "UBM and extractor" in page


def write_key(header, condition):
    """Add columns to the trials, from the speakers' numbers on both sides."""
    rows = [line.split() for line in Path("trials").read_text().splitlines()]
    cells = [condition(*(int(key[1:].split("-")[0]) for key in row[:2])) for row in rows]
    write("key", header + "".join(f"{','.join([*row, *cell])}\n" for row, cell in zip(rows, cells)))
    return np.array(cells).T


def test_rows_by_the_columns_of_a_key(capsys):
    labels, systems = write_systems(speakers=20, takes=4, base=2, better=3)
    genders, rooms, phones = write_key(
        "enrol,test,label,Gender,room,phone\n",
        lambda a, b: ("MF"[a % 2], "far hall" if b < 10 else "car", "same" if a == b < 12 else "other"),
    )
    tool("compare", "--by=Room,phone", "--out=out", "--replicates=100", "key", *systems)
    said, rows = capsys.readouterr().out, results("out")
    parts = {
        ("pooled", ""): labels | ~labels,
        ("male", ""): genders == "M",
        ("female", ""): genders == "F",
        ("pooled", "room=car"): rooms == "car",
        ("pooled", "room=far hall"): rooms == "far hall",
        ("pooled", "phone=other"): phones == "other",
        ("pooled", "phone=same, against all nontargets"): (phones == "same") | ~labels,
    }
    assert [(row["gender"], row["subset"]) for row in rows[::2]] == list(parts)
    for (gender, subset), chosen in parts.items():
        base, better = (float(eer(roc(scores[chosen], labels[chosen]))) for scores in systems.values())
        found = [float(row["eer"]) for row in rows if (row["gender"], row["subset"]) == (gender, subset)]
        assert found == pytest.approx([base, better], abs=1e-4)
        label = subset or gender.replace("pooled", "key")
        assert all(label in Path("out", name).read_text() for name in ("results.md", "results.tex", "report.html"))
        pairs = re.search(rf"^{label} +([\d.]+) / \S+ +([\d.]+) / ", said, re.MULTILINE).groups()
        assert list(map(float, pairs)) == pytest.approx([base, better], abs=0.06)
        if not subset:
            continue
        gain = re.search(rf"^{label} +[\d.]+ / .*\n  EER gain, % +(\S+) \[(\S+), (\S+)\]", said, re.MULTILINE)
        value, low, high = map(float, gain.groups())
        assert value == pytest.approx(100 * (base - better) / base, abs=0.51) and 0 < low < value < high <= 100


def test_columns_go_by_number_without_a_header_and_a_wrong_one_is_refused(capsys):
    write_systems(speakers=8, takes=3, only=2)
    write_key("", lambda a, b: ("early" if b < 4 else "late",))
    tool("compare", "key", "only")
    assert "--by gives rows for these columns of the list: 4." in capsys.readouterr().out
    tool("compare", "--by=4", "key", "only")
    assert re.findall(r"^4=(\w+) +(\d+) ", capsys.readouterr().out, re.MULTILINE) == [("early", "12"), ("late", "12")]
    with refused("no trial list has a condition column 'room'. Choose from '4'"):
        tool("compare", "--by=room", "key", "only")


def test_several_priors_give_c_primary(capsys):
    _, systems = write_systems(base=2, better=3)
    alone = {}
    for priors in ("0.2", "0.005", "0.2,0.005"):
        tool("compare", f"--p-target={priors}", "--out=out", "--replicates=100", "trials", *systems)
        alone[priors] = results("out")[1]
    both = alone.pop("0.2,0.005")
    assert all(both[name] == value for name, value in alone["0.2"].items())
    for prior, row in alone.items():
        assert all(both[f"min_dcf_at_{prior}{end}"] == row[f"min_dcf{end}"] for end in ("", "_low", "_diff_high"))
    for ours, theirs in (("c_primary", "min_dcf"), ("c_primary_diff", "min_dcf_diff"), ("act_c_primary", "act_dcf")):
        assert float(both[ours]) == pytest.approx(np.mean([float(row[theirs]) for row in alone.values()]), abs=1e-4)
    assert float(both["c_primary_low"]) < float(both["c_primary"]) < float(both["c_primary_high"])
    assert re.search("minDCF 0.2 +minDCF 0.005 +C_primary .* C_primary - baseline", capsys.readouterr().out)


def test_scores_that_differ_by_rounding_get_one_line_and_no_verdict(capsys):
    write_systems(base=2, other=2)
    lines = [line.rsplit(" ", 1) for line in Path("base").read_text().splitlines()]
    noise = np.random.default_rng(0).uniform(-1e-3, 1e-3, len(lines))
    write("copy", "".join(f"{pair} {float(score) + error}\n" for (pair, score), error in zip(lines, noise)))
    write("patched", "".join(f"{pair} {float(score) + (row == 77)}\n" for row, (pair, score) in enumerate(lines)))
    tool("compare", "--out=out", "--replicates=100", "trials", "base", "copy", "other", "patched")
    said = capsys.readouterr().out
    assert said.count("copy") == 1 and "Equal to base, and so not listed: copy." in said
    assert [row["same_as"] for row in results("out")] == ["", "base", "", ""]


def test_a_wide_table_goes_on_below(capsys):
    _, systems = write_systems(speakers=10, takes=3, **{f"system-number-{n}": 2 for n in range(12)})
    write_key("enrol,test,label,sex\n", lambda a, b: ("m" if b < 9 else "f",))
    tool("compare", "--replicates=50", "key", *systems)
    lines = capsys.readouterr().out.splitlines()
    assert [name for line in lines if line.startswith("Condition") for name in line.split()[1:]] == list(systems)
    assert max(len(line) for line in lines if " / " in line) <= 132


def test_a_repeated_trial_counts_once(capsys):
    write_systems(speakers=8, takes=3, only=2)
    write("more/trials", Path("trials").read_text() + "s0-0 s0-1 target\n" * 40)
    tool("compare", "trials", "only")
    once = capsys.readouterr().out
    tool("compare", "more/trials", "only")
    note = "The list has 40 repeated trials. Each pair counts once.\n"
    assert note in (said := capsys.readouterr().out) and said.replace(note, "") == once


def test_the_worst_trials_and_speakers_are_listed():
    write_systems(speakers=12, takes=4, only=3)
    odd = {"s3-0 s3-1": -50, "s4-0 s9-1": 60}
    lines = [line.rsplit(" ", 1) for line in Path("only").read_text().splitlines()]
    lines = [(pair, odd.get(pair, float(score) - 5 * (pair.count("s7-") == 2))) for pair, score in lines]
    write("only", "".join(f"{pair} {score}\n" for pair, score in lines))
    for labels, name in ((["--utt2spk=utt2spk"], "7"), ([], "the speaker of s7-")):
        tool("compare", *labels, "--out=out", "--replicates=0", "trials", "only")
        page = re.sub("(<[^>]*>|\n)+", "|", Path("out/report.html").read_text())
        assert "the lowest targets|Model|Test|Score|s3-0|s3-1|-50.00|" in page
        assert "the highest nontargets|Model|Test|Score|s4-0|s9-1|60.00|" in page
        assert re.search(rf"Speaker\|Misses\|False alarms\|{name}\d?\|6 of 6\|", page)


def report_on(scorings):
    """Return the summary of files named like their scorings' keys, and results.tsv's rows."""
    found, options = sources.from_files("trials", list(scorings), "utt2spk", Path("out")), ReportOptions(replicates=100)
    listed = replace(found.lists[0], scores={scoring: Path(name) for name, scoring in scorings.items()})
    found = replace(found, baseline="lda", lists=[listed])
    measured = measure(found, options)
    rows = csv.DictReader(formats.as_tsv(found, measured, options).splitlines(), delimiter="\t")
    return summary(found, measured, options), list(rows)


def test_the_papers_table_has_conditions_down_and_methods_across():
    scorings = {
        f"{system}-{setting}-{cut}": Scoring(system, cut, setting, dim)
        for setting, dim in (("configured", "30"), ("two-thirds", "20"))
        for cut in ("full", "3")
        for system in ("svda", "lda")
    }
    write_systems(speakers=12, takes=4, **{name: 1.5 + row / 5 for row, name in enumerate(scorings)})
    for cut in ("full", "3"):
        shutil.copy(f"lda-configured-{cut}", f"svda-configured-{cut}")
    said, rows = report_on(scorings)
    eers = {(r["system"], r["duration"]): float(r["eer"]) for r in rows if r["setting"] == "two-thirds"}
    above, table = said.split("two thirds of the dimensions")
    assert above.count("svda") == above.count("Equal to lda by construction, and so not listed: svda.") > 0
    assert table.splitlines()[1].split() == ["Condition", "lda", "svda"]
    for label, cut in (("trials", "full"), ("tests cut to 3 s", "3")):
        found = re.search(rf"\n{label} +(\S+) / \S+ +(\S+) / \S+\n  EER gain, % +(\S+) \[.*\n  minDCF gain", table)
        lda, svda = eers["lda", cut], eers["svda", cut]
        assert list(map(float, found.groups())) == pytest.approx([lda, svda, 100 * (1 - svda / lda)], abs=0.51)


def test_contrasts_join_one_systems_table_and_are_conditions_of_several():
    write_systems(speakers=12, takes=4, a=3, b=1, c=2.5, d=2)
    lda, svda = (Scoring(system, scoring="plda", adapted=True) for system in ("lda", "svda"))
    scorings = {"a": lda, "b": lda._replace(setting="unadapted", adapted=False, is_contrast=True)}
    said, (own, other) = report_on(scorings)
    assert "Clearly higher EER than 'plda adapted': 'plda'." in said and "Condition" not in said
    assert float(other["eer_diff"]) == pytest.approx(float(other["eer"]) - float(own["eer"]), abs=2e-4)
    assert "than 'plda adapted': 'plda'." in report_on(scorings | {shutil.copy("a", "twin"): svda})[0]
    scorings |= {"c": svda, "d": svda._replace(setting="unadapted", adapted=False, is_contrast=True)}
    said, rows = report_on(scorings)
    assert [row["baseline"] for row in rows] == ["lda", "lda", "lda", "svda"]
    assert re.search(r"\ntrials +\d.*\ntrials, not adapted .*\n  EER gain, % +\+", said)
    assert "For lda: Clearly higher EER than 'plda adapted': 'plda'." in said


def test_the_recipe_reads_conditions_sides_and_seconds_and_notices_wrong_labels():
    random, data = np.random.default_rng(0), planted([8] * 60, 16, spread=2)
    seconds = random.choice([1, 20], 480)
    data.vectors[seconds == 1] += 2 * random.standard_normal((np.sum(seconds == 1), 16))
    keys = np.array([f"call{row}_{'AB'[row % 2]}" for row in range(480)])
    labels = np.where((random.random(480) < 0.2) & (data.speakers < 45), random.integers(45, size=480), data.speakers)
    for name, rows in (("train", slice(360)), ("test", slice(360, 480))):
        write(f"data/{name}/utt2spk", "".join(f"{key} s{label}\n" for key, label in zip(keys[rows], labels[rows])))
        write(f"data/{name}/utt2dur", "".join(f"{key} {value}\n" for key, value in zip(keys[rows], seconds[rows])))
        np.save(f"data/{name}/embeddings.npy", data.vectors[rows])
    lines = [
        f"{keys[a]}\tcall{b}\t{'ab'[b % 2]}\t{labels[a] == labels[b]}\t{'mf'[labels[a] % 2]}\t{('pstn', 'voip')[b % 3 == 0]}\n"
        for a in range(360, 480)
        for b in range(360, a)
    ]
    write("data/test/trials.tsv", "modelid\tsegmentid\tside\ttargettype\tgender\tsource\n" + "".join(lines))
    conf = write_conf("mine", results="--by=source --p-target=0.01,0.005 --replicates=50")
    said = recipe("--data=data", "--conf", conf, "--projection=lda", "--calibrate").stdout
    for content in (said, Path("exp/results.tex").read_text().replace("\\", "")):
        assert all(re.search(f"^{row} ", content, re.MULTILINE) for row in ("male", "female", "source=voip"))
        assert "C_primary" in content and re.search(r"About [12]\d % of the training labels look wrong", content)
    rows = results("exp")
    assert (rows[0]["scoring"], rows[0]["calibrated"]) == ("plda", "true")
    assert "uncalibrated" in [row["setting"] for row in rows]
    worst = [line.split("\t")[0] for line in Path("exp/stray-vectors.tsv").read_text().splitlines()[1:21]]
    assert len(set(worst) & set(keys[labels != data.speakers])) >= 18
