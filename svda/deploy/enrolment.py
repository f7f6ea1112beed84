"""Adding to the enrolled speakers, without taking a name on trust."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from svda.deploy.model import Model, SomebodyElse
from svda.deploy.voice import Voice
from svda.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnrollOptions(Options):
    force: bool = option(False, "Enrol even a recording that is clearly somebody else's")


def add_speakers(model: Model, known: dict[str, Voice], added: Mapping[str, Voice], options: EnrollOptions) -> None:
    """Give each name in `known` its added recordings. The error names every one that is somebody else's."""
    known |= {name: model.require_own(voice) for name, voice in known.items()}
    new, faults = [name for name in added if name not in known], []
    for name, voice in added.items():
        try:
            known[name] = model.add(known.get(name), voice, options.force)
        except SomebodyElse as error:
            faults.append(f"{name}: {error}")
    if faults:
        raise SomebodyElse("nothing was enrolled. " + " ".join(faults))
    if new and len(known) > 1:
        _say_who_sounds_alike(model, known, new)


def _say_who_sounds_alike(model: Model, known: Mapping[str, Voice], new: list[str]) -> None:
    """Warn where `identify` would give a new speaker's recordings another's name, were the new one not there."""
    names, said = list(known), set()
    llrs = model.llrs(list(known.values()), [one for name in new for one in known[name].each()])
    for name, own in zip(new, np.split(llrs, np.cumsum([len(known[name]) for name in new]), axis=1)):
        likeness = own.mean(axis=1)
        likeness[names.index(name)] = -np.inf
        if likeness.max() > math.log(len(known)) and ((other := names[likeness.argmax()]), name) not in said:
            said.add((name, other))
            log.warning(
                "warning: %s sounds like %s (llr %.1f). If they are one person, remove a name with `svda speakers`",
                *(name, other, likeness.max()),
            )
