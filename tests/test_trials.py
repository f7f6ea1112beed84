from pathlib import Path

import numpy as np
import pytest
from support import planted, refused, tool, write, write_labelled

from svda.io.trials import columns
from svda.io.trials.lists import read_labelled_scores, read_scores, read_trials

CLEAN = [("m1", "é1", True), ("m1", "t2", False), ("m2", "t2", True)]


def listed(content, known_tests=()):
    trials = read_trials(str(write("trials", content)), known_tests)
    return [
        (trials.model_keys[m], trials.test_keys[t], *v)
        for m, t, *v in zip(trials.models, trials.tests, *[trials.values] * bool(len(trials.values)))
    ]


@pytest.mark.parametrize(
    "content",
    [
        "m1 é1 target\nm1 t2 nontarget\nm2 t2 target\n",
        "\ufeffm1\té1\tTARGET \r\n\r\n  m1  t2  NonTarget\r\nm2 t2 Target",
        "m1 é1 tgt\rm1 t2 imp\rm2 t2 tgt\r",
        "1 m1 é1\n0 m1 t2\n1 m2 t2\n",
        "m1 é1 1\nm1 t2 0\nm2 t2 1\n",
        "modelid\tsegmentid\ttargettype\nm1 é1 target\nm1 t2 nontarget\nm2 t2 target\n",
        "spk_id utt_id ground_truth\nm1 é1 1\n\ufeffm1 t2 -1\nm2 t2 1\n",
        "utt1 utt2 target\nm1 é1 1\nm1 t2 0\nm2 t2 1\n",
        "label utt1 utt2\n1 m1 é1\n0 m1 t2\n1 m2 t2\n",
        "# enrol test label\nm1 é1 target\nm1 t2 nontarget\nm2 t2 target\n",
    ],
)
def test_forms_of_a_list(content):
    assert listed(content) == CLEAN


def test_a_first_trial_is_not_taken_for_a_header():
    assert listed("spk1 utt1 target\n") == [("spk1", "utt1", True)]
    assert len(listed("a b target\nc d imp\n")) == 2
    assert len(listed("spk1 spk2 target\nspk3 spk4 nontarget\n")) == len(listed("utt1 utt2\nutt3 utt4\n")) == 2


@pytest.mark.parametrize("first", ["speakerA fileA", "spk_a test_b", "modelB segA", "id1 wav", "file1 file2", "A B"])
@pytest.mark.parametrize("rest", ["speakerB fileB target\nspeakerC fileB nontarget\n", "ann x.wav imp\n", ""])
def test_a_first_trial_with_ids_of_its_own_is_kept(first, rest):
    assert listed(f"{first} target\n{rest}")[0] == (*first.split(), True)


def test_plain_column_names_are_ids_beside_others_like_them():
    assert len(listed("speaker test target\nspeaker2 test2 nontarget\n")) == 2
    assert len(listed("speakerA fileA\nspeakerB fileB\n")) == 2
    assert listed("enroll test target\nann x.wav nontarget\n") == [("ann", "x.wav", False)]


def test_lists_without_labels():
    assert listed("enroll test\nm1 t1\n") == [("m1", "t1")]
    assert listed("spk1 utt1\nspk2 utt2\n") == [("spk1", "utt1"), ("spk2", "utt2")]
    assert listed("a b\n") == [("a", "b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("m1 t1 targt\nm1 t2 target\nm2 t2 target\n", "trials:1: 'targt' is not a label"),
        ("spk1 utt1 targt\nspk2 utt2 target\nm2 t2 target\n", "trials:1: 'targt' is not a label"),
        ("m1 t1 target\n\nm1 t2\n", "trials:3: 'm1 t2' does not have the 3 fields"),
        ("m t target\nm t nontarget\n", "'m t' is a duplicate with two labels"),
        ("1 5 0\n0 6 1\n", "could both be labels"),
        ("\n", "has no trials"),
    ],
)
def test_faults_in_a_list(content, message):
    with refused(message):
        listed(content)


def test_scores_match_by_key_and_none_may_be_missing():
    trials = read_trials(str(write("trials", "a x target\na y nontarget\nb x nontarget\na x target\n")))
    assert read_scores(str(write("s", "b x 3\nc z 9\na y -2e0\na x 1.5\n")), trials).tolist() == [1.5, -2, 3, 1.5]
    for content, message in (
        ("a x 1\nb x 2\n", "no score for 1 trials of trials: 'a y'"),
        ("a x 1\na y nan\nb x 2\n", "s:2: the score 'nan' is not a finite number"),
        ("a x 1\na y 1,5\nb x 2\n", "s:2: the score '1,5' .* decimal point"),
        ("a x 1\na y 1\nb x 2\na x 4\n", "duplicate with two scores"),
    ):
        with refused(message):
            read_scores(str(write("s", content)), trials)


