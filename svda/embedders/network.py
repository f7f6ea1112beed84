"""The network embedder: the front end of stage 1, and then a pretrained speaker network."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np

from svda import conf
from svda.embedders.base import Embedding
from svda.embedders.families import BANDS, Family, FamilyOptions, filter_bank, find_family
from svda.embedders.windows import LENGTH, STEP, Stretch, slide, stretches
from svda.io.audio import utterances
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import WHOLE, AudioOptions, Segment
from svda.io.networks.halves import Halves, halve
from svda.io.networks.hub import credit, find_network
from svda.io.networks.onnx import Network, open_network, with_weights
from svda.kernels import cores
from svda.maths.bandwidth import TELEPHONE
from svda.maths.detector import DetectorOptions, with_pauses
from svda.maths.mfcc import MfccOptions, log_energy
from svda.maths.turns import Windows
from svda.options import option, spell_all
from svda.stages.features import FrontEnd
from svda.stages.recordings import cost

FILE = "network.onnx"
CREDIT = "svda_credit"  # in the metadata of a network that was made from another
STRETCH = 300  # seconds of audio held at a time
LONG = 4 << 20  # bytes in a recording
FEWEST = 50  # frames that a network is given; fewer are repeated
CONTEXT = 288  # frames that the layers before the pooling see at a time, when windows share them
POOLED = 0.96  # seconds in such a window


@dataclass(frozen=True)
class NetworkOptions(FamilyOptions):
    all_frames: bool = option(False, "Give the network the audio as it is, and not only the speech")
    longest_piece: float = option(60.0, "Longer speech goes through in pieces, whose vectors are averaged", at_least=2)


@dataclass(frozen=True)
class SpeechOptions(DetectorOptions):
    detector: str = option("speech", "The speech detector, or Kaldi's energy VAD", ("energy", "speech"))

    def guarded(self) -> Self:
        """Unknown audio gets both tests for speech."""
        return replace(self, detector="speech", speech_network=True)


@dataclass(frozen=True)
class NetworkEmbedder:
    path: str
    options: NetworkOptions
    detector: SpeechOptions
    audio: AudioOptions
    most_seconds: float = 0  # of speech; 0 for all
    name: str = ""  # as it was given, for messages
    pinned: str = ""  # a name for exactly this file on Hugging Face, if it came from there

    @classmethod
    def named(cls, network: str, options: NetworkOptions, detector: SpeechOptions, audio: AudioOptions) -> Self:
        """Open a file, or a name on Hugging Face."""
        found = find_network(network)
        if options.family == "auto" and found.family:
            options = replace(options, family=found.family)
        embedder = cls(found.path, options, detector, audio, name=network, pinned=found.pinned)
        _ = embedder.family  # now, or a fault would be blamed on the first recording
        return embedder

    @classmethod
    def build(cls, files: Mapping[str, Path], options: Mapping[str, str]) -> Self:
        settings = conf.as_settings(options)
        groups = (conf.build(group, settings) for group in (NetworkOptions, SpeechOptions, AudioOptions))
        return cls.named(str(files["network"]), *groups)

    @classmethod
    def load(cls, folder: Path, options: Mapping[str, str]) -> Self:
        return cls.build({"network": folder.absolute() / FILE}, options)

    def save(self, folder: Path) -> dict[str, str]:
        (folder / FILE).write_bytes(with_weights(self.path))
        # The options identify a packed model to its enrolled speakers, so one dither has one spelling.
        dither = None if self.options.dither == self.family.dither else self.options.dither
        return spell_all(replace(self.options, dither=dither), self.detector, self.audio)

    @property
    def credit(self) -> str:
        """Say which network this is, for those with whom a copy is shared."""
        return self.network.metadata.get(CREDIT) or credit(self.pinned) or Path(self.path).name

    @property
    def network(self) -> Network:
        return open_network(self.path, self.name)

    @cached_property
    def dim(self) -> int:
        return len(self.network(np.random.default_rng(0).standard_normal((FEWEST, self.width), np.float32)))

    @property
    def width(self) -> int:
        """The size of a frame."""
        return self.bank.shift if self.network.takes_waveform else self.bank.num_mel_bins

    @cached_property
    def family(self) -> Family:
        return find_family(self.network, self.options)

    @cached_property
    def bank(self) -> MfccOptions:
        return filter_bank(self.family, self.network.bands or BANDS, self.network.metadata, self.options)

    def embed(self, sound: Sound, channel: int = -1) -> Embedding:
        listener = replace(self, detector=self.detector.guarded(), audio=self.audio.for_sound(sound, channel))
        return listener._of_segments(sound, [WHOLE])[0]

    def windows(self, sound: Sound, channel: int = -1, rough: bool = False) -> Windows:
        front_end = FrontEnd(self.bank, self.detector.guarded(), self.audio.for_sound(sound, channel))
        halves = None if rough else halve(self.network, self.path, self.width)
        length, step = (POOLED, STEP) if halves else (LENGTH, LENGTH if rough else LENGTH / 2)
        return slide(sound, front_end, partial(self._of_windows, halves, sound.samplerate), length, step)

    def _of_windows(
        self, halves: Halves | None, rate: int, stretch: Stretch, starts: np.ndarray, size: int
    ) -> np.ndarray:
        def alone(piece: np.ndarray) -> np.ndarray:
            return piece if self.network.takes_waveform else piece - piece.mean(axis=0)

        frames = self.family.frames(stretch.blocks, stretch.mfcc, self.bank)
        frames = self._as_trained(frames[np.flatnonzero(stretch.speech)], rate)
        if not halves or len(frames) <= size:
            return np.array([self._of_piece(alone(frames[start : start + size])).vector for start in starts])
        context = min(CONTEXT, len(frames))
        firsts = np.arange(0, len(frames), context).clip(max=len(frames) - context)
        return halves.slide(np.array([alone(frames[first:][:context]) for first in firsts]), firsts, starts, size)

    def __call__(self, recordings: Sequence[list[Segment]]) -> Iterator[Embedding]:
        """Yield the embedding of each recording's segments, in order."""
        for is_long, run in itertools.groupby(recordings, key=lambda segments: cost(segments) > LONG):
            # A short recording is one thread's work. A long one's pieces go to all of them.
            for embeddings in (map if is_long else cores.imap)(self._of_recording, run):
                yield from embeddings

    def _of_recording(self, segments: list[Segment]) -> list[Embedding]:
        with utterances.open_recording(segments[0].recording) as sound:
            return self._of_segments(sound, segments)

    def _of_segments(self, sound: Sound, segments: Sequence[Segment]) -> list[Embedding]:
        numbered = ((n, piece) for n, segment in enumerate(segments) for piece in self.pieces(sound, segment))
        pieces: list[list[Embedding]] = [[] for _ in segments]
        for number, embedding in cores.imap(lambda item: (item[0], self._of_piece(item[1])), numbered):
            pieces[number].append(embedding)
        return list(map(self._average, pieces))

    def pieces(self, sound: Sound, segment: Segment) -> Iterator[np.ndarray]:
        """Yield an utterance's speech as the network takes it, with a row for each frame."""
        bank, per_second = self.bank, 1000 / self.bank.frame_shift
        front_end, left = FrontEnd(bank, self.detector, self.audio), round(self.most_seconds * per_second) or None
        signal = utterances.samples(sound, segment, replace(bank, high_freq=TELEPHONE), self.audio)
        for stretch in stretches(signal, int(STRETCH * bank.sample_frequency)):
            cepstra, speech = front_end.of_signal(iter(stretch))
            frames = self.family.frames(stretch, cepstra, bank) if len(cepstra) else cepstra
            if not self.options.all_frames:
                frames = frames[: len(speech)][with_pauses(speech > 0, log_energy(cepstra, bank), 1 / per_second)]
            if len(frames := frames[:left]):
                count = math.ceil(len(frames) / per_second / self.options.longest_piece)
                yield from (self._as_trained(piece, sound.samplerate) for piece in np.array_split(frames, count))
            if left and not (left := left - len(frames)):
                return

    def _as_trained(self, frames: np.ndarray, rate: int) -> np.ndarray:
        return self.family.as_trained(frames, self.bank, rate, mend=not self.options.all_frames)

    def _of_piece(self, frames: np.ndarray) -> Embedding:
        vector = self.network(np.tile(frames, (math.ceil(FEWEST / len(frames)), 1)))
        return Embedding(vector, len(frames) * self.bank.frame_shift / 1000)

    def _average(self, pieces: Sequence[Embedding]) -> Embedding:
        if not pieces:
            return Embedding(np.zeros(self.dim, np.float32), 0.0)
        vectors, seconds = zip(*pieces)
        return Embedding(np.average(vectors, axis=0, weights=seconds).astype(np.float32), sum(seconds))
