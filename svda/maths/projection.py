"""Discriminant projections. LDA and SVDA each give a pair of scatters; one solver serves both."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.kernels import cores
from svda.options import Options, option

NULL = 1e-10  # eigenvalues under this share of the largest are rounding


@dataclass(frozen=True)
class ProjectionOptions(Options):
    dim: int | None = option(None, "Directions kept; auto is two thirds, or as many as the data allow", at_least=1)
    shrinkage: float = option(
        0.0, "Pull the within-class scatter this far towards a multiple of the identity", at_least=0, at_most=1
    )
    match_lda: bool = option(False, "With --dim=auto, keep no more directions than LDA could, for a fair comparison")


@dataclass(frozen=True, eq=False)
class Labelled:
    """Training vectors with each speaker's rows together."""

    vectors: np.ndarray  # (N, R)
    sizes: np.ndarray  # (S,) rows per speaker
    sessions: np.ndarray | None = None  # (N,) a number for each row's recording, where that is known

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    @cached_property
    def speakers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate(([0], np.cumsum(self.sizes)))

    @cached_property
    def mean(self) -> np.ndarray:
        return self.vectors.mean(axis=0, dtype=np.float64)

    @cached_property
    def speaker_means(self) -> np.ndarray:
        return np.array([rows.mean(axis=0, dtype=np.float64) for rows in np.split(self.vectors, self.bounds[1:-1])])

    def within_scatter(self) -> np.ndarray:
        """S_w of Eq. (6)."""
        speakers, means, size = self.speakers, self.speaker_means, self.vectors.shape[1]

        def scatter(block: slice) -> tuple[np.ndarray]:
            offsets = self.vectors[block] - means[speakers[block]]
            return (offsets.T @ offsets,)

        return cores.total(cores.imap(scatter, cores.slices(len(speakers), max(2048, size))))[0]

    def subset(self, keep: np.ndarray) -> "Labelled":
        sizes = np.add.reduceat(keep.astype(int), self.bounds[:-1])
        return Labelled(self.vectors[keep], sizes[sizes > 0], None if self.sessions is None else self.sessions[keep])


def has_speech(vectors: np.ndarray) -> np.ndarray:
    """A row of zeros stands for an utterance without speech."""
    return np.asarray(vectors.any(axis=1))


class Scatters(NamedTuple):
    between: np.ndarray  # (R, R)
    within: np.ndarray  # (R, R), divided by the number of vectors in it
    most: int | None = None  # the rank that `between` can have
    reason: str = ""  # why, for a message
    notes: Mapping[str, float] = MappingProxyType({})  # for the report


def lda_scatters(data: Labelled) -> Scatters:
    offsets = (data.speaker_means - data.mean) * np.sqrt(data.sizes)[:, None]
    speakers = len(data.sizes)
    between, within = offsets.T @ offsets, data.within_scatter()  # Eq. (5) and (6)
    return Scatters(between, within / len(data.vectors), speakers - 1, f"{speakers} speakers give LDA")


def shrink(covariance: np.ndarray, share: float) -> np.ndarray:
    """Pull a matrix towards the multiple of the identity that has its trace."""
    return (1 - share) * covariance + share * np.trace(covariance) / len(covariance) * np.eye(len(covariance))


def discriminant_directions(scatters: Scatters, shrinkage: float) -> np.ndarray:
    """Return, as rows, every direction that the data determine, best first by Eq. (4).

    Each has unit within-class variance. Directions without any are left out: their ratio is undefined.
    """
    values, vectors = np.linalg.eigh(shrink(scatters.within, shrinkage))
    varying = values > NULL * values[-1]
    if not varying.any():
        raise InputError("no speaker has two different vectors to learn from. Check the vectors and utt2spk.")
    whitener = vectors[:, varying] / np.sqrt(values[varying])
    _, rotation = np.linalg.eigh(whitener.T @ scatters.between @ whitener)
    directions = (whitener @ rotation).T[::-1][: scatters.most]
    # An eigenvector's sign is arbitrary; fixing it makes runs comparable.
    return directions * np.sign(np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1))


def train_projection(data: Labelled, scatters: Scatters, options: ProjectionOptions) -> np.ndarray:
    """Return the affine (dim, R + 1) transform."""
    directions, size = discriminant_directions(scatters, options.shrinkage), data.dim
    most = len(directions)
    dim = options.dim or min(max(1, 2 * size // 3), most, len(data.sizes) - 1 if options.match_lda else most)
    if dim > most:
        if most == size:
            cause, remedy = f"vectors of {size} dimensions give", "Lower --dim."
        elif most == scatters.most:
            cause, remedy = scatters.reason, "Lower --dim or add speakers."
        else:
            cause, remedy = "the rank of the within-class scatter gives", "Lower --dim, or set --shrinkage above 0."
        raise InputError(f"--dim={dim} is too large: {cause} at most {most} directions. {remedy}")
    return affine(directions[:dim], data.mean)


def centring(data: Labelled) -> np.ndarray:
    return affine(np.eye(data.dim), data.mean)


def identity(data: Labelled) -> np.ndarray:
    return affine(np.eye(data.dim), np.zeros(data.dim))


def affine(directions: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Return the transform that centres, then projects."""
    return np.column_stack((directions, -directions @ mean)).astype(np.float32)


def project(transform: np.ndarray | None, vectors: np.ndarray) -> np.ndarray:
    """Apply a (k, R) or affine (k, R + 1) transform, in float64."""
    if transform is None:
        return vectors.astype(np.float64)
    size = vectors.shape[1]
    return vectors @ transform[:, :size].T.astype(np.float64) + transform[:, size:].sum(axis=1)