def test_labelled_scores_with_decimal_commas():
    scores, labels = read_labelled_scores(str(write("s", "0,5;target\n-1,25;nontarget\n")))
    assert scores.tolist() == [0.5, -1.25] and labels.tolist() == [True, False]


def test_one_kind_of_trial_is_not_enough():
    with refused("has no nontarget trials"):
        tool("compute-eer", write("s", "1 target\n2 target\n"))
    with refused("has no labels"):
        tool("compute-eer", write("s", "a b 1\n"), write("t", "a b\n"))


def test_numbers_and_keys_survive_many_blocks(monkeypatch):
    monkeypatch.setattr(columns, "BLOCK", 300)
    random = np.random.default_rng(0)
    values = random.standard_normal(3000) * 10.0 ** random.integers(-8, 10, 3000)
    words = [format(value, random.choice([".6f", "g", ".17g", ".0f", "+.3f"])) for value in values]
    scores, _ = read_labelled_scores(str(write("s", "".join(f"{word} {i % 2}\n" for i, word in enumerate(words)))))
    assert scores.tolist() == list(map(float, words))

    pairs = [(f"m{random.integers(40)}", f"t{'x' * random.integers(9)}{i}", i % 2 == 0) for i in range(3000)]
    assert listed("".join(f"{m} {t} {same}\n" for m, t, same in pairs)) == pairs
    block = columns.Block(columns.Extent("trials", "trials", 0, Path("trials").stat().st_size), 3, "")
    written = [line.split() for line in block.with_scores((0, 1), values).decode().splitlines()]
    assert [tuple(row[:2]) for row in written] == [pair[:2] for pair in pairs]
    np.testing.assert_allclose([float(row[2]) for row in written], values, atol=6e-7, rtol=1e-15)


def test_unknown_keys_are_counted_across_the_whole_list(monkeypatch):
    monkeypatch.setattr(columns, "BLOCK", 100)
    vectors, utt2spk = write_labelled("v", planted([3] * 5, 2))
    tool("train-plda", vectors, utt2spk, "plda")
    good = "v000 v001-000\n" * 30
    write("trials", good + "ghost v001-000\n" + good + "v000 phantom\n")
    with refused("trials:31: model 'ghost' has no vector. 2 trials have an unknown key: 'ghost', 'phantom'"):
        tool("score", f"--utt2spk={utt2spk}", "plda", vectors, vectors, "trials", write("scores", "earlier"))
    assert Path("scores").read_text() == "earlier"


@pytest.mark.parametrize(
    "content",
    [
        "enroll,test,label\nm1,é1,target\nm1,t2,nontarget\nm2,t2,target\n",
        '\ufeff"m1", "é1", 1\r\n\r\nm1,t2 ,0\r\nm2,t2,1.0\r\n,,',
        "Speaker ID;Test file;Label\nm1;é1;TRUE\nm1;t2;FALSE\nm2;t2;TRUE\n",
        ",enroll,test,target\n0,m1,é1,1\n1,m1,t2,0\n2,m2,t2,1\n",
        "sep=,\n# Exported today\nMy trials,,\n,,\nenroll,test,label\nm1,é1,1\nm1,t2,0\nm2,t2,1\n",
        "1,m1,é1\n0,m1,t2\n1,m2,t2\n",
        'test,enroll,label,note\né1,m1,yes,"loud, close"\nt2,m1,no,\nt2,m2,yes,far away\n',
        "test enroll label\né1 m1 1\nt2 m1 0\nt2 m2 1\n",
        "modelid\tsegmentid\tside\ttargettype\nm1\té1\ta\ttarget\nm1\tt2\ta\tnontarget\nm2\tt2\ta\ttarget\n",
        "modelid segmentid side targettype gender\nm1 é1 a target f\nm1 t2 a nontarget f\nm2 t2 a target m\n",
        "enroll test target room\nm1 é1 1 hall\nm1 t2 0 hall\nm2 t2 1 car\n",
        "enroll,test,same_gender,label\nm1,é1,1,1\nm1,t2,1,0\nm2,t2,1,1\n",
        "enroll,test,set,label\nm1,é1,A,1\nm1,t2,A,0\nm2,t2,B,1\n",
        "enroll\ttest\tlabel\troom\nm1\té1\t1\tfar hall\nm1\tt2\t0\tcar\nm2\tt2\t1\tcar\n",
        "room,label,test,enroll\nfar hall,1,é1,m1\nfar hall,0,t2,m1\nfar hall,1,t2,m2\n",
        "m1 é1 A target\nm1 t2 B nontarget\nm2 t2 B target\n",
        "m1,é1,a,target,Y,N\nm1,t2,b,nontarget,N,N\nm2,t2,b,target,Y,Y\n",
    ],
)
def test_spreadsheets_and_nists_keys(content):
    assert listed(content, ["é1", "t2"]) == CLEAN


