"""Grouping small items, so that each call does enough work to be worth making."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], sizes: Iterable[float], enough: float) -> Iterator[list[Item]]:
    batch, filled = [], 0.0
    for item, size in zip(items, sizes):
        batch.append(item)
        filled += size
        if filled >= enough:
            yield batch
            batch, filled = [], 0.0
    if batch:
        yield batch


def shuffled(items: Sequence[Item]) -> list[Item]:
    """Return the items in a fixed random order, so that any share of them has all kinds."""
    return random.Random(0).sample(items, len(items))
