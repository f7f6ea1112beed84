"""A packed model, and the decisions that it makes."""

import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from svda.deploy.audio import Audio, name_of, opened, source_of
from svda.deploy.calibration import UNPROTECTED, Calibration, raw_scores
from svda.deploy.conversation import UNHEARD, Separator, Talk, TooLittleSpeech
from svda.deploy.identity import earlier_identities, identity
from svda.deploy.manifest import MANIFEST, read_manifest
from svda.deploy.part import Part
from svda.deploy.screening import originals, strangers
from svda.deploy.talker import Identification, Talker, labelled, talker
from svda.deploy.voice import Source, Voice, joined
from svda.errors import InputError
from svda.io.audio.sound import Sound
from svda.kernels import cores
from svda.maths.metrics import CostOptions
from svda.maths.turns import TurnOptions
from svda.options import Options, option

log = logging.getLogger(__name__)

Heard = TypeVar("Heard")


@dataclass(frozen=True)
class ListenOptions(Options):
    min_speech: float = option(1.0, "Refuse a recording with fewer seconds of speech", above=0)
    channel: int = option(-1, "Channel to use, from 0; -1 is the one that training used", at_least=-1)


@dataclass(frozen=True)
class OperatingPoint(CostOptions):
    p_target: float = option(
        0.5, "Prior probability that the speaker is the one claimed, or is enrolled", above=0, below=1
    )

    def __str__(self) -> str:
        return f"P_target {self.p_target:g}, C_miss {self.c_miss:g}, C_fa {self.c_fa:g}"


class SomebodyElse(InputError):
    pass


class SeveralVoices(InputError):
    pass


@dataclass(frozen=True)
class Decision:
    accepted: bool
    llr: float  # the natural log of how much likelier the audio is from this speaker than from another
    threshold: float
    scores: tuple[float, ...]  # each part's, before calibration
    unlike: str = ""  # how the audio differs from that which the model was calibrated on, if it does
    voices: int = 1  # in the test. `llr` is then of the speaker being any of them, and `scores` are of the likeliest