def test_sides_commas_in_ids_and_other_score_files():
    assert listed("m x a target\nm x b nontarget\n") == [("m", "x_A", True), ("m", "x_B", False)]
    assert listed("modelid segmentid side\nm x a\n", ["x"]) == listed("enroll,test\nm,x\n") == [("m", "x")]
    assert listed("Lee,A x,1 target\n") == [("Lee,A", "x,1", True)]
    trials = read_trials(str(write("trials", "m x target\nm y nontarget\n")))
    for content in (
        "modelid segmentid side LLR\nm x a 2\nm y a -1\n",
        "enroll,test,label,score\nm,x,1,2\nm,y,0,-1\n",
        "2 m x\n-1 m y\n",
        "m x 2 target\nm y -1 nontarget\n",
        "m x 2.00000 target 21.3000 19.0412 0.3120 0.2981\nm y -1.00000 nontarget 21.3000 24.5000 0.3120 -0.0100\n",
        "core core m m x a t 2.0\ncore core m m y b f -1.0\n",
        "1side n 1side f m x t 2\n1side n 1side f m y f -1\n",
        "m;x;2,0\nm;y;-1,0\n",
        "enroll;test;label;score\nm;x;1;2\nm;y;0;-0,1E1\n",
    ):
        assert read_scores(str(write("s", content)), trials).tolist() == [2, -1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("enroll,test,label\n\nm,x,target\nm,y,targt\nm,z,imp\n", "trials:4: 'targt' is not a label"),
        ("m,x,target\nm,my file,imp\n", "trials:2: .*ids cannot be empty or hold spaces"),
        ("m,x,target\nm,y\nm,z,imp\n", "trials:2: 'm,y' does not have the 3 fields"),
        ("m my file target\nm my other imp\n", "trials:1: .*ids cannot hold spaces"),
    ],
)
def test_faults_in_a_spreadsheet(content, message):
    with refused(message):
        listed(content)


def test_scores_are_written_with_six_decimals_and_blank_blocks_are_passed_over(monkeypatch):
    write("t", 'a "x\nNA y\nb  z\nc\tw\n')
    block = columns.Block(columns.Extent("t", "t", 0, Path("t").stat().st_size), 2, "")
    written = block.with_scores((0, 1), np.array([0, -1e-6, -1e6, 12.3456789]))
    assert written == b'a "x 0.000000\nNA y -0.000001\nb z -1000000.000000\nc w 12.345679\n'
    monkeypatch.setattr(columns, "BLOCK", 20)
    assert len(listed("m x target\n" + " \n" * 50 + "m y imp\n" + "\n" * 99)) == 2


SRE10_KEY = "".join(
    f"{trial},Y,N,N,N,N,Y,N,N,N,N\n"
    for trial in ("1001,tabcd,a,target", "1001,tefgh,b,nontarget", "1002,tabcd,b,target")
)


@pytest.mark.parametrize("lines", [[0, 1, 2], [0, 1], [1, 2]])
@pytest.mark.parametrize(
    "scores",
    [
        "1002 tabcd_B 2\n1001 tefgh_B 1\n1001 tabcd_A 0\n1001 tabcd_B 9\n",
        "1002 tabcd_b 2\n1001 tefgh_b 1\n1001 tabcd_a 0\n",
        "core core m 1002 tabcd b t 2\ncore core m 1001 tefgh b f 1\ncore core m 1001 tabcd a t 0\n",
    ],
)
def test_any_part_of_nists_key_finds_its_scores(lines, scores):
    key = [SRE10_KEY.splitlines()[line] for line in lines]
    kaldis = [f"{model} {call}_{side.upper()} {label}" for model, call, side, label, *_ in (k.split(",") for k in key)]
    for content in (key, kaldis):
        trials = read_trials(str(write("trials", "\n".join(content))))
        assert read_scores(str(write("s", scores)), trials).tolist() == lines


def test_one_side_never_gets_the_other_sides_score():
    trials = read_trials(str(write("trials", "m x a target\nm y a nontarget\n")))
    assert read_scores(str(write("s", "m y 2\nm x 1\n")), trials).tolist() == [1, 2]
    with refused("no score for 1 trials of trials: 'm x_A'"):
        read_scores(str(write("s", "m x b 1\nm y a 2\n")), trials)
    with refused("no score for 2 trials"):
        read_scores(str(write("s", "m x 1\nn x 2\n")), read_trials(str(write("t", "m x a target\nn x b imp\n"))))


@pytest.mark.parametrize("tests", [["tabcd_A", "tefgh_B", "tabcd_B"], ["tabcd_a", "tefgh_b", "tabcd_b"]])
def test_a_key_names_its_tests_as_the_data_does(tests):
    assert [test for _, test, _ in listed(SRE10_KEY, tests)] == tests
