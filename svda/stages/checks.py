"""Checking all the data in one pass, so that no fault waits to be found hours into a run."""

import logging
from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from svda import progress
from svda.errors import InputError, examples
from svda.io import files
from svda.io.audio import utterances
from svda.io.audio.sound import Sound, skim_sound
from svda.io.audio.utterances import AudioOptions, Segment
from svda.io.kaldi import tables
from svda.io.kaldi.datadir import EMBEDDINGS, DataDir, choose_sources, kind_of, read_data_dir, trial_lists
from svda.io.kaldi.features import count_speech
from svda.io.trials.lists import read_trials, require_both_kinds
from svda.kernels import cores, forks
from svda.maths.mfcc import MfccOptions
from svda.stages.recordings import by_recording

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Problems(list[str]):
    def __init__(self) -> None:
        self.without_channel: set[str] = set()  # recordings that all wait for the same choice

    def attempt(self, check: Callable[[], Result]) -> Result | None:
        try:
            return check()
        except InputError as error:
            self.append(str(error))
        except OSError as error:
            self.append(files.explain(error))
        return None


def check_data(root: Path, mfcc: MfccOptions, options: AudioOptions, audio_only: bool = False) -> dict[str, DataDir]:
    """Return the sets by name, or list every problem and stop."""
    problems, sets, sources = Problems(), {}, choose_sources(root, audio_only)
    if not (root / "train").exists() and (audio_only or sources["test"] in EMBEDDINGS):
        del sources["train"]  # the cosine of such vectors needs no training
    if audio_only and (lacking := [name for name, source in sources.items() if not source]):
        raise InputError(
            f"{root / lacking[0]} has no wav.scp, and a network needs audio. Add one, or use no --network."
        )
    for name, source in sources.items():
        read = partial(read_data_dir, root / name, source, problems.append, name in ("train", "backend"))
        if data := problems.attempt(read):
            sets[name] = data
    _check_sources(root, sources, problems)
    widths: dict[int, str] = {}
    for name, data in sets.items():
        if not owner(name, sets):
            _check_audio(data, mfcc, options, problems)
            widths |= _check_tables(data, mfcc, problems)
    if undecided := sorted(problems.without_channel):
        problems.append(
            f"{len(undecided)} recordings have different channels and none is chosen: {examples(undecided)}. "
            + utterances.ChannelsDiffer.ADVICE
        )
    if len(widths) > 1:
        found = ", but ".join(f"{where} has {width}" for width, where in list(widths.items())[:2])
        problems.append(f"the sizes differ: {found} columns. Make all the sets in one way.")
    if (backend := sets.get("backend", sets.get("train"))) and backend.utt2spk:
        speakers = len(set(backend.utt2spk.values()))
        if speakers < 2:
            problems.append(f"{backend.path}/utt2spk has only one speaker. Training needs at least two speakers.")
        elif speakers == len(backend.utt2spk):
            problems.append(
                f"{backend.path}/utt2spk: no speaker has two utterances, so none shows variation. Add some."
            )
    if not (lists := trial_lists(root / "test")):
        problems.append(f"{root}/test/trials is missing. Write one, with lines such as 'speaker utterance target'.")
    if others := [path.name for path in sorted(root.glob("test/trials*")) if path not in lists]:
        log.warning(
            "warning: one list is scored for each name such as trials or trials-NAME.csv, so not %s", examples(others)
        )
    for path in lists:
        problems.attempt(partial(_check_trials, path, sets, "enroll" in sources, problems))

    if problems:
        *earlier, last = dict.fromkeys(problems)
        if not earlier:
            raise InputError(last)
        for problem in (*earlier, last):
            log.error("error: %s", problem)
        raise InputError(f"{root} has the {len(earlier) + 1} problems above. Correct them and run again.")
    _warn_of_overlap(sets)
    sets.setdefault("enroll", sets["test"].each_alone())
    return sets


def owner(name: str, sets: Mapping[str, DataDir]) -> str | None:
    """Return the set that already holds all of this one's utterances, if there is one."""
    other = {"backend": "train", "enroll": "test"}.get(name, "")
    return other if other in sets and sets[name].is_part_of(sets[other]) else None


def _check_sources(root: Path, sources: Mapping[str, str], problems: Problems) -> None:
    used = set(sources.values()) - {""}
    listed = ", ".join(f"{name}/{source}" for name, source in sources.items() if source)
    is_mixed = len(set(map(kind_of, used))) > 1
    if is_mixed and used.intersection(EMBEDDINGS):
        problems.append(f"{root}: only some sets have embeddings of one name ({listed}). Give them for every set.")
    elif not is_mixed and used - {"wav.scp"}:
        log.info("starting from %s, so no audio is read", " and ".join(sorted(used)))


