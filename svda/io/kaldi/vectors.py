"""Tables of i-vectors or other embeddings, with their speakers. A vector of zeros is an utterance without speech."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.errors import InputError, examples
from svda.io import text
from svda.io.kaldi import tables
from svda.io.lineage import Lineage
from svda.maths.plda import normalise_length
from svda.maths.projection import Labelled, has_speech
from svda.maths.scoring import evenly
from svda.options import Options, option

log = logging.getLogger(__name__)

LARGEST = 16384  # dimensions; the back end's cost is cubic in them


@dataclass(frozen=True)
class EnrolOptions(Options):
    utt2spk: str = option("", "Average the enrolment vectors by speaker; without it each is its own model")
    num_utts: str = option("", "Table of how many utterances each enrolment vector is already the mean of")


@dataclass(frozen=True)
class SessionOptions(Options):
    utt2session: str = option("", "Each utterance's recording; one that is not listed is a recording of its own")


class Vectors(NamedTuple):
    keys: list[str]
    rows: np.ndarray  # (N, R) float32


class Enrolment(NamedTuple):
    speakers: list[str]
    data: Labelled
    counts: np.ndarray | None


def read_vectors(spec: str, lineage: Lineage) -> Vectors:
    entries = tables.index(spec, lineage)
    return Vectors(list(entries), _stack(list(entries.values())))


def read_spoken(spec: str, lineage: Lineage, most: int | None = None, listed: str = "") -> np.ndarray:
    """Read unlabelled vectors, without those that have no speech, in an order that does not depend on the file's."""
    table = tables.index(spec, lineage)
    if not (entries := [table[key] for key in sorted(text.read_map(listed) if listed else table) if key in table]):
        raise InputError(f"{listed} lists none of the utterances in {spec}. Check that they are of the same set.")
    rows = _stack([entries[place] for place in evenly(len(entries), most or len(entries))])
    if len(rows := rows[has_speech(rows)]) < 2:
        raise InputError(f"{spec} has fewer than two vectors with speech. Add some.")
    return rows


def read_means(spec: str, utt2spk: str, lineage: Lineage) -> np.ndarray:
    """Read the mean of each speaker's vectors with speech."""
    entries = tables.index(spec, lineage)
    data = _by_speaker(entries, {k: s for k, s in text.read_map(utt2spk).items() if k in entries}, spec, utt2spk)[2]
    if len((data := data.subset(has_speech(data.vectors))).sizes) < 2:
        raise InputError(f"{utt2spk} has fewer than two speakers with speech. Add some.")
    return data.speaker_means.astype(np.float32)


def read_labelled(spec: str, utt2spk: str, lineage: Lineage, utt2session: str = "") -> Labelled:
    """Read the training vectors that utt2spk lists, in an order that does not depend on the files'."""
    entries, speaker_of = tables.index(spec, lineage), text.read_map(utt2spk)
    if unlisted := [key for key in entries if key not in speaker_of]:
        log.info("left out %d vectors that %s does not list: %s", len(unlisted), utt2spk, examples(unlisted))
    if absent := [key for key in speaker_of if key not in entries]:
        log.warning("warning: %d utterances of %s have no vector: %s", len(absent), utt2spk, examples(absent))
    keys, _, data = _by_speaker(entries, {key: speaker_of[key] for key in entries if key in speaker_of}, spec, utt2spk)
    if utt2session:
        session_of = text.read_map(utt2session)
        _, sessions = np.unique([session_of.get(key, f" {key}") for key in keys], return_inverse=True)
        data = Labelled(data.vectors, data.sizes, sessions)
    if not (spoken := has_speech(data.vectors)).all():
        silent = [keys[row] for row in np.flatnonzero(~spoken)]
        log.warning("warning: left out %d utterances without speech: %s", len(silent), examples(silent))
        data = data.subset(spoken)
    if len(data.sizes) < 2:
        raise InputError(
            f"{utt2spk} gives only one speaker, or none, with vectors. Training needs at least two speakers."
        )
    if data.sizes.max() < 2:
        raise InputError(f"{utt2spk}: no speaker has two utterances, so nothing shows how a speaker varies. Add some.")
    log.info("training on %d vectors of %d dimensions from %d speakers", *data.vectors.shape, len(data.sizes))
    return data


def read_enrolment(spec: str, options: EnrolOptions, lineage: Lineage) -> Enrolment:
    if options.utt2spk and options.num_utts:
        raise InputError("--utt2spk averages vectors, and --num-utts is for vectors already averaged. Give one.")
    entries = tables.index(spec, lineage)
    speaker_of = text.read_map(options.utt2spk) if options.utt2spk else {key: key for key in entries}
    if absent := [key for key in speaker_of if key not in entries]:
        raise InputError(
            f"{options.utt2spk}: {len(absent)} utterances have no vector in {spec}: {examples(absent)}. "
            "Add the vectors or remove the lines."
        )
    _, speakers, data = _by_speaker(entries, speaker_of, spec, options.utt2spk)
    if not options.num_utts:
        return Enrolment(speakers, data, None)
    listed = tables.index(options.num_utts if ":" in options.num_utts else f"ark:{options.num_utts}")
    counts = dict(zip(listed, tables.load_all(listed.values(), ndim=0)))
    if bad := [speaker for speaker in speakers if counts.get(speaker, 0) < 1]:
        raise InputError(f"{options.num_utts} has no count of 1 or more for {examples(bad)}. Add the counts.")
    return Enrolment(speakers, data, np.array([counts[speaker] for speaker in speakers]))


def normalised_averages(enrolment: Enrolment) -> Enrolment:
    """Enrol as Kaldi's extract_ivectors.sh does, with one vector of length sqrt(dim) for each speaker."""
    vectors, starts = enrolment.data.vectors, enrolment.data.bounds[:-1]
    averages = normalise_length(np.add.reduceat(normalise_length(vectors), starts))
    heard = np.add.reduceat(has_speech(vectors).astype(int), starts).clip(min=1)
    counts = heard if enrolment.counts is None else enrolment.counts
    return Enrolment(enrolment.speakers, Labelled(averages, np.ones(len(averages), int)), counts)


def _by_speaker(
    entries: Mapping[str, tables.Entry], speaker_of: Mapping[str, str], spec: str, utt2spk: str
) -> tuple[list[str], list[str], Labelled]:
    if not speaker_of:
        raise InputError(f"{utt2spk} lists none of the utterances in {spec}. Check that they are of the same set.")
    keys = sorted(speaker_of, key=lambda key: (speaker_of[key], key))
    speakers, sizes = np.unique([speaker_of[key] for key in keys], return_counts=True)
    return keys, speakers.tolist(), Labelled(_stack([entries[key] for key in keys]), sizes)


def _stack(entries: Sequence[tables.Entry]) -> np.ndarray:
    size = len(tables.load(entries[0], ndim=1))
    if not 0 < size <= LARGEST:
        raise InputError(f"{entries[0].where} has {size} dimensions; the limits are 1 and {LARGEST}. Check the table.")
    rows = np.empty((len(entries), size), np.float32)
    for row, vector in enumerate(tables.load_all(entries, ndim=1)):
        if len(vector) != size:
            raise InputError(
                f"{entries[row].where} has {len(vector)} dimensions, but '{entries[0].key}' has {size}. "
                "Make all the vectors with one model."
            )
        rows[row] = vector
    return rows
