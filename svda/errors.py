"""The one error that users see, and the phrases that its messages share."""

import difflib
from collections.abc import Collection, Iterable
from itertools import islice


class InputError(Exception):
    """A fault that the user can put right. The message says where, what, and what to do."""


def examples(names: Collection[str], most: int = 3) -> str:
    return ", ".join(f"'{name}'" for name in islice(names, most)) + (", ..." if len(names) > most else "")


def suggestion(word: str, known: Iterable[str], otherwise: str) -> str:
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f"Did you mean {nearest[0]}?" if nearest else otherwise
