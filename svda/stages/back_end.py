"""From the options of `score` to the back end that they describe. Sweeps and packed models take the same way."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svda.backend.normalisation import FEWEST
from svda.errors import InputError
from svda.io.kaldi.vectors import read_means, read_spoken
from svda.io.lineage import Lineage, read_notes
from svda.maths.plda import Plda
from svda.maths.scoring import COHORT_SIZE, BackEnd, ScoreOptions, evenly
from svda.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CohortOptions(Options):
    cohort: str = option("", "A table of other speakers' vectors, for --score-norm; by default, those of --train")
    cohort_list: str = option("", "Use only the vectors of --cohort that this utt2spk lists")
    cohort_means: bool = option(False, "Use the mean of each speaker of --cohort-list, not its vectors")
    cohort_size: int = option(COHORT_SIZE, "Use at most this many, evenly spread", at_least=2)
    train: str = option("", "The table of training vectors: the usual cohort, and what a plug-in scorer learns from")
    train_utt2spk: str = option("", "Their speakers")
    norm_like: str = option("", "With --score-norm=auto, follow the choice that is noted with this other PLDA")


def read_normalisation(
    scoring: ScoreOptions, options: CohortOptions, plda: str, lineage: Lineage
) -> tuple[ScoreOptions, np.ndarray | None]:
    """Return the options with auto settled, and the cohort. That is read even if auto does without, for a contrast."""
    if scoring.score_norm == "none":
        return scoring, None
    if options.cohort and options.cohort_list and options.cohort_means:
        means = read_means(options.cohort, options.cohort_list, lineage)
        cohort = means[evenly(len(means), options.cohort_size)]
    elif table := options.cohort or options.train:
        listed = options.cohort_list if options.cohort else options.train_utt2spk
        cohort = read_spoken(table, lineage, options.cohort_size, listed)
    elif scoring.score_norm == "auto":
        return replace(scoring, score_norm="none"), None
    else:
        raise InputError(f"--score-norm={scoring.score_norm} needs --cohort. Give it the training vectors.")
    if scoring.score_norm != "auto":
        return scoring, cohort
    if options.cohort:
        chosen = "as-norm" if len(cohort) >= FEWEST else "none"
        log.info("chose --score-norm=%s: the cohort has %d members, and %d are enough", chosen, len(cohort), FEWEST)
    elif scoring.scoring != "cosine" and (noted := options.norm_like or plda):
        chosen = read_notes(noted).get("score_norm", "none")
    else:
        chosen = "none"
    return replace(scoring, score_norm=chosen), cohort


def contrasts(back_end: BackEnd, unadapted: Plda | None) -> Iterator[tuple[str, BackEnd]]:
    """Yield, by name, the back ends that differ from this one in a single choice."""
    if back_end.cohort is not None:
        name, other = ("as-norm", "as-norm") if back_end.options.score_norm == "none" else ("raw", "none")
        yield name, replace(back_end, options=replace(back_end.options, score_norm=other))
    if unadapted:
        yield "unadapted", replace(back_end, plda=unadapted)
