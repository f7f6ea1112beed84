import pickle
import struct
import tracemalloc
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from support import command, read_ark, refused, run, shell, tool, write, write_ark

from svda import fingerprints
from svda.errors import InputError
from svda.io import dependencies, text
from svda.io.kaldi import models
from svda.io.lineage import Lineage
from svda.maths.gmm import Gmm
from svda.maths.ivector import Extractor
from svda.maths.plda import Plda


def random_table(seed, ndim):
    random = np.random.default_rng(seed)
    keys = ["plain", "é-ü_語", "a[1]", "x:12", "0"]
    return {
        key: (random.standard_normal(random.integers(1, 5, ndim)) * 10.0 ** random.integers(-6, 6)).astype(np.float32)
        for key in keys
    }


@pytest.mark.parametrize("ndim", [1, 2])
@pytest.mark.parametrize(
    ("out", "back"),
    [
        ("ark:t", "ark,s,cs:t"),
        ("ark,t:t", "ark:t"),
        ("ark,scp:a, b/t.ark,a, b/t.scp", "scp:a, b/t.scp"),
        ("ark,t,scp:t,t.scp", "scp,bg:cat t.scp |"),
        ("ark:| gzip -c >t.gz", "ark:gunzip -c t.gz |"),
    ],
)
def test_round_trips(out, back, ndim):
    for seed in range(5):
        write_ark(out, table := random_table(seed, ndim))
        np.testing.assert_equal({key: array.astype(np.float32) for key, array in read_ark(back, ndim).items()}, table)


def test_kaldiio_agrees_both_ways():
    table = random_table(0, 2)
    write_ark("ark,scp:ours.ark,ours.scp", table)
    np.testing.assert_equal(dict(kaldiio.load_scp("ours.scp")), table)
    kaldiio.save_ark("theirs.ark", {key: array.astype(float) for key, array in table.items()})
    np.testing.assert_equal(read_ark("ark:theirs.ark", 2), table)


def test_text_archives_as_people_save_them():
    write("t", "\ufeffa  [ 0 1.5 ] \r\n\r\n b\t[ 1e-05 2 ]\r\nc [3 4]\nd 5 6")
    np.testing.assert_equal(read_ark("ark:t"), {"a": [0, 1.5], "b": [1e-5, 2], "c": [3, 4], "d": [5, 6]})
    assert read_ark(f"ark:{write('n', 's1 3 ' + chr(10) + 's9 4')}", 0) == {"s1": 3, "s9": 4}


def test_text_tables_as_people_save_them():
    assert text.read_map(write("t", "\ufeffb\tB  \r\n\r\n  é\u00a0x   A\ra C")) == {"b": "B", "é\u00a0x": "A", "a": "C"}
    for content, message in (
        ("a A\na B\n", "t:2: 'a' is a duplicate key"),
        ("a A\nb\n", "t:2: 'b' has no value"),
        ("a A\n".encode("utf-16"), "not UTF-8"),
        (b"a A\n\xe9 B\n", "t:2: this is not UTF-8"),
    ):
        with refused(message):
            text.read_map(write("t", content))


def test_ranges_and_relative_paths():
    matrix = np.arange(12.0).reshape(4, 3)
    write_ark("ark:corpus/mfcc/m.ark", {"m": matrix})
    write("corpus/train/feats.scp", "a mfcc/m.ark:2[1:2]\nb mfcc/m.ark:2[2:5,0:1]\n")
    np.testing.assert_equal(read_ark("scp:corpus/train/feats.scp", 2), {"a": matrix[1:3], "b": matrix[2:, :2]})
    with refused(r"asks for \[2:9\]"):
        read_ark(f"scp:{write('s', 'a corpus/mfcc/m.ark:2[2:9]')}", 2)


def test_a_permissive_table_skips_only_the_bad_entry():
    write_ark("ark:t", {"a": [1]})
    assert list(read_ark(f"scp,p:{write('s', chr(10).join(['a t:2', 'b lost:2', 'c t:2']))}")) == ["a", "c"]


def test_a_permissive_archive_keeps_what_kaldi_keeps_of_a_cut_one(kaldi):
    write_ark("ark:t", {"a": [1, 2], "b": [3, 4], "c": [5, 6]})
    write("cut", Path("t").read_bytes()[:-3])
    shell("copy-vector ark,p:cut ark:kaldis")
    np.testing.assert_equal(read_ark("ark,p:cut"), read_ark("ark:kaldis"))
    assert list(read_ark("ark,p:cut")) == ["a", "b"]


