#!/usr/bin/env python3
"""Copy a data folder of 8 kHz audio, passing its test side through another channel. Enrolment stays as it is.

e.g.: benchmark/change_channel.py --kind=handset data/benchmark data/handset
"""

import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile

from svda import cli
from svda.io import files, text
from svda.io.audio.sound import write_wav
from svda.options import Options, option

RATE = 8000


@dataclass(frozen=True)
class ChannelOptions(Options):
    kind: str = option("handset", "A narrow, tilted, resonant line, or an echoing noisy room", ("handset", "room"))


def handset(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    samples = scipy.signal.sosfilt(scipy.signal.butter(4, [300, 3400], "band", fs=RATE, output="sos"), samples)
    samples = scipy.signal.lfilter([1, -0.7], [1], samples)
    samples += scipy.signal.lfilter(*scipy.signal.iirpeak(1200, 2, fs=RATE), samples)
    return samples + random.normal(0, samples.std() * 10 ** (-30 / 20), len(samples))


def room(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    echoes = random.standard_normal(int(0.4 * RATE)) * np.logspace(0, -3, int(0.4 * RATE))  # 60 dB down in 0.4 s
    echoes[0] = np.linalg.norm(echoes)
    samples = scipy.signal.fftconvolve(samples, echoes)[: len(samples)]
    return samples + random.normal(0, samples.std() * 10 ** (-20 / 20), len(samples))


def main(data: str, changed: str, options: ChannelOptions) -> None:
    with files.create_folder(changed) as folder:
        for name in ("train", "enroll", "test"):
            shutil.copytree(Path(data, name), folder / name)
        rows = []
        for number, (key, row) in enumerate(text.read_table(Path(data, "test/wav.scp")).items()):
            clean, _ = soundfile.read(row.value)
            heard = {"handset": handset, "room": room}[options.kind](
                clean, np.random.default_rng(zlib.crc32(key.encode()))
            )
            heard *= 32767 * min(clean.std() / heard.std(), 1 / np.abs(heard).max())
            write_wav(folder / f"{number}.wav", heard.round().astype(np.int16), RATE)
            rows.append((key, Path(changed, f"{number}.wav").absolute()))
        text.write_table(folder / "test/wav.scp", rows)


if __name__ == "__main__":
    cli.run(main)
