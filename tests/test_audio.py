import io
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from support import mfcc_of, read_ark, refused, shell, speech, tool, write, write_audio

from svda.io.audio import utterances

SIGNAL, OTHER = speech(0), speech(1)


@pytest.fixture
def clean():
    return mfcc_of(write_audio("clean.wav", SIGNAL))


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        ("WAV", "PCM_24"),
        ("WAV", "PCM_32"),
        ("WAV", "FLOAT"),
        ("WAVEX", "PCM_16"),
        ("FLAC", "PCM_16"),
        ("NIST", "PCM_16"),
        ("AIFF", "PCM_16"),
        ("RF64", "PCM_16"),
    ],
)
def test_lossless_forms_give_the_same_features(clean, kind, subtype):
    path = write_audio(
        "a folder/é [1].x", SIGNAL / 32768 if subtype == "FLOAT" else SIGNAL, format=kind, subtype=subtype
    )
    np.testing.assert_array_equal(mfcc_of(path), clean)


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [("WAV", "ULAW"), ("WAV", "ALAW"), ("NIST", "ULAW"), ("OGG", "OPUS"), ("OGG", "VORBIS"), ("MP3", None)],
)
def test_lossy_forms_are_decoded(clean, kind, subtype):
    found = mfcc_of(write_audio("coded", SIGNAL / 32768, format=kind, subtype=subtype))
    assert found.shape == clean.shape and np.median(np.abs(found - clean)[:, 0]) < 0.2


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_streamed_wav(clean, size):
    data = bytearray(Path("clean.wav").read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", min(size + 36, 0xFFFFFFFF)), struct.pack("<I", size)
    for source in (write("streamed.wav", bytes(data)), "cat streamed.wav | cat |"):
        np.testing.assert_array_equal(mfcc_of(source), clean)


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
@pytest.mark.parametrize("stated", [2000, 10**6])
def test_a_wav_without_a_riff_size_is_read_to_its_end_as_kaldi_does(kaldi, clean, size, stated):
    data = bytearray(Path("clean.wav").read_bytes())
    data[4:8], data[40:44] = struct.pack("<I", size), struct.pack("<I", stated)
    shell(f"wav-copy {write('streamed.wav', bytes(data))} kaldis.wav")
    write("wav.ark", b"a " + data)
    for source in ("streamed.wav", "kaldis.wav", "wav.ark:2"):
        np.testing.assert_array_equal(mfcc_of(source), clean)


def test_sphere_headers_that_sph2pipe_accepts():
    whole = write_audio("a.sph", np.column_stack((SIGNAL, OTHER)), format="NIST", subtype="ULAW").read_bytes()
    expected, count = mfcc_of("a.sph", "--channel=1"), b"sample_count -i %d\n"
    for old, new in (
        (count % len(SIGNAL), count % (len(SIGNAL) + 512)),
        (count % len(SIGNAL), count % (len(SIGNAL) * 2)),
        (b"end_head", b"sample_byte_format -s2 01\nend_head"),
    ):
        assert old in whole
        changed = whole[:1024].replace(old, new)[:1024] + whole[1024:]
        np.testing.assert_array_equal(mfcc_of(write("b.sph", changed), "--channel=1"), expected)


def test_shorten_of_another_version_or_with_too_large_a_count(shared):
    whole = (shared / "reference/sphere/123_1pcle_shn.sph").read_bytes()
    longer = write("long.sph", whole.replace(b"sample_count -i 37120", b"sample_count -i 38000"))
    np.testing.assert_array_equal(mfcc_of(longer), mfcc_of(shared / "reference/sphere/123_1pcle.wav"))
    with refused("version 1 of shorten.*sph2pipe"):
        mfcc_of(write("old.sph", whole.replace(b"ajkg\2", b"ajkg\1")))


def test_streamed_flac(clean):
    data = bytearray(write_audio("a.flac", SIGNAL).read_bytes())
    data[22:42] = bytes(20)  # the length and the checksum, which an encoder cannot write to a pipe
    np.testing.assert_array_equal(mfcc_of(write("streamed.flac", bytes(data))), clean)
    data = bytearray(write_audio("a.flac", np.column_stack((SIGNAL, SIGNAL))).read_bytes())
    data[22:42] = bytes(20)
    np.testing.assert_array_equal(mfcc_of(write("streamed.flac", bytes(data))), clean)


def test_an_archive_of_wavs(clean):
    write("wav.ark", b"".join(key + Path("clean.wav").read_bytes() for key in (b"a ", b"b ")))
    tool("compute-mfcc", "ark:cat wav.ark |", "ark:out")
    np.testing.assert_array_equal(read_ark("ark:out", 2)["b"], clean)
    np.testing.assert_array_equal(mfcc_of("wav.ark:2"), clean)


@pytest.mark.parametrize("rate", [16000, 44100])
def test_resampling_in_blocks(monkeypatch, rate):
    high = soxr.resample(SIGNAL / 32768, 8000, rate).astype(np.float32)
    expected = mfcc_of(write_audio("low.wav", soxr.resample(high, rate, 8000), subtype="FLOAT"), "--dither=0")
    monkeypatch.setattr(utterances, "BLOCK", 5000)
    np.testing.assert_allclose(
        mfcc_of(write_audio("high.wav", high, rate, subtype="FLOAT"), "--dither=0"), expected, atol=0.01
    )


def test_channels(clean):
    write_audio("two.wav", np.column_stack((OTHER, SIGNAL)))
    np.testing.assert_array_equal(mfcc_of("two.wav", "--channel=1"), clean)
    np.testing.assert_array_equal(mfcc_of(write_audio("twins.wav", np.column_stack((SIGNAL, SIGNAL)))), clean)
    with refused("one.scp:1: 'u'.*2 different channels and none is chosen"):
        mfcc_of("two.wav")
    with refused("there is no channel 2"):
        mfcc_of("two.wav", "--channel=2")


@pytest.mark.parametrize("source", ["two.wav", "cat two.wav |"])
def test_segments(clean, source):
    write_audio("two.wav", np.column_stack((OTHER, SIGNAL)))
    write("wav.scp", f"call {source}\n")
    write("segments", "late call 0.5 1.25 B\nwhole call 0 -1 1\nover call 0 1.9 1\nother call 0 -1.0 a\n")
    tool("compute-mfcc", "--segments=segments", "scp:wav.scp", "ark:out")
    late, other = mfcc_of(write_audio("late.wav", SIGNAL[4000:10000])), mfcc_of(write_audio("other.wav", OTHER))
    np.testing.assert_equal(read_ark("ark:out", 2), {"late": late, "whole": clean, "over": clean, "other": other})
    for line, message in (
        ("u call 0 9 0", "past the end"),
        ("u call 2 1", "a later end"),
        ("u lost 0 1", "which wav.scp lacks"),
    ):
        with refused(message):
            tool("compute-mfcc", f"--segments={write('segments', line)}", "scp:wav.scp", "ark:out")


@pytest.mark.parametrize(("name", "channel"), [("123_1pcle", 0), ("123_2ulaw", 0), ("123_2ulaw", 1)])
def test_shorten_sphere(shared, name, channel):
    sphere, wav = (shared / "reference/sphere" / (name + ending) for ending in ("_shn.sph", ".wav"))
    np.testing.assert_array_equal(mfcc_of(sphere, f"--channel={channel}"), mfcc_of(wav, f"--channel={channel}"))
    with refused("cut short"):
        mfcc_of(write("cut.sph", sphere.read_bytes()[:5000]), f"--channel={channel}")


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "NIST", "OGG", "MP3", "AIFF", "AU", "W64"])
def test_audio_cut_short_is_refused(kind):
    coded = io.BytesIO()
    soundfile.write(coded, speech(seconds=6), 8000, format=kind)
    with refused("one.scp:1: 'u'.*(cut short|cannot be decoded)"):
        mfcc_of(write("cut", coded.getvalue()[: coded.getbuffer().nbytes * 2 // 3]))


def test_other_faults_name_their_cause(clean):
    write_audio("nan.wav", np.r_[np.zeros(500), np.nan], subtype="FLOAT")
    for source, message in (
        ("missing.wav", "No such file"),
        ("cat clean.wav; exit 3 |", "failed with status"),
        ("(head -c 9000 clean.wav; exit 3) | cat |", "failed with status 3"),
        ("no-such-program x |", "command not found"),
        ("head -c 9000 clean.wav |", "cut short"),
        (write("empty.wav", ""), "empty"),
        (write("words.wav", "not audio " * 9), "cannot be decoded"),
        ("nan.wav", "NaN"),
        (write_audio("low.wav", SIGNAL, 6000), "6000 Hz, too low for a band up to 3700"),
    ):
        with refused(f"one.scp:1: 'u'.*{message}"):
            mfcc_of(source)


def test_only_a_final_bar_runs_a_command(clean):
    name = "$(touch ran); a | touch ran.wav"
    np.testing.assert_array_equal(mfcc_of(write_audio(name, SIGNAL)), clean)
    assert not list(Path().glob("ran*"))


@pytest.mark.parametrize("length", [0, 10])
def test_audio_shorter_than_a_frame_is_kept_and_listed(length, caplog):
    assert mfcc_of(write_audio("short.wav", SIGNAL[:length])).size == 0
    assert "1 have no speech, or are shorter than a frame: u" in caplog.text


@pytest.mark.parametrize("seed", range(30))
def test_long_runs_of_zeros_are_trimmed_from_the_ends_alone(seed):
    random = np.random.default_rng(seed)
    before, between, after = random.integers(0, 40, 3)
    signal = np.concatenate([np.zeros(before), [1, 2], np.zeros(between), [3], np.zeros(after)]).astype(np.float32)
    blocks = np.split(signal, np.unique(random.integers(1, len(signal), 6)))
    trimmed = np.concatenate(list(utterances._trimmed(iter(blocks), 20)))
    np.testing.assert_array_equal(trimmed, signal[before * (before >= 20) : len(signal) - after * (after >= 20)])


def test_a_permissive_table_skips_bad_audio(caplog):
    write("wav.scp", f"a lost.wav\nb {write_audio('b.wav', SIGNAL)}\nc ( (cat b.wav; exit 1) | cat ) |\n")
    tool("compute-mfcc", "scp,p:wav.scp", "ark:out")
    assert list(read_ark("ark:out", 2)) == ["b"] and caplog.text.count("skipped") == 2


def test_floats_in_the_16_bit_range_are_refused():
    soundfile.write("loud.wav", SIGNAL.astype(np.float32), 8000, "FLOAT")
    with refused("far beyond 1"):
        mfcc_of("loud.wav")
