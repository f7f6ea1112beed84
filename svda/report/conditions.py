"""Dividing a trial list by gender, and by the columns of its key."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from svda.errors import InputError, examples
from svda.report.comparison import TrialList

MOST_VALUES = 100  # in one column
_GENDERS = {"m": "male", "male": "male", "f": "female", "female": "female"}


class Condition(NamedTuple):
    """A trial list, or a part of it."""

    trials: str
    gender: str
    subset: str  # such as source=voip
    models: int
    speakers: int
    targets: int
    nontargets: int
    same_recording: int
    trained_on: int

    @property
    def part(self) -> str:
        """Empty for the whole list."""
        return self.subset if self.gender == "pooled" else self.gender


def columns_of(listed: TrialList) -> list[str]:
    return list(listed.trials.sheet.places.conditions) if listed.trials.sheet else []


def check_columns(lists: Sequence[TrialList], wanted: Sequence[str]) -> None:
    known = dict.fromkeys(name for listed in lists for name in columns_of(listed))
    if any((listed.genders != "").any() for listed in lists):
        known["gender"] = None
    for name in wanted:
        if name.lower() not in map(str.lower, known):
            advice = f"Choose from {examples(known, 20)}" if known else "Add it after the label, under a header"
            raise InputError(f"--by: no trial list has a condition column '{name}'. {advice}.")


def divide(listed: TrialList, by: Sequence[str]) -> Iterator[tuple[Condition, np.ndarray]]:
    """Yield the whole list, and each part that has both kinds of trial, with a mask of its trials."""
    trials = listed.trials
    for gender, subset, marked in _parts(listed, [name.lower() for name in by]):
        labels = trials.values[chosen := trials.once_each(marked)]
        if labels.any() and not labels.all():
            speakers = np.unique(listed.people[chosen][labels])  # any other could be one of these by another name
            counts = (len(np.unique(trials.models[chosen])), len(speakers), labels.sum(), (~labels).sum())
            flawed = (marks[chosen].sum() for marks in listed.flaws)
            yield Condition(listed.name, gender, subset, *map(int, (*counts, *flawed))), chosen


def is_gender(column: str) -> bool:
    return column.lower() in ("gender", "sex")


def _parts(listed: TrialList, by: Sequence[str]) -> Iterator[tuple[str, str, np.ndarray]]:
    sheet, is_target = listed.trials.sheet, listed.trials.values
    columns = {c: sheet.condition(c) for c in columns_of(listed) if sheet and (c.lower() in by or is_gender(c))}
    genders = {"male": listed.genders == "m", "female": listed.genders == "f"}
    for name in list(filter(is_gender, columns)):
        values, codes = columns[name]
        meanings = np.array([_GENDERS.get(value.lower(), "") for value in values])
        genders = {gender: (meanings == gender)[codes] for gender in genders} if any(meanings) else genders
        if all(meanings) or name.lower() not in by:
            del columns[name]
    yield "pooled", "", np.ones_like(is_target)
    yield from ((gender, "", chosen) for gender, chosen in genders.items())
    for name, (values, codes) in columns.items():
        if len(values) > MOST_VALUES:
            raise InputError(
                f"--by: the column '{name}' has {len(values)} values. Group them in {MOST_VALUES} or fewer."
            )
        for value in sorted(values):
            chosen, subset = codes == values.index(value), f"{name}={value}"
            # Some conditions, such as a matching telephone number, hold for one kind of trial only.
            for others, kind in ((~is_target, "nontargets"), (is_target, "targets")):
                if not (chosen & others).any():
                    chosen, subset = chosen | others, f"{subset}, against all {kind}"
            yield "pooled", subset, chosen
