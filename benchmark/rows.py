"""The comparisons. Each group runs Kaldi and svda in turn on the same input, and yields its rows."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import inputs
import numpy as np
import scipy.linalg
from measure import Cost, in_turn, measure

from svda import RECIPE
from svda.io.kaldi import models, tables
from svda.io.kaldi.features import count_speech
from svda.kernels import cores

HERE = Path(__file__).resolve().parent


class Row(NamedTuple):
    work: str
    peer: Cost | None
    ours: Cost
    operations: float = 0  # in the dense products that the job cannot do without
    note: str = ""


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    shrink: int  # divides the sizes, to try the benchmark itself

    def run(self, *command: object) -> Cost:
        return measure(command, self.work / "log")

    def tool(self, name: str, *arguments: object) -> Cost:
        return self.run(sys.executable, RECIPE / "bin" / name, *arguments)

    def kaldi(self, step: str, exp: str, *arguments: object, data: Path | None = None) -> Cost:
        return self.run("bash", HERE / "kaldi.sh", step, data or self.data, self.work / exp, cores.count(), *arguments)

    def features(self, name: str, wav: Path) -> tuple[Cost, list[str], int]:
        """Return the cost, the two tables, and the frames of speech."""
        stems = [f"{self.work}/{name}.{kind}" for kind in ("feats", "vad")]
        cost = self.tool("compute-mfcc", f"scp:{wav}", *(f"ark,scp:{stem}.ark,{stem}.scp" for stem in stems))
        specs = [f"scp:{stem}.scp" for stem in stems]
        return cost, specs, sum(count_speech(list(tables.index(specs[1]).values())))

    def recipe(self) -> Iterator[Row]:
        size, dim, kept = (number // self.shrink for number in (512, 200, 150))
        mfcc, ubm, align = (
            self.kaldi("mfcc", "small", "train"),
            self.kaldi("ubm", "small", size),
            self.kaldi("align", "small", "train"),
        )
        training = in_turn(
            self.kaldi("tv_init", "small", dim), *(self.kaldi("tv_iteration", "small") for _ in range(5))
        )
        extraction = self.kaldi("extract", "small", "train")
        rest = [self.kaldi(step, "small", "test") for step in ("mfcc", "align", "extract")]
        whole = in_turn(mfcc, ubm, align, training, extraction, *rest, self.kaldi("back_end", "small", kept))
        (conf := self.work / "conf").mkdir(exist_ok=True)
        for name, lines in {
            "ubm": f"--num-gauss={size}\n--covariance=full\n--align-ceps=0\n--delta-window=3",
            "align": "--posterior-scale=1",
            "tv": f"--ivector-dim={dim}",
            "lda": f"--dim={kept}",
            "svda": f"--dim={kept}",
            "plda": "--within-shrinkage=0\n--between-shrinkage=0",
        }.items():
            (conf / f"{name}.conf").write_text(f"{lines}\n")
        runs = {projection: (f"--conf={conf}", f"--projection={projection}") for projection in ("lda", "svda")}
        shipped = {name: (f"--conf={name}",) for name in ("default", "best")}
        for name, options in (runs | shipped if self.shrink == 1 else runs).items():
            shutil.rmtree(exp := self.work / f"exp-{name}", ignore_errors=True)
            ours = self.run(RECIPE / "run.sh", f"--data={self.data}", f"--exp={exp}", *options)
            eers = (
                (self.work / "small/eer").read_text().strip(),
                float((exp / "results.tsv").read_text().splitlines()[1].split("\t")[2]),
            )
            yield Row(f"The whole recipe, {name}", whole, ours, note="EER {} and {:.2f}".format(*eers))

        yield Row("compute-mfcc with VAD, test set", rest[0], self.features("test", self.data / "test/wav.scp")[0])
        ours, speech, frames = self.features("train", self.data / "train/wav.scp")
        yield Row("compute-mfcc with VAD, training set", mfcc, ours)
        model, post, extractor = self.work / "ubm", f"ark:{self.work}/post", self.work / "ie"
        yield Row(
            f"train-ubm, {size}",
            ubm,
            self.tool("train-ubm", f"--num-gauss={size}", "--covariance=full", *speech, model),
        )
        yield Row(
            f"align-frames, {size}", align, self.tool("align-frames", model, *speech, post), _aligning(size, frames)
        )
        ours = self.tool("train-tv", f"--ivector-dim={dim}", f"--alignments={post}", model, *speech, extractor)
        yield Row(f"train-tv, {size} x {dim}, 5 iterations", training, ours)
        ours = self.tool(
            "extract-ivectors", f"--alignments={post}", model, extractor, *speech, f"ark:{self.work}/ivectors"
        )
        yield Row(f"extract-ivectors, {size} x {dim}", extraction, ours)

    def paper(self) -> Iterator[Row]:
        size, dim = 2048 // self.shrink, 600 // self.shrink
        model, post, extractor = self.work / "ubm", f"ark:{self.work}/post", self.work / "ie"
        self.kaldi("mfcc", "large", "train")
        _, speech, frames = self.features("train", self.data / "train/wav.scp")
        yield Row(
            f"train-ubm, {size}",
            self.kaldi("ubm", "large", size),
            self.tool("train-ubm", f"--num-gauss={size}", "--covariance=full", *speech, model),
        )
        theirs, ours = self.kaldi("align", "large", "train"), self.tool("align-frames", model, *speech, post)
        yield Row(f"align-frames, {size}", theirs, ours, _aligning(size, frames))
        yield Row(
            "The same in two levels", theirs, self.tool("align-frames", "--search-groups=16", model, *speech, post)
        )

        for name, seconds, count in (("train", 10, 1024 // self.shrink), ("long", 150, 128 // self.shrink)):
            inputs.cut_speech(self.data, self.work / "cut" / name, seconds, count)
            self.kaldi("mfcc", "large", name, data=self.work / "cut")
            _, speech, _ = self.features(name, self.work / "cut" / name / "wav.scp")
            aligning = self.kaldi("align", "large", name)
            if name == "train":
                self.tool("align-frames", model, *speech, post)
                self.kaldi("tv_init", "large", dim)
                ours = self.tool(
                    "train-tv",
                    f"--ivector-dim={dim}",
                    "--num-iters=1",
                    f"--alignments={post}",
                    model,
                    *speech,
                    extractor,
                )
                label = f"train-tv, {size} x {dim}, one iteration on {count} x {seconds} s"
                yield Row(label, self.kaldi("tv_iteration", "large"), ours)
            ours = self.tool("extract-ivectors", model, extractor, *speech, f"ark:{self.work}/ivectors")
            theirs = in_turn(aligning, self.kaldi("extract", "large", name))
            yield Row(f"extract-ivectors with alignment, {size} x {dim}, {count} x {seconds} s", theirs, ours)

    def vectors(self) -> tuple[Path, list[str], list[object]]:
        (folder := self.work / "vectors").mkdir(exist_ok=True)
        keys = inputs.speakers(folder, 1115 // self.shrink, 13_605 // self.shrink, 600 // self.shrink)
        return folder, keys, [f"ark:{folder}/vectors.ark", folder / "utt2spk"]

    def back_end(self) -> Iterator[Row]:
        (folder, keys, training), dim, count = self.vectors(), 400 // self.shrink, 10_000_000 // self.shrink
        transform, plda, shape = (
            f"--transform={folder}/lda",
            folder / "ours.plda",
            f"{len(keys)} x {600 // self.shrink}",
        )
        ours = self.tool("train-lda", f"--dim={dim}", *training, folder / "lda")
        yield Row(f"train-lda, {shape}", self.kaldi("lda", "vectors", "vectors.ark", "utt2spk", dim), ours)
        yield Row(
            f"train-plda, {shape}",
            self.kaldi("plda", "vectors", "vectors.ark"),
            self.tool("train-plda", transform, *training, plda),
        )
        inputs.trials(folder / "trials", keys, count)
        self.run("split", f"--number=l/{cores.count()}", "-d", "-a3", folder / "trials", folder / "trials.")
        ours = self.tool("score", transform, plda, training[0], training[0], folder / "trials", folder / "ours.scores")
        yield Row(f"score, {count:,} trials", self.kaldi("score", "vectors", "vectors.ark"), ours)
        inputs.labelled_scores(folder / "labelled", count)
        yield Row(
            f"compute-eer, {count:,} trials",
            self.kaldi("eer", "vectors", "labelled"),
            self.tool("compute-eer", folder / "labelled"),
        )

    def svms(self) -> Iterator[Row]:
        (folder, keys, training), speakers = self.vectors(), 1115 // self.shrink
        plain, shape = (
            (sys.executable, HERE / "plain_libsvm.py", folder),
            f"{speakers} speakers, {len(keys)} x {600 // self.shrink}",
        )
        # This process keeps libraries to one thread; the peer may have them all.
        threads = ("env", *(f"{library}_NUM_THREADS={cores.count()}" for library in ("OMP", "OPENBLAS")))
        theirs, ours = (
            self.run(*threads, *plain, "ovo"),
            self.tool("train-svda", "--strategy=ovo", *training, folder / "svda"),
        )
        angle = scipy.linalg.subspace_angles(
            models.read_matrix(f"{folder}/svda")[:, :-1].T, np.load(folder / "plain.npy")
        ).max()
        yield Row(
            f"train-svda ovo, {shape}",
            theirs,
            ours,
            note=f"plain libsvm; subspaces {np.degrees(angle):.2f} degrees apart",
        )
        idle, some = (self.run(*threads, *plain, "ovr", count) for count in (0, 30))
        theirs = Cost(idle.seconds + (some.seconds - idle.seconds) * speakers / 30, some.memory)
        ours = self.tool("train-svda", "--strategy=ovr", *training, folder / "svda")
        yield Row(f"train-svda ovr, {shape}", theirs, ours, note="plain libsvm, scaled up from 30 speakers")

    def help(self) -> Iterator[Row]:
        costs = {path.name: self.tool(path.name, "--help") for path in (RECIPE / "bin").iterdir()}
        yield Row("The slowest --help", None, max(costs.values()), note=max(costs, key=costs.__getitem__))


def _aligning(gaussians: int, frames: int) -> float:
    return 2.0 * frames * (121 * gaussians + 20 * 60 * 60)
