"""Only speech decides a trial."""

import itertools
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import soundfile
import soxr
from support import ROOT, read_ark, recipe, refused, speech, stacked, tool, write, write_ark, write_audio, write_conf

from svda.api import Model
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import AudioOptions
from svda.kernels import runs
from svda.maths import detector
from svda.maths.detector import DetectorOptions
from svda.maths.frames import FrameOptions, speech_frames
from svda.maths.mfcc import MfccOptions, compute_mfcc, log_mel
from svda.stages.features import FrontEnd

SOUNDS = runpy.run_path(str(ROOT / "benchmark/sounds.py"))
FRONT_ENDS = {
    "usual": {},
    "C0": {"use_energy": False},
    "16 kHz": {"sample_frequency": 16000, "high_freq": 4000, "num_mel_bins": 30, "num_ceps": 30},
    "low band": {"frame_length": 80, "high_freq": 600, "num_mel_bins": 28},
    "short, slow frames": {"frame_length": 12, "frame_shift": 20, "num_mel_bins": 16, "num_ceps": 12},
}


def sound(kind, seconds, seed=0, level=1000):
    return level * SOUNDS[kind](seconds, np.random.default_rng(seed))


def pcm(*parts):
    return np.concatenate(parts).round().clip(-32768, 32767).astype(np.int16), 8000


def analyse(samples, network=False, **options):
    mfcc, vad = MfccOptions(dither=0.1, **options), DetectorOptions(detector="speech", speech_network=network)
    with Sound(write_audio("sound.wav", *samples)) as opened:
        return FrontEnd(mfcc, vad, AudioOptions()).of_sound(opened)


