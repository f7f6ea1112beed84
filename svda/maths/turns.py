"""Who speaks when, from a vector for each window of speech. docs/diarization.md has the method.

The model is the Bayesian HMM of Landini et al. (VBx, 2022): each state is a speaker, whose vectors follow a PLDA.
Its constants are in seconds here, so they hold for any step between the windows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svda.kernels.compiler import compiled
from svda.maths.linkage import link
from svda.maths.plda import Plda, normalise_length
from svda.options import Options, option

# In seconds:
FRESH = 1.0  # speech that is one observation of who speaks; the paper's step / F_A
LOOK, LONGEST_LOOK = 2.5, 30.0  # speech that is one observation of a voice; the paper's step * F_B / F_A
GROWTH = 1 / 60  # of a look, with each second of speech: a voice wanders, and is found twice in enough of it
TURN = 5.0  # how long a speaker is expected to go on
PAUSE = 0.2  # after such a gap, anyone may speak
BRIEF = 30.0  # in more speech than this, a PLDA can mend a lone voice that was split

ALIKE = 0.35  # what is this alike is one speaker, on a scale from two speakers' usual cosine (0) to one's (1)
MOST_ALIKE = 0.45  # two speakers' usual cosine is at most this share of one's, or a lone voice would be split
DIMENSIONS = 128  # the most that count as independent
SAMPLE, MOST = 3000, 100  # windows that the first guess looks at, and speakers that it may find
ITERATIONS = 40


@dataclass(frozen=True)
class TurnOptions(Options):
    num_speakers: int | None = option(None, "How many people speak; auto finds out", at_least=1, at_most=MOST)


class Windows(NamedTuple):
    vectors: np.ndarray  # (N, R), in order of time
    spans: np.ndarray  # (N, 2): from when to when each speaks for. These do not overlap, though the windows may
    length: float  # of a window, in seconds

    @staticmethod
    def overlapping(vectors: np.ndarray, times: np.ndarray) -> "Windows":
        """Take windows in the order of their starts. Two that overlap share the common time equally."""
        spans = np.column_stack((times[:, 0], np.maximum.accumulate(times[:, 1])))
        middles = (spans[:-1, 1] + spans[1:, 0]) / 2
        spans[:-1, 1], spans[1:, 0] = np.minimum(spans[:-1, 1], middles), np.maximum(spans[1:, 0], middles)
        return Windows(vectors, spans, float(np.median(np.diff(times))))

    @property
    def seconds(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]


def find_speakers(windows: Windows, plda: Plda | None, count: int | None = None, alike: float = ALIKE) -> np.ndarray:
    """Return each window's speaker. They are numbered from 0 in the order in which they first speak."""
    seconds = windows.seconds
    clock, apart = np.cumsum(seconds) - seconds / 2, 0.9 * windows.length  # windows this far apart share little speech
    if len(seconds) < 2 or clock[-1] - clock[0] <= apart:
        return np.zeros(len(seconds), int)
    units = windows.vectors.astype(np.float32, copy=False)  # ten hours have 200,000 windows
    if plda:
        units = normalise_length(units) - plda.mean.astype(np.float32)
    units = normalise_length(units) / units.shape[1] ** 0.5
    other, same = _usual_cosines(units, clock, apart)
    if not plda or seconds.sum() < BRIEF:
        other = min(other, MOST_ALIKE * same)
    # The cosine's PLDA is the same in every direction, and has this recording's own spread.
    psi = (plda.psi if plda else np.full(units.shape[1], same / (1 - same))).astype(np.float32)
    points = normalise_length(units @ (plda.transform.T / np.sqrt(1 + psi)).astype(np.float32) if plda else units)
    points *= np.sqrt(1 + psi)
    points -= (seconds / seconds.sum()).astype(np.float32) @ points  # the room and the microphone, which all share
    model = _Hmm(points, psi, windows)
    speakers = model.settle(_first_guess(units, other + alike * (same - other)), 1)
    speakers = model.settle(_rejoin(units, speakers, other, alike), 1)
    if count and speakers.max() + 1 < count:
        speakers = model.settle(_first_guess(units, same), count)
    while (fewer := model.merge(speakers, count)).max() < speakers.max():
        speakers = model.settle(fewer, count or 1)
    return in_order(speakers)


def in_order(labels: np.ndarray) -> np.ndarray:
    """Number the labels from 0, as they first appear."""
    _, first, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]


def join(spans: np.ndarray, speakers: np.ndarray, pause: float) -> list[np.ndarray]:
    """Return each speaker's (turns, 2) starts and ends. A turn goes on through gaps of up to `pause` seconds."""
    if not len(spans):
        return []
    changes = (speakers[1:] != speakers[:-1]) | (spans[1:, 0] - spans[:-1, 1] > pause)
    first, last = np.append(True, changes), np.append(changes, True)
    turns = np.column_stack((spans[first, 0], spans[last, 1]))
    return [turns[speakers[first] == speaker] for speaker in range(speakers.max() + 1)]


def _sample(length: int, most: int) -> np.ndarray:
    return np.linspace(0, length - 1, min(length, most), dtype=int)


