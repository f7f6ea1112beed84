"""A packed model, and the decisions that it makes."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from svda.deploy.audio import Audio, name_of, opened, source_of
from svda.deploy.identity import earlier_identities, identity
from svda.deploy.manifest import MANIFEST, read_manifest
from svda.deploy.part import Part
from svda.deploy.profile import Profile, measure_sound
from svda.deploy.screening import originals, strangers
from svda.deploy.voice import Voice, joined
from svda.errors import InputError
from svda.kernels import cores
from svda.maths.calibration import calibrate
from svda.maths.metrics import CostOptions
from svda.maths.projection import Labelled
from svda.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListenOptions(Options):
    min_speech: float = option(1.0, "Refuse a recording with fewer seconds of speech", above=0)
    channel: int = option(-1, "Channel to use, from 0; -1 is the one that training used", at_least=-1)


@dataclass(frozen=True)
class OperatingPoint(CostOptions):
    p_target: float = option(
        0.5, "Prior probability that the speaker is the one claimed, or is enrolled", above=0, below=1
    )


class TooLittleSpeech(InputError):
    pass


class SomebodyElse(InputError):
    pass


@dataclass(frozen=True)
class Decision:
    accepted: bool
    llr: float  # the natural log of how much likelier the audio is from this speaker than from another
    threshold: float
    scores: tuple[float, ...]  # each part's, before calibration
    unlike: str = ""  # how the audio differs from that which the model was calibrated on, if it does


@dataclass(frozen=True)
class Identification:
    speaker: str | None  # None if nobody passes the threshold
    llrs: dict[str, float]  # likeliest first
    threshold: float
    unlike: str = ""


@dataclass(frozen=True)
class Model:
    parts: tuple[Part, ...]
    calibration: np.ndarray
    identity: str
    options: ListenOptions
    profile: Profile = field(default_factory=lambda: Profile.from_record({}))
    earlier_identities: frozenset[str] = frozenset()

    @staticmethod
    def load(folder: str | os.PathLike[str], options: ListenOptions = ListenOptions()) -> "Model":
        try:
            manifest = read_manifest(Path(folder))
            parts = tuple(Part.load(Path(folder, name), given) for name, given in manifest["parts"].items())
            calibration = np.asarray_chkfinite(manifest["calibration"], float).reshape(-1, len(parts) + 1).squeeze()
            if manifest["corpus"] == "synthetic":
                log.warning("warning: %s was trained on SYNTHETIC voices, and says nothing about real ones", folder)
            if manifest.get("caveat"):
                log.warning("warning: %s: %s", folder, manifest["caveat"])
            profile, earlier = Profile.from_record(manifest.get("profile", {})), frozenset(earlier_identities(manifest))
            return Model(parts, calibration, identity(manifest), options, profile, earlier)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{Path(folder, MANIFEST)} is damaged. Copy or pack the model again.") from None

    def embed(self, audio: Audio) -> np.ndarray:
        """Return a recording's vector, before any projection. A fusion's parts are joined end to end."""
        return np.concatenate([rows[0] for rows in self.without_profile()._voice(audio).vectors])

    def enroll(self, *recordings: Audio | Voice, force: bool = False) -> Voice:
        """Return the voice in these recordings. Passing an earlier voice first adds to it."""
        if not recordings:
            raise InputError("a voice needs at least one recording.")
        first, *others = self._voices(recordings)
        if others and isinstance(recordings[0], Voice):
            return self.add(first, joined(others), force)
        return self.add(None, joined([first, *others]), force)

    def add(self, known: Voice | None, new: Voice, force: bool = False) -> Voice:
        """Add recordings to a voice. A repeat is no new evidence, so it takes the place of what it repeats."""
        voice, trusted = (joined([known, new]), len(known)) if known else (new, 0)
        if len(voice) == 1:
            return voice
        firsts = originals(self.parts[0], voice)
        if not force and (others := strangers(self.llrs, voice.only(rows := np.unique(firsts)), sum(rows < trusted))):
            named = (voice.sources[rows[row]].file or f"recording {rows[row] - trusted + 1}" for row in others)
            raise SomebodyElse(
                f"the voice in {' and '.join(named)} is clearly not the one in the speaker's other recordings. "
                "Leave it out, or insist with --force."
            )
        latest = dict(zip(firsts.tolist(), range(len(voice))))
        if repeats := len(voice) - len(latest):
            log.info("%d recordings repeat ones that this voice has, and take their place", repeats)
        return voice.only(list(latest.values()))

    def verify(self, speaker: Audio | Voice, test: Audio | Voice, point: CostOptions = OperatingPoint()) -> Decision:
        sides = self._voices([speaker, test])
        scores = self.scores(sides[:1], sides[1:])[0, 0]
        llr = float(self.llrs(sides[:1], sides[1:])[0, 0])
        return Decision(llr > point.threshold, llr, point.threshold, tuple(scores.tolist()), joined(sides).unlike)

    def identify(
        self, speakers: Mapping[str, Voice], test: Audio | Voice, point: CostOptions = OperatingPoint()
    ) -> Identification:
        """Name the likeliest speaker, or nobody. They share the prior, so the threshold rises with their number."""
        if not speakers:
            raise InputError("nobody is enrolled. Enrol a speaker first.")
        known, voice = list(map(self._voice, speakers.values())), self._voice(test)
        llrs = self.llrs(known, [voice])[:, 0]
        ranked = dict(sorted(zip(speakers, llrs.tolist()), key=lambda pair: -pair[1]))
        threshold = point.threshold + math.log(len(speakers))
        return Identification(next(iter(ranked)) if llrs.max() > threshold else None, ranked, threshold, voice.unlike)

    def llrs(self, speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
        """Return the (speakers, tests) log-likelihood ratios."""
        return calibrate(self.calibration, self.scores(speakers, tests))

    def scores(self, speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
        """Return the (speakers, tests, parts) scores before calibration."""
        if any(len(test.vectors[0]) != 1 for test in tests):
            raise InputError("a test is one recording. Put the voice that has several first, as the speaker.")
        sizes, columns = np.array([len(voice.vectors[0]) for voice in speakers]), []
        pairs = np.indices((len(speakers), len(tests))).reshape(2, -1)
        for number, part in enumerate(self.parts):
            enrolled, tried = (np.vstack([voice.vectors[number] for voice in side]) for side in (speakers, tests))
            columns.append(part.back_end.scorer(Labelled(enrolled, sizes), tried).score(*pairs))
        return np.column_stack(columns).reshape(len(speakers), len(tests), -1)

    def without_profile(self) -> "Model":
        return replace(self, profile=Profile.from_record({}))

    def require_own(self, voice: Voice) -> Voice:
        if voice.model != self.identity and voice.model not in self.earlier_identities:
            raise InputError("the speakers were enrolled with another model. Use that one, or enrol them again.")
        if [rows.shape[1] for rows in voice.vectors] != [part.embedder.dim for part in self.parts]:
            raise InputError("the enrolled speakers are damaged: their vectors do not fit. Enrol them again.")
        return replace(voice, model=self.identity)

    def _voices(self, sources: Sequence[Audio | Voice]) -> list[Voice]:
        """Give each thread a recording, if there are enough. Fewer keep the threads for their own pieces."""
        unheard = sum(not isinstance(source, Voice) for source in sources)
        return list((cores.imap if unheard >= cores.count() else map)(self._voice, sources))

    def _voice(self, source: Audio | Voice) -> Voice:
        return self.require_own(source) if isinstance(source, Voice) else self._hear(source)

    def _hear(self, source: Audio) -> Voice:
        with opened(source) as sound:
            embeddings = [part.embed(sound, self.options.channel) for part in self.parts]
            if (seconds := min(embedding.seconds for embedding in embeddings)) < self.options.min_speech:
                raise TooLittleSpeech(
                    f"too little speech: {seconds:.2f} s, where --min-speech is {self.options.min_speech:g}. "
                    "Use a longer or clearer recording."
                )
            heard = measure_sound(sound, self.options.channel)
        if unlike := self.profile.differences(heard, embeddings[0].vector):
            log.warning(
                "warning: %s: unlike the audio that the model was calibrated on, this has %s. The ratio may be far "
                "off; `svda calibrate` fits it to audio like yours",
                *(name_of(source), unlike),
            )
        vectors = tuple(embedding.vector[None] for embedding in embeddings)
        return Voice(self.identity, vectors, (source_of(source, seconds),), unlike, heard)
