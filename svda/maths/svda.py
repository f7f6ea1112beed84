"""Discriminant analysis via support vectors: the scatters of Eq. (7) and (8)."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.kernels import svm
from svda.maths.plda import normalise_length
from svda.maths.projection import Labelled, SampleOptions, Scatters, affine, project, shrink, whitening
from svda.options import option

STRATEGIES = ("weighted-ovo", "ovo", "ovr", "whitened-ovr")
GROUP, FEWEST_ROUNDS = 16, 2  # a sample of the pairs is made of rounds, each of which deals the speakers into groups
RIVALS = 128  # other speakers' vectors that a one-vs-rest SVM starts with
# whitened-ovr's settings, chosen on development speakers; see docs/results.md.
WHITENED_BLEND, WHITENED_SHARE = 0.08, 0.5
SPEAKERS_PER_DIMENSION = 5  # with fewer, dropping directions gains nothing or does harm


@dataclass(frozen=True)
class SvdaOptions(SampleOptions):
    strategy: str = option("weighted-ovo", "Which SVMs to train, and how to weight them", STRATEGIES)
    cost: float = option(1.0, "The SVMs' C, for vectors of mean squared length 1", above=0, at_most=1e6)
    weak_weight: float = option(
        0.5, "weighted-ovo: a pair's factor for each class that is all support vectors", above=0, at_most=1
    )

    @property
    def one_vs_rest(self) -> bool:
        return self.strategy.endswith("ovr")


class SvmStats(NamedTuple):
    """Sums over SVMs."""

    between: np.ndarray  # (R, R) of w w', weighted
    support: np.ndarray  # (N,) the SVMs in which each vector is a support vector
    tally: np.ndarray  # (3,) coefficients: all, those not zero, those at the bound


def svm_inputs(data: Labelled, options: SvdaOptions) -> tuple[Labelled, np.ndarray | None]:
    """Return the vectors that the SVMs see, and the matrix that takes their normals back to the data's space, if any.

    An SVM's normal is already about inv(S_w) times a difference of means, and Eq. (4) applies that inverse again.
    Where S_w is the identity, doing so twice does no harm.
    """
    if options.strategy != "whitened-ovr":
        return standardise(data), None
    whitener = whitening(shrink(data.within_scatter() / data.count, options.shrinkage or 0))
    white = normalise_length(project(affine(whitener, data.mean), data.vectors))
    return standardise(data.with_vectors(white)), np.linalg.pinv(whitener)


def standardise(data: Labelled) -> Labelled:
    """Centre, and divide by the one factor that makes the mean squared length 1, so that the cost has a scale."""
    centred = np.subtract(data.vectors, data.mean, out=np.empty(data.vectors.shape, np.float32), casting="same_kind")
    centred /= np.sqrt(np.einsum("nd,nd->", centred, centred, dtype=np.float64) / len(centred)) or 1
    return data.with_vectors(centred)


def speaker_groups(speakers: int, one_vs_rest: bool) -> list[np.ndarray]:
    """Divide the SVMs into small independent pieces of work.

    For one-vs-one, the speakers are points of a q x q grid with q prime, and the groups are its lines modulo q. Two
    points share exactly one line, so multi-class calls on groups of about sqrt(S) speakers solve each pair once.
    """
    if one_vs_rest:
        return np.array_split(np.arange(speakers), -(-speakers // 16))
    side = next(q for q in itertools.count(max(2, math.isqrt(speakers - 1) + 1)) if all(q % d for d in range(2, q)))
    steps = np.arange(side)
    lines = [steps * side + (slope * steps + start) % side for slope in steps for start in steps]
    groups = [line[line < speakers] for line in [*lines, *np.arange(side * side).reshape(side, side)]]
    return [group for group in groups if len(group) > 1]


def sampled_groups(speakers: int, share: float) -> list[np.ndarray] | None:
    """Return groups that hold about this share of the pairs, or nothing if that would save no work.

    Eq. (7) is a sum over pairs, so a sample estimates it. Each speaker is in one group a round, and so in about as
    many pairs as any other.
    """
    rounds = max(FEWEST_ROUNDS, round(share * speakers / GROUP))
    if share >= 1 or rounds * GROUP >= speakers:
        return None
    orders = map(np.random.default_rng(0).permutation, [speakers] * rounds)
    return [group for order in orders for group in np.array_split(order, -(-speakers // GROUP))]


def solve_groups(data: Labelled, groups: Sequence[np.ndarray], options: SvdaOptions) -> SvmStats:
    """Train the SVMs of some groups on standardised data."""
    count, size = data.vectors.shape
    stats = SvmStats(np.zeros((size, size)), np.zeros(count, np.int64), np.zeros(3, np.int64))
    solve = _one_vs_rest if options.one_vs_rest else _one_vs_one
    normals = np.concatenate([solve(data, group, options, stats) for group in groups])
    stats.between[...] = normals.T @ normals  # Eq. (7)
    return stats


def svda_scatters(
    data: Labelled, support: Labelled, between: np.ndarray, back: np.ndarray | None, options: SvdaOptions
) -> Scatters:
    speakers = len(data.sizes)
    within = support.within_scatter() / support.count  # Eq. (8)
    planes = min(speakers if options.one_vs_rest else math.inf, math.comb(speakers, 2))
    reason = f"{speakers} speakers give {options.strategy}"
    if back is None:
        return Scatters(between, within, int(planes), reason)
    share = WHITENED_SHARE if data.weights.sum() >= SPEAKERS_PER_DIMENSION * data.dim else 1.0
    return Scatters(back @ between @ back.T, within, int(planes), reason, auto_share=share, auto_blend=WHITENED_BLEND)


def _one_vs_one(data: Labelled, group: np.ndarray, options: SvdaOptions, stats: SvmStats) -> np.ndarray:
    """Return the normal of each pair's SVM, times the root of its weight."""
    rows = np.concatenate([np.arange(data.bounds[s], data.bounds[s + 1]) for s in group])
    part = Labelled(data.vectors[rows], data.sizes[group])
    y_alpha, _ = svm.solve_pairs(part.vectors, part.sizes, options.cost)  # (c, n): row n, in its SVM against speaker c
    _count(stats, rows, y_alpha, options.cost, (len(group) - 1) * len(rows))

    # w_ij is the sum of y alpha x over the vectors of speakers i and j. terms[i, j] holds speaker i's part of it.
    terms = np.array(
        [y_alpha[:, a:b].astype(np.float32) @ part.vectors[a:b] for a, b in itertools.pairwise(part.bounds)]
    )
    i, j = np.triu_indices(len(group), k=1)
    weights = data.weights[group[i]] * data.weights[group[j]]
    if options.strategy == "weighted-ovo":  # the paper gives no formula, so this one is the project's choice
        all_support = np.logical_and.reduceat(y_alpha != 0, part.bounds[:-1], axis=1).astype(int)
        weights *= options.weak_weight ** (all_support[i, j] + all_support[j, i])
    return (terms[i, j] + terms[j, i]) * np.sqrt(weights, dtype=np.float32)[:, None]