def _check_audio(data: DataDir, mfcc: MfccOptions, options: AudioOptions, problems: Problems) -> None:
    def check(segments: list[Segment], found: Problems) -> None:
        with utterances.bytes_of(segments[0].recording) as stream, skim_sound(stream) as sound:
            for segment in segments:
                try:
                    utterances.span(sound, segment, mfcc, options)
                    if isinstance(sound, Sound):
                        utterances.channels_of(sound, segment, options)
                except utterances.ChannelsDiffer:
                    found.without_channel.add(segment.recording.source)
                except InputError as error:
                    found.append(f"{segment.where}: {segment.recording.source}: {error}")

    def of_block(block: slice) -> Problems:
        found = Problems()
        for segments in recordings[block]:
            found.attempt(partial(check, segments, found))
        return found

    # Commands are not run here: that would double the cost of stage 1.
    recordings = by_recording([segment for segment in data.segments if not segment.recording.source.endswith("|")])
    blocks = cores.slices(len(recordings), 256)
    for found in progress.bar(forks.imap(of_block, blocks), f"checking {data.path.name}", len(blocks)):
        problems += found
        problems.without_channel |= found.without_channel


def _check_tables(data: DataDir, mfcc: MfccOptions, problems: Problems) -> dict[int, str]:
    """Return the widths of the features or embeddings, each with a place that has it."""
    widths = {mfcc.num_ceps: f"{data.path}/wav.scp, by --num-ceps,"} if data.segments else {}

    def check_vectors(entries: list[tables.Entry]) -> None:
        for entry, vector in zip(entries, tables.load_all(entries, ndim=1)):
            if not len(vector):
                raise InputError(f"{entry.where} is an empty vector. Make it again, or remove it.")
            if len(vector) not in widths:
                widths[len(vector)] = entry.where

    def check_features(key: str) -> None:
        frames, width = tables.load(entry := data.tables["feats"][key], ndim=2).shape
        if frames:
            widths.setdefault(width, entry.where)
        if vad := data.tables.get("vad", {}).get(key):
            next(count_speech([vad]))
            if len(tables.load(vad, ndim=1)) != frames:
                raise InputError(f"{vad.where} does not have its features' {frames} frames. Compute the VAD again.")

    def checks() -> Iterator[Callable[[], None]]:
        yield from (partial(check_features, key) for key in data.tables.get("feats", ()))
        # Vectors are small and many, so they are tried one by one only to list all the faults.
        vectors = list(data.tables.get("embeddings", {}).values())
        (faults := Problems()).attempt(partial(check_vectors, vectors))
        yield from (partial(check_vectors, [entry]) for entry in vectors if faults)

    todo, known = list(checks()), len(problems)
    blocks = cores.slices(len(todo), 256)
    done = cores.imap(lambda block: [problems.attempt(check) for check in todo[block]], blocks)
    list(progress.bar(done, f"checking {data.path.name}", len(blocks)))
    problems[known:] = sorted(problems[known:])
    return widths


def _check_trials(path: Path, sets: Mapping[str, DataDir], has_enroll: bool, problems: Problems) -> None:
    enrolled, tested = (sets[name].utt2spk if name in sets else {} for name in ("enroll", "test"))
    trials = read_trials(str(path), tested)
    models: tuple[Container[str], str] = (
        (set(enrolled.values()), "speaker in enroll/utt2spk")
        if has_enroll
        else (tested, "utterance of the test set, as it must be without enroll/")
    )
    for side, keys, used, (known, what) in (
        ("model", trials.model_keys, trials.models, models),
        ("test", trials.test_keys, trials.tests, (tested, "utterance of the test set")),
    ):
        if known and (unknown := [place for place, key in enumerate(keys) if key not in known]):
            problems.append(
                f"{path}: {np.isin(used, unknown).sum()} trials have an unknown {side}, which is no {what}: "
                f"{examples([keys[place] for place in unknown])}. Add them, or remove the trials."
            )
    if len(trials.values):
        require_both_kinds(trials.values, str(path))


def _warn_of_overlap(sets: Mapping[str, DataDir]) -> None:
    training, evaluation = (
        [sets[n] for n in names if n in sets] for names in (("train", "backend", "cohort"), ("enroll", "test"))
    )
    heard = {repr(source) for data in training for source in data.sources.values()}
    shared = {speaker for data in training for speaker in data.utt2spk.values()}
    shared &= {speaker for data in evaluation for speaker in data.utt2spk.values()}
    shared |= {
        data.utt2spk[key] for data in evaluation for key, source in data.sources.items() if repr(source) in heard
    }
    if shared:
        log.warning(
            "warning: training and evaluation share %d speakers, which flatters the results: %s",
            *(len(shared), examples(sorted(shared))),
        )
