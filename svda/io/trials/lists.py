"""Trial lists and score files."""

import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from svda.errors import InputError, examples
from svda.io import dependencies, files, text
from svda.io.trials import columns, spreadsheets
from svda.io.trials.sides import is_side, named_like
from svda.io.trials.spreadsheets import Places, Sheet
from svda.kernels import cores

log = logging.getLogger(__name__)

_LABELS = {
    **dict.fromkeys(["target", "tgt", "true", "same", "genuine", "yes", "1", "1.0"], True),
    **dict.fromkeys(["nontarget", "non-target", "non_target", "imp", "impostor", "imposter"], False),
    **dict.fromkeys(["false", "different", "no", "0", "0.0", "-1"], False),
}
_COLUMN_NAME = (
    r"#?((is|enrol+|enrol+ment|train|model|speaker|spk|test|segment|seg|utt|utterance|file|wav|path|audio|probe|trial"
    r"|key|id|name|label|target|type|ground|truth|class|same|answer|result|eval|evaluation|score|llr|side)[-_ ]?)+"
)
_PREAMBLE = re.compile(r"#(\s.*)?|sep=.|[^,;]*[,;]{2,}")  # a comment, Excel's hint, or a title in one cell


class Listing(NamedTuple):
    """A file of trials or scores, and which of its columns hold what."""

    name: str
    extents: list[columns.Extent]
    form: tuple[str, ...]  # such as ("enrol", "test", "label")
    sheet: Sheet | None = None  # what it was rewritten from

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
    sheet: Sheet | None = None
    repeats: int = 0  # lines of a labelled list whose pair an earlier line has

    def once_each(self, chosen: np.ndarray) -> np.ndarray:
        """Take the repeats out of a mask of trials, as they are no new evidence."""
        if not self.repeats:
            return chosen
        rows, once = np.flatnonzero(chosen), np.zeros_like(chosen)
        once[rows[np.unique(_pairs(self)[rows], return_index=True)[1]]] = True
        return once


class _Opening(NamedTuple):
    """The first lines of a list."""

    name: str
    path: str
    separator: str  # empty for blanks
    header: list[str]
    header_line: int  # 0 without a header
    start: int  # of the data, in bytes
    rows: list[list[str]]  # those of the usual width

    def columns(self, test: Callable[[str], bool]) -> list[int]:
        """Return the columns whose fields mostly pass a test, so that a mistyped field is reported as one."""
        passing = [sum(map(test, column)) for column in zip(*self.rows)]
        return [column for column, count in enumerate(passing) if 2 * count > len(self.rows)]

    def named(self, pattern: str) -> list[int]:
        return [column for column, word in enumerate(self.header) if re.search(pattern, word, re.IGNORECASE)]

    def label_column(self) -> int | None:
        width, labels = len(self.rows[0]), self.columns(_is_label)
        for pattern in ("label|target|truth", "^(is.?)?same$", "same"):  # a condition may be named same_gender
            labels = [column for column in self.named(pattern) if column in labels] or labels
        if labels == [0, 2] and all(row[2].isdigit() for row in self.rows):
            raise InputError(
                f"{self.name}: the first and last columns could both be labels. Write target and nontarget."
            )
        is_unlabelled = width == 2 or (not labels and self.columns(is_side) == [2] and width == 3)
        return (
            None if is_unlabelled else 1 if labels == [1] and 1 in self.named("label|target") else _value_column(labels)
        )

    def sheet(self, value: int | None) -> Sheet | None:
        """Return the list whose labels or scores are in the column `value`, if it has to be rewritten."""
        width, places = len(self.rows[0]), spreadsheets.find_places(self.header, self.rows, value)
        if places and (self.separator or width > (2 if value is None else 3) or places.enrol > places.test):
            return Sheet(self.name, self.path, self.separator, self.header_line, width, places)
        return None

    def listing(self, value: int | None, kind: str, known_tests: Iterable[str] = ()) -> Listing:
        form = ["enrol", "test"]
        sheet = self.sheet(value)
        if value is not None:
            form.insert(value if len(self.rows[0]) == 3 and not sheet else 2, kind)
        path, start = (sheet.rewrite(known_tests), 0) if sheet else (self.path, self.start)
        return Listing(self.name, columns.extents(self.name, path, start), tuple(form), sheet)


def open_trials(name: str, known_tests: Iterable[str] = ()) -> Listing:
    """Recognise Kaldi's `a b target`, VoxCeleb's `1 a b`, NIST's `a b side target` or a bare `a b`, also as CSV."""
    opening = _open(name)
    return opening.listing(opening.label_column(), "label", known_tests)


