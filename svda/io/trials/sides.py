"""The two sides of a call. NIST gives the side a column of its own, and Kaldi's recipes put it in the test's name."""

from collections import Counter
from collections.abc import Collection, Iterable


def is_side(word: str) -> bool:
    return word.lower() in ("a", "b")


def named_like(tests: Collection[str], others: Iterable[str]) -> list[str]:
    """Give tests such as `tabcd_A` the names that they have among `others`: `tabcd_A`, `tabcd_a` or `tabcd`.

    The last will do only if one side of that call is tested. Unless every test has a side, none is renamed.
    """
    if not all(test[-2:-1] == "_" and is_side(test[-1]) for test in tests):
        return list(tests)
    known, sides = set(others), Counter(test[:-2] for test in tests)

    def renamed(test: str) -> str:
        call = test[:-2]
        names = (test, f"{call}_{test[-1].swapcase()}", call if sides[call] == 1 else test)
        return next((name for name in names if name in known), test)

    return list(map(renamed, tests))
