"""From one signal to its MFCCs and VAD."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from svda.io.audio import utterances
from svda.io.audio.sound import Sound
from svda.io.audio.utterances import AudioOptions
from svda.maths import detector
from svda.maths.detector import DetectorOptions
from svda.maths.mfcc import MfccOptions, compute_mfcc
from svda.stages.detection import FAINT_DITHER, Features, listen


@dataclass(frozen=True)
class FrontEnd:
    mfcc: MfccOptions
    vad: DetectorOptions
    audio: AudioOptions

    @property
    def listens(self) -> bool:
        """Tell whether finding the speech takes the signal itself, and not just these MFCCs."""
        return self.vad.detector == "speech" and (self.vad.speech_network or not detector.suits(self.mfcc))

    def guarded(self) -> "FrontEnd":
        """Return this front end as packed models use it on unknown audio: with both tests for speech."""
        mfcc = replace(self.mfcc, dither=min(self.mfcc.dither, FAINT_DITHER))
        vad = self.vad
        if vad.detector == "energy":  # the model knows only the louder frames
            vad = replace(vad, detector="speech", speech_range=detector.FAINT, speech_margin=0)
        return replace(self, mfcc=mfcc, vad=replace(vad, speech_network=True))

    def of_sound(self, sound: Sound, channel: int = -1) -> Features:
        """Analyse a whole recording."""
        audio = self.audio.for_sound(sound, channel)
        return self.of_signal(utterances.samples(sound, utterances.WHOLE, self.mfcc, audio))

    def of_signal(self, signal: Iterator[np.ndarray]) -> Features:
        """The signal is held whole only if it is needed more than once."""
        # The seed comes from the sound, not its name, so a recording has the same features under any key.
        first = next(signal, np.empty(0, np.float32))
        seed, pieces = zlib.crc32(first[:8192].data) << 24, itertools.chain([first], signal)
        if self.listens:
            return listen(np.concatenate(list(pieces)), seed, self.mfcc, self.vad)
        mfcc = compute_mfcc(pieces, self.mfcc, seed)
        return Features(mfcc, detector.decide(mfcc, self.mfcc, self.vad))
