"""Discriminant projections. LDA and SVDA each give a pair of scatters; one solver serves both."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from svda.errors import InputError
from svda.maths.labelled import Labelled, WeightOptions
from svda.options import option

NULL = 1e-10  # eigenvalues under this share of the largest are rounding
TWO_THIRDS = 0.66667  # the paper keeps 400 of 600; rounded up, as the dimension is rounded down
RATIO_FLOOR = 0.3  # of the mean ratio: new speakers also differ in directions where the training speakers do not


@dataclass(frozen=True)
class ProjectionOptions(WeightOptions):
    dim: int | None = option(None, "Directions kept; auto goes by --dim-share", at_least=1)
    dim_share: float | None = option(
        TWO_THIRDS, "With --dim=auto, the share to keep, if the speakers allow; auto is usually 1", above=0, at_most=1
    )
    match_lda: bool = option(False, "With --dim-share under 1, keep no more directions than LDA could")
    shrinkage: float | None = option(
        0.0, "Pull the within-class scatter this far towards a multiple of I; or auto", at_least=0, at_most=1
    )
    ratio_power: float | None = option(
        0.0, "Weight each direction by this power of its ratio in Eq. (4); auto is 0 with --dim", at_least=0, at_most=2
    )
    blend: float | None = option(
        None, "Mix this share of LDA's S_b into the between-class scatter; auto is usually 0", at_least=0, at_most=1
    )

    @property
    def sets_dim(self) -> bool:
        return self.dim is not None or self.dim_share not in (None, 1)


@dataclass(frozen=True)
class SampleOptions(ProjectionOptions):
    sample_above: int = option(
        0, "With more vectors than this, learn the between-class scatter from a sample; 0 for never", at_least=0
    )


def has_speech(vectors: np.ndarray) -> np.ndarray:
    """A row of zeros stands for an utterance without speech."""
    return np.asarray(vectors.any(axis=1))


class Scatters(NamedTuple):
    between: np.ndarray  # (R, R)
    within: np.ndarray  # (R, R), divided by the number of vectors in it
    most: int | None = None  # the rank that `between` can have
    reason: str = ""  # why, for a message
    notes: Mapping[str, float] = MappingProxyType({})  # for the report
    auto_share: float = 1.0  # what --dim-share=auto means for this method
    auto_blend: float = 0.0  # and --blend=auto


def lda_scatters(data: Labelled) -> Scatters:
    offsets = (data.speaker_means - data.mean) * np.sqrt(data.weights * data.sizes)[:, None]
    speakers = len(data.sizes)
    between, within = offsets.T @ offsets, data.within_scatter()  # Eq. (5) and (6)
    return Scatters(between, within / data.count, speakers - 1, f"{speakers} speakers give LDA")


def shrink(covariance: np.ndarray, share: float) -> np.ndarray:
    """Pull a matrix towards the multiple of the identity that has its trace."""
    return (1 - share) * covariance + share * np.trace(covariance) / len(covariance) * np.eye(len(covariance))


def whitening(within: np.ndarray) -> np.ndarray:
    """Return rows of unit within-class variance. Directions without any are left out: their ratio is undefined."""
    values, vectors = np.linalg.eigh(within)
    varying = values > NULL * values[-1]
    if not varying.any():
        raise InputError("no speaker has two different vectors to learn from. Check the vectors and utt2spk.")
    return (vectors[:, varying] / np.sqrt(values[varying])).T


def blended(scatters: Scatters, other: np.ndarray, share: float, shrinkage: float) -> Scatters:
    """Mix in another between-class scatter. Each is first given trace 1, where the within-class scatter is I."""
    whitener = whitening(shrink(scatters.within, shrinkage))
    own, other = (part / (np.vdot(whitener @ part, whitener) or 1) for part in (scatters.between, other))
    return scatters._replace(between=(1 - share) * own + share * other)


def discriminant_directions(scatters: Scatters, shrinkage: float) -> np.ndarray:
    """Return the directions as rows of unit within-class variance, best first by Eq. (4)."""
    whitener = whitening(shrink(scatters.within, shrinkage))
    _, rotation = np.linalg.eigh(whitener @ scatters.between @ whitener.T)
    directions = (rotation.T @ whitener)[::-1]
    # An eigenvector's sign is arbitrary; fixing it makes runs comparable.
    return directions * np.sign(np.take_along_axis(directions, np.abs(directions).argmax(axis=1)[:, None], axis=1))


def weighted(directions: np.ndarray, between: np.ndarray, power: float) -> np.ndarray:
    """Stretch the better directions. Without this, and with all of them kept, `between` would only turn the space."""
    ratios = np.einsum("kr,kr->k", directions @ between, directions).clip(min=0)
    return directions * (ratios / (ratios.mean() or 1) + RATIO_FLOOR)[:, None] ** power


def dim_to_keep(data: Labelled, scatters: Scatters, available: int, options: ProjectionOptions) -> int:
    """Beyond the rank of the between-class scatter the directions have no order, so all or none of those are kept."""
    most = min(available, scatters.most or available)
    if options.dim is None:
        if (share := options.dim_share or scatters.auto_share) == 1:
            return available
        return min(max(1, int(share * data.dim)), most, len(data.sizes) - 1 if options.match_lda else most)
    if options.dim <= most or options.dim == available:
        return options.dim
    if options.dim > data.dim:
        most, cause, remedy = data.dim, f"vectors of {data.dim} dimensions give", "Lower --dim."
    elif most == scatters.most:
        cause, remedy = scatters.reason, "Lower --dim or add speakers."
    else:
        cause, remedy = "the rank of the within-class scatter gives", "Lower --dim, or set --shrinkage above 0."
    raise InputError(f"--dim={options.dim} is too large: {cause} at most {most} directions. {remedy}")


def train_projection(data: Labelled, scatters: Scatters, options: ProjectionOptions) -> np.ndarray:
    """Return the affine (dim, R + 1) transform. A shrinkage or a power that has not been chosen is none."""
    directions = discriminant_directions(scatters, options.shrinkage or 0)
    directions = weighted(directions, scatters.between, options.ratio_power or 0)
    return affine(directions[: dim_to_keep(data, scatters, len(directions), options)], data.mean)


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
