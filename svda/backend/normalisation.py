"""Does score normalisation pay? train-plda finds out and notes it, for --score-norm=auto."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svda.backend.choices import weigh_speakers
from svda.errors import InputError
from svda.maths.labelled import Labelled
from svda.maths.metrics import CostOptions, eer, min_dcf
from svda.maths.scoring import COHORT_SIZE, BackEnd, evenly
from svda.maths.validation import Fold, Shrinkage, cross_validate

log = logging.getLogger(__name__)

FEWEST = 100  # speakers; fewer make a poor cohort, and cannot show that they do


def choose_score_norm(
    data: Labelled,
    weight: float | None,
    projection: float | None,
    notes: dict[str, Any],
    cohort: np.ndarray | None = None,
) -> str:
    """Try the cohort, or else the training vectors, with the shrinkages of the projection and of the PLDA's notes."""
    if cohort is not None and cohort.shape[1] != data.dim:
        raise InputError("the cohort and the training vectors differ in their dimensions. Use one extractor.")
    step = Shrinkage(projection, notes["within_shrinkage"], notes["between_shrinkage"])
    if np.count_nonzero(data.recordings > 1) < FEWEST or not (
        found := cross_validate(weigh_speakers(data, weight), [step], partial(_without_and_with, cohort))
    ):
        log.info("chose --score-norm=none, as fewer than %d speakers have two recordings", FEWEST)
        return "none"
    (raw_eer, raw_cost), (normalised_eer, normalised_cost) = found.errors[0]
    clear_gain = raw_cost - normalised_cost > 0.2 / np.sqrt(found.speakers)
    chosen = "as-norm" if clear_gain and normalised_eer <= 1.02 * raw_eer + 5 / found.speakers else "none"
    log.info(
        "chose --score-norm=%s by cross-validation on %d training speakers: with it, minDCF goes from %.3f to %.3f",
        *(chosen, found.speakers, raw_cost, normalised_cost),
    )
    return chosen


def _without_and_with(cohort: np.ndarray | None, fold: Fold, raw: BackEnd) -> np.ndarray:
    if cohort is None:
        cohort = fold.training.vectors[evenly(len(fold.training.vectors), COHORT_SIZE)]
    normalised = replace(raw, options=replace(raw.options, score_norm="as-norm"), cohort=cohort)
    return np.array([(eer(curve), min_dcf(curve, CostOptions(0.01))) for curve in map(fold.curve, (raw, normalised))])
