"""Utterances of audio: wav.scp and segments, decoded, cut, and resampled in blocks."""

import contextlib
import math
import os
import re
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, NamedTuple, Self

import numpy as np

from svda.errors import InputError
from svda.io import dependencies, files, text
from svda.io.audio.headers import PLACEHOLDERS, UNKNOWN_LENGTH, Header, cut_short
from svda.io.audio.sound import Sound, open_sound
from svda.io.kaldi import tables
from svda.io.kaldi.codec import Reader
from svda.io.kaldi.commands import watch_command
from svda.maths.channels import channels_to_mix
from svda.maths.mfcc import MfccOptions
from svda.options import Options, option

BLOCK = 1 << 19  # samples read at a time
OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
LONGEST = 24 * 3600  # seconds in an utterance


@dataclass(frozen=True)
class AudioOptions(Options):
    channel: int = option(-1, "Channel to use, from 0; -1 mixes channels that carry the same sound", at_least=-1)
    allow_downsample: bool = option(True, "Resample audio that is above --sample-frequency")
    allow_upsample: bool = option(True, "Resample audio that is below it, if it still covers the band")
    trim_zeros: bool = option(False, "Drop digital silence of half a second or more at either end; Kaldi keeps it")

    def for_sound(self, sound: Sound, channel: int) -> Self:
        """Return these options with a recording's channel. Channel -1 is the configured one, or the only one."""
        return replace(self, channel=self.channel if channel < 0 and sound.channels > 1 else channel)


class ChannelsDiffer(InputError):
    ADVICE = "Set --channel=0 or another; for run.sh, in conf/audio.conf or as a fifth column of segments."


class Recording(NamedTuple):
    key: str
    source: str  # a path, or a command that ends with |
    where: str
    offset: int = 0  # of a WAV inside an archive


class Segment(NamedTuple):
    key: str
    recording: Recording
    where: str
    start: float = 0.0
    end: float = -1.0
    channel: int = -1


WHOLE = Segment("", Recording("", "", ""), "")  # all of a sound that is already open


def read_segments(spec: str, segments: str = "", report: text.Report = text.stop) -> list[Segment]:
    """List the utterances of a table of audio: its entries, or the parts of them that a segments file names."""
    modes, name = tables.specifier(spec)
    if "scp" in modes:
        recordings = {key: _recording(key, row, name) for key, row in text.read_table(name, report).items()}
    else:
        entries = tables.index_ark(name, _wav, permissive="p" in modes).values()
        recordings = {e.key: Recording(e.key, e.path, e.where, e.offset) for e in entries}
    if not recordings:
        report(f"{name} has no entries. List some audio in it.")
    if not segments:
        return [Segment(key, recording, recording.where) for key, recording in recordings.items()]
    found = []
    if not (cuts := text.read_table(segments, report)):
        report(f"{segments} has no entries. List some segments in it, or remove it.")
    for key, row in cuts.items():
        try:
            source, start, end, *rest = text.fields(row.value)
            (side,) = rest or ["-1"]
            times = float(start), float(end)
            channel = "AB".index(side.upper()) if side.isalpha() else int(side)
            if not 0 <= times[0] < (math.inf if times[1] == -1 else times[1]) or channel < -1:
                raise ValueError
            found.append(Segment(key, recordings[source], row.where, *times, channel))
        except KeyError:
            report(f"{row.where} is in the recording '{source}', which {name} lacks. Add it or remove the line.")
        except ValueError:
            report(f"{row.where} has '{row.value}'. Write: recording, start, a later end or -1, and any channel.")
    return found


@contextlib.contextmanager
def open_recording(recording: Recording) -> Iterator[Sound]:
    """Open a recording. Any fault met while it is open is reported with its line of the table."""
    with bytes_of(recording) as stream, open_sound(stream) as sound:
        yield sound


@contextlib.contextmanager
def bytes_of(recording: Recording) -> Iterator[IO[bytes]]:
    is_command = recording.source.endswith("|")
    try:
        copied = is_command or recording.offset
        with tempfile.TemporaryFile(buffering=0) if copied else open(recording.source, "rb", buffering=0) as stream:
            if is_command:
                files.run_command(recording.source, stream)
            elif recording.offset:
                with Reader(recording.source, "the entry") as reader:
                    reader.stream.seek(recording.offset)
                    stream.write(_wav(reader))
            yield stream
    except InputError as error:
        raise InputError(f"{recording.where}:{'' if is_command else f' {recording.source}:'} {error}") from None
    except OSError as error:
        raise InputError(f"{recording.where}: {files.explain(error)}") from None


def span(sound: Sound | Header, segment: Segment, mfcc: MfccOptions, options: AudioOptions) -> tuple[int, int]:
    """Check a segment against its recording's header, and return its first sample and its length."""
    rate, wanted = sound.samplerate, mfcc.sample_frequency
    if rate / 2 < mfcc.top:
        raise InputError(
            f"the audio is sampled at {rate} Hz, too low for a band up to {mfcc.top:g} Hz. "
            "Lower --high-freq and --sample-frequency, or use other audio."
        )
    if not (options.allow_downsample if rate > wanted else options.allow_upsample or rate == wanted):
        allow = "--allow-downsample" if rate > wanted else "--allow-upsample"
        raise InputError(f"the audio is sampled at {rate} Hz, not {wanted:g}. Set {allow}=true.")
    if _channel(segment, options) >= sound.channels:
        raise InputError(
            f"there is no channel {_channel(segment, options)}: they count from 0. Choose another --channel."
        )
    seconds = sound.frames / rate
    if segment.start > seconds or segment.end > seconds + OVERSHOOT:
        raise InputError(
            f"the segment '{segment.key}' goes past the end, at {seconds:.2f} s. Correct it ({segment.where})."
        )
    first = int(segment.start * rate + 0.5)
    length = (sound.frames if segment.end == -1 else min(int(segment.end * rate + 0.5), sound.frames)) - first
    if LONGEST * rate < length < UNKNOWN_LENGTH // 2:
        raise InputError(f"the utterance is longer than {LONGEST // 3600} hours. Cut it with a segments file.")
    return first, length