def _usual_cosines(units: np.ndarray, clock: np.ndarray, apart: float) -> tuple[float, float]:
    """Estimate the cosine between the windows of two speakers, and of one."""
    some = _sample(len(units), 200)
    cosines = (units[some] @ units[some].T)[clock[some] - clock[some, None] > apart].astype(float)
    # EM for two Gaussians of one variance.
    higher = (1 + np.tanh((cosines - cosines.mean()) / (cosines.std() + 1e-9))) / 2
    for _ in range(20):
        shares = np.array([1 - higher, higher]) + 1e-9
        (low, high), sizes = shares @ cosines / shares.sum(axis=1), shares.sum(axis=1)
        variance = np.sum(shares * (cosines - [[low], [high]]) ** 2) / len(cosines) + 1e-9
        odds = np.log(sizes[1] / sizes[0]) + (cosines - (low + high) / 2) * (high - low) / variance
        higher = (1 + np.tanh(odds / 2)) / 2
    # Neighbours are mostly one speaker's, unless each window is a whole turn.
    later = np.searchsorted(clock, clock + apart)
    later = later[later < len(units)]
    neighbours = np.median(np.einsum("nd,nd->n", units[: len(later)], units[later]))
    return float(low), float(np.clip(max(neighbours, high), 0.01, 0.99))


def _first_guess(units: np.ndarray, threshold: float) -> np.ndarray:
    some = units[_sample(len(units), SAMPLE)]
    groups = link(some @ some.T, threshold)
    centres = _centres(some, groups, np.argsort(-np.bincount(groups), kind="stable")[:MOST])
    return in_order((units @ centres.T).argmax(axis=1))


def _rejoin(units: np.ndarray, speakers: np.ndarray, other: float, alike: float) -> np.ndarray:
    """Join speakers who are alike. To the HMM any difference is a new speaker, given enough speech to show it."""
    centres = _centres(units, speakers, np.arange(speakers.max() + 1))
    shared = centres @ centres.T - other
    lengths = np.sqrt(np.diag(shared).clip(1e-6))
    return link(shared / np.outer(lengths, lengths), alike)[speakers]


def _centres(units: np.ndarray, groups: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.array([units[groups == group].mean(axis=0) for group in wanted])


class _Hmm:
    """A speaker's points are N(voice, I), and voices are N(0, diag(psi))."""

    def __init__(self, points: np.ndarray, psi: np.ndarray, windows: Windows) -> None:
        self.points, self.psi, seconds = points, psi, windows.seconds.astype(np.float32)
        self.looks = seconds / min(LOOK + GROWTH * seconds.sum(), LONGEST_LOOK)
        self.weights = np.minimum(seconds / FRESH, 1)[:, None] * min(DIMENSIONS / len(psi), 1)
        gaps = windows.spans[:, 0] - np.append(-np.inf, windows.spans[:-1, 1])
        self.stay = np.where(gaps >= PAUSE, 0, np.exp(-seconds.clip(0.01) / TURN))

    def settle(self, speakers: np.ndarray, fewest: int) -> np.ndarray:
        """Estimate the voices and the turns by turns. Speakers who are not needed lose all their windows."""
        shares = np.eye(speakers.max() + 1, dtype=np.float32)[speakers]
        for _ in range(ITERATIONS):
            counts, sums = self._statistics(shares)
            variances = self.psi / (1 + counts * self.psi)
            voices = sums * variances
            fits = self.weights * (self.points @ voices.T - (voices**2 + variances).sum(axis=1) / 2)
            fits -= fits.max(axis=1, keepdims=True)
            shares = _forward_backward(np.exp(fits, out=fits), counts[:, 0] / counts.sum(dtype=float), self.stay)
            kept, found = np.unique(shares.argmax(axis=1), return_inverse=True)
            if len(kept) < fewest or np.array_equal(found, speakers):
                break
            shares, speakers = shares[:, kept], found
        return speakers

    def merge(self, speakers: np.ndarray, count: int | None) -> np.ndarray:
        """Join the two speakers who are likeliest to be one, if they likely are, or if there are more than `count`."""
        counts, sums = self._statistics(np.eye(speakers.max() + 1, dtype=np.float32)[speakers])
        alone = self._evidence(counts, sums)
        gains = self._evidence(counts + counts[:, None], sums + sums[:, None]) - alone - alone[:, None]
        np.fill_diagonal(gains, -np.inf)
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        is_due = len(counts) > count if count else gains.max() > 0
        return in_order(np.where(speakers == second, first, speakers)) if is_due else speakers

    def _statistics(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weighted = shares.T * self.looks
        return weighted.sum(axis=1, keepdims=True), weighted @ self.points

    def _evidence(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The log-likelihood that one voice made some points, less the terms that any grouping has."""
        return (sums**2 * self.psi / (1 + counts * self.psi) - np.log1p(counts * self.psi)).sum(axis=-1) / 2


@compiled
def _forward_backward(likelihoods: np.ndarray, priors: np.ndarray, stay: np.ndarray) -> np.ndarray:
    """Return the (N, S) posteriors. At window t the speaker stays with `stay[t]`, or else is drawn from the priors."""
    posteriors, message = np.empty_like(likelihoods), priors
    for t in range(len(stay)):
        message = likelihoods[t] * (stay[t] * message + (1 - stay[t]) * priors)
        message /= message.sum()
        posteriors[t] = message
    message = np.ones_like(priors)
    for t in range(len(stay) - 1, -1, -1):
        posteriors[t] *= message / (posteriors[t] * message).sum()
        message *= likelihoods[t]
        message = stay[t] * message / (priors * message).sum() + 1 - stay[t]
    return posteriors
