"""Who spoke when, as one HTML page with nothing outside it. Every piece of text goes through `escape`."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape

from svda.deploy.talker import Talker

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555")  # Okabe and Ito's, and a grey
TICKS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 18000)  # seconds

_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 1.5em auto; padding: 0 1em }
body { color: #222; background: #fff; overflow-wrap: anywhere } h1 { font-size: 1.5em } h2 { font-size: 1.1em }
table { width: 100%; table-layout: fixed; border-spacing: 0 .3em; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: 0 .4em } th { font-weight: 400; color: #555; font-size: .85em; width: 3.6em }
tr > :first-child { text-align: left; padding: 0; width: 18% } tr > :last-child { width: auto; padding-right: 0 }
svg { display: block; width: 100%; height: 1.6em; overflow: visible; fill: #555 } td svg { background: #f2f2f2 }
"""


def render(recordings: Mapping[str, Sequence[Talker]]) -> str:
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    title = f'<title>Who spoke when</title><link rel="icon" href="data:,"><style>{_CSS}</style><h1>Who spoke when</h1>'
    return "\n".join([head, title, *(line for pair in recordings.items() for line in _recording(*pair))])


def _recording(file: str, talkers: Sequence[Talker]) -> Iterator[str]:
    yield f"<h2>{escape(file)}</h2>"
    if not talkers:
        yield "<p>No speech."
        return
    length, total = max(one.turns[-1][1] for one in talkers), sum(one.seconds for one in talkers)
    tick = next((tick for tick in TICKS if 5 * tick >= length), TICKS[-1])
    marks = (f'<text x="{at / length:.2%}" y="75%">{_clock(at)}</text>' for at in range(0, int(0.9 * length) + 1, tick))
    yield f"<table><tr><th>Speaker<th>Time<th>Share<th>Turns<th><svg>{''.join(marks)}</svg>"
    for number, one in enumerate(talkers):
        yield f"<tr><td>{escape(one.label)}<td>{_clock(one.seconds)}<td>{one.seconds / total:.0%}<td>{len(one.turns)}"
        yield f'<td><svg style="fill: {COLOURS[number % len(COLOURS)]}">'
        for start, end in one.turns:
            place = f'x="{start / length:.3%}" width="{(end - start) / length:.3%}" height="100%"'
            yield f"<rect {place}><title>{_clock(start)} to {_clock(end)}</title></rect>"
        yield "</svg>"
    yield "</table>"


def _clock(seconds: float) -> str:
    hours, rest = divmod(round(seconds), 3600)
    return f"{hours}:{rest // 60:02}:{rest % 60:02}" if hours else f"{rest // 60}:{rest % 60:02}"
