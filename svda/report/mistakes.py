"""Where the leading system goes wrong: its worst trials, and its worst speakers."""

from collections.abc import Iterator, Sequence

import numpy as np

from svda.io.trials.lists import read_scores
from svda.maths.scoring import NO_SPEECH
from svda.report.comparison import Comparison, TrialList
from svda.report.results import Result
from svda.report.tables import Table, plain

SHOWN = 10  # rows in each table


def worst(comparison: Comparison, results: Sequence[Result]) -> Iterator[Table]:
    for listed in comparison.lists:
        leaders = (r for r in results if r.is_main and r.scoring.system == results[0].scoring.system)
        if result := next((r for r in leaders if r.condition.trials == listed.name), None):
            scores, is_target = read_scores(str(listed.scores[result.scoring]), listed.trials), listed.trials.values
            judged = listed.trials.once_each(scores != NO_SPEECH)
            # Errors are counted where there are as many misses as false alarms.
            threshold = np.quantile(scores[is_target], result.eer / 100)
            is_wrong = judged & (is_target != (scores >= threshold))
            title = f"{result.scoring.system} on {listed.name}"
            for kind, rows in (("lowest targets", is_wrong & is_target), ("highest nontargets", is_wrong & ~is_target)):
                yield _trials(f"{title}: the {kind}", listed, scores, np.flatnonzero(rows), threshold)
            yield _speakers(f"{title}: the worst speakers", listed, judged, is_wrong, threshold)


def _trials(title: str, listed: TrialList, scores: np.ndarray, rows: np.ndarray, threshold: float) -> Table:
    trials, furthest = listed.trials, rows[np.argsort(-np.abs(scores[rows] - threshold), kind="stable")[:SHOWN]]
    cells = [
        [trials.model_keys[trials.models[row]], trials.test_keys[trials.tests[row]], f"{scores[row]:#.4g}"]
        for row in furthest
    ]
    return plain(title, ["Model", "Test", "Score"], cells)


def _speakers(title: str, listed: TrialList, judged: np.ndarray, is_wrong: np.ndarray, threshold: float) -> Table:
    """Rank speakers by their errors beyond the average rate. A nontarget counts for the speakers on both sides."""
    trials, size = listed.trials, listed.people.max() + 1
    excess, counts = np.zeros(size), []
    for kind, sides in ((trials.values, listed.people[:, :1]), (~trials.values, listed.people)):
        wrong, tried = (np.bincount(sides[kind & rows].ravel(), minlength=size) for rows in (is_wrong, judged))
        excess += wrong / max(1, wrong.sum()) - tried / max(1, tried.sum()) * wrong.any()
        counts.append((wrong, tried))
    cells = [
        [_name(listed, person), *(f"{wrong[person]} of {tried[person]}" for wrong, tried in counts)]
        for person in np.argsort(-excess, kind="stable")[:SHOWN]
        if excess[person] > 0
    ]
    note = f"Errors are counted at the EER's threshold, {threshold:.4g}. Most errors beyond the average come first."
    return plain(title, ["Speaker", "Misses", "False alarms"], cells, [note] * bool(cells))


def _name(listed: TrialList, person: int) -> str:
    """A person goes by their label in utt2spk, or else by one of their models or tests."""
    trials, (as_model, as_test) = listed.trials, (listed.people == person).T
    keys = [trials.model_keys[n] for n in trials.models[as_model][:1]]
    keys += [trials.test_keys[n] for n in trials.tests[as_test][:1]]
    named = (listed.speakers[key] for key in keys[::-1] if listed.speakers.get(key, key) != key)
    return next(named, "the speaker of " * (keys[0] in trials.test_keys) + keys[0])
