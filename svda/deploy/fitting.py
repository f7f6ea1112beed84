"""Fitting a calibration to labelled recordings and their copies. The work is in proportion to the recordings."""

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.deploy.calibration import Calibration, Evidence, Protection
from svda.deploy.channels import NEW_VOICE, kind_of
from svda.deploy.copies import CLEAN, Heard, Person, has_two, make_copies
from svda.deploy.model import Model
from svda.deploy.part import Part
from svda.deploy.voice import Voice, joined
from svda.errors import InputError, examples
from svda.maths.calibration import Posterior
from svda.maths.shifts import Shifts
from svda.options import Options, option

log = logging.getLogger(__name__)

FEWEST = 3  # people with two recordings
GROUP = 16  # people, at most, who are tried against one another
ENROLLED = 3  # files, at most, in an enrolment
FOLDS = 5  # of the channels. Each is judged by shifts that were learnt without it, as a real one will be
TRIALS_A_PERSON = 40  # what all of one person's trials are worth as independent ones
SUREST = 5  # times the root of the number of people: the largest ratio that they can support
MANY = 200  # target trials; fewer give only a rough miss rate


@dataclass(frozen=True)
class FitOptions(Options):
    rounds: int | None = option(
        None, "Times that each kind of channel is made; auto is 2, or 4 from 16 people on", at_least=1, at_most=100
    )


class Enrolment(NamedTuple):
    person: str
    recordings: set[str]
    voice: Voice
    channel: int


def calibrate_on(model: Model, heard: Sequence[Heard], source: str, options: FitOptions) -> Calibration:
    """Take recordings of which none repeats another. `source` names them in messages."""
    groups, caveat = in_groups(heard), ""
    if _with_two(groups) < FEWEST:
        groups = in_groups([one._replace(recording=one.name) for one in heard])
        caveat = "it was calibrated on files from one recording of each person, so it may reject their others"
    if (enough := _with_two(groups)) < FEWEST:
        raise InputError(
            f"{source} has {enough} people with two different files, and calibration needs {FEWEST}. "
            "Add people or files; five people with three files each are a fair start."
        )
    copies = make_copies(model, groups, options.rounds or (2 if enough < 16 else 4))
    if len({copy.channel for copy in copies}) < FOLDS:
        raise InputError(f"{source} has too little speech in any few seconds of its files. Use clearer recordings.")
    protection = fit(model, groups, copies)
    if protection.posterior.weights[:2].min() <= 0:  # of the two scores
        raise InputError(f"the model does no better than chance on {source}. Check that each folder is one person's.")
    origin = f"{len(heard)} files of {sum(map(len, groups))} people, and {len(copies)} copies through made channels"
    log.info("calibrated on %s", origin)
    calibration = Calibration(model.calibration.line, origin, caveat, protection)
    _say_what_went_wrong(calibration, model.parts, groups)
    if caveat:
        log.warning("warning: %s", caveat)
    return calibration


