"""What `auto` means in the back end. Each choice comes from the training vectors alone, and is logged."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svda.maths.domains import likeness_to_others
from svda.maths.plda import PldaOptions
from svda.maths.projection import Labelled, ProjectionOptions
from svda.maths.validation import Shrinkage, cross_validate
from svda.options import flag

log = logging.getLogger(__name__)

# From the paper's back end to nearly the centred cosine. Many speakers and weak vectors do best on the first steps;
# a network that was trained for the cosine does best on the last, however many speakers there are.
STEPS = (
    Shrinkage(0.0, 0.0, 0.0),
    Shrinkage(0.05, 0.2, 0.1),
    Shrinkage(0.15, 0.3, 0.3),
    Shrinkage(0.4, 0.4, 0.5),
    Shrinkage(0.7, 0.5, 0.7),
    Shrinkage(1.0, 0.65, 0.8),
    Shrinkage(1.0, 0.8, 0.9),
)
LEAST_POWER, MOST_POWER = 0.02, 0.3  # for --ratio-power; chosen on development speakers
HALF_TRUSTED = 10  # with this many speakers, every step is moved halfway to the centred cosine
ENOUGH_WITH_TWO = 30  # speakers with two recordings, to show how recordings differ


def weigh_speakers(data: Labelled, weight: float | None) -> Labelled:
    """Give speakers with one recording less say: nothing tells their voice from their channel."""
    if data.sessions is None:
        return data
    single = data.recordings == 1
    singles, others = np.count_nonzero(single), np.count_nonzero(~single)
    if not singles or not others:
        return data
    if weight is not None:
        return replace(data, given_weights=np.where(single, weight, 1.0))
    weights, allowed = np.ones(len(single)), max(ENOUGH_WITH_TWO, others / 2)
    if singles > allowed:
        likeness = likeness_to_others(data, single) if others > 2 else np.ones(singles)
        weights[single] = np.minimum(1, allowed * likeness / likeness.sum()) ** min(1, others / ENOUGH_WITH_TWO)
    log.info(
        "chose --one-recording-weight=%.2g on average: %d speakers have one recording, and %d more",
        *(weights[single].mean(), singles, others),
    )
    return replace(data, given_weights=weights)


def choose_for_projection(data: Labelled, options: ProjectionOptions) -> ProjectionOptions:
    """Fill in the shrinkage and the power, where they are auto. Neither depends on the kind of projection.

    The more shrinkage the speakers call for, the less their ratios can be trusted, and the lower the power.
    """
    if options.ratio_power is None and options.sets_dim:
        options = replace(options, ratio_power=0.0)
    if options.shrinkage is not None and options.ratio_power is not None:
        return options
    step, reason = _choose(data, _faded_steps(data))
    power = round(max(MOST_POWER * (1 - (step.projection or 0)), LEAST_POWER), 2)
    found: dict[str, Any] = {"shrinkage": step.projection, "ratio_power": power}
    chosen = {name: value for name, value in found.items() if getattr(options, name) is None}
    log.info("chose %s %s", " and ".join(f"{flag(name)}={value:g}" for name, value in chosen.items()), reason)
    return replace(options, **chosen)


def choose_plda_shrinkage(data: Labelled, transform: np.ndarray | None, options: PldaOptions) -> PldaOptions:
    """Fill in the shrinkages that are auto.

    The transform has seen every speaker, so each fold trains a stand-in for it. That also gives all the projections
    in a comparison the same choice.
    """
    within, between, steps = options.within_shrinkage, options.between_shrinkage, _faded_steps(data)
    if within is not None and between is not None:
        return options
    if transform is None or not stretches(transform[:, : data.dim]):
        steps = [step._replace(projection=None if transform is None else 1.0) for step in steps]
    given = {name: value for name, value in {"within": within, "between": between}.items() if value is not None}
    step, reason = _choose(data, [step._replace(**given) for step in steps])
    log.info("chose --within-shrinkage=%g and --between-shrinkage=%g %s", step.within, step.between, reason)
    return replace(options, within_shrinkage=step.within, between_shrinkage=step.between)


def stretches(directions: np.ndarray) -> bool:
    """Tell a transform that stretches some directions more than others from one that only turns and selects."""
    gains = np.linalg.svd(directions, compute_uv=False)
    return bool(gains[0] > 1.001 * gains[-1])


def _faded_steps(data: Labelled) -> list[Shrinkage]:
    trust = 1 / (1 + (HALF_TRUSTED / len(data.sizes)) ** 2)
    return [Shrinkage(*step) for step in np.round(1 - trust * (1 - np.array(STEPS)), 2).tolist()]


def _choose(data: Labelled, steps: Sequence[Shrinkage]) -> tuple[Shrinkage, str]:
    if (found := cross_validate(data, steps)) is None:
        return steps[-1], "for lack of speakers to validate on"
    # Take the most shrinkage that is not clearly worse. Few speakers judge poorly, and an extractor flatters the
    # ones that it has seen, which makes less shrinkage look safer than it is.
    tolerated = found.errors.min() * (1 + 0.4 / np.sqrt(found.speakers)) + 5 / found.speakers
    chosen = np.flatnonzero(found.errors <= tolerated)[-1]
    return steps[chosen], f"by cross-validation on {found.speakers} training speakers"
