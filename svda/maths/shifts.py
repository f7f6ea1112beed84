"""Where channels move vectors. Two recordings that share a channel share its shift, and so look like one speaker."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

STRENGTH = 2  # how much more the shifts count than they measure, as real channels differ from made ones


@dataclass(frozen=True, eq=False)
class Shifts:
    """All is among vectors of length 1."""

    means: np.ndarray  # (channels, D) each channel's mean shift

    @staticmethod
    def of(clean: np.ndarray, changed: np.ndarray, channels: np.ndarray) -> "Shifts":
        """Take (N, D) vectors before and after their channel. What is only a loss of the speaker is no shift."""
        moves = changed - clean * np.sum(clean * changed, axis=1, keepdims=True)
        return Shifts(np.array([moves[channels == channel].mean(axis=0) for channel in np.unique(channels)]))

    @cached_property
    def shrinking(self) -> np.ndarray:
        """Even out the variance: speakers give each direction about 1 / D, and shifts add theirs."""
        variances, directions = np.linalg.eigh(self.means.T @ self.means / len(self.means))
        return directions / np.sqrt(1 + STRENGTH * len(variances) * variances) @ directions.T

    def shared(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Return the part of each pair's cosine that `shrinking` takes away."""
        return (first - first @ self.shrinking) @ second.T

    def held(self, units: np.ndarray) -> np.ndarray:
        """Return that part for each vector with itself."""
        return np.sum((units - units @ self.shrinking) * units, axis=1)

    def detectors(self, clean: np.ndarray) -> np.ndarray:
        """Return a slope and an offset for each channel, of the log-likelihood ratio that a vector went through it.

        Vectors are taken as normal around the clean mean, with one variance along every shift.
        """
        squares, along = np.sum(self.means**2, axis=1), clean @ self.means.T
        slope = squares.sum() / max(along.var(axis=0, ddof=1).sum(), 1e-12)
        return slope * np.column_stack((np.ones_like(squares), -along.mean(axis=0) - squares / 2))
