"""Aligning utterances to the UBM."""

import logging
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from svda.errors import InputError
from svda.io.kaldi import models, tables
from svda.io.kaldi.features import Speech, Utterance
from svda.io.lineage import Lineage, read_notes
from svda.kernels import cores
from svda.maths.frames import FrameOptions
from svda.maths.gmm import AlignOptions, Gmm, align
from svda.stages.batches import batches

log = logging.getLogger(__name__)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Aligner:
    ubm: Gmm
    speech: Speech
    options: AlignOptions

    def __call__(self, utterances: Sequence[Utterance]) -> Iterator[np.ndarray]:
        """Yield each utterance's posteriors."""
        return self.map(lambda _, posteriors: posteriors, utterances)

    def prepare(self) -> None:
        """Build the scoring tables now, before the threads share them."""
        self._deciding[0].prepare()

    @cached_property
    def _deciding(self) -> tuple[Gmm, np.ndarray | slice]:
        """The UBM without the columns that have no say in the posteriors, and the columns that are left."""
        columns = np.flatnonzero(~self.ubm.common_columns)
        return (self.ubm.narrowed(columns), columns) if self.ubm.common_columns.any() else (self.ubm, slice(None))

    def map(
        self,
        function: Callable[[np.ndarray, np.ndarray], Result],
        utterances: Sequence[Utterance],
        most_frames: int | None = None,
    ) -> Iterator[Result]:
        """Yield function(frames, posteriors) for each utterance, working on all threads."""

        def of_batch(batch: list[Utterance]) -> list[Result]:
            return [function(*pair) for pair in self.aligned(batch, most_frames)]

        self.prepare()
        for done in cores.imap(of_batch, batches(utterances, (u.speech + 1 for u in utterances), 8192)):
            yield from done

    def aligned(self, batch: list[Utterance], most_frames: int | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return each utterance's frames and posteriors. Unless those are stored, all are aligned as one block."""
        frames = [self.speech.frames(utterance, slice(most_frames)) for utterance in batch]
        if batch[0].alignment:
            stored = (load_alignment(utterance, len(self.ubm.weights)) for utterance in batch)
            return [(part, posteriors[posteriors[:, 0] < len(part)]) for part, posteriors in zip(frames, stored)]
        ubm, columns = self._deciding
        posteriors, _ = align(ubm, np.ascontiguousarray(np.concatenate(frames)[:, columns]), self.options)
        starts = np.cumsum([0] + [len(part) for part in frames[:-1]], dtype=np.float32)
        parts = np.split(posteriors, np.searchsorted(posteriors[:, 0], starts[1:]))
        for start, part in zip(starts, parts):
            part[:, 0] -= start
        return list(zip(frames, parts))


def load_alignment(utterance: Utterance, gaussians: int) -> np.ndarray:
    """Read stored posteriors, and check them: the compiled loops index by them unchecked."""
    assert utterance.alignment
    posteriors = np.ascontiguousarray(tables.load(utterance.alignment, ndim=2), np.float32)
    if not utterance.speech:
        return np.empty((0, 3), np.float32)
    if not (
        posteriors.shape[1] == 3
        and posteriors.min() >= 0
        and posteriors[:, 0].max() == utterance.speech - 1
        and posteriors[:, 1].max() < gaussians
    ):
        raise InputError(f"{utterance.alignment.where} does not fit the features, VAD and UBM. Run align-frames again.")
    return posteriors


def read_aligner(ubm: str, frames: FrameOptions, options: AlignOptions, lineage: Lineage, given: Set[str]) -> Aligner:
    """Read a UBM, with the settings that it and any stored alignments were made with."""
    gmm = models.read_ubm(ubm, lineage)
    if options.posterior_scale is None:
        suggested = read_notes(ubm).get("posterior_scale", 1.0)
        options, given = replace(options, posterior_scale=suggested), given - {"posterior_scale"}
        if suggested != 1 and "posterior_scale" not in lineage.facts:
            log.info("chose --posterior-scale=%g, for the amount of speech that the UBM saw", suggested)
    return Aligner(gmm, Speech(lineage.settle(frames, given), gmm.means.shape[1], ubm), lineage.settle(options, given))
