"""Running any embedder over a corpus. Each utterance reaches it as a recording of its own."""

import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from svda import progress
from svda.embedders import KINDS
from svda.embedders.base import Embedder, Embedding
from svda.io.audio.sound import Sound, as_wav
from svda.io.audio.utterances import AudioOptions, Segment, open_recording, read_channel
from svda.io.kaldi import tables
from svda.io.lineage import Lineage
from svda.jobs import Jobs
from svda.kernels import cores
from svda.maths.mfcc import MfccOptions
from svda.options import Options, option
from svda.stages.recordings import by_recording, cost

log = logging.getLogger(__name__)

SHARD = 1000  # recordings that a rerun need not repeat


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
        samples = np.concatenate([np.empty(0, np.float32), *blocks]) / 32768
        with Sound(as_wav(samples, sound.samplerate, "FLOAT")) as cut:
            return self.embedder.embed(cut, 0)


def write_embeddings(
    task: Callable, segments: list[Segment], vectors: str, seconds: str, lineage: Lineage, jobs: Jobs
) -> list[str]:
    """Write the task's vectors, and their seconds of speech if a table is named. Returns the keys without speech."""
    recordings, silent = by_recording(segments), []
    jobs.keep_work_beside(vectors)
    found = jobs.map("embed", task, recordings, list(map(cost, recordings)), save_every=SHARD)
    with tables.writer(vectors, lineage) as write, tables.writer_if_named(seconds, Lineage()) as write_seconds:
        for embedding, segment in zip(progress.bar(found, "embeddings", len(segments)), segments):
            write(segment.key, embedding.vector)
            write_seconds(segment.key, np.array([embedding.seconds], np.float32))
            if not embedding.seconds:
                silent.append(segment.key)
    log.info("extracted %d embeddings", len(segments))
    return silent