def open_scores(name: str) -> Listing:
    opening = _open(name)
    numbers = opening.columns(_is_number)
    named = [column for column in opening.named("score|llr") if column in numbers]
    # A file may keep each trial's label beside its score.
    scores = [column for column in named or numbers if not all(_is_label(row[column]) for row in opening.rows)]
    if len(after_ids := [column for column in scores if column >= 2]) > 1:
        raise InputError(
            f"{name}: columns {after_ids[0] + 1} and {after_ids[1] + 1} could both be the score. "
            "Keep one, or head it 'score'."
        )
    return opening.listing(_value_column(after_ids or named or numbers), "score")


def _value_column(candidates: Sequence[int]) -> int:
    """A label or score comes after the two ids, or else before them."""
    return next((column for column in candidates if column >= 2), 0 if 0 in candidates else 2)


def read_trials(name: str, known_tests: Iterable[str] = ()) -> Trials:
    return _read(open_trials(name, known_tests))


def copy_trials(name: str, copy: Path, known_tests: Iterable[str]) -> None:
    """Write a list in a plain form. If that loses conditions, the list is also kept whole, in keys/."""
    listing, key = open_trials(name, known_tests), copy.parent / "keys" / copy.name
    shutil.copyfile(listing.extents[0].path, copy)
    if listing.sheet and listing.sheet.places.conditions:
        key.parent.mkdir(exist_ok=True)
        shutil.copyfile(listing.sheet.path, key)


def read_copy(copy: Path) -> Trials:
    """Read what `copy_trials` wrote."""
    trials = read_trials(str(copy))
    if not dependencies.exists(key := copy.parent / "keys" / copy.name):
        return trials
    opening = _open(str(key))
    return trials._replace(sheet=opening.sheet(opening.label_column()))


def read_scores(name: str, trials: Trials) -> np.ndarray:
    """Return each trial's score, matched by key. Scores of other pairs are ignored."""
    scored = _read(open_scores(name), trials.model_keys)
    ours = named_like(trials.test_keys, scored.test_keys)
    known = {key: place for place, key in enumerate(ours)}
    theirs = np.array([known.setdefault(key, len(known)) for key in named_like(scored.test_keys, ours)])
    wanted = trials.models.astype(np.int64) * len(known) + trials.tests
    pairs = scored.models.astype(np.int64) * len(known) + theirs[scored.tests]
    order, _ = _check_repeats(scored, pairs, "scores")
    if np.array_equal(wanted, pairs):
        return scored.values
    places = order[np.minimum(np.searchsorted(pairs[order], wanted), len(pairs) - 1)]
    if len(missing := np.flatnonzero(pairs[places] != wanted)):
        raise InputError(
            f"{name} has no score for {len(missing)} trials of {trials.name}: "
            f"{examples([_pair(trials, row) for row in missing[:4]])}. Score this list, or remove those trials."
        )
    return scored.values[places]


def read_systems(first: Listing, others: Sequence[str]) -> tuple[Trials, np.ndarray]:
    """Return the pairs of the first system, and the (N, K) scores that all give them."""
    pairs = _read(first)
    return pairs, np.column_stack([pairs.values, *(read_scores(name, pairs) for name in others)])


