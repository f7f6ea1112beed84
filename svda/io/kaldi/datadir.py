"""Kaldi data directories: reading one whole, with every problem reported, and writing a clean copy."""

import logging
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from svda.errors import InputError, examples
from svda.io import dependencies, text
from svda.io.audio.utterances import Segment, read_segments
from svda.io.kaldi import tables

log = logging.getLogger(__name__)

SETS = ("train", "backend", "adapt", "cohort", "test", "enroll")
EMBEDDINGS = ("embeddings.scp", "embeddings.npz", "embeddings.npy", "xvector.scp", "ivector.scp", "ivectors.scp")
SOURCES = (*EMBEDDINGS, "feats.scp", "wav.scp")  # in order of preference
_GENDERS = {"m": "m", "male": "m", "f": "f", "female": "f"}


@dataclass(frozen=True)
class DataDir:
    path: Path
    utt2spk: dict[str, str]
    spk2gender: dict[str, str]
    utt2session: dict[str, str]  # the recording of every utterance
    segments: list[Segment]
    tables: dict[str, dict[str, tables.Entry]]  # feats and perhaps vad, or embeddings, in place of audio
    from_numpy: bool = False  # so its embeddings are in a temporary archive

    @property
    def sources(self) -> dict[str, object]:
        """Where each utterance's data is."""
        if self.tables:
            first = next(iter(self.tables.values()))
            return {key: [str(table.get(key)) for table in self.tables.values()] for key in first}
        return {s.key: (s.recording.source, s.recording.offset, s.start, s.end, s.channel) for s in self.segments}

    def only(self, keys: Container[str]) -> "DataDir":
        def kept(table: Mapping[str, Any]) -> dict[str, Any]:
            return {key: value for key, value in table.items() if key in keys}

        segments = [segment for segment in self.segments if segment.key in keys]
        stored = {name: kept(table) for name, table in self.tables.items()}
        speakers, sessions = kept(self.utt2spk), kept(self.utt2session)
        return replace(self, utt2spk=speakers, utt2session=sessions, segments=segments, tables=stored)

    def each_alone(self) -> "DataDir":
        """Make each utterance a speaker of its own, to be enrolled."""
        genders = {key: self.spk2gender[speaker] for key, speaker in self.utt2spk.items() if speaker in self.spk2gender}
        return replace(self, utt2spk={key: key for key in self.utt2spk}, spk2gender=genders)

    def sessions_of_speakers(self) -> Counter[str]:
        """Count each speaker's recordings."""
        return Counter(speaker for speaker, _ in {(s, self.utt2session[key]) for key, s in self.utt2spk.items()})

    def is_part_of(self, other: "DataDir") -> bool:
        theirs = other.sources
        return all(theirs.get(key) == source for key, source in self.sources.items())


def choose_sources(root: Path, audio_only: bool = False) -> dict[str, str]:
    """Return the table that gives each set's utterances. One that all sets have wins, so that all are made alike."""
    names = [
        name for name in SETS if name in ("train", "test") or dependencies.exists(f"{dependencies.watch(root)}/{name}")
    ]
    wanted = ("wav.scp",) if audio_only else SOURCES
    present = {name: [table for table in wanted if dependencies.exists(root / name / table)] for name in names}
    kinds = [set(map(kind_of, found)) for found in present.values() if found]
    common = {name: [t for t in found if all(kind_of(t) in has for has in kinds)] for name, found in present.items()}
    return {name: (common[name] or found)[0] if found else "" for name, found in present.items()}


def kind_of(source: str) -> str:
    """Embeddings are of one kind whether they are in .scp, .npz or .npy files."""
    return source.partition(".")[0]


