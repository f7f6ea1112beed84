"""Keeping SVDA and NDA affordable. Both compare vectors in pairs, so in full their work is the square of the data."""

import logging

from svda.kernels import cores
from svda.maths.nda import NdaOptions, nda_scatters
from svda.maths.projection import Labelled, SampleOptions, Scatters

log = logging.getLogger(__name__)

FEWEST_KEPT, MOST_KEPT = 50, 500  # vectors of a speaker who has more
LONG = 600  # seconds
NEIGHBOUR_SECONDS = 1e-8  # of one core, to compare two vectors


def sample_vectors(data: Labelled, options: SampleOptions) -> Labelled:
    """Thin out the largest speakers. Returns `data` itself if nothing is left out."""
    if not options.sample_above:
        return data
    each = options.sample_above // len(data.sizes) if len(data.vectors) > options.sample_above else MOST_KEPT
    sample = data.thinned(min(max(each, FEWEST_KEPT), MOST_KEPT))
    if sample is not data:
        log.info(
            "sampled %d of the %d vectors, at most %d of each speaker; --sample-above=0 takes all",
            *(len(sample.vectors), len(data.vectors), sample.sizes.max()),
        )
    return sample


def forecast(work: str, core_seconds: float, workers: int, options: SampleOptions) -> None:
    if (seconds := core_seconds / workers) > LONG:
        remedy = "" if options.sample_above else ". A sample is quicker: set --sample-above=15000"
        log.warning("warning: %s will take roughly %.0f minutes on %d cores%s", work, seconds / 60, workers, remedy)


def train_nda_scatters(data: Labelled, options: NdaOptions) -> Scatters:
    sample = sample_vectors(data, options)
    forecast("finding the neighbours", NEIGHBOUR_SECONDS * len(sample.vectors) ** 2, cores.count(), options)
    return nda_scatters(data, sample, options)
