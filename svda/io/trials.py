"""Trial lists and score files."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from svda.errors import InputError, examples
from svda.io import columns, files, text
from svda.kernels import cores

log = logging.getLogger(__name__)

_LABELS = {
    **dict.fromkeys((b"target", b"tgt", b"true", b"1"), True),
    **dict.fromkeys(
        (b"nontarget", b"non-target", b"non_target", b"imp", b"impostor", b"imposter", b"false", b"0", b"-1"), False
    ),
}
_COLUMN_NAME = (
    rb"#?((is|enrol+|enrol+ment|train|model|speaker|spk|test|segment|seg|utt|utterance|file|wav|path|audio|probe|trial"
    rb"|key|id|name|label|target|type|ground|truth|class|same|answer|result|eval|evaluation|score|llr|side)[-_]?)+"
)


class Listing(NamedTuple):
    """A file of trials or scores, and which of its columns hold what."""

    name: str
    extents: list[columns.Extent]
    form: tuple[str, ...]  # such as ("enrol", "test", "label")

    def block(self, extent: columns.Extent) -> columns.Block:
        return columns.Block(extent, len(self.form), " ".join(self.form))

    @property
    def sides(self) -> tuple[int, int]:
        return self.form.index("enrol"), self.form.index("test")


class Trials(NamedTuple):
    name: str
    model_keys: list[str]
    test_keys: list[str]
    models: np.ndarray  # (N,) places in model_keys
    tests: np.ndarray
    values: np.ndarray  # (N,) whether each is a target, or its score; empty for a list without labels


def open_trials(name: str) -> Listing:
    """Recognise Kaldi's `a b target`, VoxCeleb's `1 a b` or a bare `a b`, with or without a header."""
    path, start, rows = _first_rows(name)
    form: tuple[str, ...]
    if len(rows[0]) == 3:
        # By majority, so that a mistyped label is reported as one.
        full = [row for row in rows if len(row) == 3]
        first, last = (2 * sum(row[i].lower() in _LABELS for row in full) > len(full) for i in (0, 2))
        if first and last and all(row[2].isdigit() for row in full):
            raise InputError(f"{name}: the first and last columns could both be labels. Write target and nontarget.")
        form = ("label", "enrol", "test") if first and not last else ("enrol", "test", "label")
    else:
        form = ("enrol", "test") if len(rows[0]) == 2 else ("enrol", "test", "label")
    return Listing(name, columns.extents(name, path, start), form)


def open_scores(name: str) -> Listing:
    path, start, _ = _first_rows(name)
    return Listing(name, columns.extents(name, path, start), ("enrol", "test", "score"))


def read_trials(name: str) -> Trials:
    return _read(open_trials(name))


def read_scores(name: str, trials: Trials) -> np.ndarray:
    """Return each trial's score, matched by key. Scores of other pairs are ignored."""
    scored = _read(open_scores(name), trials.model_keys, trials.test_keys)
    width = len(scored.test_keys)
    wanted, pairs = (side.models.astype(np.int64) * width + side.tests for side in (trials, scored))
    order = _check_repeats(scored, pairs, "scores")
    if np.array_equal(wanted, pairs):
        return scored.values
    places = order[np.minimum(np.searchsorted(pairs[order], wanted), len(pairs) - 1)]
    if len(missing := np.flatnonzero(pairs[places] != wanted)):
        raise InputError(
            f"{name} has no score for {len(missing)} trials of {trials.name}: "
            f"{examples([_pair(trials, row) for row in missing[:4]])}. Score this list, or remove those trials."
        )
    return scored.values[places]


def read_systems(first: Listing, others: Sequence[str]) -> np.ndarray:
    """Return (N, K) scores of several systems, for the pairs of the first and in its order."""
    pairs = _read(first)
    return np.column_stack([pairs.values, *(read_scores(name, pairs) for name in others)])