def read_data_dir(path: Path, source: str, report: text.Report, needs_speakers: bool) -> DataDir:
    segments, stored, listing = [], {}, path / source
    utt2spk = _speakers(path, report)
    if source == "embeddings.npy":
        if not (utt2spk and dependencies.exists(path / "utt2spk")):
            raise InputError(f"{path} has no utt2spk to name the rows of {source}. Add one, in the order of the rows.")
        stored = {"embeddings": tables.index_rows(str(listing), list(utt2spk), f"{path}/utt2spk")}
    elif source == "embeddings.npz":
        stored = {"embeddings": tables.index(f"ark:{listing}", report=report)}
    elif source in EMBEDDINGS:
        stored = {"embeddings": tables.index(f"scp:{listing}", report=report)}
    elif source == "feats.scp":
        names = [name for name in ("feats", "vad") if dependencies.exists(path / f"{name}.scp")]
        stored = {name: tables.index(f"scp:{path / name}.scp", report=report) for name in names}
        _require_same(
            stored["feats"], listing, stored.get("vad", stored["feats"]), path / "vad.scp", report, both=False
        )
    elif source == "wav.scp":
        cuts = path / "segments"
        segments = read_segments(f"scp:{listing}", str(cuts) if dependencies.exists(cuts) else "", report)
        listing = cuts if cuts.exists() else listing
    else:
        report(f"{path} has no wav.scp, feats.scp, or embeddings.npy, .npz or .scp. Check the path, or add one.")
        return DataDir(path, {}, {}, {}, [], {})
    keys = dict.fromkeys(next(iter(stored.values())) if stored else (segment.key for segment in segments))

    if utt2spk is None:
        if needs_speakers:
            report(f"{path} has no utt2spk. Add one, with an utterance and its speaker on each line.")
        utt2spk = {key: key for key in keys}
    _require_same(keys, listing, utt2spk, path / "utt2spk", report)
    sessions = text.read_map(path / "utt2session", report) if dependencies.exists(path / "utt2session") else {}
    genders = _genders(path / "spk2gender", report)
    for name, table, known in (("spk2gender", genders, utt2spk.values()), ("utt2session", sessions, utt2spk)):
        if table and table.keys().isdisjoint(known):
            log.warning("warning: %s has none of the ids in utt2spk, so it has no effect", path / name)
    sessions = _all_sessions(utt2spk, sessions, _recordings(path, segments))
    return DataDir(path, utt2spk, genders, sessions, segments, stored, from_numpy=not source.endswith(".scp"))


def write_labels(data: DataDir, folder: Path) -> None:
    spk2utt = defaultdict(list)
    for key, speaker in sorted(data.utt2spk.items()):
        spk2utt[speaker].append(key)
    text.write_table(folder / "utt2spk", data.utt2spk.items())
    text.write_table(folder / "spk2utt", ((speaker, " ".join(keys)) for speaker, keys in spk2utt.items()))
    text.write_table(folder / "spk2gender", data.spk2gender.items())
    text.write_table(folder / "utt2session", data.utt2session.items())


def write_sources(data: DataDir, folder: Path, final: Path) -> None:
    """Write the tables into a folder that will then be renamed to `final`."""
    for name, table in data.tables.items():
        if data.from_numpy and table:
            table = _copied(table, folder, final)
        text.write_table(folder / f"{name}.scp", ((key, str(entry)) for key, entry in table.items()))
    if data.segments:
        recordings = {segment.recording for segment in data.segments}
        text.write_table(
            folder / "wav.scp", ((r.key, r.source + (f":{r.offset}" if r.offset else "")) for r in recordings)
        )
    if data.segments and (data.path / "segments").exists():
        cuts = ((s.key, f"{s.recording.key} {s.start!r} {s.end!r}", s.channel) for s in data.segments)
        # Kaldi skips a segment whose channel is -1.
        text.write_table(folder / "segments", ((k, f"{cut} {side}" if side >= 0 else cut) for k, cut, side in cuts))


def _copied(table: Mapping[str, tables.Entry], folder: Path, final: Path) -> dict[str, tables.Entry]:
    """Keep a temporary archive beside its scp file."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(next(iter(table.values())).path, folder / "embeddings.ark")
    archive = os.path.abspath(final / "embeddings.ark")
    return {key: entry._replace(path=archive) for key, entry in table.items()}


def corpus_label(root: Path) -> bytes:
    """Return the name that a corpus's preparation left, which then goes with its results."""
    label = root / "corpus"
    return label.read_bytes() if dependencies.exists(label) and label.is_file() else b""


