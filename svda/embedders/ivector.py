"""The i-vector embedder: the front end of stage 1 and the extraction of stage 4, on one recording in memory."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from svda import conf
from svda.embedders.base import Embedding
from svda.embedders.windows import LENGTH, STEP, Stretch, slide
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import AudioOptions
from svda.io.kaldi import models
from svda.io.kaldi.features import Utterance
from svda.io.lineage import Lineage
from svda.maths.detector import DetectorOptions, with_pauses
from svda.maths.frames import FrameOptions
from svda.maths.gmm import AlignOptions
from svda.maths.mfcc import MfccOptions, log_energy
from svda.maths.turns import Windows
from svda.options import spell_all
from svda.stages.alignment import read_aligner
from svda.stages.extraction import Extraction
from svda.stages.features import FrontEnd

FILES = {"ubm": "final.ubm", "extractor": "final.ie"}  # each role's name in a packed model


@dataclass(frozen=True)
class IvectorEmbedder:
    front_end: FrontEnd
    extraction: Extraction
    files: Mapping[str, Path]

    @classmethod
    def build(cls, files: Mapping[str, Path], options: Mapping[str, str]) -> Self:
        settings, lineage = conf.as_settings(options), Lineage()
        front_end = FrontEnd(*(conf.build(group, settings) for group in (MfccOptions, DetectorOptions, AudioOptions)))
        extractor = models.read_extractor(str(files["extractor"]), lineage)
        aligner = read_aligner(str(files["ubm"]), FrameOptions(), conf.build(AlignOptions, settings), lineage, set())
        return cls(front_end, Extraction(extractor, aligner), files)

    @classmethod
    def load(cls, folder: Path, options: Mapping[str, str]) -> Self:
        embedder = cls.build({role: folder / name for role, name in FILES.items()}, options)
        # Threads that came to unbuilt tables would each build them, or wait for one another.
        embedder.extraction.aligner.prepare()
        embedder.extraction.extractor.prepare()
        return embedder

    def save(self, folder: Path) -> dict[str, str]:
        for role, name in FILES.items():
            for ending in ("", ".json"):
                shutil.copyfile(f"{self.files[role]}{ending}", folder / f"{name}{ending}")
        return spell_all(self.front_end.mfcc, self.front_end.vad, self.front_end.audio, self.extraction.aligner.options)

    @property
    def dim(self) -> int:
        return self.extraction.extractor.loadings.shape[2]

    def embed(self, sound: Sound, channel: int = -1) -> Embedding:
        utterance = self._utterance(*self.front_end.guarded().of_sound(sound, channel))
        (vector,) = self.extraction([utterance])
        return Embedding(vector, utterance.speech * self.front_end.mfcc.frame_shift / 1000)

    def windows(self, sound: Sound, channel: int = -1, rough: bool = False) -> Windows:
        def embed(stretch: Stretch, starts: np.ndarray, size: int) -> np.ndarray:
            return self.extraction.of_windows(self._utterance(stretch.mfcc, stretch.speech), starts, size)

        front_end = replace(self.front_end.guarded(), audio=self.front_end.audio.for_sound(sound, channel))
        return slide(sound, front_end, embed, LENGTH, LENGTH / 2 if rough else STEP)

    def _utterance(self, mfcc: np.ndarray, vad: np.ndarray) -> Utterance:
        if self.extraction.aligner.speech.options.cmn_frames == "all" and vad.any():
            mfcc, vad = self._as_kaldi_trained(mfcc, vad > 0)
        return Utterance("", mfcc, vad, int(vad.sum()))

    def _as_kaldi_trained(self, mfcc: np.ndarray, speech: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Suit a model that was trained with all frames in its means: keep the short pauses, and cut the rest out."""
        options, aligner = self.front_end.mfcc, self.extraction.aligner
        kept = with_pauses(speech, log_energy(mfcc, options), options.frame_shift / 1000)
        if not aligner.speech.options.cmn_window:  # nothing else removes the gain
            mfcc[:, 0] += aligner.ubm.weights @ aligner.ubm.means[:, 0] - mfcc[speech, 0].mean()
        return mfcc[kept], speech[kept]