def read_labelled_scores(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read Kaldi's `score target` lines."""
    path, start, _ = _first_rows(name)
    listing = Listing(name, columns.extents(name, path, start), ("score", "label"))

    def read(extent: columns.Extent) -> tuple[np.ndarray, np.ndarray]:
        block = listing.block(extent)
        return block.numbers(0), _labels(block, 1)

    scores, labels = map(np.concatenate, zip(*cores.imap(read, listing.extents)))
    return scores, require_both_kinds(labels, name)


def require_both_kinds(labels: np.ndarray, name: str) -> np.ndarray:
    if not len(labels):
        raise InputError(
            f"{name} has no labels, so no error rate can be measured. Add target or nontarget to each line."
        )
    if labels.all() or not labels.any():
        missing = "nontarget" if labels.any() else "target"
        raise InputError(f"{name} has no {missing} trials, so no error rate can be measured. Add some.")
    return labels


def look_up(block: columns.Block, column: int, places: Mapping[bytes, int]) -> np.ndarray:
    """Return the place of each line's key, or -1."""
    codes, words = block.words(column)
    return np.array([places.get(word, -1) for word in words], np.int32)[codes]


def _read(listing: Listing, model_keys: Sequence[str] = (), test_keys: Sequence[str] = ()) -> Trials:
    known = [{key.encode(): place for place, key in enumerate(keys)} for keys in (model_keys, test_keys)]

    def parse(extent: columns.Extent) -> tuple[list[tuple[np.ndarray, list[bytes]]], np.ndarray]:
        block, values = listing.block(extent), np.empty(0, bool)
        if "label" in listing.form:
            values = _labels(block, listing.form.index("label"))
        elif "score" in listing.form:
            values = block.numbers(2)
        return [block.words(column) for column in listing.sides], values

    parts = []
    for sides, values in cores.imap(parse, listing.extents):
        renumbered = (
            np.array([places.setdefault(word, len(places)) for word in words], np.int32)[codes]
            for places, (codes, words) in zip(known, sides)
        )
        parts.append((*renumbered, values))
    models, tests = ([text.decode(word, listing.name) for word in places] for places in known)
    trials = Trials(listing.name, models, tests, *map(np.concatenate, zip(*parts)))
    if "label" in listing.form:
        _check_repeats(trials, trials.models.astype(np.int64) * len(tests) + trials.tests, "labels")
    return trials


def _check_repeats(trials: Trials, pairs: np.ndarray, what: str) -> np.ndarray:
    """A pair may be listed twice, as in VoxCeleb1, but not with two values. Returns the pairs' sorting order."""
    order = np.argsort(pairs)
    clashes = np.flatnonzero((np.diff(pairs[order]) == 0) & (np.diff(trials.values[order]) != 0))
    if len(clashes):
        raise InputError(
            f"{trials.name}: '{_pair(trials, order[clashes[0]])}' is a duplicate with two {what}. Keep one."
        )
    return order


def _pair(trials: Trials, row: int) -> str:
    return f"{trials.model_keys[trials.models[row]]} {trials.test_keys[trials.tests[row]]}"


def _labels(block: columns.Block, column: int) -> np.ndarray:
    codes, words = block.words(column)
    for code, word in enumerate(words):
        if word.lower() not in _LABELS:
            where = block.where(int(np.argmax(codes == code)))
            raise InputError(f"{where}: '{text.decode(word[:40], where)}' is not a label. Write target or nontarget.")
    return np.array([_LABELS[word.lower()] for word in words], bool)[codes]


def _first_rows(name: str) -> tuple[str, int, list[list[bytes]]]:
    """Return the file, where its data start after any BOM and header, and the fields of its first lines."""
    path = files.seekable(name)
    with open(path, "rb") as stream:
        head = stream.read(1 << 16)
    text.decode(head.rpartition(b"\n")[0] + b"\n", name)
    start = 3 if head.startswith(b"\xef\xbb\xbf") else 0
    lines = list(re.finditer(rb"[^\s][^\r\n]*", head[start:]))
    rows = [line[0].split() for line in lines]
    if rows and _is_header(rows[0], rows[1:]):
        log.info("%s: took '%s' for a header", name, lines[0][0].decode(errors="replace"))
        start, rows = start + lines[0].end(), rows[1:]
    if not rows:
        raise InputError(f"{name} has no trials. Check the step that made it.")
    return path, start, rows


def _is_header(row: list[bytes], others: list[list[bytes]]) -> bool:
    """A header is made of words such as `modelid` and `label`. In any doubt the line is a trial, so none is lost."""
    row, others = [word.lower() for word in row], [[word.lower() for word in other] for other in others]
    if row[0] == b"#":
        return True
    if not others or not all(re.fullmatch(_COLUMN_NAME + rb"[12ab]?|[ab]", word) for word in row):
        return False
    if len(row) > 2 and row[-1] not in _LABELS:  # with no label it cannot be a trial
        return True
    if len(row) > 2 and all(other[-1] in (b"1", b"0", b"-1", b"true", b"false") for other in others):
        return True  # `target` is the column's name
    stems = [re.sub(rb"(?<=..)[-_]?[12ab]$", b"", word) for word in row[:2]]
    if any(word.startswith(stem) for other in others for stem, word in zip(stems, other)):
        return False  # other lines have ids like these
    is_numbered_pair = len(row) == 2 and stems[0] == stems[-1] and row[0] < row[1]  # such as `file1 file2`
    return is_numbered_pair or all(re.fullmatch(_COLUMN_NAME, word) for word in row)
