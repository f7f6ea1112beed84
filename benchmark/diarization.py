#!/usr/bin/env python3
"""Measure who spoke when, for docs/diarization.md. Every DER is spy-der's, with overlap counted.

PEOPLE is laid out as PEOPLE/person/chapter/*, NOISES holds ESC-10's clips, and MEETINGS has recordings with a
reference.rttm. Made audio and the logs go to WORK.

e.g.: benchmark/diarization.py --rows=made,meetings --senko=venv/bin/python model people esc-10 meetings work
"""

import logging
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import spyder
from conversations import CONDITIONS, RATE, Turn, converse, degrade, people_in, read
from measure import measure

from svda import cli
from svda.api import InputError, Model
from svda.io.audio.sound import is_audio
from svda.kernels import cores
from svda.options import Options, option

ROWS = ("made", "meetings", "mixes", "singles", "group", "long", "xvectors")
SVDA = (sys.executable, "-m", "svda")
SENKO = """
import pathlib, sys, senko
diarizer = senko.Diarizer(device="cpu", warmup=False, quiet=True)
with open(sys.argv[2], "w") as rttm:
    for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
        for turn in (diarizer.diarize(str(path)) or {}).get("merged_segments", ()):
            start, end = turn["start"], turn["end"]
            print("SPEAKER", path.stem, 1, start, end - start, "<NA> <NA>", turn["speaker"], file=rttm)
"""

Turns = Mapping[str, list[Turn]]


@dataclass(frozen=True)
class BenchmarkOptions(Options):
    rows: tuple[str, ...] = option(ROWS[:5], "What to measure", ROWS)
    half: int = option(1, "Which half of the people to use; the settings were chosen on half 0", at_least=0, at_most=1)
    rounds: int = option(2, "Made conversations of each size and condition", at_least=1)
    files: int = option(100, "Mixed files of each kind; twice as many have one voice", at_least=1)
    seed: int = option(1, "Draws other conversations", at_least=0)
    hours: float = option(10.0, "The length of the long recording", above=0)
    senko: str = option("", "A Python that has Senko, to run on the same files")
    xvectors: str = option("", "A folder with xvectors.ark, segments, plda, reference.rttm and vbx.rttm")


def read_rttm(path: Path) -> Turns:
    turns = defaultdict(list)
    for row in map(str.split, path.read_text(encoding="utf-8").splitlines()):
        turns[row[1]].append((row[7], float(row[3]), float(row[3]) + float(row[4])))
    return turns


def judge(truth: Turns, found: Turns, collar: float = 0.25) -> str:
    """A recording without any answer counts as all missed."""
    each = [spyder.DER(truth[name], found.get(name) or [("", 0, 1e-3)], collar=collar) for name in truth]
    shares = [(one.der, one.miss, one.falarm, one.conf) for one in each]
    rates = 100 * np.average(shares, axis=0, weights=[one.duration for one in each])
    right = sum(len({t[0] for t in truth[name]}) == len({t[0] for t in found.get(name, ())}) for name in truth)
    return (
        "DER {:.1f} (missed {:.1f}, false {:.1f}, confused {:.1f}); ".format(*rates)
        + f"count right in {right} of {len(truth)}"
    )


