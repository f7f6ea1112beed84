"""Scoring a trial list a block at a time, so that memory does not grow with it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from svda import progress
from svda.errors import InputError, examples
from svda.io.trials import lists
from svda.io.trials.columns import Extent
from svda.jobs import Jobs
from svda.kernels import cores
from svda.maths.scoring import NO_SPEECH, Scorer

log = logging.getLogger(__name__)


class _Scored(NamedTuple):
    lines: bytes
    trials: int
    silent: int
    unknown: int = 0  # trials
    keys: tuple[str, ...] = ()  # some of the unknown keys
    first: tuple[Extent, int, str] | None = None  # the place and side of the first


def score_trials(
    scorer: Scorer, models: Sequence[str], tests: Sequence[str], listing: lists.Listing, output: IO[bytes], jobs: Jobs
) -> None:
    places = [{key.encode(): place for place, key in enumerate(keys)} for keys in (models, tests)]
    done = silent = 0
    faults = []
    parts = jobs.map("score", _Scoring(scorer, places, listing), listing.extents)
    for part in progress.bar(parts, "scoring", len(listing.extents)):
        done, silent = done + part.trials, silent + part.silent
        if part.unknown:
            faults.append(part)
        elif not faults:
            output.write(part.lines)
    if faults and faults[0].first:
        extent, place, side = faults[0].first
        keys = list(dict.fromkeys(key for part in faults for key in part.keys))
        raise InputError(
            f"{extent.where(place)}: {side} '{keys[0]}' has no vector. {sum(part.unknown for part in faults)} trials "
            f"have an unknown key: {examples(keys)}. Add the vectors, check --utt2spk, or remove the trials."
        )
    remark = f"; {silent} have a side without speech, and score {NO_SPEECH:.0f}" if silent else ""
    log.info("scored %d trials%s", done, remark)


@dataclass(frozen=True)
class _Scoring:
    scorer: Scorer
    places: list[dict[bytes, int]]
    listing: lists.Listing

    def __call__(self, extents: Sequence[Extent]) -> Iterator[_Scored]:
        return cores.imap(self._score, extents)

    def _score(self, extent: Extent) -> _Scored:
        block, sides = self.listing.block(extent), self.listing.sides
        models, tests = (lists.look_up(block, column, places) for column, places in zip(sides, self.places))
        if len(rows := np.flatnonzero((models < 0) | (tests < 0))):
            keys = list(dict.fromkeys(block.word(row, sides[0 if models[row] < 0 else 1]) for row in rows[:1000]))
            first = (extent, int(rows[0]), "model" if models[rows[0]] < 0 else "test")
            return _Scored(b"", len(block), 0, len(rows), tuple(keys[:4]), first)
        silent = int(np.count_nonzero(self.scorer.without_speech(models, tests)))
        return _Scored(block.with_scores(sides, self.scorer.score(models, tests)), len(block), silent)
