"""Average linkage: joining the most alike groups for as long as they are alike enough."""

import numpy as np


def link(similarities: np.ndarray, threshold: float) -> np.ndarray:
    """Return the group of each of N things, from their symmetric (N, N) similarities, which are overwritten."""
    groups, sizes = np.arange(len(similarities)), np.ones(len(similarities), similarities.dtype)
    while True:
        # Groups that are each other's nearest would be joined sooner or later, so all such pairs are joined at once.
        np.fill_diagonal(similarities, -np.inf)
        own, nearest = np.arange(len(sizes)), similarities.argmax(axis=1)
        first = np.flatnonzero((nearest[nearest] == own) & (own < nearest) & (similarities[own, nearest] > threshold))
        if not len(first):
            return groups
        second = nearest[first]
        share = (sizes[first] / (sizes[first] + sizes[second]))[:, None]
        for rows in (similarities, similarities.T):
            rows[first] = share * rows[first] + (1 - share) * rows[second]
        sizes[first] += sizes[second]
        own[second] = first
        kept, renumbered = np.unique(own, return_inverse=True)
        groups, sizes, similarities = renumbered[groups], sizes[kept], similarities[np.ix_(kept, kept)]