def samples(sound: Sound, segment: Segment, mfcc: MfccOptions, options: AudioOptions) -> Iterator[np.ndarray]:
    """Yield one channel in blocks, at the configured rate and in the 16-bit range, as Kaldi has it."""
    blocks = read_channel(sound, segment, mfcc, options)
    if options.trim_zeros:
        blocks = _trimmed(blocks, sound.samplerate // 2)
    if sound.samplerate == mfcc.sample_frequency:
        yield from blocks
        return
    import soxr

    resampler = soxr.ResampleStream(sound.samplerate, mfcc.sample_frequency, 1)
    ahead = next(blocks, np.empty(0, np.float32))
    for block in blocks:
        yield resampler.resample_chunk(ahead)
        ahead = block
    yield resampler.resample_chunk(ahead, last=True)


def read_channel(sound: Sound, segment: Segment, mfcc: MfccOptions, options: AudioOptions) -> Iterator[np.ndarray]:
    first, length = span(sound, segment, mfcc, options)
    channels = channels_of(sound, segment, options)
    for block in _blocks(sound, first, length):
        signal = block[:, channels[0]] if len(channels) == 1 else block[:, channels].mean(axis=1, dtype=np.float64)
        yield np.multiply(signal, 1 if block.dtype == np.int16 else 32768, dtype=np.float32)


def channels_of(sound: Sound, segment: Segment, options: AudioOptions) -> list[int]:
    """Return the channel that was chosen, or else those to average. The whole recording decides which they are."""
    if (chosen := _channel(segment, options)) >= 0 or sound.channels == 1:
        return [max(chosen, 0)]
    if sound.mix is None:
        sound.mix = channels_to_mix(_blocks(sound, 0, sound.frames), max(2, sound.samplerate // 10))
    if not sound.mix:
        raise ChannelsDiffer(
            f"the audio has {sound.channels} different channels and none is chosen. {ChannelsDiffer.ADVICE}"
        )
    return sound.mix


def _blocks(sound: Sound, first: int, left: int) -> Iterator[np.ndarray]:
    if sound.tell() != first:
        sound.seek(first)
    whole_numbers = sound.subtype in ("PCM_16", "ULAW", "ALAW")
    while left > 0 and len(block := sound.read(min(left, BLOCK), "int16" if whole_numbers else "float32", True)):
        left -= len(block)
        if not whole_numbers and not np.abs(block).max() < 100:
            raise InputError("the audio holds NaN, infinity or values far beyond 1. Scale it to between -1 and 1.")
        yield block
    if left > 0 and sound.frames < UNKNOWN_LENGTH:
        cut_short()


def _trimmed(blocks: Iterator[np.ndarray], least: int) -> Iterator[np.ndarray]:
    """Drop `least` zeros or more at either end. They would drag down the VAD's threshold and the sliding mean."""

    def zeros(count: int) -> Iterator[np.ndarray]:
        return (np.zeros(min(BLOCK, count - start), np.float32) for start in range(0, count, BLOCK))

    held, begun, last = 0, False, np.empty(0, np.float32)  # `held` zeros follow `last`
    for block in blocks:
        if (first := _leading_zeros(block)) == len(block):
            held += len(block)
            continue
        stop = len(block) - _leading_zeros(block[::-1])
        if begun:
            yield last
        if begun or held + first < least:
            yield from zeros(held)
            first = 0
        held, begun, last = len(block) - stop, True, block[first:stop]
    yield np.concatenate((last, *zeros(held))) if 0 < held < least else last


def _leading_zeros(block: np.ndarray) -> int:
    for part in (block[:256], block):  # most sounds start at once
        if len(sounding := np.flatnonzero(part)):
            return int(sounding[0])
    return len(block)


def _channel(segment: Segment, options: AudioOptions) -> int:
    return segment.channel if segment.channel >= 0 else options.channel


def _recording(key: str, row: text.Row, table: str) -> Recording:
    if row.value.endswith("|"):
        watch_command(row.value)
        return Recording(key, row.value, row.where)
    name = re.sub(r"""^(["'])(.*)\1$""", r"\2", row.value)
    path, offset = (name, "") if os.path.isfile(name) else re.findall(r"^(.*?)(?::(\d+))?$", name)[0]
    return Recording(key, dependencies.watch(text.locate(path, table), audio=True), row.where, int(offset or 0))


def _wav(reader: Reader) -> bytes:
    head = reader.take(8)
    if not head.startswith(b"RIFF"):
        reader.fail("is not WAV audio")
    (size,) = struct.unpack("<4xI", head)
    return bytes(head + reader.take(size if 0 < size < PLACEHOLDERS else reader.size - reader.stream.tell()))
