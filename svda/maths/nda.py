"""Nearest-neighbour discriminant analysis (Sadjadi, Pelecanos and Zhu, Interspeech 2014), one against the rest.

LDA's between-class scatter compares centroids. NDA's compares each vector with the mean of its nearest rivals, and
gives most weight to vectors near the boundary. The within-class scatter is LDA's.
"""

from dataclasses import dataclass

import numpy as np

from svda.kernels import cores
from svda.maths.projection import Labelled, SampleOptions, Scatters
from svda.options import option


@dataclass(frozen=True)
class NdaOptions(SampleOptions):
    neighbours: int = option(10, "Nearest neighbours, by cosine distance", at_least=1, at_most=1000)
    distance_power: float = option(1.0, "How sharply the weight falls away from the boundary", at_least=0, at_most=20)


def nda_scatters(data: Labelled, sample: Labelled, options: NdaOptions) -> Scatters:
    """Neighbours are sought in `sample`, which is the data or a part of it."""
    count = len(sample.vectors)
    return Scatters(
        _between(sample, options), data.within_scatter() / data.count, count - 1, f"{count} vectors give NDA"
    )


def _between(data: Labelled, options: NdaOptions) -> np.ndarray:
    centred = (data.vectors - data.mean).astype(np.float32)
    centred /= np.abs(centred).max() or 1
    units = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-20)
    count, speakers = len(units), data.speakers

    def scatter(block: slice) -> tuple[np.ndarray]:
        offsets = np.empty(centred[block].shape)
        for row, distances in enumerate(1 - units[block] @ units.T, block.start):
            own = slice(*data.bounds[speakers[row] : speakers[row] + 2])
            # Its own list starts with itself. A speaker's only vector counts as being on the boundary.
            inner = np.sort(distances[own])[: options.neighbours + 1][-1]
            distances[own] = np.inf
            wanted = min(options.neighbours, count - data.sizes[speakers[row]])
            rivals = np.argpartition(distances, wanted - 1)[:wanted]
            outer = distances[rivals].max()
            reaches = np.maximum([inner if own.stop - own.start > 1 else outer, outer], 1e-6, dtype=np.float64)
            powers = reaches**options.distance_power
            weight = data.weights[speakers[row]] * powers.min() / powers.sum()
            offsets[row - block.start] = np.sqrt(weight) * (centred[row] - centred[rivals].mean(axis=0))
        return (offsets.T @ offsets,)

    return cores.total(cores.imap(scatter, cores.slices(count, 256)))[0]