def test_a_pipe_gets_our_standard_input():
    assert run(command("compute-eer", "cat |"), input="1 target\n0 nontarget\n").stdout == "0\n"


@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_an_entry_without_its_offset(form):
    write_ark(f"{form}:t", {"abc": [1, 2]})
    with refused("s:1: 'abc' names a whole archive, and lacks the offset.* is 4"):
        read_ark(f"scp:{write('s', 'abc t')}")


def test_a_matrix_without_columns():
    write("t", b"a \0BFM " + struct.pack("<BiBi", 4, 9, 4, 0))
    with refused("'a' has 9 rows but no columns"):
        tool("compute-vad", "ark:t", "ark:out")


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a PKL" + pickle.dumps(Trap()), "pickled"),
        (b"a \0BFV \4" + struct.pack("<i", 2**31 - 1), "larger than the file"),
        (b"a \0BFV \4" + struct.pack("<if", 2, 1), "cut short"),
        (b"a \0BCM " + struct.pack("<ffii", 0, 1, 10**9, 10**9), "larger than the file"),
        (b"a [ 1 2", "cut short"),
        (b"a [ 1 nan ]", "NaN"),
        (b"a [ 1 ]\na [ 2 ]\n", "duplicate key"),
        (b"a [\n 1 2\n 3 4 ]", "is a matrix, not a vector"),
    ],
)
def test_bad_entries_are_named(content, message):
    with refused(f"t: entry .: 'a' .*{message}"):
        read_ark(f"ark:{write('t', content)}")
    assert not Path("unpickled").exists()


def test_failed_pipes_are_errors():
    write_ark("ark:t", {"a": [1]})
    with refused("status 2"):
        read_ark("ark:(cat t; exit 2) |")
    with refused("status 2"):
        write_ark("ark:| cat >/dev/null; exit 2", {"a": [1]})


def write_models(binary):
    random = np.random.default_rng(0)
    covariances = np.tile(np.array([[2.0, 0.5], [0.5, 1]]), (3, 1, 1))
    weights, loadings = np.full(3, 1 / 3), random.standard_normal((3, 2, 4), np.float32)
    made = {
        "ubm": Gmm(weights, random.standard_normal((3, 2)), covariances),
        "extractor": Extractor(weights, loadings, covariances, 9.5),
        "plda": Plda(np.ones(2), covariances[0], np.array([3.0, 1])),
    }
    for name, model in made.items():
        getattr(models, f"write_{name}")(name, model, Lineage(), binary)
    return made


@pytest.mark.parametrize("binary", [True, False])
def test_models_round_trip(binary):
    for name, model in write_models(binary).items():
        back = getattr(models, f"read_{name}")(name, Lineage())
        for field, value in vars(model).items():
            np.testing.assert_allclose(getattr(back, field), value, atol=1e-6)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("name", ["ubm", "extractor", "plda", "table", "compressed"])
def test_a_damaged_file_gives_finite_values_or_a_clear_error_in_little_memory(name, binary):
    write_models(binary)
    write_ark("ark:table" if binary else "ark,t:table", random_table(0, 2))
    kaldiio.save_ark("compressed", {"a": np.arange(60.0).reshape(20, 3)}, compression_method=2 + binary)
    whole, random, errors = Path(name).read_bytes(), np.random.default_rng(0), 0

    def read(content):
        write("damaged", content)
        if name in ("table", "compressed"):
            return read_ark("ark:damaged", 2)
        return vars(getattr(models, f"read_{name}")("damaged", Lineage()))

    original = read(whole)
    tracemalloc.start()
    for trial in range(400):
        place, noise = random.integers(len(whole)), random.bytes(random.integers(1, 5))
        cut = trial % 4 == 0
        try:
            values = read(whole[:place] if cut else whole[:place] + noise + whole[place + trial % 3 * len(noise) :])
        except InputError as error:
            errors += 1
            assert "damaged" in str(error) and "\n" not in str(error)
            continue
        assert all(np.isfinite(value).all() for value in values.values())
        if cut:  # only a cut between entries, or after the end, can go unseen
            np.testing.assert_equal(values, {key: original[key] for key in values})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert errors > 100 and peak < 20e6


@pytest.mark.parametrize("form", ["ark", "ark,t"])
def test_the_digest_taken_in_writing_is_that_of_the_file(form):
    write_ark(f"{form}:table", {"a": np.ones((3, 2)), "b": np.arange(5)})
    assert dependencies.digests[str(Path("table").absolute())] == fingerprints.by_content("table")
