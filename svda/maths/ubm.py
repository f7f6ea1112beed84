"""EM for the universal background model."""

from dataclasses import dataclass

import numpy as np

from svda.maths.gmm import AlignOptions, Gmm, align
from svda.maths.moments import Moments, moments
from svda.maths.schedule import schedule_option, strides
from svda.options import Options, option

NEGLIGIBLE = 1e-4  # posteriors that training leaves out of its sums


@dataclass(frozen=True)
class UbmOptions(Options):
    num_gauss: int | None = option(None, "Gaussians; auto suits the amount of speech", at_least=1, at_most=65536)
    covariance: str = option("auto", "Covariance type", ("auto", "full", "diag"))
    align_ceps: int | None = option(
        0, "Only this many cepstra, with their deltas, decide a frame's Gaussians; 0 for all, or auto", at_least=0
    )
    num_frames: int = option(500_000, "Most frames held in memory for the first model", at_least=100)
    num_iters_init: int = option(10, "EM iterations on those frames, once the model has its full size", at_least=0)
    num_iters_diag: int = option(4, "Diagonal EM iterations on the subsampled corpus", at_least=0)
    num_iters: int = option(4, "Further iterations with the chosen covariance type", at_least=1)
    schedule: str = schedule_option()
    subsample: int = option(5, "Train on every Nth speech frame; on more if a Gaussian would get under 500", at_least=1)
    max_frames_per_gauss: int = option(1500, "Subsample further to stay under this", at_least=100)
    num_gselect: int = option(10, "Gaussians scored per frame", at_least=1)
    variance_floor: float = option(0.001, "Least variance in any direction, as a share of the data's", above=0, below=1)
    min_gaussian_occupancy: float = option(10.0, "A Gaussian with fewer frames is moved to a busy place", above=0)


def aligning_columns(ceps: int, width: int, size: int) -> np.ndarray:
    """Return where the first cepstra and their deltas lie, in a frame of `size` values made from `width` cepstra."""
    return np.flatnonzero(np.arange(size) % width < (ceps or width))


def sampling_step(speech_frames: int, gaussians: int, options: UbmOptions) -> int:
    plentiful = min(options.subsample, speech_frames // (500 * gaussians))
    return max(1, plentiful, -(-speech_frames // (options.max_frames_per_gauss * gaussians)))


def e_step(gmm: Gmm, frames: np.ndarray, options: UbmOptions, full: bool = False) -> Moments:
    posteriors, log_likelihood = align(gmm, frames, AlignOptions(options.num_gselect, NEGLIGIBLE))
    return moments(frames, posteriors, gmm.means, full, log_likelihood)


def m_step(gmm: Gmm, stats: Moments, options: UbmOptions) -> tuple[Gmm, int]:
    """Return the updated model, with the covariance type of `stats`, and how many empty Gaussians it replaced."""
    size, full = gmm.means.shape[1], stats.second.ndim == 3
    counts = np.maximum(stats.counts, 1e-10)
    weights, shift = counts / counts.sum(), stats.first / counts[:, None]
    means = gmm.means + shift
    variances = (np.diagonal(stats.second, axis1=1, axis2=2) if full else stats.second) / counts[:, None] - shift**2
    floor = _variance_floor(weights @ (variances + (means - weights @ means) ** 2), options)
    if full:
        covariances = stats.second / counts[:, None, None] - shift[:, :, None] * shift[:, None]
        # Too few frames give a nearly singular matrix, so such a Gaussian keeps the covariance it had.
        scarce = counts < 2 * size
        covariances[scarce] = gmm.as_full().covariances[scarce]
        covariances = floor_covariances(covariances, np.diag(floor))
    else:
        covariances = np.maximum(variances, floor)
    alive = counts >= min(options.min_gaussian_occupancy, counts.max())
    survivors = Gmm(weights[alive] / weights[alive].sum(), means[alive], covariances[alive])
    return split(survivors, len(counts)), int(np.count_nonzero(~alive))


def floor_covariances(covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Raise each (F, F) matrix, in place, just enough that it exceeds `floor` in every direction."""
    root = np.linalg.cholesky(floor)
    whitener = np.linalg.inv(root)
    for c in range(len(covariances)):
        try:
            np.linalg.cholesky(covariances[c] - floor)
        except np.linalg.LinAlgError:
            values, vectors = np.linalg.eigh(whitener @ covariances[c] @ whitener.T)
            factor = root @ vectors * np.sqrt(np.maximum(values, 1))
            covariances[c] = factor @ factor.T
    return covariances


def split(gmm: Gmm, count: int) -> Gmm:
    """Grow to `count` Gaussians by halving the heaviest, each across a seeded random direction."""
    random = np.random.default_rng(len(gmm.weights))
    while (extra := min(count - len(gmm.weights), len(gmm.weights))) > 0:
        heavy = np.argsort(-gmm.weights, kind="stable")[:extra]
        directions = random.standard_normal(gmm.means[heavy].shape)
        step = 0.8 * np.sqrt(gmm.variances[heavy]) * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        weights, means = gmm.weights.copy(), gmm.means.copy()
        weights[heavy] /= 2
        means[heavy] -= step
        gmm = Gmm(
            np.concatenate((weights, weights[heavy])),
            np.concatenate((means, means[heavy] + 2 * step)),
            np.concatenate((gmm.covariances, gmm.covariances[heavy])),
        )
    return gmm


def one_gaussian(frames: np.ndarray, options: UbmOptions) -> Gmm:
    variances = frames[:: len(frames) // 65536 + 1].var(axis=0, dtype=np.float64)
    variances = np.maximum(variances, _variance_floor(variances, options))
    return Gmm(np.ones(1), frames.mean(axis=0, dtype=np.float64)[None], variances[None])


def growth_plan(frames: int, gaussians: int, options: UbmOptions) -> list[tuple[int, int]]:
    """Return the model's size at each iteration in memory, and the stride through the frames.

    It grows from one Gaussian, by half at a time.
    """
    sizes = [1]
    while (count := sizes[-1]) < gaussians:
        count = min(gaussians, count + (count + 1) // 2)
        sizes += [count] * (12 if count <= 32 else 5 if options.schedule == "plain" else 3)
    plan = [(count, max(1, frames // max(100 * count, 8192))) for count in sizes]
    return plan + [(gaussians, 1) if options.schedule == "plain" else plan[-1]] * options.num_iters_init


def sample_strides(frames: int, gaussians: int, options: UbmOptions) -> list[int]:
    """Return the stride through the sample at each iteration that follows. A share has 250 frames a Gaussian."""
    iterations = options.num_iters_diag + options.num_iters
    return strides(options.schedule, iterations, frames // max(250 * gaussians, 20_000))


def _variance_floor(variances: np.ndarray, options: UbmOptions) -> np.ndarray:
    # A constant column has no variance to take a share of.
    return options.variance_floor * np.maximum(variances, 1e-4 * variances.mean() or 1.0)
