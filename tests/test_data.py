"""Data directories, as stage 0 reads and copies them."""

from pathlib import Path

import pytest
from support import speech, write, write_ark, write_audio

from svda.io import text
from svda.io.datadir import read_data_dir


@pytest.mark.parametrize("source", ["wav.scp", "embeddings.scp"])
def test_the_session_is_the_recording_unless_utt2session_says_otherwise(source):
    for name in "xyz":
        write_audio(f"{name}.wav", speech(seconds=0.5))
    write("d/wav.scp", "r1 x.wav\nr2 y.wav\nr3 x.wav\nr4 z.wav\n")
    write("d/segments", "a r1 0 .2\nb r1 .2 .4\nc r2 0 .2\nd r3 0 .2\ne r4 0 .2\nf r4 .2 .4\n")
    write("d/utt2spk", "".join(f"{key} ann\n" for key in "abcdef"))
    write("d/utt2session", "e monday\n")
    write_ark("ark,scp:d/e.ark,d/embeddings.scp", {key: [1] for key in "abcdef"})
    data = read_data_dir(Path("d"), source, text.stop, True)
    assert data.utt2session == {"a": "r1", "b": "r1", "c": "r2", "d": "r1", "e": "monday", "f": "monday"}
    assert data.sessions_of_speakers() == {"ann": 3}