@pytest.mark.parametrize("kind", ["noise", "hum", "tone", "ringing"])
def test_steady_sounds_are_not_speech(kind):
    kept = [analyse(pcm(sound(kind, 6, seed) + sound("noise", 6, seed, 3))).vad.mean() for seed in range(12)]
    assert max(kept) == 0


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_any_front_end_keeps_the_speech_and_nothing_else(name):
    voice, options = speech(seconds=3), FRONT_ENDS[name]
    vad = analyse(pcm(sound("ringing", 6), voice, np.zeros(8000), sound("hum", 3)), **options).vad
    before, during, after = np.split(vad, [len(vad) * 6 // 13, len(vad) * 9 // 13])
    assert before.mean() < 0.01 and during.mean() > 0.75 and after.mean() < 0.01


@pytest.mark.parametrize("window", [300, 0])
def test_gain_does_not_change_the_frames(window):
    voice, options = speech(seconds=3) / 32768, FrameOptions(cmn_window=window, cmn_frames="speech")
    frames = []
    for gain in (32768, 32768 / 31.6):
        mfcc = compute_mfcc([gain * voice], MfccOptions(dither=0))
        vad = detector.decide(mfcc, MfccOptions(), DetectorOptions(detector="speech"))
        frames.append(speech_frames(mfcc, np.flatnonzero(vad), options))
    np.testing.assert_allclose(*frames, atol=0.01)


def test_the_mean_is_over_speech_alone_and_a_cut_does_not_change_it():
    random = np.random.default_rng(0)
    mfcc, times = random.normal(3, 5, (90, 4)).astype(np.float32), np.flatnonzero(random.random(90) < 0.6)
    spoken, options = mfcc[times], FrameOptions(delta_order=0, cmn_window=10, cmn_frames="speech")
    starts = np.clip(np.arange(len(times)) - 5, 0, len(times) - 10)
    expected = spoken - [spoken[start : start + 10].mean(axis=0) for start in starts]
    for pick in (slice(None), slice(7), slice(2, None, 5)):
        np.testing.assert_allclose(speech_frames(mfcc, times, options, pick), expected[pick], atol=1e-5)


def test_the_rise_follows_its_definition_across_blocks(monkeypatch):
    options = MfccOptions(num_mel_bins=16, num_ceps=16, use_energy=False)
    mfcc = compute_mfcc([speech(seconds=9)], options)
    smooth = scipy.ndimage.uniform_filter1d(log_mel(mfcc, options), 7, axis=0, mode="nearest")
    rise = (smooth - scipy.ndimage.grey_opening(smooth, (81, 1))).mean(axis=1) * 10 / np.log(10)
    whole = detector.measure(mfcc, options)
    np.testing.assert_allclose(whole.rise[80:-80], rise[80:-80], atol=1e-3)
    monkeypatch.setattr(detector, "BLOCK", 200)
    for name in ("rise", "unevenness", "change", "loudness"):
        np.testing.assert_allclose(getattr(detector.measure(mfcc, options), name), getattr(whole, name), atol=5e-3)


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_signals_too_short_or_silent_have_no_speech(name):
    for samples, network in itertools.product((speech()[:0], speech()[:30], speech()[:250], np.zeros(9000)), (0, 1)):
        features = analyse(pcm(samples), bool(network), **FRONT_ENDS[name])
        assert len(features.vad) == len(features.mfcc) and not features.vad.any()


def test_the_network_drops_a_tune_and_leaves_the_speech():
    samples = pcm(sound("tune", 4, seed=1), np.zeros(2400), speech(seconds=3))
    cheap, both = analyse(samples).vad, analyse(samples, network=True).vad
    assert cheap[:400].mean() > 0.3 and both[:400].sum() == 0 and np.array_equal(both[440:], cheap[440:])


def test_stored_features_give_the_same_vad_and_its_options_are_recorded(finished):
    tool("compute-vad", f"--config={ROOT}/conf/vad.conf", f"scp:{finished}/features/test.feats.scp", "ark:vad")
    np.testing.assert_equal(read_ark("ark:vad"), read_ark(f"scp:{finished}/features/test.vad.scp"))
    facts = json.loads(Path("vad.json").read_text())["facts"]
    assert facts["detector"] == "speech" and facts["vad_energy_threshold"] == 5.5
    assert json.loads((finished / "features/test.feats.ark.json").read_text())["facts"]["trim_zeros"] is True
    with refused("needs audio"):
        tool("compute-vad", "--detector=speech", "--speech-network", "ark:none", "ark:vad")


def test_a_model_refuses_another_detectors_frames(finished, training):
    tool("compute-vad", training[0], "ark:energy")
    with refused("--detector is energy for one and speech for the other"):
        tool(
            "extract-ivectors",
            finished / "ubm/final.ubm",
            finished / "extractor/final.ie",
            training[0],
            "ark:energy",
            "ark:out",
        )


def test_files_without_records_keep_kaldis_order(finished, training):
    """There, a cut is the same as a VAD that ends early."""
    models = [shutil.copy(finished / name, ".") for name in ("ubm/final.ubm", "extractor/final.ie")]
    vad = read_ark(training[1])
    first = write_ark("ark:first", {key: marks * (np.cumsum(marks) <= 50) for key, marks in vad.items()})
    tool("extract-ivectors", *models, training[0], first, "ark:expected")
    tool("extract-ivectors", *models, training[0], write_ark("ark:whole", vad), "ark:cut", "--max-speech=0.5")
    np.testing.assert_allclose(stacked("ark:cut"), stacked("ark:expected"), atol=1e-3)


def test_a_record_from_before_the_detector_means_the_energy_vad(finished, training):
    ubm = Path(shutil.copy(finished / "ubm/final.ubm", "."))
    record = json.loads((finished / "ubm/final.ubm.json").read_text())
    record["facts"] = {name: record["facts"][name] for name in ("num_ceps", "delta_order", "cmn_window")}
    write("final.ubm.json", json.dumps(record))
    tool("compute-vad", training[0], "ark:energy")
    tool("align-frames", ubm, training[0], "ark:energy", "ark:out")
    with refused("--detector is speech for one and energy for the other"):
        tool("align-frames", ubm, *training, "ark:out")


@pytest.fixture(scope="module", params=["speech", "energy"])
def model(request, finished, tiny_conf, tmp_path_factory):
    folder, exp = tmp_path_factory.mktemp("packed"), finished
    if request.param == "energy":
        changes = write_conf(folder / "conf", vad="--detector=energy", ubm="--cmn-window=0")
        recipe("--data", finished / "corpus", "--exp", exp := folder / "exp", "--conf", tiny_conf, "--conf", changes)
    tool("pack", exp, folder / "model")
    return Model.load(folder / "model")


@pytest.mark.parametrize("kind", ["noise", "hum", "tone", "ringing", "tune"])
def test_a_packed_model_refuses_other_sounds(model, kind):
    with refused("too little speech"):
        model.enroll(pcm(sound(kind, 8)))


def test_other_sounds_and_gain_hardly_move_a_packed_models_vector(model):
    def embed(*parts):
        with Sound(write_audio("sound.wav", *pcm(*parts))) as opened:
            return model.parts[0].embed(opened).vector

    voice = speech(seconds=6)
    own, other = embed(voice), embed(speech(speaker=2, seconds=6))
    for parts in (
        (voice[:24000], sound("noise", 7, level=100), voice[24000:]),
        (voice[:24000], np.zeros(40000), voice[24000:]),
        (voice, sound("noise", 20, level=300)),
        (sound("ringing", 8), voice),
        (sound("tune", 5, seed=1), voice),
        (voice / 31.6,),
    ):
        print(
            np.linalg.norm(embed(*parts) - own) / np.linalg.norm(other - own),
            analyse(pcm(*parts), True).vad.sum(),
            analyse(pcm(*parts)).vad.sum(),
        )
        assert np.linalg.norm(embed(*parts) - own) < 0.25 * np.linalg.norm(other - own)


def test_real_barks_and_cries_are_not_speech_but_noisy_speech_is(shared):
    def read(path):
        samples, rate = soundfile.read(path)
        return 32768 * soxr.resample(samples, rate, 8000)

    clips = sorted((shared / "corpora/non-speech").glob("*.opus"))[::4]
    assert sum(analyse(pcm(read(path)), network=True).vad.sum() >= 100 for path in clips) <= 4  # 1 % of pairs
    for path in sorted((shared / "corpora/LibriSpeech/dev-other").rglob("*-0001.opus"))[::6]:
        voice = read(path)
        noisy = voice + sound("noise", len(voice) / 8000 + 1, level=0.316 * voice.std())[: len(voice)]
        assert min(analyse(pcm(samples), network=True).vad.mean() for samples in (voice, noisy)) > 0.25


@pytest.mark.parametrize("length", [1, 2, 7, 60])
def test_the_loops_over_time_follow_their_definitions(length):
    random = np.random.default_rng(length)
    (marks, seeds), rows = random.random((2, length)) < 0.6, random.standard_normal((length, 3)).astype(np.float32)
    for size in (0, 1, 4, 9):
        assert runs.widen(marks, size).tolist() == [marks[max(0, t - size) : t + size + 1].any() for t in range(length)]
        labels, _ = scipy.ndimage.label(marks)
        enough = [label > 0 and seeds[labels == label].sum() >= size for label in labels]
        assert runs.runs_with(marks, seeds, size).tolist() == enough
        means = scipy.ndimage.uniform_filter1d(rows, 2 * size + 1, axis=0, mode="nearest")
        np.testing.assert_allclose(runs.smoothed(rows, size), means, atol=1e-5)
        span = min(size + 1, length)
        lowest = np.lib.stride_tricks.sliding_window_view(rows, span, axis=0).min(axis=2)
        held = [lowest[max(0, t - span + 1) : t + 1].max(axis=0) for t in range(length)]
        np.testing.assert_array_equal(runs.opening(rows, span), held)
