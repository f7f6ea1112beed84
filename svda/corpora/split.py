"""Splitting a corpus into speakers to train on and speakers for trials, so that no voice decides the result."""

import itertools
import math
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from svda.corpora.layout import Clip, Trial, pair_trials

DRAWS = 200  # splits to choose among


def choose_held_out(clips: Sequence[Clip], share: float, seed: int) -> set[str]:
    """Return about this share of the speakers, with about this share of the files, evenly spread among them."""
    files = Counter(clip.speaker for clip in clips)
    recordings = Counter(speaker for speaker, _ in {(clip.speaker, clip.session) for clip in clips})
    count, draw = min(max(2, round(share * len(files))), len(files) - 2), random.Random(seed)

    def some() -> list[str]:
        speakers = draw.sample(sorted(files), len(files))
        # Only a speaker with two recordings gives honest target trials, and training needs such speakers too.
        repeated = [speaker for speaker in speakers if recordings[speaker] > 1]
        single = sorted((speaker for speaker in speakers if recordings[speaker] == 1), key=lambda s: files[s] == 1)
        return [*repeated[::2], *single, *repeated[1::2]][:count]

    def imbalance(speakers: list[str]) -> float:
        sizes = [files[speaker] for speaker in speakers]
        return abs(sum(sizes) / len(clips) - share) + max(sizes) / sum(sizes)

    return set(min((some() for _ in range(DRAWS)), key=imbalance))


def balanced_trials(clips: Sequence[Clip]) -> list[Trial]:
    """Pair the clips. No speaker has far more than the usual number of files in the trials, or of target trials."""
    by_speaker = defaultdict(list)
    for clip in clips:
        by_speaker[clip.speaker].append(clip)
    most_files = 2 * statistics.median_low(max(2, len(own)) for own in by_speaker.values())
    trials = pair_trials([clip for own in by_speaker.values() for clip in _by_turns(own)[:most_files]])

    speaker_of, targets = {clip.key: clip.speaker for clip in clips}, defaultdict(list)
    for trial in filter(lambda trial: trial[2], trials):
        targets[speaker_of[trial[0]]].append(trial)
    most, draw = math.ceil(1.5 * statistics.median_low(map(len, targets.values() or [[]]))), random.Random(0)
    kept = [trial for own in targets.values() for trial in draw.sample(own, min(most, len(own)))]
    return sorted([*kept, *(trial for trial in trials if not trial[2])])


def _by_turns(clips: Sequence[Clip]) -> list[Clip]:
    """Order a speaker's clips so that any first few cover as many recordings as they can."""
    by_session = defaultdict(list)
    for clip in clips:
        by_session[clip.session].append(clip)
    return [clip for turn in itertools.zip_longest(*by_session.values()) for clip in turn if clip]
