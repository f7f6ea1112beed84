"""The audio files that phones, browsers and recorders make."""

import io
import os
import shlex
import socket
import threading
from pathlib import Path

import av
import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from support import command, refused, shell, speech, tool, write, write_audio

from svda.api import load_speakers
from svda.corpora.layout import Clip, as_id, audio_under, write_corpus
from svda.io import files
from svda.io.audio import utterances
from svda.io.audio.sound import open_sound
from svda.maths.mfcc import MfccOptions

SIGNAL, OTHER = (speech(speaker, seconds=4) / 32768 for speaker in (0, 1))
FORMS = {
    "m4a": ("ipod", "aac", 44100, {"movflags": "faststart"}),
    "m4a, index last": ("ipod", "aac", 44100),
    "m4a, in fragments": ("mp4", "aac", 48000, {"movflags": "empty_moov", "frag_duration": "500000"}),
    "alac": ("ipod", "alac", 16000),
    "aac": ("adts", "aac", 16000),
    "webm": ("webm", "libopus", 48000),
    "webm, live": ("webm", "libopus", 48000, {"live": "1"}),
    "wma": ("asf", "wmav2", 16000),
    "mp3": ("mp3", "libmp3lame", 44100),
    "mp3, no header": ("mp3", "libmp3lame", 44100, {"write_xing": "0"}),
    "mp3 in wav": ("wav", "libmp3lame", 16000),
    "flac in ogg": ("ogg", "flac", 16000),
    "wavpack": ("wv", "wavpack", 16000),
    "ac3": ("ac3", "ac3", 48000),
}


