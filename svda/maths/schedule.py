"""How much of the data each EM iteration sees. Early iterations only find the way, and a share serves for that."""

from typing import Any

from svda.options import option

WIDEST = 16


def schedule_option() -> Any:
    text = "growing: each iteration takes a larger share of the data, and the last takes all; plain: each takes all"
    return option("growing", text, ("growing", "plain"))


def strides(schedule: str, iterations: int, widest: int) -> list[int]:
    """Return k for each iteration, which takes 1/k of the data: ..., 16, 8, 4, 1, but never above `widest`."""
    widest = 1 if schedule == "plain" else max(1, min(widest, WIDEST))
    return [min(2 ** (left + 1), widest) if left else 1 for left in reversed(range(iterations))]


def share(stride: int) -> str:
    """Describe a stride, for the end of a message."""
    return f", on 1/{stride} of the data" if stride > 1 else ""
