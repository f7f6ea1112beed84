"""Finding audio, and writing it out as the data directories that `--data` takes."""

import logging
import os
import random
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from svda.errors import InputError
from svda.io import dependencies, text
from svda.io.audio.sound import is_audio

log = logging.getLogger(__name__)

Trial = tuple[str, str, bool]


class Clip(NamedTuple):
    key: str
    speaker: str
    session: str
    path: Path
    gender: str = ""
    channel: int = -1

    def alone(self) -> "Clip":
        """The clip as a model of its own."""
        return self._replace(speaker=self.key)


def walk(root: Path, hidden: list[Path] | None = None) -> Iterator[Path]:
    """Yield the files under a folder in a fixed order, through links. Hidden files and folders go to `hidden`."""

    def below(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
        if (real := folder.resolve()) not in ancestors:
            for entry in sorted(os.scandir(dependencies.watch(folder)), key=lambda entry: entry.name):
                if not entry.name.startswith("."):
                    yield from below(Path(entry), ancestors | {real}) if entry.is_dir() else [Path(entry)]
                elif hidden is not None:
                    hidden.append(Path(entry))

    return below(root.absolute(), frozenset())


def audio_under(root: Path) -> list[Path]:
    """List the files under a folder that hold sound, whatever their names. The log names all the others."""
    found, left_out = list[Path](), list[Path]()
    for path in walk(root, hidden=left_out):
        dependencies.watch(path, audio=True)
        (found if is_audio(path) else left_out).append(path)
    if left_out:
        names = ", ".join(repr(str(path.relative_to(root.absolute()))) for path in left_out)
        log.warning("warning: left out %d files of %s that are hidden or hold no sound: %s", len(left_out), root, names)
    return found


def as_id(*names: str) -> str:
    def escaped(blank: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in blank[0].encode())

    return "-".join(re.sub(r"[\s%\ufeff]", escaped, name) for name in names)


def write_corpus(folder: Path, label: str, trials: Mapping[str, Iterable[Trial]], **sets: Collection[Clip]) -> None:
    (folder / "corpus").write_text(label + "\n", encoding="utf-8")
    for name, clips in sets.items():
        for clip in clips:
            if re.search(r"[\x00-\x1f\ud800-\udfff]|[ |]$", str(clip.path)):  # wav.scp could not say it
                raise InputError(
                    f"{str(clip.path)!r} has a control character, is not UTF-8, or ends in a space or |. Rename it."
                )
        tables = {
            "wav.scp": [(clip.key, str(clip.path)) for clip in clips],
            "utt2spk": [(clip.key, clip.speaker) for clip in clips],
            "utt2session": [(clip.key, clip.session) for clip in clips],
            "spk2gender": list({clip.speaker: clip.gender for clip in clips if clip.gender}.items()),
        }
        if any(clip.channel >= 0 for clip in clips):
            tables["segments"] = [(clip.key, f"{clip.key} 0 -1 {clip.channel}".removesuffix(" -1")) for clip in clips]
        for table, rows in tables.items():
            text.write_table(folder / name / table, rows)
    for name, listed in trials.items():
        write_trials(folder / "test" / name, listed)


def write_trials(path: Path, trials: Iterable[Trial]) -> None:
    lines = (f"{model} {test} {'target' if same else 'nontarget'}\n" for model, test, same in trials)
    path.write_text("".join(lines), encoding="utf-8")


def pair_trials(clips: Sequence[Clip], most: int = 200_000) -> list[Trial]:
    """Pair clips of one gender from different sessions: all pairs, or a seeded sample with a tenth targets."""
    draw = random.Random(0)

    def pairs(groups: Iterable[list[Clip]], same: bool, wanted: int) -> list[Trial]:
        groups = list(groups)
        sizes = [len(group) ** 2 for group in groups]
        found = []
        for group, size in zip(groups, sizes):
            # Sampling the pairs' numbers keeps the work in proportion to the list, not to the square of the clips.
            for number in draw.sample(range(size), min(size, 1 + 8 * wanted * size // sum(sizes))):
                a, b = group[number // len(group)], group[number % len(group)]
                if a.key < b.key and a.session != b.session and (a.speaker == b.speaker) == same:
                    found.append((a.key, b.key, same))
        return draw.sample(found, min(wanted, len(found)))

    by_speaker, by_gender = defaultdict(list), defaultdict(list)
    for clip in clips:
        by_speaker[clip.speaker].append(clip)
        by_gender[clip.gender].append(clip)
    return sorted(pairs(by_speaker.values(), True, most // 10) + pairs(by_gender.values(), False, most - most // 10))