def encoded(container, codec, rate, options=None, signal=SIGNAL, film_seconds=0, layout="mono"):
    with av.open("encoded", "w", container, container_options=options or {}) as output:
        track = output.add_stream(codec, rate, layout=layout)
        track.codec_context.bit_rate, output.metadata["title"] = 64000, "cafe"
        if film_seconds:
            film = output.add_stream("mpeg4", 5, width=32, height=32)
            pictures = [av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8)) for _ in range(5 * film_seconds)]
            output.mux([packet for picture in (*pictures, None) for packet in film.encode(picture)])
        frame = av.AudioFrame.from_ndarray(soxr.resample(signal, 8000, rate).astype(np.float32)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    return Path("encoded").read_bytes()


def heard(content):
    stream = io.BytesIO(content) if isinstance(content, bytes) else content
    whole = utterances.Segment("", utterances.Recording("", "", ""), "")
    with open_sound(stream) as sound:
        return np.concatenate(list(utterances.samples(sound, whole, MfccOptions(), utterances.AudioOptions()))) / 32768


def by_libsndfile(samples, kind="WAV", subtype=None, rate=8000):
    return write_audio("plain", samples, rate, format=kind, subtype=subtype).read_bytes()


def assert_same_sound(found, expected=SIGNAL, padding=0.2, likeness=0.7):
    assert -0.04 <= (len(found) - len(expected)) / 8000 <= padding
    assert scipy.signal.correlate(found, expected).max() > likeness * np.linalg.norm(found) * np.linalg.norm(expected)


@pytest.mark.parametrize("form", FORMS)
def test_compressed_audio(form):
    assert_same_sound(heard(encoded(*FORMS[form])))


def test_amr():
    # PyAV has no encoder for it, but any 31 bytes make a frame of 20 ms.
    assert len(heard(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 200)) == 32000


@pytest.mark.parametrize("form", ["m4a", "mp3", "mp3 in wav"])
def test_tags_need_not_be_utf8(form):
    data = encoded(*FORMS[form])
    assert b"cafe" in data
    assert_same_sound(heard(data.replace(b"cafe", b"caf\xe9")))


@pytest.mark.parametrize("container", ["mp4", "matroska", "avi", "mpegts"])
def test_the_sound_of_a_video_that_goes_on_after_it(container):
    assert_same_sound(heard(encoded(container, "aac", 48000, film_seconds=6, layout="stereo")))


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32", "IMA_ADPCM", "MS_ADPCM"])
def test_telephone_codecs_in_wav_and_segments_of_them(subtype):
    assert_same_sound(heard(by_libsndfile(SIGNAL, subtype=subtype)), padding=0.07)
    cuts = utterances.read_segments(f"scp:{write('wav.scp', 'r plain')}", str(write("segments", "b r 2 3\na r 1 2\n")))
    with utterances.open_recording(cuts[0].recording) as sound:
        for cut in cuts:
            (found,) = utterances.samples(sound, cut, MfccOptions(), utterances.AudioOptions())
            assert_same_sound(found, SIGNAL[int(8000 * cut.start) : int(8000 * cut.end)], padding=0)


@pytest.mark.parametrize("with_header", [True, False])
def test_a_variable_rate_mp3_that_starts_quietly(with_header):
    signal = np.r_[np.zeros(16000), SIGNAL]
    form = {"format": "MP3", "bitrate_mode": "VARIABLE", "compression_level": 0.3}
    data = write_audio("a.mp3", soxr.resample(signal, 8000, 44100), 44100, **form).read_bytes()
    assert_same_sound(heard(data if with_header else data[data.index(data[:2], 200) :]), signal)


def test_joined_files():
    halves = SIGNAL[:16000], SIGNAL[16000:]
    for subtype in ("VORBIS", "OPUS"):
        first, second = (by_libsndfile(half, "OGG", subtype) for half in halves)
        assert_same_sound(heard(first + second), padding=0.001)
        assert len(heard(first + b"TAG" + bytes(125) + first)) == 32000
        with refused("cut short"):
            heard(first[:-100] + second)
    wide = by_libsndfile(soxr.resample(np.column_stack([halves[1]] * 2), 8000, 16000), "OGG", rate=16000)
    assert_same_sound(heard(first + wide), padding=0.001)
    assert 8 <= len(heard(2 * encoded(*FORMS["mp3"]))) / 8000 < 8.2


@pytest.mark.parametrize("form", ["m4a", "m4a, index last", "alac", "webm", "wma", "mp3", "wavpack", "mp3 in wav"])
def test_a_file_that_states_its_length_is_refused_when_cut_anywhere(form):
    whole = encoded(*FORMS[form])
    for share in np.linspace(0.01, 0.9, 12):
        with refused("cut short|cannot be decoded|no sound"):
            heard(whole[: int(share * len(whole))])


@pytest.mark.parametrize(
    "form",
    [
        *(FORMS[name] for name in ("webm", "webm, live", "wma", "mp3", "mp3, no header", "aac", "m4a")),
        ("mpegts", "mp2", 44100),
        ("mpeg", "mp2", 44100),
    ],
)
def test_damage_inside_a_file_is_refused(form):
    whole = encoded(*form, signal=np.tile(SIGNAL, 3))
    assert len(heard(whole)) / 8000 == pytest.approx(12, abs=0.2)
    start, stop = int(0.35 * len(whole)), int(0.6 * len(whole))
    for filling in (bytes(stop - start), np.random.default_rng(0).bytes(stop - start), bytes(len(whole) - start)):
        with refused("damaged|cut short"):
            heard(whole[:start] + filling + whole[start + len(filling) :])


@pytest.mark.parametrize("name", ["hole.webm", "zeroed-half.mp3"])
def test_damaged_files_from_real_programs(shared, name):
    with refused("the audio is damaged"):
        heard((shared / "cases" / name).read_bytes())


def test_pictures_in_the_tags_of_joined_files_are_no_damage():
    song, picture = encoded(*FORMS["mp3"]), np.random.default_rng(0).bytes(1 << 16)
    tagged = b"ID3\3\0\0\0\4\0\0" + picture + song[song.index(b"\xff\xfb") :]
    assert 8 <= len(heard(2 * tagged)) / 8000 < 8.5


def tracks(*signals, pause=0):
    """Return a Matroska file with a track for each signal. Its times jump by `pause` seconds after the second one."""
    with av.open("tracks", "w", "matroska") as output:
        for track, signal in [(output.add_stream("libopus", 8000, layout="mono"), signal) for signal in signals]:
            frame = av.AudioFrame.from_ndarray(signal.astype(np.float32)[None], "flt", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            for packet in [*track.encode(frame), *track.encode(None)]:
                packet.pts = packet.dts = packet.pts + 8000 * pause * (packet.pts > 16000)
                output.mux(packet)
    return Path("tracks").read_bytes()


def test_a_pause_in_the_packets_of_a_call_keeps_its_length():
    assert_same_sound(heard(tracks(SIGNAL, pause=3)), np.insert(SIGNAL, 16056, np.zeros(24000)), 0.01, 0.9)


def test_a_silent_track_gives_way_to_the_next():
    assert_same_sound(heard(tracks(1e-4 * NOISE[0], SIGNAL, OTHER)))
    assert_same_sound(heard(tracks(np.r_[0 * OTHER, SIGNAL], np.tile(OTHER, 2))), np.r_[0 * OTHER, SIGNAL])
    assert np.abs(heard(tracks(0 * SIGNAL, 0 * SIGNAL))).max() < 1e-3


def test_a_playlist_opens_nothing():
    write("part.aac", encoded(*FORMS["aac"]))
    with socket.create_server(("127.0.0.1", 0)) as server:
        for target in ("part.aac", f"http://127.0.0.1:{server.getsockname()[1]}/part.aac"):
            for playlist in (
                f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{target}\n#EXT-X-ENDLIST\n",
                f"ffconcat version 1.0\nfile '{target}'\n",
            ):
                with write("list.m3u8", playlist).open("rb") as stream, refused("no known format"):
                    heard(stream)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_audio_from_a_pipe():
    data = encoded(*FORMS["m4a, index last"])
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[data]).start()
    with open("pipe", "rb") as stream:
        assert_same_sound(heard(stream))


@pytest.mark.parametrize(
    "name",
    [
        "browser.webm",
        "gsm.wav",
        "joined.ogg",
        "memo.m4a",
        "two-microphones.flac",
        "vbr-without-header.mp3",
        "silent-first-track.mkv",
    ],
)
def test_files_from_real_programs(shared, name):
    clean, _ = soundfile.read(shared / "cases/clean.wav")
    padding = {".mp3": 0.035, ".m4a": 0.006}.get(
        Path(name).suffix, 0.001
    )  # older FFmpeg keeps all of an M4A's last frame
    assert_same_sound(heard((shared / "cases" / name).read_bytes()), clean, padding, 0.85)


NOISE = np.random.default_rng(0).standard_normal((2, len(SIGNAL)))


@pytest.mark.parametrize(
    "pair",
    [
        (SIGNAL, 0.5 * SIGNAL),
        (SIGNAL, 0.7 * np.roll(SIGNAL, 2)),
        (SIGNAL, -0.99 * SIGNAL),
        (SIGNAL + 1e-4 * NOISE[0], SIGNAL + 1e-4 * NOISE[1]),
        (0 * SIGNAL, SIGNAL),
        (SIGNAL.std() / 30 * NOISE[0], SIGNAL),
    ],
)
def test_ordinary_stereo_gives_its_sound_uncoloured(pair):
    assert_same_sound(heard(by_libsndfile(np.column_stack(pair))), padding=0, likeness=0.999)


def test_channels_in_phase_are_averaged():
    np.testing.assert_allclose(heard(by_libsndfile(np.column_stack((SIGNAL, SIGNAL / 2)))), 0.75 * SIGNAL, atol=1e-4)


@pytest.mark.parametrize(("echo", "far_gain"), [(0, 1), (0.1, 1), (0, 0.05)])
def test_the_sides_of_a_call_need_a_choice_even_if_one_starts_late(monkeypatch, echo, far_gain):
    monkeypatch.setattr(utterances, "BLOCK", 8000)
    near, far = np.r_[SIGNAL, SIGNAL, 0 * OTHER], far_gain * np.r_[0 * SIGNAL, 0 * SIGNAL, OTHER]
    with refused("2 different channels"):
        heard(by_libsndfile(np.column_stack((near + echo * far, far + echo * near))))


def write_sets(**sources):
    clips = [Clip(key, f"s{row % 2}", key, Path(path).absolute()) for row, (key, path) in enumerate(sources.items())]
    trials = {"trials": [("s0", clips[0].key, True), ("s1", clips[0].key, False)]}
    with files.create_folder("data") as folder:
        write_corpus(folder, "mine", trials, train=clips, enroll=clips, test=clips)


def test_the_choice_of_a_channel_is_asked_for_once():
    write_sets(**{f"u{n}": write_audio(f"{n}.wav", np.column_stack((SIGNAL, OTHER))) for n in range(5)})
    with refused("^5 recordings have different channels and none is chosen"):
        tool("check-data", "data", "clean")


def test_checking_the_data_decodes_nothing_whole(shared, monkeypatch):
    sphere = shared / "reference/sphere/123_2ulaw_shn.sph"
    write_sets(a=sphere, b=sphere, c=write("c", encoded(*FORMS["m4a"])))
    for decoder in ("desphere_native.shorten_to_pcm", "desphere_native.transcode", "svda.io.audio.ffmpeg.decode"):
        monkeypatch.setattr(decoder, lambda *_: pytest.fail("decoded"))
    tool("check-data", "--channel=0", "data", "clean")
    with refused("6 problems"):
        tool("check-data", "--channel=2", "data", "clean")


def test_a_folder_is_listed_by_content_and_every_other_file_is_named(caplog):
    m4a = encoded(*FORMS["m4a, index last"])
    kept = {"a/memo": m4a, "a/cut.m4a": m4a[:3000], "a/x.txt": encoded(*FORMS["mp3, no header"])}
    others = {"a/notes.wav": "words " * 99, "a/empty.flac": "", ".hidden.m4a": m4a, "b/x.bin": NOISE.tobytes()}
    others |= {"b/utf16.txt": ("words " * 99).encode("utf-16")}
    for name, content in (kept | others).items():
        write(f"folder/{name}", content)
    assert [path.name for path in audio_under(Path("folder"))] == ["cut.m4a", "memo", "x.txt"]
    assert "left out 5 files" in caplog.text and all(name in caplog.text for name in others)


def test_names_with_unusual_spaces_and_endings():
    names = ["9.41\u202fAM.wav", "山田\u3000太郎.wav", "می\u200cشود.wav", "take 10:30"]
    write_sets(**{as_id(name): write(name, by_libsndfile(SIGNAL)) for name in names})
    tool("check-data", "data", "clean")
    assert {Path(cut.recording.source).name for cut in utterances.read_segments("scp:clean/test/wav.scp")} == set(names)
    with refused("Rename it"):
        write_sets(a="touch ran |")


def test_a_packed_model_takes_standard_input_and_unusual_names(model):
    data = encoded(*FORMS["webm, live"])
    verify = shlex.join(command("verify", model, write_audio("a.wav", SIGNAL)))
    assert shell(f"cat {write('b', data)} | {verify} -") == shell(f"{verify} b") != ""
    tool("enroll", model, "speakers.json", "山田\u3000太郎", "b")
    assert list(load_speakers("speakers.json")) == ["山田\u3000太郎"]
