"""The seconds of speech on the two sides of each trial, from tables like Kaldi's utt2dur."""

import math
from dataclasses import dataclass

import numpy as np

from svda.errors import InputError, examples
from svda.io import text
from svda.io.trials.lists import Trials
from svda.io.trials.sides import named_like
from svda.options import Options, option


@dataclass(frozen=True)
class SecondsOptions(Options):
    seconds: str = option("", "Each test's seconds of speech, laid out like utt2dur; the ratio then depends on them")
    enroll_seconds: str = option("", "The same for the models, if they are not in that table")
    max_speech: float = option(0.0, "The seconds that the tests were cut to; 0 if they are whole", at_least=0)


def read_seconds(name: str) -> dict[str, float]:
    seconds = {}
    for key, row in text.read_table(name).items():
        try:
            seconds[key] = float(row.value)
        except ValueError:
            seconds[key] = math.nan
        if not 0 <= seconds[key] < math.inf:
            raise InputError(f"{row.where} has '{row.value}' for its seconds. Write a number such as 7.25.")
    return seconds


def of_trials(trials: Trials, options: SecondsOptions) -> np.ndarray | None:
    """Return (N, 2) seconds, or None if there is no table or it is empty."""
    if options.enroll_seconds and not options.seconds:
        raise InputError("--enroll-seconds needs --seconds, for the tests. Give both.")
    if not (tests := read_seconds(options.seconds) if options.seconds else {}):
        return None
    models = read_seconds(options.enroll_seconds) if options.enroll_seconds else tests
    sides = []
    for name, table, keys, rows in (
        (options.enroll_seconds or options.seconds, models, trials.model_keys, trials.models),
        (options.seconds, tests, named_like(trials.test_keys, tests), trials.tests),
    ):
        if absent := [key for key in keys if key not in table]:
            raise InputError(
                f"{name} lacks the seconds of {len(absent)} ids in {trials.name}: {examples(absent)}. Add them."
            )
        sides.append(np.array([table[key] for key in keys])[rows])
    return np.column_stack((sides[0], np.minimum(sides[1], options.max_speech or np.inf)))
