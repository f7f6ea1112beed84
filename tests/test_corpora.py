import hashlib
import http.server
import io
import shutil
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
from support import mfcc_of, read_ark, recipe, refused, results, speech, tool, write, write_audio, write_conf

from svda.corpora.download import fetch
from svda.io import text


def trials_in(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


def test_folders():
    for speaker in range(10):
        for take in range(4):
            write_audio(
                f"voices/Dr. É {speaker}/day {take // 2}/{take}.{'WAV' if take else 'flac'}", speech(speaker, take, 0.5)
            )
    write("voices/Dr. É 0/._junk.wav", "junk")
    tool("prepare-folders", "voices", "data")
    tool("check-data", "data", "clean")
    train, test, sessions = (
        text.read_map(f"data/{name}") for name in ("train/utt2spk", "test/utt2spk", "test/utt2session")
    )
    assert (len(train), len(test)) == (32, 8) and not set(train.values()) & set(test.values())
    trials = trials_in("data/test/trials")
    assert len(trials) == 24 and all(
        sessions[a] != sessions[b] and (test[a] == test[b]) == (label == "target") for a, b, label in trials
    )
    with refused("audio of 2 speakers"):
        tool("prepare-folders", "voices/Dr. É 0", "data")


def mock_librispeech(root):
    for subset, readers in (("train-clean-5", (1, 2, 3)), ("test-clean", (3, 4, 5, 7))):
        for reader in readers:
            for chapter in (10, 20):
                for take in range(4):
                    name = f"{root}/LibriSpeech/{subset}/{reader}/{chapter}/{reader}-{chapter}-{take:04d}.flac"
                    write_audio(name, np.repeat(speech(reader, chapter + take, 1), 2), 16000)
    write(
        f"{root}/LibriSpeech/SPEAKERS.TXT",
        ";ID |SEX\n" + "".join(f"{r} | {'MF'[r % 2]} | x | 1 | A|B\n" for r in range(8)),
    )


def test_librispeech_has_the_papers_shape():
    mock_librispeech("corpus")
    tool("prepare-librispeech", "--corpus-dir=corpus", "--test-speech=1.2", "--enroll-speech=3", "data")
    assert set(text.read_map("data/train/utt2spk").values()) == {"1", "2"}
    tool("compute-mfcc", "scp:data/test/wav.scp", "ark:feats", "ark:vad")
    assert min(vad.sum() for vad in read_ark("ark:vad").values()) >= 120
    trials = [(model.split("-"), test.split("-"), label) for model, test, label in trials_in("data/test/trials")]
    assert {label for *_, label in trials} == {"target", "nontarget"}
    assert all(
        m[:2] != t[:2] and int(m[0]) % 2 == int(t[0]) % 2 and (m[0] == t[0]) == (label == "target")
        for m, t, label in trials
    )


@pytest.fixture
def server():
    """A loopback server that honours ranges, and hangs up half-way through its first answer."""
    served, asked = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(start := int(self.headers["Range"][6:-1]))
            if self.path not in served:
                return self.send_error(404)
            body = served[self.path][start:]
            self.send_response(206)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if len(asked) == 1 else body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{running.server_port}", served, asked
        running.shutdown()


def archive(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, path in members.items():
            tar.add(path, name)
    return packed.getvalue(), hashlib.md5(packed.getvalue()).hexdigest()


def test_librispeech_downloads_resume_and_are_kept(server):
    url, served, asked = server
    mock_librispeech("source")
    sums = []
    for resource, subset in ((31, "train-clean-5"), (12, "test-clean")):
        members = {f"LibriSpeech/{name}": f"source/LibriSpeech/{name}" for name in (subset, "SPEAKERS.TXT")}
        served[f"/{resource}/{subset}.tar.gz"], md5 = archive(members)
        sums.append(f"{subset}:{md5}")
    for _ in range(2):
        tool(
            "prepare-librispeech",
            f"--mirror={url}",
            f"--md5={','.join(sums)}",
            "--train-subsets=train-clean-5",
            "--test-speech=1",
            "data",
        )
    assert asked == [0, len(served["/31/train-clean-5.tar.gz"]) // 2, 0]
    tool("check-data", "data", "clean")


def test_bad_downloads_leave_nothing(server):
    url, served, _ = server
    served["/a"], md5 = archive({"../../escaped": write("file", "x")})
    for path, checksum, message in (
        ("/a", "0" * 32, "MD5 checksum"),
        ("/a", md5, "not a safe"),
        ("/lost", md5, "cannot download"),
    ):
        with refused(message):
            fetch(url + path, checksum, Path("deep/down/a"))
    assert not list(Path().rglob("escaped")) and not Path("deep/down/a").exists()


def test_voxceleb1():
    for speaker in range(5):
        for video in "ab":
            write_audio(
                f"vox/{'test' if speaker < 2 else 'dev'}/wav/id1000{speaker}/{video}-_x/00001.wav",
                speech(speaker, seconds=0.5),
            )
    with refused("has no trial list"):
        tool("prepare-voxceleb1", "vox", "data")
    write(
        "vox/veri_test.txt",
        "1 id10000/a-_x/00001.wav id10000/b-_x/00001.wav\n0 id10000/a-_x/00001.wav id10001/b-_x/00001.wav\n",
    )
    write("vox/vox1_meta.csv", "VoxCeleb1 ID\tVGGFace1 ID\tGender\nid10000\tA\tm\n")
    tool("prepare-voxceleb1", "vox", "data")
    tool("check-data", "data", "clean")
    model = "id10000-a-_x-00001"
    assert trials_in("data/test/trials") == [
        [model, "id10000-b-_x-00001", "target"],
        [model, "id10001-b-_x-00001", "nontarget"],
    ]
    assert set(text.read_map("data/train/utt2spk").values()) == {"id10002", "id10003", "id10004"}
    assert text.read_map("clean/enroll/spk2gender") == {model: "m"}


def test_voxceleb1_as_first_released():
    for speaker, name in enumerate(("Ann_A", "Bo_B", "Cy_C", "Di_D")):
        for video in ("a_cdefghijk", "b_cdefghijk"):
            write_audio(f"vox/voxceleb1_wav/{name}/{video}_0000001.wav", speech(speaker, seconds=0.5))
    a, b = "a_cdefghijk_0000001.wav", "b_cdefghijk_0000001.wav"
    write("vox/voxceleb1_test.txt", f"1 Ann_A/{a} Ann_A/{b}\n0 Ann_A/{a} Bo_B/{b}\n")
    tool("prepare-voxceleb1", "vox", "data")
    assert trials_in("data/test/trials")[1] == ["Ann_A-a_cdefghijk-0000001", "Bo_B-b_cdefghijk-0000001", "nontarget"]
    assert set(text.read_map("data/train/utt2spk").values()) == {"Cy_C", "Di_D"}
    assert text.read_map("data/train/utt2session")["Cy_C-a_cdefghijk-0000001"] == "Cy_C-a_cdefghijk"


def test_speechoceans_own_directories(shared):
    Path("data").mkdir()
    for name, part in (("train", "train"), ("enroll", "test")):
        Path("data", name).symlink_to(shared / "corpora/speechocean762" / part)
    (first, a), *_, (_, b) = text.read_map("data/enroll/utt2spk").items()
    write(
        "data/test/wav.scp", f"t {shared}/corpora/speechocean762/{text.read_table('data/enroll/wav.scp')[first].value}"
    )
    write("data/test/trials", f"{a} t target\n{b} t nontarget\n")
    tool("check-data", "data", "clean")
    assert len(text.read_table("clean/train/spk2utt")) == 125
    assert all(Path(row.value).is_file() for row in text.read_table("clean/train/wav.scp").values())


def call(path, a, b, take=0):
    write_audio(path, np.column_stack((speech(a, take), speech(b, take))), format="NIST", subtype="ULAW")


def mock_ldc(root, new_layout):
    """Invented rows in the LDC's layouts, with their awkward cases. Even speakers are male."""
    discs = {
        "sre2004": ["LDC2006S44"],
        "sre2005": ["LDC2011S01", "LDC2011S04"],
        "sre2006": ["LDC2011S09", "LDC2011S10", "LDC2012S01"],
        "sre2008": ["LDC2011S05", "LDC2011S08"],
    }
    rows = ["9 m sre2004 lost A"]
    for take, (year, disc) in enumerate((year, disc) for year, numbers in discs.items() for disc in numbers):
        for pair in range(4):  # every speaker is in every year
            call(f"{root}/{disc}/data/x{take}{pair}.sph", 2 * pair, 2 * pair + 1, take)
            rows += [f"{2 * pair} m {year} x{take}{pair} A", f"{2 * pair + 1} f {year} x{take}{pair} B"]
    call(f"{root}/LDC2006S44/extra/x00.sph", 0, 1)
    write(f"{root}/speaker_list", "\r\n".join(rows))
    shutil.move(f"{root}/LDC2011S05", "elsewhere")
    Path(f"{root}/LDC2011S05").symlink_to(Path("elsewhere").absolute())

    docs = ["docs"] * 3 if new_layout else ["DISC1/doc", "DISC1/docs", "doc"]
    write(f"{root}/LDC99S79/{docs[0]}/callstat.tbl", "10001,x,1001,1002,M,F,x\n")
    write(f"{root}/LDC99S79/{docs[0]}/callinfo.tbl", "sw_10001,x\n" * 2)
    write(f"{root}/LDC2002S06/{docs[1]}/callstat.tbl", "30001,x,x,3001,3002,M,F\r\n30002,x,x,3001,3002,M,F\r\n")
    write(f"{root}/LDC2001S13/{docs[2]}/swb_callstats.tbl", "40001,5001,5002,M,F,x\n40019,5001,5002,M,F,x\n")
    write(f"{root}/LDC2004S07/docs/swb_callstats.tbl", "45001,5001,5004,M,F,x\n")
    cellular = "LDC2001S13/data" if new_layout else "LDC2001S13"
    for name in (
        "LDC99S79/DISC1/sw_10001",
        "LDC2002S06/DISC2/sw_30001",
        f"{cellular}/sw_40001",
        f"{cellular}/sw_40019",
        "LDC2004S07/data/sw_45001",
    ):
        call(f"{root}/{name}.sph", 20, 21)

    sre10, sides = f"{root}/LDC2017S06/eval", [(p, side, 30 + 2 * p + side) for p in range(3) for side in (0, 1)]
    for pair in range(3):
        for take, name in enumerate(("enr", "tst", "mic")):
            call(f"{sre10}/data/phonecall/tel/{name}{pair}.sph", 30 + 2 * pair, 31 + 2 * pair, take)
    for name in ("core", "coreext"):
        ndx, key = [], ["model,segment,side,label,scored," + ",".join(f"c{n}" for n in range(1, 10))]
        for _, gender, model in sides:
            for pair, side, speaker in (s for s in sides if s[1] == gender):
                for kind, flags in (("tst", "N,N,N,N,Y"), ("mic", "Y,N,N,N,N")):
                    scored = "N" if name == "core" and (model, speaker) == (30, 32) else "Y"
                    ndx.append(f"{model} {'mf'[gender]} phonecall/tel/{kind}{pair}.sph:{'AB'[side]}")
                    key.append(
                        f"{model},{kind}{pair},{'ab'[side]},{'' if model == speaker else 'non'}target,{scored},{flags},N,N,N,N"
                    )
        write(
            f"{sre10}/train/{name}.trn",
            "".join(f"{m} {'mf'[s]} phonecall/tel/enr{p}.sph:{'AB'[s]}\n" for p, s, m in sides),
        )
        write(f"{sre10}/trials/{name}-{name}.ndx", "\n".join(ndx))
        write(f"{sre10}/keys/{name}-{name}.trialkey.csv", "\r\n".join(key))


def test_sre10_end_to_end():
    mock_ldc("ldc", new_layout=False)
    small = write_conf("small", ubm="--num-gauss=8", tv="--ivector-dim=8", lda="--dim=3", svda="--dim=3")
    done = recipe("--corpus", "sre10", "--corpus-dir", "ldc", "--conf", "paper", "--conf", small)
    for counts in (
        "3 / 3 / 5 ",
        "Table 1: 2426 / 353 / 13707",
        "15 / 72 ",
        "4 / 32 ",
        "repeat an earlier file's name",
        "'lost'",
        "'sw_30002'",
    ):
        assert counts in done.stderr
    found = {(row["trials"], row["gender"]): (row["targets"], row["nontargets"]) for row in results("exp")}
    assert found["trials-core", "pooled"] == ("6", "11") and found["trials-coreext", "female"] == ("3", "6")
    features = read_ark("scp:exp/features/train.feats.scp", 2)
    np.testing.assert_array_equal(features["1-f-sre2004-x00-B"], mfcc_of("ldc/LDC2006S44/data/x00.sph", "--channel=1"))
    assert not any("40019" in key for key in features) and not Path("exp/features/backend.feats.scp").exists()


def test_sre10_other_layout_other_condition_and_missing_corpora():
    mock_ldc("ldc", new_layout=True)
    tool("prepare-sre10", "--condition=1", "--lists=coreext", "ldc", "data")
    assert len(text.read_map("data/train/utt2spk")) == 72
    assert {test[:3] for _, test, _ in trials_in("data/test/trials-coreext")} == {"mic"}
    for number in ("LDC99S79", "LDC2011S04"):
        shutil.rmtree(f"ldc/{number}")
    with refused("lacks the corpora LDC2011S04, LDC99S79"):
        tool("prepare-sre10", "ldc", "other")
    tool("prepare-sre10", "--without=LDC99S79,LDC2011S04", "ldc", "other")
    assert len(text.read_map("other/train/utt2spk")) == 62