@dataclass(frozen=True)
class Model:
    parts: tuple[Part, ...]
    calibration: Calibration
    identity: str
    options: ListenOptions
    earlier_identities: frozenset[str] = frozenset()

    @staticmethod
    def load(
        folder: str | os.PathLike[str], options: ListenOptions = ListenOptions(), *, to_calibrate: bool = False
    ) -> "Model":
        try:
            manifest = read_manifest(Path(folder))
            parts = tuple(Part.load(Path(folder, name), given) for name, given in manifest["parts"].items())
            calibration = Calibration.from_record(manifest, parts)
            if manifest["corpus"] == "synthetic":
                log.warning("warning: %s was trained on SYNTHETIC voices, and says nothing about real ones", folder)
            elif not calibration.protection and not to_calibrate:
                log.warning("warning: %s: %s", folder, UNPROTECTED)
            if calibration.caveat:
                log.warning("warning: %s: %s", folder, calibration.caveat)
            return Model(parts, calibration, identity(manifest), options, frozenset(earlier_identities(manifest)))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{Path(folder, MANIFEST)} is damaged. Copy or pack the model again.") from None

    def embed(self, audio: Audio) -> np.ndarray:
        """Return a recording's vector, before any projection. A fusion's parts are joined end to end."""
        return np.concatenate([rows[0] for rows in self.unprotected()._voice(audio, force=True).vectors])

    def enroll(self, *recordings: Audio | Voice, force: bool = False) -> Voice:
        """Return the voice in these recordings. Passing an earlier voice first adds to it."""
        if not recordings:
            raise InputError("a voice needs at least one recording.")
        first, *others = self.voices(recordings, force)
        if others and isinstance(recordings[0], Voice):
            return self.add(first, joined(others), force)
        return self.add(None, joined([first, *others]), force)

    def add(self, known: Voice | None, new: Voice, force: bool = False) -> Voice:
        """Add recordings to a voice. A repeat is no new evidence, so it takes the place of what it repeats."""
        voice, trusted = (joined([known, new]), len(known)) if known else (new, 0)
        if len(voice) == 1:
            return voice
        firsts = originals(self.parts[0], voice, trusted)
        rows, tempered = np.unique(firsts), self.calibration.protection is not None
        if not force and (others := strangers(self.llrs, voice.only(rows), sum(rows < trusted), tempered)):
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
        """Say whether the speaker, who must be alone in their recording, is one of the voices in the test."""
        enrolled, talks = self._each(self.voices_in, [speaker, test])
        known, voices = _only(enrolled, speaker), [talk.voice for talk in talks]
        llrs = self.llrs([known], voices)[0]
        llr, likeliest = float(np.logaddexp.reduce(llrs) - math.log(len(llrs))), voices[llrs.argmax()]
        scores, unlike = self.scores([known], [likeliest])[0, 0].tolist(), known.unlike or likeliest.unlike
        return Decision(llr > point.threshold, llr, point.threshold, tuple(scores), unlike, len(voices))

    def identify(
        self, speakers: Mapping[str, Voice], test: Audio | Voice, point: CostOptions = OperatingPoint()
    ) -> Identification:
        """Name the likeliest speaker, or nobody. They share the prior, so the threshold rises with their number."""
        if not speakers:
            raise InputError("nobody is enrolled. Enrol a speaker first.")
        voices = self._named(self.voices_in(test), speakers, point)
        main = max(voices, key=lambda one: one.seconds)
        return Identification(main.speaker, main.llrs, main.threshold, main.unlike, tuple(voices))

    def diarize(
        self,
        audio: Audio,
        speakers: Mapping[str, Voice] | None = None,
        num_speakers: int | None = None,
        point: CostOptions = OperatingPoint(),
    ) -> list[Talker]:
        """Return everyone who speaks, in the order in which they start, with their turns and any enrolled name."""
        with opened(audio) as sound:
            talks = self._separator(bool(speakers)).talks(sound, TurnOptions(num_speakers).num_speakers)
        if not talks:
            log.warning("warning: %s has no speech", name_of(audio))
        if speakers:
            _warn_if_unlike(audio, [talk.voice for talk in talks])
        return self._named(talks, speakers or {}, point)

    def voices(self, recordings: Sequence[Audio | Voice], force: bool = False) -> list[Voice]:
        """Return the voice in each recording. One that has several is refused, unless `force` takes them for one."""
        return self._each(partial(self._voice, force=force), recordings)

    def voices_in(self, source: Audio | Voice) -> list[Talk]:
        """Return each voice that says enough to be judged. A recording of one is heard whole."""
        if isinstance(source, Voice):
            return [Talk.of(self.require_own(source), self.options.channel)]
        with opened(source) as sound:
            several = self._separator(to_name=True).several(sound)
            _warn_if_unlike(source, [talk.voice for talk in several])
            return several or [Talk.of(self._hear(source, sound), self.options.channel)]

    def llrs(self, speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
        """Return the (speakers, tests) log-likelihood ratios."""
        return self.calibration.llrs(self.parts, speakers, tests)

    def scores(self, speakers: Sequence[Voice], tests: Sequence[Voice]) -> np.ndarray:
        """Return the (speakers, tests, parts) scores before calibration."""
        return raw_scores(self.parts, speakers, tests)

    def unprotected(self) -> "Model":
        """Return this model as it was before it heard any made channel. It then calls no audio unlike."""
        return replace(self, calibration=replace(self.calibration, protection=None))

    def require_own(self, voice: Voice) -> Voice:
        if voice.model != self.identity and voice.model not in self.earlier_identities:
            raise InputError("the speakers were enrolled with another model. Use that one, or enrol them again.")
        if [rows.shape[1] for rows in voice.vectors] != [part.embedder.dim for part in self.parts]:
            raise InputError("the enrolled speakers are damaged: their vectors do not fit. Enrol them again.")
        return replace(voice, model=self.identity)

    def _each(self, hear: Callable[[Audio | Voice], Heard], sources: Sequence[Audio | Voice]) -> list[Heard]:
        """Give each thread a recording, if there are enough. Fewer keep the threads for their own pieces."""
        unheard = sum(not isinstance(source, Voice) for source in sources)
        return list((cores.imap if unheard >= cores.count() else map)(hear, sources))

    def _voice(self, source: Audio | Voice, force: bool = False) -> Voice:
        if isinstance(source, Voice) or not force:
            return _only(self.voices_in(source), source)
        with opened(source) as sound:
            return self._hear(source, sound)

    def _named(self, talks: Sequence[Talk], speakers: Mapping[str, Voice], point: CostOptions) -> list[Talker]:
        known, threshold = list(map(self._voice, speakers.values())), point.threshold + math.log(len(speakers) or 1)

        def name(talk: Talk) -> Talker:
            llrs = self.llrs(known, [talk.voice])[:, 0].tolist() if known and talk.voice else []
            return talker(talk, dict(zip(speakers, llrs)), threshold)

        return labelled(list(map(name, talks)), speakers)

    def _separator(self, to_name: bool) -> Separator:
        def hear(excerpt: Sound) -> Voice:
            try:
                return self._embed(excerpt, -1)
            except TooLittleSpeech:
                return UNHEARD

        return Separator(self.parts[0], self.llrs, hear, self.options.channel, to_name)

    def _hear(self, source: Audio, sound: Sound) -> Voice:
        voice = self._embed(sound, self.options.channel)
        _warn_if_unlike(source, [voice])
        return replace(voice, sources=(source_of(source, voice.sources[0].seconds, self.options.channel),))

    def _embed(self, sound: Sound, channel: int) -> Voice:
        embeddings = [part.embed(sound, channel) for part in self.parts]
        if (seconds := min(embedding.seconds for embedding in embeddings)) < self.options.min_speech:
            raise TooLittleSpeech(
                f"too little speech: {seconds:.2f} s, where --min-speech is {self.options.min_speech:g}. "
                "Use a longer or clearer recording."
            )
        vectors = tuple(embedding.vector[None] for embedding in embeddings)
        return Voice(
            self.identity, vectors, (Source(seconds=seconds),), self.calibration.unlike(self.parts[0], vectors[0])
        )


def _warn_if_unlike(source: Audio, voices: Sequence[Voice]) -> None:
    if unlike := next((voice.unlike for voice in voices if voice.unlike), ""):
        log.warning(
            "warning: %s: unlike the audio that the model was calibrated on, this seems to have %s. The ratio "
            "allows for that; `svda calibrate` on audio like yours does better",
            *(name_of(source), unlike),
        )


def _only(talks: Sequence[Talk], source: Audio | Voice) -> Voice:
    if len(talks) > 1:
        name = "the recording" if isinstance(source, Voice | tuple) else name_of(source)
        remedy = "Choose a --channel" if len({talk.channel for talk in talks}) > 1 else "Cut it, or leave it out"
        raise SeveralVoices(
            f"{name} has {len(talks)} voices, where one person's is needed. {remedy}; `svda diarize` shows the turns."
        )
    return talks[0].voice
