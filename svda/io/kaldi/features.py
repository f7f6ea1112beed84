"""Stored features with their VAD, read as the frames that the models see."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svda.errors import InputError, examples
from svda.io.kaldi import tables
from svda.io.lineage import Lineage
from svda.maths.frames import FrameOptions, speech_frames
from svda.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignmentOptions(Options):
    alignments: str = option("", "A table from align-frames, to use instead of aligning the frames again")


class Utterance(NamedTuple):
    """Features and their VAD: entries of tables, or arrays that are already in memory."""

    key: str
    feats: tables.Entry | np.ndarray
    vad: tables.Entry | np.ndarray
    speech: int  # frames
    alignment: tables.Entry | None = None

    @property
    def where(self) -> str:
        return self.feats.where if isinstance(self.feats, tables.Entry) else "the audio"

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        mfcc = tables.load(self.feats, ndim=2) if isinstance(self.feats, tables.Entry) else self.feats
        if not isinstance(self.vad, tables.Entry):
            return mfcc, self.vad
        if len(vad := tables.load(self.vad, ndim=1)) != len(mfcc):
            raise InputError(
                f"{self.where} has {len(mfcc)} frames, but its VAD has {len(vad)} ({self.vad.where}). "
                "Compute the VAD from these features."
            )
        return mfcc, vad


@dataclass(frozen=True)
class Speech:
    """How to turn an utterance into frames of the size that a model needs."""

    options: FrameOptions
    size: int
    model: str  # what sets that size, for a message

    def frames(self, utterance: Utterance, keep: slice = slice(None)) -> np.ndarray:
        """Return the frames of speech that `keep` picks."""
        if not utterance.speech:
            return np.empty((0, self.size), np.float32)
        mfcc, vad = utterance.load()
        if (size := mfcc.shape[1] * (self.options.delta_order + 1)) != self.size:
            raise InputError(
                f"{utterance.where} and {self.model} do not belong together: {mfcc.shape[1]} columns make "
                f"{size} with their deltas, not {self.size}. Use the same --num-ceps and --delta-order throughout."
            )
        return speech_frames(mfcc, np.flatnonzero(vad), self.options, keep)


def read_utterances(feats: str, vad: str, lineage: Lineage, alignments: str = "") -> list[Utterance]:
    features = tables.index(feats, lineage)

    def matching(spec: str) -> list[tables.Entry]:
        entries = tables.index(spec, lineage)
        if absent := [key for key in features if key not in entries]:
            raise InputError(
                f"{spec} lacks {len(absent)} utterances of {feats}: {examples(absent)}. Make it from these features."
            )
        return [entries[key] for key in features]

    decisions = matching(vad)
    aligned = matching(alignments) if alignments else [None] * len(features)
    return list(map(Utterance, features, features.values(), decisions, count_speech(decisions), aligned))


def count_speech(decisions: Sequence[tables.Entry]) -> Iterator[int]:
    for entry, vad in zip(decisions, tables.load_all(decisions, ndim=1)):
        if (count := int(np.count_nonzero(vad))) != np.count_nonzero(vad == 1):
            raise InputError(f"{entry.where} holds values other than 0 and 1, so it is not a VAD. Check the arguments.")
        yield count


def frames_for_training(frames: FrameOptions, lineage: Lineage, given: Collection[str]) -> FrameOptions:
    """After the speech detector, the mean is over speech alone. The UBM's record passes this on to later tools."""
    if lineage.facts.get("detector") == "speech" and "cmn_frames" not in given:
        frames = replace(frames, cmn_frames="speech")
    return lineage.settle(frames, given)


def for_training(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Leave out utterances without speech, and sort the rest so that the order of a list cannot matter."""
    if silent := [utterance.key for utterance in utterances if not utterance.speech]:
        log.warning("warning: left out %d utterances without speech: %s", len(silent), examples(silent, 10))
    if len(silent) == len(utterances):
        raise InputError("no utterance has any speech. Check the audio, or the options in vad.conf.")
    return sorted((utterance for utterance in utterances if utterance.speech), key=lambda utterance: utterance.key)
