"""A packed model, and the decisions that it makes."""

import contextlib
import io
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from svda import fingerprints
from svda.deploy.manifest import MANIFEST, read_manifest
from svda.deploy.part import Part
from svda.errors import InputError
from svda.io import files
from svda.io.sound import Sound, open_sound
from svda.maths.calibration import calibrate
from svda.maths.metrics import CostOptions
from svda.maths.projection import Labelled
from svda.options import Options, option

log = logging.getLogger(__name__)

SAME_RECORDING = 0.99  # a cosine that copies of one recording reach, and two recordings do not

# A file, or samples and their rate. Samples are int16, or floats between -1 and 1.
Audio = str | os.PathLike[str] | tuple[np.ndarray, int]


@dataclass(frozen=True)
class ListenOptions(Options):
    min_speech: float = option(1.0, "Refuse a recording with fewer seconds of speech", above=0)
    channel: int = option(-1, "Channel to use, from 0; -1 is the one that training used", at_least=-1)


@dataclass(frozen=True)
class OperatingPoint(CostOptions):
    p_target: float = option(
        0.5, "Prior probability that the speaker is the one claimed, or is enrolled", above=0, below=1
    )


@dataclass(frozen=True)
class Voice:
    """One speaker's recordings, as i-vectors."""

    model: str  # the identity of the model that made them
    ivectors: tuple[np.ndarray, ...]  # (recordings, R) for each of its parts


@dataclass(frozen=True)
class Decision:
    accepted: bool
    llr: float  # the natural log of how much likelier the audio is from this speaker than from another
    threshold: float
    scores: tuple[float, ...]  # each part's, before calibration


@dataclass(frozen=True)
class Identification:
    speaker: str | None  # None if nobody passes the threshold
    llrs: dict[str, float]  # likeliest first
    threshold: float