@dataclass(frozen=True)
class Benchmark:
    model: str
    people: dict[str, list[Path]]
    noises: Path
    recorded: Path
    work: Path
    options: BenchmarkOptions
    draw: np.random.Generator

    def made(self) -> Iterator[str]:
        truths = {condition: dict[str, list[Turn]]() for condition in CONDITIONS}
        for condition, truth in truths.items():
            for number in range(6 * self.options.rounds):
                people = self._some(number % 6 + 1)
                samples, truth[name := f"{condition}{number}"] = converse(people, 45 + 15 * len(people), self.draw)
                self._write("made", name, degrade(samples, condition, self.noises, self.draw))
        yield from self._compare("made", truths)

    def meetings(self) -> Iterator[str]:
        for path in filter(is_audio, self.recorded.iterdir()):
            self._write("meetings", path.stem, read(path, level=None))
        truth = read_rttm(self.recorded / "reference.rttm")
        names, middle = sorted(truth), len(truth) // 2
        parts = {"all": names, "first half": names[:middle], "second half": names[middle:]}
        yield from self._compare("meetings", {part: {name: truth[name] for name in own} for part, own in parts.items()})

    def mixes(self) -> Iterator[str]:
        """Two thirds of the people are enrolled with three files each, and other files of theirs are mixed."""
        model, enrolled = Model.load(self.model), list(self.people)[: 2 * len(self.people) // 3]
        memos = {name: files[:: len(files) // 3][:3] for name, files in self.people.items()}
        known = {name: model.enroll(*memos[name], force=True) for name in enrolled}
        for kind in ("taking turns for 30 s", "6 s within 30 s", "one after the other, 5 s each"):
            cases = []
            for _ in range(self.options.files):
                two = {name: sorted(set(own) - set(memos[name])) for name, own in self._some(2).items()}
                first, second = (np.concatenate([read(f) for f in self._shuffled(own)[:8]]) for own in two.values())
                if kind.startswith("taking"):
                    samples = converse(two, 27, self.draw).samples
                elif kind.startswith("6"):
                    samples = np.insert(first[: 24 * RATE], self.draw.integers(24 * RATE), second[: 6 * RATE])
                else:
                    samples = np.append(first[: 5 * RATE], second[: 5 * RATE])
                cases.append((samples, set(two) & set(known)))
            found = cores.imap(
                lambda case: {one.speaker for one in model.identify(known, (case[0], RATE)).voices}, cases
            )
            faults = np.array([(bool(true - got), bool(got - true - {None})) for got, (_, true) in zip(found, cases)])
            (missed, wrong), right = faults.sum(axis=0), np.sum(~faults.any(axis=1))
            yield f"{kind}: right in {right} of {len(cases)}; somebody missed in {missed}, a wrong name in {wrong}"

    def singles(self) -> Iterator[str]:
        model, files = Model.load(self.model), [path for own in self.people.values() for path in own]

        def voices(samples: np.ndarray) -> int:
            try:
                return len(model.voices_in((samples, RATE)))
            except InputError:
                return 0

        files = self._shuffled(files)[: 2 * self.options.files]
        chapters = sorted({path.parent for path in files})
        kinds = {c: (degrade(read(path), c, self.noises, self.draw) for path in files) for c in ("clean",)}
        kinds |= {
            "noise or a room": (
                degrade(read(path), CONDITIONS[1 + n % 2], self.noises, self.draw) for n, path in enumerate(files)
            )
        }
        kinds["up to a minute of a chapter"] = (
            np.concatenate([read(path) for path in sorted(filter(is_audio, chapter.iterdir()))[:12]])[: 60 * RATE]
            for chapter in chapters
        )
        for kind, recordings in kinds.items():
            counts = np.array(list(cores.imap(voices, recordings)))
            yield f"{kind}: {np.sum(counts > 1)} of {np.sum(counts > 0)} split"

    def group(self) -> Iterator[str]:
        owners = {str(path): name for name, own in self.people.items() for path in own[:: len(own) // 6][:6]}
        (table := self.work / "group.tsv").unlink(missing_ok=True)
        measure([*SVDA, "group", "--format=tsv", self.model, *owners], table)
        rows = [row for line in table.read_text().splitlines() if (row := line.split("\t"))[0] in owners]
        people, groups = np.array([(owners[row[0]], row[2]) for row in rows]).T
        same, together = (np.triu(labels == labels[:, None], 1) for labels in (people, groups))
        yield (
            f"{len(owners)} files of {len(self.people)} people in {len(set(groups))} groups; of the pairs put together "
            f"{same[together].mean():.1%} are right, and of the right pairs {together[same].mean():.1%} are together"
        )

    def long(self) -> Iterator[str]:
        """Six people talk for ten minutes, and that is repeated."""
        (folder := self.work / "long").mkdir(exist_ok=True)
        samples, turns = converse(self._some(6), 600, self.draw)
        starts = np.arange(0, 3600 * self.options.hours, len(samples) / RATE)
        with soundfile.SoundFile(folder / "long.wav", "w", RATE, 1) as sound:
            for _ in starts:
                sound.write(samples)
        truth = [(name, start + a, start + b) for start in starts.tolist() for name, a, b in turns]
        yield from self._compare("long", {"all": {"long": truth}})

    def xvectors(self) -> Iterator[str]:
        folder, ours = Path(self.options.xvectors), self.work / "xvectors.rttm"
        truth, inputs = read_rttm(folder / "reference.rttm"), (f"ark:{folder}/xvectors.ark", folder / "segments", ours)
        yield f"VBx, no collar: {judge(truth, read_rttm(folder / 'vbx.rttm'), 0)}"
        for kind, plda in (("PLDA", folder / "plda"), ("cosine", "")):
            measure([*SVDA, "cluster-segments", f"--plda={plda}", *inputs], self.work / "log")
            yield f"{kind}, no collar: {judge(truth, read_rttm(ours), 0)}"

    def _some(self, count: int) -> dict[str, list[Path]]:
        return {str(name): self.people[name] for name in self.draw.choice(list(self.people), count, replace=False)}

    def _shuffled(self, paths: list[Path]) -> list[Path]:
        return [paths[place] for place in self.draw.permutation(len(paths))]

    def _write(self, folder: str, name: str, samples: np.ndarray) -> None:
        (self.work / folder).mkdir(exist_ok=True)
        soundfile.write(self.work / folder / f"{name}.wav", samples, RATE)

    def _compare(self, name: str, truths: Mapping[str, Turns]) -> Iterator[str]:
        audio, out = self.work / name, self.work / f"{name}-svda"
        commands = {"svda": ([*SVDA, "diarize", f"--out={out}", self.model, audio], out / "turns.rttm")}
        if self.options.senko:
            theirs = self.work / f"{name}-senko.rttm"
            commands["Senko"] = [self.options.senko, "-c", SENKO, audio, theirs], theirs
        minutes = sum(soundfile.info(path).duration for path in audio.iterdir()) / 60
        for system, (command, rttm) in commands.items():
            cost = measure(command, self.work / "log")
            yield f"{system}: {minutes:.0f} minutes in {cost.seconds:.1f} s and {cost.memory / 1e9:.2f} GB"
            yield from (f"{system}, {part}: {judge(truth, read_rttm(rttm))}" for part, truth in truths.items())


def main(model: str, people: str, noises: str, meetings: str, work: str, options: BenchmarkOptions) -> None:
    logging.disable(logging.WARNING)
    Path(work).mkdir(parents=True, exist_ok=True)
    half = dict(list(people_in(Path(people)).items())[options.half :: 2])
    for row in options.rows:
        draw = np.random.default_rng([ROWS.index(row), options.half, options.seed])
        for line in getattr(Benchmark(model, half, Path(noises), Path(meetings), Path(work), options, draw), row)():
            print(f"{row}: {line}", flush=True)


if __name__ == "__main__":
    cli.run(main)