def _one_vs_rest(data: Labelled, group: np.ndarray, options: SvdaOptions, stats: SvmStats) -> np.ndarray:
    """Solve each speaker against its nearest rivals, adding any vector that breaks the margin, until none does.

    Vectors outside the margin have no say in an SVM, so this is the full problem's solution without its kernel.
    """
    own = [np.arange(data.bounds[s], data.bounds[s + 1]) for s in group]
    rivals = [np.empty(0, int) for _ in group]
    solutions = [np.empty(0) for _ in group]
    normals = np.array([data.vectors[rows].mean(axis=0) for rows in own])
    margins = np.full(len(group), -np.inf)
    unsolved = list(range(len(group)))
    while unsolved:
        for i, scores in zip(list(unsolved), normals[unsolved] @ data.vectors.T):
            scores[own[i]] = scores[rivals[i]] = -np.inf
            inside = np.flatnonzero(scores > margins[i])
            if not len(inside):
                unsolved.remove(i)
                _count(stats, np.concatenate((own[i], rivals[i])), solutions[i][None], options.cost, len(scores))
                continue
            # Taking the near misses too saves a round.
            outside = len(scores) - len(own[i]) - len(rivals[i])
            added = min(len(inside) + RIVALS // 4, max(RIVALS, len(rivals[i])), outside)
            rivals[i] = np.concatenate((rivals[i], np.sort(np.argpartition(-scores, added - 1)[:added])))
            vectors = data.vectors[np.concatenate((own[i], rivals[i]))]
            coefficients, rho = svm.solve_pairs(vectors, np.array([len(own[i]), len(rivals[i])]), options.cost)
            solutions[i] = coefficients.sum(axis=0)
            normals[i], margins[i] = solutions[i].astype(np.float32) @ vectors, rho[0] - 1 + svm.TOLERANCE / 2
    return normals * np.sqrt(data.weights[group])[:, None]


def _count(stats: SvmStats, rows: np.ndarray, coefficients: np.ndarray, cost: float, possible: int) -> None:
    used = np.count_nonzero(coefficients, axis=0)
    stats.support[rows] += used
    stats.tally[...] += (possible, used.sum(), np.count_nonzero(np.abs(coefficients) >= cost))
