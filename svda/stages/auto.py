"""Saying what `auto` came to."""

import logging
from typing import TypeVar

from svda.options import flag, spell

log = logging.getLogger(__name__)

Value = TypeVar("Value")


def chosen(name: str, value: Value, frames: int) -> Value:
    log.info("chose %s=%s, for %d frames of speech", flag(name), spell(value), frames)
    return value
