"""Data directories, as stage 0 reads and copies them."""

from pathlib import Path

import numpy as np
import pytest
from support import read_ark, recipe, refused, shell, speech, tool, write, write_ark, write_audio

from svda.io import text
from svda.io.kaldi.datadir import read_data_dir, write_sources


@pytest.mark.parametrize("source", ["wav.scp", "embeddings.scp"])
def test_the_session_is_the_recording_unless_utt2session_says_otherwise(source):
    for name in "xyz":
        write_audio(f"{name}.wav", speech(seconds=0.5))
    write("d/wav.scp", "r1 x.wav\nr2 y.wav\nr3 x.wav\nr4 z.wav\n")
    write("d/segments", "a r1 0 .2\nb r1 .2 .4\nc r2 0 .2\nd r3 0 .2\ne r4 0 .2\nf r4 .2 .4\n")
    write("d/utt2spk", "".join(f"{key} ann\n" for key in "abcdef"))
    write("d/utt2session", "e monday\n")
    write_ark("ark,scp:d/e.ark,d/embeddings.scp", {key: [1] for key in "abcdef"})
    data = read_data_dir(Path("d"), source, text.stop, True)
    assert data.utt2session == {"a": "r1", "b": "r1", "c": "r2", "d": "r1", "e": "monday", "f": "monday"}
    assert data.sessions_of_speakers() == {"ann": 3}


@pytest.fixture
def vectors():
    """Write the labels of a corpus without enroll/, and return each set's vectors by utterance."""
    random, made = np.random.default_rng(0), {}
    for name in ("train", "test"):
        keys = [f"{name}{row % 3}-{row}" for row in random.permutation(9)]
        write(f"data/{name}/utt2spk", "".join(f"{key} {key[:-2]}\n" for key in keys))
        made[name] = dict(zip(keys, random.standard_normal((9, 4)).astype(np.float16)))
    write("data/test/trials.csv", "enroll,test,label\ntest0-0,test0-3,1\ntest0-0,test1-1,0\n")
    return made


def save(folder, form, table):
    if form == "npy":
        np.save(f"{folder}/embeddings.npy", np.array(list(table.values()))[:, None])
    elif form == "npz":
        np.savez_compressed(f"{folder}/embeddings.npz", **{key: row[None].astype(float) for key, row in table.items()})
    elif form == "ark":
        write_ark(f"ark,scp:{folder}/e.ark,{folder}/embeddings.scp", {key: row[None] for key, row in table.items()})
    else:
        for key, row in table.items():
            np.save(f"{folder}/{key}.npy", row[None])
        write(f"{folder}/embeddings.scp", "".join(f"{key} {key}.npy\n" for key in table))


@pytest.mark.parametrize("forms", [("npy", "npz"), ("npz", "npy"), ("files", "ark")])
def test_embeddings_as_networks_give_them_without_an_enrolment_set(vectors, forms):
    for (name, table), form in zip(vectors.items(), forms):
        save(f"data/{name}", form, table)
    write("data/test/spk2gender", "test0 f\n")
    tool("check-data", "data", "exp/data")
    for name, table in vectors.items():
        np.testing.assert_equal(read_ark(f"scp:exp/data/{name}/embeddings.scp"), table)
    assert Path("exp/data/enroll/part-of").read_text() == "test"
    assert text.read_map("exp/data/enroll/utt2spk") == {key: key for key in vectors["test"]}
    assert text.read_map("exp/data/enroll/spk2gender") == dict.fromkeys(("test0-0", "test0-3", "test0-6"), "f")
    assert Path("exp/data/test/trials").read_text().split()[:3] == ["test0-0", "test0-3", "1"]


def test_faults_in_numpy_files_name_their_cause(vectors):
    save("data/train", "npy", vectors["train"])
    for content, message in (
        (np.zeros((4, 9)), r"has the shape \(4, 9\), and data/test/utt2spk has 9 utterances"),
        (np.array([{"a": 1}] * 9), "pickled objects, which are never loaded"),
        (np.array([["a"]] * 9), "not numbers"),
        (np.r_[np.ones((8, 4)), np.full((1, 4), np.nan)], "embeddings.npy: entry 9: .* holds NaN"),
    ):
        np.save("data/test/embeddings.npy", content)
        with refused(message):
            tool("check-data", "data", "clean")
    np.savez("data/test/embeddings.npz", x=np.ones((9, 4)))
    with refused("'x' has the shape .* or save one matrix as embeddings.npy"):
        tool("check-data", "data", "clean")
    write("data/test/embeddings.npz", Path("data/test/embeddings.npz").read_bytes()[:99])
    with refused("not a whole numpy file"):
        tool("check-data", "data", "clean")


def test_kaldi_cuts_the_segments_that_we_write(kaldi):
    write("d/wav.scp", f"r {write_audio('r.wav', speech()).absolute()}\n")
    write("d/segments", "a r 0 0.5\nb r 0.5 -1 0\n")
    write_sources(read_data_dir(Path("d"), "wav.scp", text.stop, False), Path("clean"), Path("clean"))
    cuts = shell(
        "extract-segments scp:clean/wav.scp clean/segments ark:- | wav-to-duration --read-entire-file ark:- ark,t:-"
    )
    assert cuts.split() == ["a", "0.5", "b", "1"]


def test_the_recipe_on_numpy_files_stays_fresh(vectors):
    for (name, table), form in zip(vectors.items(), ("npy", "npz")):
        save(f"data/{name}", form, table)
    recipe("--data", "data", "--exp", "exp", "--stop-stage=0")
    made = Path("exp/data/corpus").stat().st_mtime_ns
    recipe("--data", "data", "--exp", "exp", "--stop-stage=0")
    assert Path("exp/data/corpus").stat().st_mtime_ns == made