def trial_lists(folder: Path) -> list[Path]:
    """Return `trials`, and any others named like `trials-coreext` or `trials_male.csv`: one for each stem."""
    dependencies.watch(folder)
    lists: dict[str, Path] = {}
    for path in sorted(folder.glob("trials*")):
        if re.fullmatch(r"trials([-_][-\w]*)?(\.(csv|tsv|txt|lst|key))?", path.name) and path.is_file():
            lists.setdefault(path.stem, path)
    return [lists[stem] for stem in sorted(lists)]


def _speakers(path: Path, report: text.Report) -> dict[str, str] | None:
    utt2spk = text.read_map(path / "utt2spk", report) if dependencies.exists(path / "utt2spk") else None
    if not dependencies.exists(path / "spk2utt"):
        return utt2spk
    derived: dict[str, str] = {}
    for speaker, row in text.read_table(path / "spk2utt", report).items():
        for key in text.fields(row.value):
            if (other := (utt2spk or derived).get(key, speaker)) != speaker:
                report(f"{row.where} lists '{key}', which also belongs to '{other}'. Correct utt2spk or spk2utt.")
            derived[key] = speaker
    return derived if utt2spk is None else utt2spk


def _recordings(path: Path, segments: list[Segment]) -> dict[str, str]:
    """Return the recording that each utterance is cut from. Audio that is listed twice goes by its first name."""
    if segments:
        cut_from = {segment.key: segment.recording.key for segment in segments}
        audio = {s.recording.key: (_real(s.recording.source), s.recording.offset) for s in segments}
    else:  # features and embeddings often keep the tables of their audio beside them, which are otherwise unused
        cuts, listed = (
            text.read_table(path / name, report=lambda _: None) if dependencies.exists(path / name) else {}
            for name in ("segments", "wav.scp")
        )
        cut_from = {key: text.fields(row.value)[0] for key, row in cuts.items()} or {key: key for key in listed}
        # A stand-in such as /dev/null for every utterance says nothing.
        audio = {key: (row.value, 0) for key, row in listed.items()}
        audio = audio if len(set(audio.values())) > 1 else {}
    first_name = {source: key for key, source in sorted(audio.items(), reverse=True)}
    return {key: first_name[audio[name]] if name in audio else name for key, name in cut_from.items()}


def _real(source: str) -> str:
    return source if source.endswith("|") else os.path.realpath(source)


def _all_sessions(keys: Iterable[str], listed: Mapping[str, str], recordings: Mapping[str, str]) -> dict[str, str]:
    """Complete utt2session. An utterance that it lacks goes with the rest of its recording."""
    of_recording = {recordings[key]: session for key, session in sorted(listed.items()) if key in recordings}
    cut_from = {key: recordings.get(key, key) for key in keys}
    return {key: listed.get(key) or of_recording.get(name, name) for key, name in cut_from.items()}


def _genders(path: Path, report: text.Report) -> dict[str, str]:
    genders = {}
    for speaker, row in (text.read_table(path, report) if dependencies.exists(path) else {}).items():
        if row.value.lower() in _GENDERS:
            genders[speaker] = _GENDERS[row.value.lower()]
        else:
            report(f"{row.where} has the gender '{row.value}'. Write m or f, or remove the line.")
    return genders


def _require_same(
    keys: Collection[str],
    listing: Path,
    table: Mapping[str, object],
    name: Path,
    report: text.Report,
    both: bool = True,
) -> None:
    if absent := [key for key in keys if key not in table]:
        report(f"{name} lacks {len(absent)} utterances of {listing}: {examples(absent)}. Add or remove them.")
    if both and (extra := [key for key in table if key not in keys]):
        report(f"{listing} lacks {len(extra)} utterances of {name}: {examples(extra)}. Add or remove them.")
