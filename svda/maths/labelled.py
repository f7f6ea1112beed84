"""Vectors with their speakers."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svda.kernels import cores
from svda.options import Options, option


@dataclass(frozen=True)
class WeightOptions(Options):
    one_recording_weight: float | None = option(
        1.0, "The say of a speaker who has only one recording in --utt2session; or auto", above=0, at_most=1
    )


@dataclass(frozen=True, eq=False)
class Labelled:
    """Vectors with each speaker's rows together."""

    vectors: np.ndarray  # (N, R)
    sizes: np.ndarray  # (S,) rows per speaker
    sessions: np.ndarray | None = None  # (N,) a number for each row's recording, where that is known
    given_weights: np.ndarray | None = None

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    @cached_property
    def speakers(self) -> np.ndarray:
        """(N,) each row's speaker, from 0."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate(([0], np.cumsum(self.sizes)))

    @cached_property
    def weights(self) -> np.ndarray:
        """(S,) how much each speaker counts in training, from 0 to 1."""
        return np.ones(len(self.sizes)) if self.given_weights is None else self.given_weights

    @property
    def count(self) -> float:
        """The number of vectors, weighted."""
        return float(self.weights @ self.sizes)

    @property
    def session_numbers(self) -> np.ndarray:
        return np.arange(len(self.vectors)) if self.sessions is None else self.sessions

    @cached_property
    def recordings(self) -> np.ndarray:
        """(S,) each speaker's number of recordings. Without sessions, each vector is one."""
        if self.sessions is None:
            return self.sizes
        return np.bincount(np.unique(np.column_stack((self.speakers, self.sessions)), axis=0)[:, 0])

    @cached_property
    def mean(self) -> np.ndarray:
        return (self.weights * self.sizes) @ self.speaker_means / self.count

    @cached_property
    def speaker_means(self) -> np.ndarray:
        sums = [rows.sum(axis=0, dtype=np.float64) for rows in np.split(self.vectors, self.bounds[1:-1])]
        return np.array(sums) / self.sizes[:, None]

    def within_scatter(self) -> np.ndarray:
        """S_w of Eq. (6)."""
        speakers, means, scales = self.speakers, self.speaker_means, np.sqrt(self.weights)[:, None]

        def scatter(block: slice) -> tuple[np.ndarray]:
            offsets = self.vectors[block] - means[speakers[block]]
            offsets *= scales[speakers[block]]
            return (offsets.T @ offsets,)

        return cores.total(cores.imap(scatter, cores.slices(len(speakers), max(2048, self.dim))))[0]

    def with_vectors(self, vectors: np.ndarray) -> "Labelled":
        return replace(self, vectors=vectors)

    def subset(self, keep: np.ndarray) -> "Labelled":
        sizes = np.add.reduceat(keep.astype(int), self.bounds[:-1])
        sessions = None if self.sessions is None else self.sessions[keep]
        return Labelled(self.vectors[keep], sizes[sizes > 0], sessions, self.weights[sizes > 0])

    def thinned(self, most: int) -> "Labelled":
        return self if self.sizes.max() <= most else self.subset(self.drawn(most))

    def drawn(self, most: int) -> np.ndarray:
        """Mark at most so many vectors of each speaker, drawn from its recordings in turn.

        The draw follows from the vectors' distances from their mean, and so not from their order or names.
        """
        mean, lots = self.mean.astype(self.vectors.dtype), np.empty(len(self.vectors))
        distances = [np.linalg.norm(self.vectors[block] - mean, axis=1) for block in cores.slices(len(lots), 4096)]
        lots[np.argsort(np.concatenate(distances))] = np.random.default_rng(0).random(len(lots))
        turns = _places_within(self.speakers * (self.session_numbers.max() + 1) + self.session_numbers, lots)
        return _places_within(self.speakers, turns + lots) < most


def _places_within(groups: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return each item's place in its group, when that is sorted by key."""
    order, places = np.lexsort((keys, groups)), np.empty(len(groups), int)
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