def in_groups(heard: Iterable[Heard]) -> list[list[Person]]:
    """Split each pool's people into even groups. A person's files take turns among their recordings."""
    pools: dict[int, dict[str, dict[str, list[Heard]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for one in heard:
        pools[one.pool][one.person][one.recording].append(one)
    groups = []
    for pool in pools.values():
        people = [list(filter(None, itertools.chain(*itertools.zip_longest(*own.values())))) for own in pool.values()]
        people.sort(key=has_two, reverse=True)
        parts = np.array_split(range(len(people)), math.ceil(len(people) / GROUP))
        groups += [[people[number] for number in part] for part in parts if len(part) > 1]
    return groups


def fit(model: Model, groups: Sequence[Sequence[Person]], copies: Sequence[Heard]) -> Protection:
    clean = joined([one.voice for group in groups for person in group for one in person])
    usual_seconds = float(np.median([source.seconds for source in clean.sources]))

    def evidence_from(copies: Sequence[Heard]) -> Evidence:
        before, after = joined([one.before for one in copies if one.before]), joined([one.voice for one in copies])
        shifts = tuple(
            Shifts.of(part.units(first), part.units(second), np.array([one.channel for one in copies]))
            for part, first, second in zip(model.parts, before.vectors, after.vectors)
        )
        detectors = shifts[0].detectors(model.parts[0].units(clean.vectors[0]))
        return Evidence(shifts, detectors, model.calibration.proportions, usual_seconds)

    whole, trials = evidence_from(copies), []
    for group in groups:
        trials.append(_trials(whole, model.parts, list(_enrolments(group)), list(itertools.chain(*group))))
    for fold in range(FOLDS):
        evidence = evidence_from([one for one in copies if one.channel % FOLDS != fold])
        for group in groups:
            names = {person[0].person for person in group}
            if tests := [one for one in copies if one.channel % FOLDS == fold and one.person in names]:
                enrolled = [*_enrolments(group), *(_enrolment([one]) for one in tests)]
                trials.append(_trials(evidence, model.parts, enrolled, tests))
    inputs, is_target, sides = map(np.concatenate, zip(*trials))
    # Targets and nontargets count alike. Clean trials count as much as those with a channel on one side or both.
    _, cells, sizes = np.unique(2 * sides + is_target, return_inverse=True, return_counts=True)
    people = _with_two(groups)
    shares = np.where(sides, 1, 2) / sizes[cells]
    worths = TRIALS_A_PERSON * people * shares / shares.sum()
    posterior = Posterior.fit(inputs, is_target, worths, SUREST * math.sqrt(people))
    kinds = tuple(map(kind_of, sorted({one.channel for one in copies})))
    return Protection(whole, posterior, kinds)


def _with_two(groups: Sequence[Sequence[Person]]) -> int:
    return sum(has_two(person) for group in groups for person in group)


def _enrolment(files: Sequence[Heard]) -> Enrolment:
    voice = joined([one.voice for one in files])
    return Enrolment(files[0].person, {one.recording for one in files}, voice, files[0].channel)


def _enrolments(group: Sequence[Person]) -> Iterator[Enrolment]:
    """Enrol each person from single files, and from several that leave a recording out."""
    for person in group:
        for one in person[:ENROLLED]:
            yield _enrolment([one])
            if len(others := [other for other in person if other.recording != one.recording]) > 1:
                yield _enrolment(others[:ENROLLED])


def _pairs(enrolled: Sequence[Enrolment], tests: Sequence[Heard]) -> tuple[np.ndarray, np.ndarray]:
    """Return which pairs are of one person, and which are fair trials."""
    same = np.equal.outer([one.person for one in enrolled], [test.person for test in tests])
    fair = np.array([[one.channel in (CLEAN, test.channel) for test in tests] for one in enrolled])
    for row, column in np.argwhere(same & fair):
        one, test = enrolled[row], tests[column]
        is_new_voice = one.channel != test.channel and kind_of(test.channel) == NEW_VOICE
        fair[row, column] = test.recording not in one.recordings and not is_new_voice
    return same, fair


def _trials(
    evidence: Evidence, parts: Sequence[Part], enrolled: Sequence[Enrolment], tests: Sequence[Heard]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each fair trial's inputs, whether it is a target, and how many of its sides are copies."""
    same, fair = _pairs(enrolled, tests)
    sides = np.add.outer([int(one.channel != CLEAN) for one in enrolled], [test.channel != CLEAN for test in tests])
    inputs = evidence.of(parts, [one.voice for one in enrolled], [test.voice for test in tests])
    return inputs[fair], same[fair], sides[fair]


def _say_what_went_wrong(calibration: Calibration, parts: Sequence[Part], groups: Sequence[Sequence[Person]]) -> None:
    """Judge each file against each person of its group, by the mean over that person's enrolments."""
    from scipy.special import betaincinv

    targets, impostors = dict[str, float](), dict[str, float]()
    for group in groups:
        enrolled, tests = list(_enrolments(group)), list(itertools.chain(*group))
        llrs = calibration.llrs(parts, [one.voice for one in enrolled], [test.voice for test in tests])
        _, fair = _pairs(enrolled, tests)
        for name in (person[0].person for person in group):
            own = fair & np.array([[one.person == name] for one in enrolled])
            for test, column, rows in zip(tests, llrs.T, own.T):
                if rows.any():
                    (targets if test.person == name else impostors)[f"{test.name} as {name}"] = column[rows].mean()
    missed = [trial for trial in sorted(targets, key=targets.__getitem__) if targets[trial] <= 0]
    accepted = [trial for trial in sorted(impostors, key=impostors.__getitem__)[::-1] if impostors[trial] > 0]
    for counted, wrong in (
        (f"missed {len(missed)} of {len(targets)} true speakers", missed),
        (f"accepted {len(accepted)} of {len(impostors)} impostors", accepted),
    ):
        log.info("it %s%s", counted, f", worst first: {examples(wrong, 10)}" if wrong else "")
    if len(targets) < MANY:
        most = 100 * betaincinv(len(missed) + 1, max(len(targets) - len(missed), 1e-9), 0.95)
        log.info("that is rough: with so few files the true miss rate could be %.0f %%. More people would help", most)
