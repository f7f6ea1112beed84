"""The LDC's discs: the NIST SRE and Switchboard corpora, each in a folder that has its catalogue number in its name."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from svda.corpora.layout import Clip, walk
from svda.errors import InputError, examples
from svda.io import dependencies, text

log = logging.getLogger(__name__)

SRE = {
    "sre2004": ("LDC2006S44",),
    "sre2005": ("LDC2011S01", "LDC2011S04"),
    "sre2006": ("LDC2011S09", "LDC2011S10", "LDC2012S01"),
    "sre2008": ("LDC2011S05", "LDC2011S08"),
}
# The table of calls, and its column of side A's speaker. B's speaker and the two genders follow that.
SWITCHBOARD = {
    "LDC99S79": ("callstat.tbl", 2),
    "LDC2002S06": ("callstat.tbl", 3),
    "LDC2001S13": ("swb_callstats.tbl", 1),
    "LDC2004S07": ("swb_callstats.tbl", 1),
}
BAD_CALLS = {"LDC2001S13": ("40019", "45024", "40022"), "LDC2004S07": ("45024", "40022")}
SRE10 = "LDC2017S06"
CATALOGUE = (*(number for numbers in SRE.values() for number in numbers), *SWITCHBOARD, SRE10)


class Disc:
    def __init__(self, roots: Iterable[Path]) -> None:
        self.roots = list(roots)
        self.paths = [path for root in self.roots for path in walk(root)]
        self.audio: dict[str, Path] = {}
        repeats = []
        for path in self.paths:
            if path.suffix.lower() == ".sph" and self.audio.setdefault(stem(path.name), path) != path:
                repeats.append(str(path))
        if repeats:
            log.warning(
                "warning: %d files repeat an earlier file's name, and are not used: %s", len(repeats), examples(repeats)
            )

    def table(self, name: str, remedy: str = "Check that the corpus is complete.") -> Path:
        """Find a file by the end of its path, in any case: releases differ in their upper folders."""
        if Path(name).is_absolute():
            return Path(name)
        found = next((path for path in self.paths if path.as_posix().lower().endswith(f"/{name.lower()}")), None)
        if not found:
            raise InputError(f"{self.roots[0]} has no {name}. {remedy}")
        return found


def find_discs(root: Path, without: Sequence[str]) -> dict[str, Path]:
    folders = [
        path
        for pattern in ("*", "*/*")
        for path in sorted(Path(dependencies.watch(root)).glob(pattern))
        if path.is_dir()
    ]
    wanted = [number for number in CATALOGUE if number not in without or number == SRE10]
    found = {n: folder for n in wanted for folder in reversed(folders) if n in folder.name.upper()}
    if missing := [number for number in wanted if number not in found]:
        raise InputError(
            f"{root} lacks the corpora {', '.join(missing)}. Add a folder or link named after each, "
            "or list them in --without in sre10.conf."
        )
    return found


def stem(name: str) -> str:
    return name.rpartition("/")[2].partition(".")[0].lower()


def rows(path: Path, width: int) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and fields of each row of a table with commas or spaces, after any header."""
    for index, (number, line) in enumerate(text.lines(path)):
        fields = [field.strip() for field in next(csv.reader([line]))] if "," in line else text.fields(line)
        if index or re.search(r"\d", fields[0]):
            if len(fields) < width:
                raise InputError(f"{path}:{number}: '{line}' has fewer than {width} fields. Check the file.")
            yield f"{path}:{number}", fields


def code(value: str, choices: str, where: str) -> int:
    """Return the place of a one-letter gender or side among its choices."""
    if len(value) != 1 or value.lower() not in choices:
        raise InputError(f"{where}: '{value}' is not {' or '.join(choices.upper())}. Correct the table.")
    return choices.index(value.lower())


def sre_clips(discs: dict[str, Path], speaker_list: Path) -> list[Clip]:
    audio = {year: Disc(discs[n] for n in numbers if n in discs).audio for year, numbers in SRE.items()}
    clips, absent = {}, []
    for where, (speaker, gender, year, name, side, *_) in rows(speaker_list, 5):
        gender, channel = "mf"[code(gender, "mf", where)], code(side, "ab", where)
        if path := audio.get(year.lower(), {}).get(stem(name)):
            key = f"{speaker}-{gender}-{year}-{name}-{side.upper()}"
            clips[key] = Clip(key, f"{speaker}-{gender}", key, path, gender, channel)
        else:
            absent.append(name)
    _report_absent(absent, speaker_list)
    return list(clips.values())


def switchboard_clips(number: str, root: Path) -> list[Clip]:
    disc, (name, column) = Disc([root]), SWITCHBOARD[number]
    calls = list(rows(table := disc.table(name), column + 4))
    names = [f"sw_{fields[0]}" for _, fields in calls]
    if number == "LDC99S79":  # phase 2 names its files in another table, two rows a call
        names = [fields[0] for _, fields in rows(disc.table("callinfo.tbl"), 1)][1::2]
        if len(names) != len(calls):
            raise InputError(f"{table} has {len(calls)} calls, and callinfo.tbl {len(names)}. Check the two tables.")
    clips, absent = {}, []
    for (where, fields), call in zip(calls, names):
        if fields[0] in BAD_CALLS.get(number, ()):
            continue
        if not (path := disc.audio.get(stem(call))):
            absent.append(call)
            continue
        for side in (0, 1):
            speaker, gender = f"sw_{fields[column + side]}", "mf"[code(fields[column + 2 + side], "mf", where)]
            key = f"{speaker}-{number}-{stem(call)}-{'AB'[side]}"
            clips[key] = Clip(key, speaker, key, path, gender, side)
    _report_absent(absent, table)
    return list(clips.values())


def _report_absent(names: Sequence[str], table: Path) -> None:
    if names:
        log.warning("warning: %d rows of %s have no audio, and are left out: %s", len(names), table, examples(names))
