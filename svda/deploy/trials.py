"""The people in an experiment's trials, heard by a packed model."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from svda import progress
from svda.deploy.audio import Samples, start_of
from svda.deploy.copies import Heard, voice_in
from svda.deploy.fitting import in_groups
from svda.deploy.model import Model
from svda.deploy.voice import Voice
from svda.experiment.layout import Experiment
from svda.io import text
from svda.io.audio import utterances
from svda.io.audio.utterances import Segment
from svda.io.trials.lists import Trials
from svda.kernels import cores
from svda.report.comparison import find_people

FILES = 800  # that are heard, at most
FILES_A_PERSON = 16


def listen_to_trials(model: Model, exp: Experiment, trials: Trials) -> list[Heard]:
    """Hear a sample of both sides' utterances, spread over each person's recordings."""
    if not trials.values.any():
        return []
    groups = in_groups({one.name: one for one in _utterances(model, exp, trials)}.values())
    people = [person for group in groups for person in group]
    each = min(FILES_A_PERSON, max(4, FILES // max(len(people), 1)))
    chosen = [one for person in people[:: len(people) * each // (FILES + 1) + 1] for one in person[:each]]
    voices = progress.bar(cores.imap(lambda one: voice_in(model, one.read()), chosen), "listening", len(chosen))
    return [one._replace(voice=voice) for one, voice in zip(chosen, voices) if voice]


def _utterances(model: Model, exp: Experiment, trials: Trials) -> Iterator[Heard]:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def read(segment: Segment) -> Samples:
        with utterances.open_recording(segment.recording) as sound:
            return start_of(sound, model.parts[0].audio, segment)

    models = text.read_map(exp.data("enroll", "utt2spk"))
    sessions = {
        name: text.read_map(exp.data(name, "utt2session")) if exp.has(name, "utt2session") else {}
        for name in ("enroll", "test")
    }
    people = find_people(trials, models.items(), sessions=(sessions["enroll"] | sessions["test"]).items())
    _, pools = connected_components(coo_array((np.ones(len(people)), people.T), (people.max() + 1,) * 2))
    # Only target trials show which utterances are one person's. The rest could pass for many people.
    known = set(people[trials.values, 0].tolist())
    of_model = _whose(trials.model_keys, trials.models, people[:, 0])
    of_test = _whose(trials.test_keys, trials.tests, people[:, 1])
    names = {who: key for key, who in (*of_test.items(), *of_model.items())}
    enrolled = {key: of_model[name] for key, name in models.items() if name in of_model}
    for name, whose in (("enroll", enrolled), ("test", of_test)):
        owner = exp.owner(name)
        for segment in utterances.read_segments(f"scp:{exp.data(owner, 'wav.scp')}", str(exp.segments(owner))):
            if (who := whose.get(segment.key, -1)) in known:
                recording = sessions[name].get(segment.key, segment.recording.source)
                unheard = Voice("", (), ())
                yield Heard(names[who], recording, unheard, segment.key, partial(read, segment), int(pools[who]))


def _whose(keys: list[str], places: np.ndarray, people: np.ndarray) -> dict[str, int]:
    used, firsts = np.unique(places, return_index=True)
    return {keys[place]: int(who) for place, who in zip(used, people[firsts])}
