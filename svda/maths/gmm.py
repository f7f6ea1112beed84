"""A Gaussian mixture, and the alignment of frames to its components.

Posteriors are sparse: a (K, 3) float32 array whose rows are (frame, Gaussian, weight), in frame order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svda.kernels.posteriors import normalise, score_in_full
from svda.kernels.products import on_stack
from svda.kernels.selection import GROUP, LANES, NEVER, Groups, neighbours_together, select, select_in_groups
from svda.options import Options, option


@dataclass(frozen=True)
class AlignOptions(Options):
    num_gselect: int = option(20, "Gaussians scored in full per frame, chosen by their diagonals", at_least=1)
    min_post: float = option(0.025, "Posteriors under this are dropped and the rest rescaled", at_least=0, below=1)
    posterior_scale: float | None = option(
        None, "Each frame's weight; auto is the one in the models' records, or else 1", above=0
    )
    search_groups: int = option(
        0, "Search only each frame's best this many groups of 32 Gaussians; 0 for all", at_least=0
    )


@dataclass(frozen=True)
class Gmm:
    weights: np.ndarray  # (C,)
    means: np.ndarray  # (C, F)
    covariances: np.ndarray  # (C, F, F), or (C, F) when diagonal

    @property
    def is_full(self) -> bool:
        return self.covariances.ndim == 3

    @property
    def variances(self) -> np.ndarray:
        return np.diagonal(self.covariances, axis1=1, axis2=2) if self.is_full else self.covariances

    def as_full(self) -> "Gmm":
        if self.is_full:
            return self
        return Gmm(self.weights, self.means, self.covariances[:, None] * np.eye(self.means.shape[1]))

    def narrowed(self, columns: np.ndarray) -> "Gmm":
        """Return the mixture over some of its columns."""
        covariances = self.covariances[:, columns[:, None], columns] if self.is_full else self.covariances[:, columns]
        return Gmm(self.weights, self.means[:, columns], covariances)

    def widened(self, columns: np.ndarray, common: "Gmm") -> "Gmm":
        """Put this mixture in some columns of a wider one. In the rest, every component is the one in `common`."""
        alike = Gmm(
            self.weights, *(rows.repeat(len(self.weights), axis=0) for rows in (common.means, common.variances))
        )
        wide = alike.as_full() if self.is_full else alike
        wide.means[:, columns] = self.means
        if self.is_full:
            wide.covariances[:, columns[:, None], columns] = self.covariances
        else:
            wide.covariances[:, columns] = self.covariances
        return wide

    @cached_property
    def common_columns(self) -> np.ndarray:
        """Mark the columns that add the same to every component's likelihood, and so have no say in the posteriors."""
        common = (self.means == self.means[0]).all(axis=0) & (self.variances == self.variances[0]).all(axis=0)
        if self.is_full and common.any():
            common &= self.covariances.any(axis=0).sum(axis=0) == 1
        return common & ~common.all()

    def log_peaks(self, log_determinants: np.ndarray) -> np.ndarray:
        """Return each weighted component's log density at its own mean."""
        return np.log(self.weights) - (log_determinants + self.means.shape[1] * np.log(2 * np.pi)) / 2

    def prepare(self) -> None:
        """Build the scoring tables now, before the model is shared."""
        _ = self.diagonal_terms, self.is_full and self.full_terms

    @cached_property
    def diagonal_terms(self) -> np.ndarray:
        """The matrix that takes a row (x, x^2, 1) to the log-likelihoods of the diagonalised components."""
        count, size = self.means.shape
        terms = np.zeros((2 * size + 1, count + -count % LANES), np.float32)
        terms[-1] = NEVER
        scaled = self.means / self.variances
        constants = self.log_peaks(np.log(self.variances).sum(axis=1)) - (scaled * self.means).sum(axis=1) / 2
        terms[:, :count] = np.column_stack((scaled, -0.5 / self.variances, constants)).T
        return terms

    @cached_property
    def groups(self) -> Groups:
        count = len(self.weights)
        order = neighbours_together(self.means / np.sqrt(self.weights @ self.variances))
        members = np.append(order, np.full(-count % GROUP, count)).reshape(-1, GROUP).astype(np.int32)
        weights, first, second = (
            np.add.reduceat((self.weights[:, None] * moment)[order], range(0, count, GROUP))
            for moment in (1, self.means, self.variances + self.means**2)
        )
        merged = Gmm(weights[:, 0], first / weights, second / weights - (first / weights) ** 2)
        return Groups(members, merged.diagonal_terms, self.diagonal_terms[:, members].swapaxes(0, 1).copy())

    @cached_property
    def full_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The means, the matrices that whiten a centred row, and the log peaks."""
        lower = on_stack(np.linalg.cholesky, self.covariances)
        peaks = self.log_peaks(2 * np.log(np.diagonal(lower, axis1=1, axis2=2)).sum(axis=1))
        whiteners = on_stack(lambda part: np.ascontiguousarray(np.linalg.inv(part).mT, np.float32), lower)
        return self.means.astype(np.float32), whiteners, peaks.astype(np.float32)


def align(gmm: Gmm, frames: np.ndarray, options: AlignOptions) -> tuple[np.ndarray, float]:
    """Return the posteriors of (T, F) float32 frames, and their total log-likelihood."""
    parts, log_likelihood, first = [], 0.0, 0
    for block in np.array_split(frames, max(1, round(len(frames) / 8192))):
        chosen, scores = select_gaussians(gmm, block, options)
        if gmm.is_full:
            scores = score_in_full(block, chosen, *gmm.full_terms)
        posteriors, part = normalise(chosen, scores, options.min_post)
        posteriors[:, 0] += first
        posteriors[:, 2] *= options.posterior_scale or 1
        first += len(block)
        parts.append(posteriors)
        log_likelihood += part
    return np.concatenate(parts), log_likelihood


def select_gaussians(gmm: Gmm, frames: np.ndarray, options: AlignOptions) -> tuple[np.ndarray, np.ndarray]:
    """Return each frame's likeliest diagonalised components, and their log-likelihoods."""
    count, searched = min(options.num_gselect, len(gmm.weights)), options.search_groups + options.search_groups % 2
    if count + GROUP <= searched * GROUP < len(gmm.weights):
        return select_in_groups(gmm.groups, frames, count, searched)
    return select(gmm.diagonal_terms, frames, count)
