#!/usr/bin/env python3
"""Time each feature as a command and from Python, on small and large inputs. docs/speed.md has the results.

DATA is the benchmark as WAV, and EXP a finished experiment on it. A command's time includes its start; Python's is
that of a call in a program that has already made one.

e.g.: . ./path.sh && benchmark/interfaces.py data/benchmark exp/benchmark exp/interfaces
"""

import argparse
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import inputs
import numpy as np
import soundfile
from measure import measure

from svda import RECIPE
from svda.api import LDA, PLDA, SVDA, Model, load_speakers
from svda.io import text
from svda.io.kaldi import tables


@dataclass(frozen=True)
class Timer:
    data: Path
    exp: Path
    work: Path

    def command(self, *words: object) -> str:
        program = [RECIPE / "run.sh"] if str(words[0]).startswith("--") else [sys.executable, "-m", "svda"]
        cost = measure([*program, *words], self.work / "log")
        return f"{cost.seconds:.1f} s, {cost.memory / 1e9:.1f} GB"

    def row(self, work: str, *words: object, call: Callable[[], object] | None = None) -> None:
        command, python = self.command(*words), ""
        if call:
            started = time.perf_counter()
            call()
            python = f"{time.perf_counter() - started:.2f} s"
        print(f"| {work} | {command} | {python} |", flush=True)

    def recipe(self) -> None:
        shutil.rmtree(exp := self.work / "synthetic", ignore_errors=True)
        self.row("`run.sh` on its synthetic voices", f"--exp={exp}")
        self.row("`run.sh` on the benchmark, with nothing stale", f"--exp={self.exp}")
        self.row("The same from `--stage 5`", f"--exp={self.exp}", "--stage=5")

    def long_recording(self) -> None:
        inputs.cut_speech(self.data, self.work / "long", 3 * 3600, 1)
        times = np.linspace(0, 3 * 3600 - 1, 20_000)
        rows = ((f"s{number:05d}", f"u00000 {start:.2f} {start + 1:.2f}") for number, start in enumerate(times))
        text.write_table(segments := self.work / "long/segments", rows)
        confs = [f"--config={RECIPE}/conf/{name}.conf" for name in ("audio", "mfcc", "vad")]
        speech = [f"ark:{self.work}/{name}.ark" for name in ("feats", "vad")]
        models = (f"--config={RECIPE}/conf/align.conf", self.exp / "ubm/final.ubm", self.exp / "extractor/final.ie")
        for name, cuts in (("one recording of three hours", ""), ("20,000 one-second segments of it", segments)):
            wav = f"scp:{self.work}/long/wav.scp"
            self.row(f"`compute-mfcc`, {name}", "compute-mfcc", *confs, f"--segments={cuts}", wav, *speech)
            self.row(
                "`extract-ivectors`, the same", "extract-ivectors", *models, *speech, f"ark:{self.work}/vectors.ark"
            )

    def packed_model(self) -> None:
        folder, enrolled = self.work / "model", self.work / "speakers.json"
        self.row("`pack`", "pack", self.exp, folder)
        paths = [row.value for row in text.read_table(self.data / "test/wav.scp").values()]
        paths = [path for path in paths if soundfile.info(path).duration > 4][::8][:200]
        inputs.cut_speech(self.data, self.work / "many", 600, 1)
        model, long = Model.load(folder), self.work / "many/0.wav"
        model.verify(paths[2], paths[3])
        self.row(
            "`verify`, two utterances", "verify", folder, *paths[:2], call=lambda: model.verify(paths[0], paths[1])
        )
        self.row(
            "`verify`, an utterance against ten minutes of many voices",
            *("verify", folder, paths[0], long),
            call=lambda: model.verify(paths[0], long),
        )
        enrolled.unlink(missing_ok=True)
        self.row(
            "`enroll --force`, 200 utterances",
            *("enroll", "--force=true", folder, enrolled, "a", *paths),
            call=lambda: model.enroll(*paths, force=True),
        )
        known = load_speakers(enrolled)
        self.row(
            "`identify`, 200 utterances",
            *("identify", folder, enrolled, *paths),
            call=lambda: [model.identify(known, path) for path in paths],
        )

    def back_end(self, speakers: int, count: int, dim: int) -> None:
        (folder := self.work / f"vectors-{count}").mkdir(exist_ok=True)
        keys, shape = inputs.speakers(folder, speakers, count, dim), f"{count:,} x {dim}"
        vectors, utt2spk = f"ark:{folder}/vectors.ark", folder / "utt2spk"
        x, y = np.array(list(tables.load_all(tables.index(vectors).values(), 1))), [key[:6] for key in keys]
        plda = PLDA()
        for name, estimator in (("lda", LDA()), ("svda", SVDA()), ("plda", plda)):
            estimator.fit(x[:300, :20], y[:300])
            words = (f"train-{name}", vectors, utt2spk, folder / name)
            self.row(f"`train-{name}`, {shape}", *words, call=partial(estimator.fit, x, y))
        inputs.trials(folder / "trials", keys, 200 * count)
        self.row(
            f"`score`, {200 * count:,} trials",
            *("score", folder / "plda", vectors, vectors, folder / "trials", folder / "scores"),
            call=lambda: plda.score_matrix(x[:200], x),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "exp", "work"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    timer = Timer(**vars(parser.parse_args()))
    timer.work.mkdir(parents=True, exist_ok=True)
    print("| Work | Command | Python |\n| --- | --- | --- |")
    timer.recipe()
    timer.long_recording()
    timer.packed_model()
    timer.back_end(50, 500, 100)
    timer.back_end(1500, 15_000, 512)


if __name__ == "__main__":
    main()
