import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from support import ROOT, planted, read_ark, run, speech, write, write_audio, write_labelled

READERS = {"train-clean-5": {19: "F"}, "dev-clean": {84: "F"}, "dev-other": {116: "M"}}
READERS["test-clean"] = {61: "M", 672: "M", 121: "F"}


def make_data(*arguments, **options):
    return run([sys.executable, ROOT / "benchmark/make_data.py", *arguments], **options)


def rows(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


@pytest.fixture
def corpora():
    """Both corpora in their published layouts, at 16 kHz."""
    samples, listing = soxr.resample(speech(seconds=2) / 32768, 8000, 16000), [";ID |SEX| SUBSET"]
    for subset, readers in READERS.items():
        for reader, gender in readers.items():
            listing.append(f"{reader:<5}| {gender} | {subset} | 8.00 | A Reader")
            for chapter in (7, 8):
                write_audio(f"ls/{subset}/{reader}/{chapter}/{reader}-{chapter}-0000.flac", samples, 16000)
                write(f"ls/{subset}/{reader}/{chapter}/{reader}-{chapter}.trans.txt", "words\n")
    write("ls/SPEAKERS.TXT", "\n".join(listing))
    for part, speaker in (("train", "0001"), ("test", "0003")):
        path = write_audio(f"so/WAVE/SPEAKER{speaker}/0{speaker}0011.WAV", samples, 16000).relative_to("so")
        write(f"so/{part}/wav.scp", f"{path.stem}\t{path}\n")
        write(f"so/{part}/utt2spk", f"{path.stem} {speaker}\n")
        write(f"so/{part}/spk2gender", f"{speaker} m\n")
    return "ls", "so"


def test_the_sets_and_trials(corpora):
    make_data(*corpora, "data")
    assert [speaker for speaker, _ in rows("data/train/spk2gender")] == [
        "ls0019",
        "ls0084",
        "ls0116",
        "so0001",
        "so0003",
    ]
    assert all(Path(path).is_file() for _, path in rows("data/train/wav.scp"))
    assert rows("data/test/trials") == [
        ["ls0061-7-0000", "ls0061-8-0000", "target"],
        ["ls0061-7-0000", "ls0672-7-0000", "nontarget"],
        ["ls0061-7-0000", "ls0672-8-0000", "nontarget"],
        ["ls0061-8-0000", "ls0672-7-0000", "nontarget"],
        ["ls0061-8-0000", "ls0672-8-0000", "nontarget"],
        ["ls0121-7-0000", "ls0121-8-0000", "target"],
        ["ls0672-7-0000", "ls0672-8-0000", "target"],
    ]
    assert "SPEAKERS.TXT" in make_data("so", "ls", "other", ok=False).stderr


def test_the_audio_is_coded_and_decoded(corpora):
    paths = {}
    for options in ("--wav", "--opus", "--opus --wav"):
        make_data(*options.split(), "--every=3", *corpora, folder := options.replace("-", ""))
        paths[options] = Path(Path(folder, "test/wav.scp").read_text().splitlines()[0].split(maxsplit=1)[1])
    (plain, rate), (coded, _), (decoded, _) = map(soundfile.read, paths.values())
    assert rate == 8000 and len(plain) == len(coded) == 16000
    assert 6000 < paths["--opus"].stat().st_size * 8 / 2 < 17_000
    np.testing.assert_allclose(decoded, coded, atol=1e-4)
    assert 0.8 < np.corrcoef(plain, coded)[0, 1] < 0.9999


def test_the_table_of_speaker_counts_shows_more_speakers_doing_better():
    test, _ = write_labelled("test", planted([4] * 25, 12, seed=1))
    keys = list(read_ark(test))
    write("trials", "".join(f"{a} {b} {'non' * (a[:-4] != b[:-4])}target\n" for a in keys for b in keys if a < b))
    script, training = ROOT / "benchmark/speaker_counts.py", write_labelled("train", planted([5] * 40, 12))
    table = run([sys.executable, script, "--speakers=4,90", *training, test, "trials"]).stdout
    few, many = ([float(cell.split()[0]) for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:])
    assert (few[0], many[0]) == (4, 40) and many[2] < few[2] < 50
