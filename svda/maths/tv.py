"""EM for the total-variability model, with the frames' alignment held fixed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.kernels import blas, cores
from svda.maths.gmm import Gmm
from svda.maths.ivector import Batch, Extractor, Loader, extraction_bytes
from svda.maths.moments import Moments
from svda.maths.ubm import floor_covariances
from svda.options import Options, option


@dataclass(frozen=True)
class TvOptions(Options):
    ivector_dim: int = option(200, "Size of an i-vector", at_least=1, at_most=4096)
    num_iters: int = option(5, "EM iterations", at_least=1)
    update_variances: bool = option(True, "Re-estimate Sigma, which starts as the UBM's")
    variance_floor_factor: float = option(0.1, "Least Sigma, as a share of the average", above=0, at_most=1)
    gaussian_min_count: float = option(10.0, "A Gaussian with fewer frames gets no loadings", above=0)
    srand: int = option(0, "Seed of the first loadings", at_least=0)


class TvStats(NamedTuple):
    """Sums over utterances, where w includes the prior mean, N is the counts and S the centred sums."""

    quadratic: np.ndarray  # (C, packed) of N E[w w']
    linear: np.ndarray  # (C F, R) of S E[w]'
    weighted: np.ndarray  # (C, R) of N E[w]
    first: np.ndarray  # (R,) of E[w]
    second: np.ndarray  # (packed,) of E[w w']
    utterances: np.ndarray  # ()
    gain: np.ndarray  # (): the log-likelihood that the loadings add


def training_bytes(count: int, size: int, dim: int) -> int:
    return extraction_bytes(count, size, dim) + 4 * count * (dim * (dim + 1) // 2 + 2 * size * dim)


def initial_extractor(ubm: Gmm, counts: np.ndarray, options: TvOptions) -> Extractor:
    offset, covariances = 100.0, ubm.as_full().covariances
    noise = np.random.default_rng(options.srand).standard_normal((*ubm.means.shape, options.ivector_dim), np.float32)
    loadings = (0.1 * np.linalg.cholesky(covariances)).astype(np.float32) @ noise
    loadings[counts < options.gaussian_min_count] = 0
    loadings[:, :, 0] = ubm.means / offset
    return Extractor(ubm.weights, loadings, np.linalg.inv(covariances), offset)


def empty_stats(extractor: Extractor) -> TvStats:
    count, size, dim = extractor.loadings.shape
    packed = dim * (dim + 1) // 2
    large = [np.zeros(shape, np.float32) for shape in ((count, packed), (count * size, dim))]
    return TvStats(*large, *(np.zeros(shape) for shape in ((count, dim), dim, packed, (), ())))


def e_step(batch: Batch, load: Loader, length: int, stats: TvStats) -> None:
    """Add a batch of utterances to `stats`."""
    stats.gain[...] += batch.infer(load, length, with_moments=True)
    vectors = batch.ivectors.copy()
    vectors[:, 0] += batch.extractor.offset
    blas.add_product(stats.quadratic, batch.counts.T, batch.packed)
    blas.add_product(stats.linear, batch.sums.T, vectors)
    stats.weighted[...] += batch.counts.T @ vectors
    stats.first[...] += batch.ivectors.sum(axis=0, dtype=np.float64)
    stats.first[0] += length * batch.extractor.offset
    stats.second[...] += np.ones(length, np.float32) @ batch.packed
    stats.utterances[...] += length


def log_likelihood(extractor: Extractor, stats: TvStats, frames: Moments, centres: np.ndarray) -> float:
    """Return the log-likelihood per frame, with w integrated out. `frames` was taken about `centres`."""
    scatter = _about(frames, extractor.means - centres)
    constants = np.linalg.slogdet(extractor.precisions)[1] - centres.shape[1] * np.log(2 * np.pi)
    fixed = (frames.counts @ constants - np.vdot(extractor.precisions, scatter)) / 2
    return float((fixed + stats.gain) / frames.counts.sum())


def m_step(extractor: Extractor, stats: TvStats, frames: Moments, centres: np.ndarray, options: TvOptions) -> Extractor:
    count, size, dim = extractor.loadings.shape
    offset, basis = _minimum_divergence(stats, extractor.offset)
    loadings, linear = np.empty_like(extractor.loadings), stats.linear.reshape(count, size, dim)
    residuals = _about(frames, -centres)
    trained = frames.counts >= options.gaussian_min_count

    def update(c: int) -> None:
        if not trained[c]:
            loadings[c] = np.outer(extractor.means[c] / offset, np.eye(1, dim))
            return
        moment = blas.unpack(stats.quadratic[c], dim, 0.0)
        target = linear[c] + np.outer(extractor.means[c], stats.weighted[c])
        solution = target.astype(np.float32)
        blas.factor(moment)
        blas.solve(moment, solution)
        residuals[c] -= solution @ target.T
        np.matmul(solution, basis, out=loadings[c])

    cores.each(update, count)
    precisions = extractor.precisions
    if options.update_variances and trained.any():
        residuals = (residuals[trained] + residuals[trained].mT) / 2
        average = residuals.sum(axis=0) / frames.counts[trained].sum()
        # The ridge keeps the floor definite when a feature is constant or repeats another.
        floor = options.variance_floor_factor * average + 1e-6 * np.trace(average) / size * np.eye(size)
        precisions = precisions.copy()
        precisions[trained] = np.linalg.inv(floor_covariances(residuals / frames.counts[trained, None, None], floor))
    return Extractor(frames.counts / frames.counts.sum(), loadings, precisions, offset)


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
