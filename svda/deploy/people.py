"""A folder of people, FOLDER/person/[recording/]*: reading it, and calibrating a model on it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svda import progress
from svda.corpora.layout import audio_under
from svda.deploy.manifest import Calibration
from svda.deploy.model import Model, TooLittleSpeech
from svda.deploy.profile import Profile
from svda.deploy.screening import copies
from svda.deploy.voice import Voice, joined
from svda.errors import InputError, examples
from svda.kernels import cores
from svda.maths.calibration import CalibrationOptions, calibrate, fit_two_gaussians, train_calibration

log = logging.getLogger(__name__)

FEWEST = 3  # people with two files
ENROLLED = 3  # files in each of the calibration's enrolments
MANY = 200  # target trials, from which on the scores' shape need not be assumed


class Heard(NamedTuple):
    person: str
    recording: str  # files in one folder inside a person's share it
    voice: Voice
    path: Path


def listen(model: Model, folder: str) -> list[Heard]:
    """Embed every file. Those without speech are named and left out."""
    if not (root := Path(folder).absolute()).is_dir():
        raise InputError(f"{folder} is not a folder. Give one that is laid out as FOLDER/person/*.wav.")
    found = {path: path.relative_to(root).parts for path in audio_under(root)}
    if loose := [path.name for path, parts in found.items() if len(parts) == 1]:
        log.warning("warning: left out %d files that are in no person's folder: %s", len(loose), examples(loose, 20))

    def hear(path: Path) -> Heard | None:
        try:
            return Heard(found[path][0], found[path][1], model.enroll(path), path)
        except TooLittleSpeech as error:
            log.warning("warning: left out %s", error)
            return None

    paths = [path for path, parts in found.items() if len(parts) > 1]
    if not (heard := list(filter(None, progress.bar(cores.imap(hear, paths), "listening", len(paths))))):
        raise InputError(f"{folder} has no speech in any person's folder. Lay it out as FOLDER/person/*.wav.")
    if silent := {path.name for path in root.glob("[!.]*/") if path.is_dir()} - {one.person for one in heard}:
        log.warning("warning: left out %d people who have no speech: %s", len(silent), examples(sorted(silent), 20))
    for one, first in zip(heard, (heard[row] for row in copies(model.parts[0], joined([one.voice for one in heard])))):
        if one.person != first.person:
            raise InputError(f"{first.path} and {one.path} are one recording under two names. Remove one of them.")
    return heard


def calibrate_on(model: Model, heard: Sequence[Heard], folder: str) -> Calibration:
    """Try each file against its own speaker's other files, and against everyone else's."""
    heard = [heard[row] for row in np.unique(copies(model.parts[0], joined([one.voice for one in heard])))]
    people, caveat = _by_person(heard), ""
    if _with_two(people) < FEWEST:
        people = _by_person([one._replace(recording=str(row)) for row, one in enumerate(heard)])
        caveat = "it was calibrated on files from one recording of each person, so it may reject their others"
    if (enough := _with_two(people)) < FEWEST:
        raise InputError(
            f"{folder} has {enough} people with two different files, and calibration needs {FEWEST}. "
            "Add people or files; five people with three files each are a fair start."
        )
    scores, is_target = _trials(model, people)
    # A fusion keeps its parts' proportions.
    of_parts = np.atleast_2d(model.calibration)[0, :-1]
    fused = scores @ of_parts[:, None]
    if is_target.sum() < MANY:
        scale, offset = fit_two_gaussians(fused[:, 0], is_target)
    else:
        scale, offset = train_calibration(fused, is_target, CalibrationOptions())
    if scale <= 0:
        raise InputError(f"the model does no better than chance on {folder}. Check that each folder is one person's.")
    weights = np.append(scale * of_parts, offset)
    _say_how_rough(calibrate(weights, scores), is_target, len(people))
    if caveat:
        log.warning("warning: %s", caveat)
    vectors = np.vstack([one.voice.vectors[0] for one in heard])
    profile = Profile.of([one.voice.sound for one in heard], vectors, np.array([one.person for one in heard]))
    return Calibration(weights, f"{len(heard)} files of {len(people)} people", profile, caveat)


def _by_person(heard: Sequence[Heard]) -> dict[str, list[Heard]]:
    people = defaultdict(list)
    for one in heard:
        people[one.person].append(one)
    return people


def _with_two(people: dict[str, list[Heard]]) -> int:
    return sum(len({one.recording for one in own}) > 1 for own in people.values())


def _trials(model: Model, people: dict[str, list[Heard]]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, parts) scores, and which are of targets."""

    def enrolled(files: Sequence[Heard]) -> Voice:
        spread = np.linspace(0, len(files) - 1, min(ENROLLED, len(files)), dtype=int)
        return joined([files[place].voice for place in spread])

    everyone, targets, nontargets = [enrolled(own) for own in people.values()], [], []
    for number, own in enumerate(people.values()):
        nontargets.append(np.delete(model.scores(everyone, [one.voice for one in own]), number, axis=0))
        for one in own:
            if others := [other for other in own if other.recording != one.recording]:
                targets.append(model.scores([enrolled(others)], [one.voice]))
    scores = np.vstack([part.reshape(-1, len(model.parts)) for part in (*targets, *nontargets)])
    return scores, np.arange(len(scores)) < len(targets)


def _say_how_rough(llrs: np.ndarray, is_target: np.ndarray, people: int) -> None:
    from scipy.special import betaincinv

    count, missed = int(is_target.sum()), int(np.sum(llrs[is_target] <= 0))
    log.info(
        "calibrated on %d people, leaving one file out at a time: it missed %d of %d true speakers, and accepted "
        "%d of %d impostors",
        *(people, missed, count, np.sum(llrs[~is_target] > 0), np.sum(~is_target)),
    )
    if count < MANY:
        most = 100 * betaincinv(missed + 1, max(count - missed, 1e-9), 0.95)
        log.info("that is rough: with so few files the true miss rate could be %.0f %%. More people would help", most)
