"""Running any embedder over a corpus. Each utterance reaches it as a recording of its own."""

import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import soundfile

from svda.embedders import KINDS
from svda.embedders.base import Embedder, Embedding
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import AudioOptions, Segment, open_recording, read_channel
from svda.kernels import cores
from svda.maths.mfcc import MfccOptions
from svda.options import Options, option


@dataclass(frozen=True)
class EmbedderOptions(Options):
    embedder: str = option("ivector", "The kind of embedder", tuple(KINDS))
    embedder_conf: str = option("", "A conf file with its options")


@dataclass(frozen=True)
class OverCorpus:
    embedder: Embedder
    audio: AudioOptions

    def __call__(self, recordings: Sequence[list[Segment]]) -> Iterator[Embedding]:
        return itertools.chain.from_iterable(cores.imap(self._of_recording, recordings))

    def _of_recording(self, segments: list[Segment]) -> list[Embedding]:
        with open_recording(segments[0].recording) as sound:
            return [self._of_segment(sound, segment) for segment in segments]

    def _of_segment(self, sound: Sound, segment: Segment) -> Embedding:
        blocks = read_channel(sound, segment, MfccOptions(sample_frequency=sound.samplerate), self.audio)
        samples, coded = np.concatenate([np.empty(0, np.float32), *blocks]) / 32768, io.BytesIO()
        soundfile.write(coded, samples, sound.samplerate, "FLOAT", format="WAV")
        coded.seek(0)
        with Sound(coded) as cut:
            return self.embedder.embed(cut, 0)
