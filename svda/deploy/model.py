"""A packed model, and the decisions that it makes."""

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from svda import fingerprints
from svda.deploy.audio import Audio, name_of, opened
from svda.deploy.manifest import MANIFEST, read_manifest
from svda.deploy.part import Part
from svda.deploy.profile import Profile, measure_sound
from svda.errors import InputError
from svda.kernels import cores
from svda.maths.calibration import calibrate
from svda.maths.metrics import CostOptions
from svda.maths.projection import Labelled, project
from svda.options import Options, option

log = logging.getLogger(__name__)

SAME_RECORDING = 0.99  # a cosine that copies of one recording reach, and two recordings do not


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


@dataclass(frozen=True)
class Voice:
    """One speaker's recordings, as vectors."""

    model: str  # the identity of the model that made them
    vectors: tuple[np.ndarray, ...]  # (recordings, R) for each of its parts
    # These two are known for recordings that have just been heard, and are not stored.
    unlike: str = ""  # how they differ from the audio that the model was calibrated on
    sound: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)  # what the first sounds like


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
            identity = fingerprints.of_text(repr((manifest["sha1"], manifest["parts"])))
            return Model(parts, calibration, identity, options, Profile.from_record(manifest.get("profile", {})))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{Path(folder, MANIFEST)} is damaged. Copy or pack the model again.") from None

    def embed(self, audio: Audio) -> np.ndarray:
        """Return a recording's vector, before any projection. A fusion's parts are joined end to end."""
        return np.concatenate([rows[0] for rows in self.without_profile()._voice(audio).vectors])

    def enroll(self, *recordings: Audio | Voice) -> Voice:
        """Return the voice in these recordings. Passing an earlier voice adds to it."""
        if not recordings:
            raise InputError("a voice needs at least one recording.")
        voices = self._voices(recordings)
        distinct, vectors = (
            np.unique(self.originals(voices)),
            [np.vstack(rows) for rows in zip(*(v.vectors for v in voices))],
        )
        if repeats := len(vectors[0]) - len(distinct):
            log.info("%d recordings repeat ones that this voice has, and count once", repeats)
        return Voice(self.identity, tuple(rows[distinct] for rows in vectors), _unlike(voices), voices[0].sound)

    def verify(self, speaker: Audio | Voice, test: Audio | Voice, point: CostOptions = OperatingPoint()) -> Decision:
        sides = self._voices([speaker, test])
        scores = self.scores(sides[:1], sides[1:])[0, 0]
        llr = float(calibrate(self.calibration, scores))
        return Decision(llr > point.threshold, llr, point.threshold, tuple(scores.tolist()), _unlike(sides))

    def identify(
        self, speakers: Mapping[str, Voice], test: Audio | Voice, point: CostOptions = OperatingPoint()
    ) -> Identification:
        """Name the likeliest speaker, or nobody. They share the prior, so the threshold rises with their number."""
        if not speakers:
            raise InputError("nobody is enrolled. Enrol a speaker first.")
        known, voice = list(map(self._voice, speakers.values())), self._voice(test)
        llrs = calibrate(self.calibration, self.scores(known, [voice])[:, 0])
        ranked = dict(sorted(zip(speakers, llrs.tolist()), key=lambda pair: -pair[1]))
        threshold = point.threshold + math.log(len(speakers))
        return Identification(next(iter(ranked)) if llrs.max() > threshold else None, ranked, threshold, voice.unlike)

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

    def originals(self, voices: Sequence[Voice]) -> np.ndarray:
        """Return each recording's place, or that of the first that it repeats. A repeat is no new evidence."""
        vectors = project(self.parts[0].back_end.transform, np.vstack([voice.vectors[0] for voice in voices]))
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.array([np.argmax(units[: row + 1] @ unit > SAME_RECORDING) for row, unit in enumerate(units)])

    def without_profile(self) -> "Model":
        return replace(self, profile=Profile.from_record({}))

    def require_own(self, voice: Voice) -> Voice:
        if voice.model != self.identity:
            raise InputError("the speakers were enrolled with another model. Use that one, or enrol them again.")
        if [rows.shape[1] for rows in voice.vectors] != [part.embedder.dim for part in self.parts]:
            raise InputError("the enrolled speakers are damaged: their vectors do not fit. Enrol them again.")
        return voice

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
        return Voice(self.identity, tuple(embedding.vector[None] for embedding in embeddings), unlike, heard)


def _unlike(voices: Sequence[Voice]) -> str:
    return next((voice.unlike for voice in voices if voice.unlike), "")