def read_labelled_scores(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read Kaldi's `score target` lines."""
    opening = _open(name)
    path, start, form = opening.path, opening.start, ["score", "label"]
    if opening.separator:  # there are no ids, so the label stands in for both
        sheet = Sheet(name, path, opening.separator, opening.header_line, 2, Places(1, 1, None, 0, {}))
        path, start, form = sheet.rewrite(()), 0, ["label", "label", "score"]
    listing = Listing(name, columns.extents(name, path, start), tuple(form))

    def read(extent: columns.Extent) -> tuple[np.ndarray, np.ndarray]:
        block = listing.block(extent)
        return block.numbers(form.index("score")), _labels(block, 1)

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


def _read(listing: Listing, model_keys: Sequence[str] = ()) -> Trials:
    known = [{key.encode(): place for place, key in enumerate(model_keys)}, {}]

    def parse(extent: columns.Extent) -> tuple[list[tuple[np.ndarray, list[bytes]]], np.ndarray]:
        block, values = listing.block(extent), np.empty(0, bool)
        if "label" in listing.form:
            values = _labels(block, listing.form.index("label"))
        elif "score" in listing.form:
            values = block.numbers(listing.form.index("score"))
        return [block.words(column) for column in listing.sides], values

    parts = []
    for sides, values in cores.imap(parse, listing.extents):
        renumbered = (
            np.array([places.setdefault(word, len(places)) for word in words], np.int32)[codes]
            for places, (codes, words) in zip(known, sides)
        )
        parts.append((*renumbered, values))
    models, tests = ([text.decode(word, listing.name) for word in places] for places in known)
    enrolled, tested, values = map(np.concatenate, zip(*parts))
    trials = Trials(listing.name, models, tests, enrolled, tested, values, listing.sheet)
    repeats = _check_repeats(trials, _pairs(trials), "labels")[1] if "label" in listing.form else 0
    return trials._replace(repeats=repeats)


def _pairs(trials: Trials) -> np.ndarray:
    return trials.models.astype(np.int64) * len(trials.test_keys) + trials.tests


def _check_repeats(trials: Trials, pairs: np.ndarray, what: str) -> tuple[np.ndarray, int]:
    """A pair may be listed twice, but not with two values. Returns the pairs' sorting order, and how many repeat."""
    order = np.argsort(pairs)
    is_repeat = np.diff(pairs[order]) == 0
    if len(clashes := np.flatnonzero(is_repeat & (np.diff(trials.values[order]) != 0))):
        raise InputError(
            f"{trials.name}: '{_pair(trials, order[clashes[0]])}' is a duplicate with two {what}. Keep one."
        )
    return order, int(is_repeat.sum())


def _pair(trials: Trials, row: int) -> str:
    return f"{trials.model_keys[trials.models[row]]} {trials.test_keys[trials.tests[row]]}"


def _labels(block: columns.Block, column: int) -> np.ndarray:
    codes, words = block.words(column)
    labels = [word[:40].decode(errors="replace") for word in words]
    for code, label in enumerate(labels):
        if not _is_label(label):
            where = block.extent.where(int(np.argmax(codes == code)))
            raise InputError(f"{where}: '{label}' is not a label. Write target or nontarget.")
    return np.array([_LABELS[label.lower()] for label in labels], bool)[codes]


def _is_label(word: str) -> bool:
    return word.lower() in _LABELS


def _is_number(word: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", word, re.IGNORECASE))


def _open(name: str) -> _Opening:
    path = files.seekable(name)
    with open(path, "rb") as stream:
        head = stream.read(1 << 16)
        if stream.read(1):
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
    text.decode(head + b"\n", name)
    start = 3 if head.startswith(b"\xef\xbb\xbf") else 0
    found = list(re.finditer(rb"[^\s][^\r\n]*", head[start:]))[:200]
    lines = [line[0].decode().strip(text.BLANKS + "\ufeff") for line in found]
    above = next((row for row, line in enumerate(lines) if not _PREAMBLE.fullmatch(line)), len(lines))
    separator = spreadsheets.separator(lines[above:], lambda word: _is_label(word) or _is_number(word))
    rows, header, header_line = [spreadsheets.split(line, separator) for line in lines[above:]], [], 0
    if rows and _is_header(rows[0], rows[1:]):
        header, *rows = rows
        above += 1
    if above:
        log.info("%s: took '%s' for a header", name, " / ".join(lines[:above]))
        start += found[above - 1].end()
        header_line = len(head[:start].splitlines())
    if not rows:
        raise InputError(f"{name} has no trials. Check the step that made it.")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    header = header if len(header) == width else spreadsheets.usual_header(rows)
    return _Opening(name, path, separator, header, header_line, start, rows)


def _is_header(row: list[str], others: list[list[str]]) -> bool:
    """A header is made of words such as `modelid` and `label`. In any doubt the line is a trial, so none is lost."""
    row, others = [word.lower() for word in row], [[word.lower() for word in other] for other in others]
    if others and not row[0]:  # pandas leaves its column of row numbers without a name
        return True
    is_name = [bool(re.fullmatch(_COLUMN_NAME + r"[12ab]?|[ab]", word)) for word in row]
    if len(row) > 2 and not any(_is_label(word) or _is_number(word) for word in row):
        # Without a label or a score it cannot be a trial. A mistyped label is no column's name.
        names = [word for word in row if re.fullmatch("label|score|llr|target_?type", word)]
        return bool(names) or all(is_name)
    if not others or not all(is_name[:3]):  # conditions of any name may follow
        return False
    below = [word for other in others for name, word in zip(row, other) if name == "target"]
    if below and all(_is_number(word) or word in ("true", "false") for word in below):
        return True  # `target` is the column's name
    stems = [re.sub(r"(?<=..)[-_]?[12ab]$", "", word) for word in row[:2]]
    if any(word.startswith(stem) for other in others for stem, word in zip(stems, other)):
        return False  # other lines have ids like these
    is_numbered_pair = len(row) == 2 and stems[0] == stems[-1] and row[0] < row[1]  # such as `file1 file2`
    return is_numbered_pair or all(re.fullmatch(_COLUMN_NAME, word) for word in row[:3])
