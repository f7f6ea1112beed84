"""Finding what a command in an scp table reads, without running it, so that replaced audio is noticed."""

import glob
import os
import re
from collections.abc import Iterator

from svda.io import dependencies

_PIECE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s|&;<>()'"\\]+""")
_TOKEN = re.compile(rf"(?:{_PIECE.pattern})+|\d*>[>&]?|\|\||&&|[|&;(]")
_VARIABLE = re.compile(r"\\(.)|\$(\w+)|\$\{(\w+)\}")
# Substitution, the shell's other expansions, and Kaldi's lists of further files.
_INDIRECT = re.compile(r"`|\$(?!\w|\{\w+\})|\{[^\s}]*(,|\.\.)|\bscp[,\w]*:|\bconcat\b")
# These change what a name means, or find their inputs by themselves.
_OPAQUE = re.compile(r"cd|pushd|eval|source|\.|export|read|for|xargs|find|(ba|z|da)?sh|perl|python[\d.]*|\w+=.*")


def watch_command(command: str) -> None:
    """Watch the files and variables that `command |` names. If it may read others, its output is never fresh."""
    known = not _INDIRECT.search(command)
    for pipeline in _pipelines(command.strip().removesuffix("|")):
        for place, (program, *arguments) in enumerate(pipeline):
            for path in _files(program) if "/" in program else ():
                dependencies.watch(path, audio=True)
            named = [dependencies.watch(path, audio=True) for word in arguments for path in _files(word)]
            is_opaque = _OPAQUE.fullmatch(program) or _OPAQUE.fullmatch(os.path.basename(program))
            known = known and not is_opaque and bool(named or place)  # later programs read the pipe
    if not known:
        dependencies.unknown_inputs.append("a command in a table reads files that it does not name")


def _pipelines(script: str) -> Iterator[list[list[str]]]:
    """Yield each pipeline as the words of its programs, still quoted. The targets of `>` are left out."""
    pipeline: list[list[str]] = [[]]
    tokens = iter([*_TOKEN.findall(script), ";"])
    for token in tokens:
        if token in ("||", "&&", "&", ";", "("):
            yield [words for words in pipeline if words]
            pipeline = [[]]
        elif token == "|":
            pipeline.append([])
        elif token.startswith(">"):
            next(tokens, "")
        else:
            pipeline[-1].append(token)


def _files(word: str) -> list[str]:
    """Return the files that a word names: as a whole, or inside it, as in `--rir=a.wav` and `ark:a.ark:12`."""
    pattern = "".join(map(_as_pattern, _PIECE.findall(word)))
    if word.startswith("~"):
        dependencies.variables.add("HOME")
        home, slash, rest = pattern.partition("/")
        pattern = glob.escape(os.path.expanduser(home)) + slash + rest
    if found := _matches(pattern):
        return found
    parts = re.split(r"[\s=,:|]+", pattern)
    return [path for part in parts for path in _matches(part)] if len(parts) > 1 else []


def _as_pattern(piece: str) -> str:
    """Expand a quoted or bare piece of a word to a pattern for `glob`."""
    if piece.startswith("'"):
        return glob.escape(piece[1:-1])
    if piece.startswith("\\"):
        return glob.escape(piece[1])
    if piece.startswith('"'):
        return glob.escape(_VARIABLE.sub(_value, piece[1:-1]))
    return _VARIABLE.sub(_value, piece)


def _value(found: re.Match[str]) -> str:
    if escaped := found[1]:
        return escaped if escaped in '$`"\\' else found[0]
    dependencies.variables.add(name := found[2] or found[3])
    return os.environ.get(name, "")


def _matches(pattern: str) -> list[str]:
    if not re.search(r"[*?[]", pattern):
        return [pattern] if os.path.isfile(pattern) else []
    # A new file may come to match, so each folder that is searched counts too.
    parts = pattern.split("/")
    for depth, part in enumerate(parts):
        if re.search(r"[*?[]", re.sub(r"\[[*?[]\]", "", part)):
            for folder in glob.glob("/".join([*parts[:depth], ""]) or "."):
                dependencies.watch(folder)
    # The shell leaves a pattern that matches nothing as it is.
    return [path for path in glob.glob(pattern) or [pattern] if os.path.isfile(path)]
