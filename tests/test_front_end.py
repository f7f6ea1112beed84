import itertools
from pathlib import Path

import numpy as np
import pytest
from support import read_ark, refused, speech, tool, write, write_audio

from svda.maths.mfcc import MfccOptions, compute_mfcc, mel_filters
from svda.stages import recordings


def slow_mfcc(samples):
    """The definition, a frame at a time in float64."""
    padded, mel = np.pad(samples.astype(float), (60, 200), "symmetric"), lambda f: 1127 * np.log(1 + f / 700)
    edges, pitches = np.linspace(mel(20), mel(3700), 25), mel(np.arange(129) * 8000 / 256)
    bank = np.array([np.interp(pitches, edges[i : i + 3], [0, 1, 0]) for i in range(23)])
    rows = []
    for t in range((len(samples) + 40) // 80):
        frame = padded[80 * t : 80 * t + 200] - padded[80 * t : 80 * t + 200].mean()
        shaped = (frame - 0.97 * np.r_[frame[0], frame[:-1]]) * np.hanning(200) ** 0.85
        logs = np.log(bank @ np.abs(np.fft.rfft(shaped, 256)) ** 2)
        cepstra = [np.sqrt(2 / 23) * logs @ np.cos(np.pi * i * (np.arange(23) + 0.5) / 23) for i in range(1, 20)]
        rows.append([np.log(frame @ frame), *(cepstra * (1 + 11 * np.sin(np.pi * np.arange(1, 20) / 22)))])
    return np.array(rows)


def test_mfcc_follows_the_definition():
    np.testing.assert_allclose(compute_mfcc([speech()], MfccOptions(dither=0)), slow_mfcc(speech()), atol=1e-3)


@pytest.mark.parametrize(
    "options", [MfccOptions(), MfccOptions(snip_edges=True), MfccOptions(frame_length=20, frame_shift=45)]
)
def test_how_the_signal_is_cut_into_pieces_does_not_matter(options):
    random = np.random.default_rng(0)
    for length in (0, 39, 40, 130, 200, 1000, 12_000):
        signal = speech()[:length]
        cuts = [0, *sorted(random.integers(0, length + 1, 9)), length]
        pieces = [signal[a:b] for a, b in itertools.pairwise(cuts)]
        np.testing.assert_allclose(compute_mfcc(pieces, options, 7), compute_mfcc([signal], options, 7), atol=2e-4)


def test_dither_follows_its_seed():
    first, again, other = (compute_mfcc([np.zeros(800)], MfccOptions(), seed << 24) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.allclose(first, other, atol=0.5)


def test_librosas_filters_are_near_kaldis_but_not_the_same():
    assert 1e-3 < np.abs(mel_filters(MfccOptions(mel_bank="librosa")) - mel_filters(MfccOptions())).max() < 0.02


def test_impossible_options_are_refused():
    with refused("--num-ceps=30 exceeds"):
        MfccOptions(num_ceps=30)
    with refused("does not fit"):
        MfccOptions(high_freq=7600)
    with refused("leaves some filters empty"):
        mel_filters(MfccOptions(num_mel_bins=200))


def test_the_default_band_follows_the_rate():
    assert (MfccOptions().top, MfccOptions(sample_frequency=16000).top) == (3700, 8000)


def test_a_large_recordings_segments_are_spread_over_the_threads(monkeypatch):
    write("wav.scp", "".join(f"{n} {write_audio(f'{n}.wav', speech(n, seconds=12))}\n" for n in range(3)))
    cuts = [(0, 0), *((1, start) for start in range(10)), (2, 3)]
    write("segments", "".join(f"{n}-{start} {n} {start} {start + 2}\n" for n, start in cuts))
    tool("compute-mfcc", "--segments=segments", "scp:wav.scp", "ark:whole")
    spread, original = [], recordings.Reading._spread
    monkeypatch.setattr(recordings, "BATCH", 100_000)
    monkeypatch.setattr(recordings.Reading, "_spread", lambda self, part: spread.append(part) or original(self, part))
    tool("compute-mfcc", "--nj=2", "--segments=segments", "scp:wav.scp", "ark:spread")
    assert [len(part) for part in spread] == [10]
    np.testing.assert_equal(*(list(read_ark(f"ark:{name}", 2).items()) for name in ("whole", "spread")))


def test_compressed_features_are_half_the_size_and_keep_the_speech():
    write("wav.scp", f"a {write_audio('a.wav', speech(seconds=4))}\nempty {write_audio('b.wav', speech()[:9])}\n")
    for name, spec in (("plain", "ark"), ("small", "ark"), ("text", "ark,t")):
        tool(
            "compute-mfcc", f"--compress={name != 'plain'}".lower(), "scp:wav.scp", f"{spec}:{name}", f"ark:{name}.vad"
        )
        assert Path(f"{name}.vad").read_bytes() == Path("plain.vad").read_bytes()
        found, plain = read_ark(f"ark:{name}", 2), read_ark("ark:plain", 2)
        np.testing.assert_allclose(found["a"], plain["a"], atol=np.ptp(plain["a"]) / 65535)
        assert not found["empty"].size
    assert Path("small").stat().st_size < 0.51 * Path("plain").stat().st_size