@dataclass(frozen=True)
class Model:
    parts: tuple[Part, ...]
    calibration: np.ndarray
    identity: str
    options: ListenOptions

    @staticmethod
    def load(folder: str | os.PathLike[str], options: ListenOptions = ListenOptions()) -> "Model":
        try:
            manifest = read_manifest(Path(folder))
            parts = tuple(Part.load(Path(folder, name), given) for name, given in manifest["parts"].items())
            calibration = np.asarray_chkfinite(manifest["calibration"], float).reshape(len(parts) + 1)
            if manifest["corpus"] == "synthetic":
                log.warning("warning: %s was trained on SYNTHETIC voices, and says nothing about real ones", folder)
            if manifest.get("caveat"):
                log.warning("warning: %s: %s", folder, manifest["caveat"])
            identity = fingerprints.of_text(repr((manifest["sha1"], manifest["parts"])))
            return Model(parts, calibration, identity, options)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{Path(folder, MANIFEST)} is damaged. Copy or pack the model again.") from None

    def enroll(self, *recordings: Audio | Voice) -> Voice:
        """Return the voice in these recordings. Passing an earlier voice adds to it."""
        if not recordings:
            raise InputError("a voice needs at least one recording.")
        vectors = [np.vstack(rows) for rows in zip(*(self._voice(item).ivectors for item in recordings))]
        distinct = _first_of_each(vectors[0])
        if repeats := len(vectors[0]) - len(distinct):
            log.info("%d recordings repeat ones that this voice has, and count once", repeats)
        return Voice(self.identity, tuple(rows[distinct] for rows in vectors))

    def embed(self, audio: Audio) -> np.ndarray:
        """Return a recording's vector, before any projection. A fusion's parts are joined end to end."""
        return np.concatenate([rows[0] for rows in self._voice(audio).ivectors])

    def verify(self, speaker: Audio | Voice, test: Audio | Voice, point: CostOptions = OperatingPoint()) -> Decision:
        (scores,) = self._scores([self._voice(speaker)], self._voice(test))
        llr = float(calibrate(self.calibration, scores))
        return Decision(llr > point.threshold, llr, point.threshold, tuple(scores.tolist()))

    def identify(
        self, speakers: Mapping[str, Voice], test: Audio | Voice, point: CostOptions = OperatingPoint()
    ) -> Identification:
        """Name the likeliest speaker, or nobody. They share the prior, so the threshold rises with their number."""
        if not speakers:
            raise InputError("nobody is enrolled. Enrol a speaker first.")
        llrs = calibrate(self.calibration, self._scores(list(map(self._voice, speakers.values())), self._voice(test)))
        ranked = dict(sorted(zip(speakers, llrs.tolist()), key=lambda pair: -pair[1]))
        threshold = point.threshold + math.log(len(speakers))
        return Identification(next(iter(ranked)) if llrs.max() > threshold else None, ranked, threshold)

    def _scores(self, speakers: Sequence[Voice], test: Voice) -> np.ndarray:
        if len(test.ivectors[0]) != 1:
            raise InputError("a test is one recording. Put the voice that has several first, as the speaker.")
        sizes, rows, columns = np.array([len(voice.ivectors[0]) for voice in speakers]), np.arange(len(speakers)), []
        for number, part in enumerate(self.parts):
            enrolment = Labelled(np.vstack([voice.ivectors[number] for voice in speakers]), sizes)
            columns.append(part.back_end.scorer(enrolment, test.ivectors[number]).score(rows, 0 * rows))
        return np.column_stack(columns)

    def _voice(self, source: Audio | Voice) -> Voice:
        if isinstance(source, Voice):
            if source.model != self.identity:
                raise InputError("the speakers were enrolled with another model. Use that one, or enrol them again.")
            if [rows.shape[1] for rows in source.ivectors] != [part.embedder.dim for part in self.parts]:
                raise InputError("the enrolled speakers are damaged: their vectors do not fit. Enrol them again.")
            return source
        ivectors = []
        with _opened(source) as sound:  # once, as it may be a pipe
            for part in self.parts:
                ivector, seconds = part.embed(sound, self.options.channel)
                if seconds < self.options.min_speech:
                    raise InputError(
                        f"too little speech: {seconds:.2f} s, where --min-speech is {self.options.min_speech:g}. "
                        "Use a longer or louder recording."
                    )
                ivectors.append(ivector[None])
        return Voice(self.identity, tuple(ivectors))


def _first_of_each(vectors: np.ndarray) -> np.ndarray:
    """Return the rows that repeat no earlier one. A recording heard again is no new evidence."""
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.flatnonzero(~np.tril(units @ units.T > SAME_RECORDING, k=-1).any(axis=1))


@contextlib.contextmanager
def _opened(source: Audio) -> Iterator[Sound]:
    if not isinstance(source, str | os.PathLike | tuple):
        raise InputError(f"audio is a path or (samples, rate), not {type(source).__name__}. Give each recording so.")
    try:
        if isinstance(source, tuple):
            samples, coded = np.asarray(source[0]), io.BytesIO()
            if samples.dtype != np.int16 and (samples.dtype.kind != "f" or np.abs(samples).max(initial=0) > 8):
                raise InputError("they must be int16, or floats between -1 and 1. Convert them.")
            if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < samples.shape[1] <= 64) or source[1] < 1:
                raise InputError("they must be (time,) or (time, channels), with their rate in Hz. Transpose them.")
            soundfile.write(
                coded, samples, round(source[1]), "PCM_16" if samples.dtype == np.int16 else "FLOAT", format="WAV"
            )
            with Sound(io.BytesIO(coded.getvalue())) as sound:
                yield sound
        else:
            with open(os.dup(0) if source == "-" else source, "rb", buffering=0) as stream, open_sound(stream) as sound:
                yield sound
    except InputError as error:
        raise InputError(f"{'the samples' if isinstance(source, tuple) else source}: {error}") from None
    except OSError as error:
        raise InputError(files.explain(error)) from None
