"""One system of a packed model: from a signal to an i-vector, and from i-vectors to scores, by the recipe's code."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from svda import conf
from svda.io import audio, models
from svda.io.audio import AudioOptions, Recording, Segment
from svda.io.lineage import Lineage
from svda.io.sound import Sound
from svda.maths.frames import FrameOptions, speech_frames
from svda.maths.gmm import AlignOptions, align
from svda.maths.ivector import Batch, Extractor
from svda.maths.mfcc import MfccOptions, VadOptions
from svda.maths.scoring import BackEnd, ScoreOptions
from svda.stages.alignment import Aligner, read_aligner
from svda.stages.features import FrontEnd

OPTION_GROUPS = (MfccOptions, VadOptions, AudioOptions, AlignOptions, ScoreOptions)


@dataclass(frozen=True)
class Part:
    front_end: FrontEnd
    aligner: Aligner
    extractor: Extractor
    back_end: BackEnd

    @staticmethod
    def load(folder: Path, options: dict[str, str]) -> "Part":
        settings, lineage = {name: conf.Setting(value, "") for name, value in options.items()}, Lineage()
        *hearing, pruning, scoring = (conf.build(group, settings) for group in OPTION_GROUPS)
        extractor = models.read_extractor(str(folder / "final.ie"), lineage)
        aligner = read_aligner(str(folder / "final.ubm"), FrameOptions(), pruning, lineage, set())
        size = extractor.loadings.shape[2]
        plda, transform = models.read_back_end(str(folder / "plda"), str(folder / "transform.mat"), size, lineage)
        cohort = None if scoring.score_norm == "none" else models.read_matrix(str(folder / "cohort.mat"))
        return Part(FrontEnd(*hearing), aligner, extractor, BackEnd(plda, transform, scoring, cohort))

    def embed(self, sound: Sound, channel: int) -> tuple[np.ndarray, float]:
        """Return the i-vector, and the seconds of speech that it rests on."""
        if channel < 0 and sound.channels > 1:
            channel = self.front_end.audio.channel
        front_end = replace(self.front_end, audio=replace(self.front_end.audio, channel=channel))
        whole = Segment("", Recording("", "", ""), "")
        features = front_end.of_signal("", audio.samples(sound, whole, front_end.mfcc, front_end.audio))
        frames = speech_frames(features.mfcc, np.flatnonzero(features.vad), self.aligner.speech.options)
        posteriors, _ = align(self.aligner.ubm, frames, self.aligner.options)
        batch = Batch(self.extractor, 1)
        batch.infer(lambda _: (frames, posteriors), 1)
        return batch.ivectors[0], len(frames) * front_end.mfcc.frame_shift / 1000
