"""The answers about who speaks in a recording."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from svda.deploy.conversation import Talk


@dataclass(frozen=True)
class Identification:
    speaker: str | None  # None if nobody passes the threshold
    llrs: dict[str, float]  # likeliest first
    threshold: float
    unlike: str = ""
    # Each voice of the recording. With several, the fields above are those of the one that speaks longest.
    voices: tuple["Talker", ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Talker(Identification):
    """One voice in a recording. It has no `llrs` if nobody is enrolled, or if it says too little to be judged."""

    label: str = ""  # its speaker's name, or else a number
    channel: int  # from 0
    turns: tuple[tuple[float, float], ...]  # starts and ends; `identify` leaves them out for a recording of one voice
    seconds: float

    def as_row(self, file: str, named: bool = True) -> dict[str, Any]:
        ranked, nobody = ((name, round(llr, 4)) for name, llr in self.llrs.items()), (None, None)
        row: dict[str, Any] = {"file": file, "speaker": self.speaker, "label": self.label, "channel": self.channel}
        row["seconds"] = round(self.seconds, 2)
        if named:
            row["nearest"], row["llr"] = next(ranked, nobody)
            row["runner_up"], row["runner_up_llr"] = next(ranked, nobody)
            row |= {"threshold": round(self.threshold, 4), "unlike": self.unlike}
        return row


def talker(talk: Talk, llrs: dict[str, float], threshold: float) -> Talker:
    ranked = dict(sorted(llrs.items(), key=lambda pair: -pair[1]))
    speaker = next((name for name, llr in ranked.items() if llr > threshold), None)
    turns, unlike = tuple(map(tuple, talk.turns.round(3).tolist())), talk.voice.unlike
    return Talker(speaker, ranked, threshold, unlike, channel=max(talk.channel, 0), turns=turns, seconds=talk.seconds)


def labelled(talkers: Sequence[Talker], enrolled: Collection[str]) -> list[Talker]:
    """Number those who have no name. Two voices with one name on one channel are one, with the surer's ratios."""
    numbers = (label for n in count(1) if (label := f"{'stranger' if enrolled else 'speaker'}{n}") not in enrolled)
    found: dict[tuple[str, int], Talker] = {}
    for one in talkers:
        label = one.speaker or next(numbers)
        if other := found.get((label, one.channel)):
            surer = one if one.llrs[label] > other.llrs[label] else other
            one = replace(surer, turns=tuple(sorted(one.turns + other.turns)), seconds=one.seconds + other.seconds)
        found[label, one.channel] = replace(one, label=label)
    return list(found.values())
