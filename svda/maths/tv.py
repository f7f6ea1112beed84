"""EM for the total-variability model, with the frames' alignment held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.kernels import packed, products
from svda.maths.gmm import Gmm
from svda.maths.ivector import Extractor, Statistics, extraction_bytes, stack
from svda.maths.moments import Moments
from svda.maths.schedule import schedule_option, strides
from svda.maths.ubm import floor_covariances
from svda.options import Options, option


@dataclass(frozen=True)
class TvOptions(Options):
    ivector_dim: int | None = option(
        None, "Size of an i-vector; auto suits the amount of speech", at_least=1, at_most=4096
    )
    num_iters: int = option(5, "EM iterations", at_least=1)
    schedule: str = schedule_option()
    update_variances: bool = option(True, "Re-estimate Sigma, which starts as the UBM's")
    variance_floor_factor: float = option(0.1, "Least Sigma, as a share of the average", above=0, at_most=1)
    gaussian_min_count: float = option(10.0, "A Gaussian with fewer frames gets no loadings", above=0)
    srand: int = option(0, "Seed of the first loadings", at_least=0)


class TvStats(NamedTuple):
    """Sums over utterances, where w includes the prior mean, N is the counts and S the centred sums."""

    quadratic: np.ndarray  # (C, packed) of N E[w w']
    linear: np.ndarray  # (C F, R) of S E[w]'
    weighted: np.ndarray  # (C, R) of N E[w]
    counts: np.ndarray  # (C,) of N
    first: np.ndarray  # (R,) of E[w]
    second: np.ndarray  # (packed,) of E[w w']
    utterances: np.ndarray  # ()
    gain: np.ndarray  # (): the log-likelihood that the loadings add


def training_bytes(count: int, size: int, dim: int) -> int:
    return extraction_bytes(count, size, dim) + 4 * count * (packed.length(dim) + 2 * size * dim)


def initial_extractor(ubm: Gmm, counts: np.ndarray, dim: int, options: TvOptions) -> Extractor:
    offset, covariances = 100.0, ubm.as_full().covariances
    noise = np.random.default_rng(options.srand).standard_normal((*ubm.means.shape, dim), np.float32)
    loadings = (0.1 * np.linalg.cholesky(covariances)).astype(np.float32) @ noise
    loadings[counts < options.gaussian_min_count] = 0
    loadings[:, :, 0] = ubm.means / offset
    return Extractor(ubm.weights, loadings, np.linalg.inv(covariances), offset)


def utterance_strides(utterances: int, dim: int, options: TvOptions) -> list[int]:
    """Return the stride through the utterances at each iteration. Too small a share would lose dimensions."""
    return strides(options.schedule, options.num_iters, utterances // max(3 * dim, 1000))


def fitted_to(ubm: Gmm, frames: Moments, options: TvOptions) -> Gmm:
    """Return the UBM with the full covariances of its aligned frames, since shares of them do not update Sigma.

    In columns that all its Gaussians have in common, the means come from those frames too.
    """
    trained, covariances = frames.counts >= options.gaussian_min_count, ubm.as_full().covariances.copy()
    shift = np.outer(trained / np.maximum(frames.counts, options.gaussian_min_count), ubm.common_columns) * frames.first
    if options.update_variances and trained.any():
        covariances[trained] = _covariances(_about(frames, shift)[trained], frames.counts[trained], options)
    return Gmm(ubm.weights, ubm.means + shift, covariances)


def empty_stats(extractor: Extractor) -> TvStats:
    count, size, dim = extractor.loadings.shape
    large = [np.zeros(shape, np.float32) for shape in ((count, packed.length(dim)), (count * size, dim))]
    return TvStats(*large, *(np.zeros(shape) for shape in ((count, dim), count, dim, packed.length(dim), (), ())))


def e_step(extractor: Extractor, utterances: Sequence[Statistics], stats: TvStats) -> None:
    """Add a batch of utterances to `stats`."""
    counts, sums = stack(utterances, extractor.means)
    evidence, second = extractor.evidence(sums), extractor.information(counts)
    # Eq. (2) again. `second` becomes the posterior covariance of w, and then E[w w'].
    vectors, log_determinants = packed.solve_and_invert(second, evidence, ridge=1.0)
    stats.gain[...] += (np.vdot(evidence.astype(np.float64), vectors) - log_determinants) / 2
    vectors[:, 0] += extractor.offset
    packed.add_outer_products(second, vectors)
    products.add_product(stats.quadratic, counts.T, second)
    products.add_product(stats.linear, sums.T, vectors)
    stats.weighted[...] += counts.T @ vectors
    stats.counts[...] += counts.sum(axis=0, dtype=np.float64)
    stats.first[...] += vectors.sum(axis=0, dtype=np.float64)
    stats.second[...] += np.ones(len(second), np.float32) @ second
    stats.utterances[...] += len(second)


def log_likelihood(extractor: Extractor, stats: TvStats, frames: Moments, centres: np.ndarray) -> float:
    """Return the log-likelihood per frame, with w integrated out. `frames` was taken about `centres`.

    It is an estimate if `stats` covers only a share of those frames.
    """
    scatter = _about(frames, extractor.means - centres)
    constants = np.linalg.slogdet(extractor.precisions)[1] - centres.shape[1] * np.log(2 * np.pi)
    fixed = (frames.counts @ constants - np.vdot(extractor.precisions, scatter)) / 2
    return float(fixed / frames.counts.sum() + stats.gain / stats.counts.sum())


def m_step(
    extractor: Extractor, stats: TvStats, frames: Moments | None, centres: np.ndarray, options: TvOptions
) -> Extractor:
    """Return the updated model. Sigma is updated only if `frames` is given: the moments of the same utterances."""
    trained = stats.counts >= options.gaussian_min_count
    targets = extractor.means[:, :, None] * stats.weighted[:, None].astype(np.float32)
    targets += stats.linear.reshape(targets.shape)
    # The ridge only keeps the unused solutions finite.
    solutions = packed.solve(stats.quadratic, targets, ridge=~trained)
    precisions = extractor.precisions
    if frames and options.update_variances and trained.any():
        residuals = _about(frames, -centres) - products.multiply_each(solutions, targets.mT)
        precisions = precisions.copy()
        precisions[trained] = np.linalg.inv(_covariances(residuals[trained], stats.counts[trained], options))
    offset, basis = _minimum_divergence(stats, extractor.offset)
    loadings = products.multiply_each(solutions, basis)
    loadings[~trained] = 0
    loadings[~trained, :, 0] = extractor.means[~trained] / offset
    return Extractor(stats.counts / stats.counts.sum(), loadings, precisions, offset)


def _covariances(scatters: np.ndarray, counts: np.ndarray, options: TvOptions) -> np.ndarray:
    scatters, size = (scatters + scatters.mT) / 2, scatters.shape[1]
    average = scatters.sum(axis=0) / counts.sum()
    # The ridge keeps the floor definite when a feature is constant or repeats another.
    floor = options.variance_floor_factor * average + 1e-6 * np.trace(average) / size * np.eye(size)
    return floor_covariances(scatters / counts[:, None, None], floor)


def _minimum_divergence(stats: TvStats, offset: float) -> tuple[float, np.ndarray]:
    """Return the offset and the change of basis under which the training i-vectors have the prior's moments."""
    dim = len(stats.first)
    mean, covariance = stats.first / stats.utterances, np.zeros((dim, dim))
    covariance[np.triu_indices(dim)] = stats.second / stats.utterances
    values, vectors = np.linalg.eigh(covariance - np.outer(mean, mean), UPLO="U")
    # E[w w'] was summed in float32, with offset^2 in its corner: smaller variances are rounding.
    root = vectors * np.sqrt(np.maximum(values, 1e-7 * offset**2))
    white_mean = np.linalg.solve(root, mean)
    rotation, length = np.linalg.qr(white_mean[:, None], mode="complete")
    return float(abs(length[0, 0])), (root @ rotation * np.sign(length[0, 0])).astype(np.float32)


def _about(frames: Moments, shift: np.ndarray) -> np.ndarray:
    """Move second moments to centres that lie `shift` further on."""
    cross = (frames.first - frames.counts[:, None] * shift / 2)[:, :, None] * shift[:, None]
    return frames.second - cross - cross.mT
