"""From the options of `score` to the back end that they describe. Sweeps and packed models take the same way."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svda.errors import InputError
from svda.io.kaldi.vectors import read_means, read_spoken
from svda.io.lineage import Lineage, read_notes
from svda.maths.plda import Plda
from svda.maths.scoring import COHORT_SIZE, BackEnd, ScoreOptions, evenly
from svda.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CohortOptions(Options):
    cohort: str = option("", "A table of other speakers' vectors, to normalise by in place of the training vectors")
    cohort_list: str = option("", "Use only the vectors of --cohort that this utt2spk lists")
    cohort_means: bool = option(False, "Use the mean of each speaker of --cohort-list, not its vectors")
    cohort_size: int = option(COHORT_SIZE, "Use at most this many, evenly spread", at_least=2)


@dataclass(frozen=True)
class OthersOptions(CohortOptions):
    train: str = option("", "The table of training vectors: the usual cohort, and what a plug-in scorer learns from")
    train_utt2spk: str = option("", "Their speakers")
    norm_like: str = option("", "With --score-norm=auto, follow the choice that is noted with this other PLDA")


def read_cohort(options: CohortOptions, lineage: Lineage) -> np.ndarray:
    if options.cohort_list and options.cohort_means:
        means = read_means(options.cohort, options.cohort_list, lineage)
        return means[evenly(len(means), options.cohort_size)]
    return read_spoken(options.cohort, lineage, options.cohort_size, options.cohort_list)


def read_normalisation(
    scoring: ScoreOptions, options: OthersOptions, plda: str, lineage: Lineage
) -> tuple[ScoreOptions, np.ndarray | None]:
    """Return the options with auto settled, and the cohort. That is read even if auto does without, for a contrast."""
    wanted, noted = scoring.score_norm, options.norm_like or plda
    if wanted == "auto":
        notes = read_notes(noted) if noted and scoring.scoring != "cosine" else {}
        is_foreign = notes.get("new_domain") and not options.cohort  # the training vectors then mislead as a cohort
        scoring = replace(scoring, score_norm="none" if is_foreign else notes.get("score_norm", "none"))
        if options.cohort and scoring.score_norm == "none":
            log.info("auto has seen no gain from the cohort, so leaves it out; --score-norm=as-norm uses it")
    if not options.cohort:
        options = replace(options, cohort=options.train, cohort_list=options.train_utt2spk, cohort_means=False)
    if not options.cohort and scoring.score_norm != "none":
        raise InputError(f"--score-norm={scoring.score_norm} needs --cohort. Give it the training vectors.")
    return scoring, read_cohort(options, lineage) if options.cohort and wanted != "none" else None


def contrasts(back_end: BackEnd, unadapted: Plda | None) -> Iterator[tuple[str, BackEnd]]:
    """Yield, by name, the back ends that differ from this one in a single choice."""
    if back_end.options.score_norm != "none":
        yield "raw", replace(back_end, options=replace(back_end.options, score_norm="none"))
    elif back_end.cohort is not None and not back_end.plugin:  # a plug-in is too slow to normalise unasked
        yield "as-norm", replace(back_end, options=replace(back_end.options, score_norm="as-norm"))
    if unadapted:
        yield "unadapted", replace(back_end, plda=unadapted)
