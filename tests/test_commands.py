import os
from pathlib import Path

import pytest
from support import write

from svda.io import dependencies
from svda.io.audio import utterances
from svda.io.kaldi import tables


@pytest.fixture
def watched(monkeypatch, tmp_path):
    """Return what an scp value is found to depend on: files, $VARIABLES, and '?' for the unknown."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DIR", str(tmp_path / "d"))
    for name in ("d/x.wav", "d/it's [1].wav", "d/a b.wav", "rir.wav", "decode"):
        write(name, "audio")

    def of(value, read=utterances.read_segments):
        monkeypatch.setattr(dependencies, "inputs", {})
        monkeypatch.setattr(dependencies, "variables", set())
        monkeypatch.setattr(dependencies, "unknown_inputs", [])
        read(f"scp:{write('table.scp', f'u {value}')}")
        others = {f"${name}" for name in dependencies.variables} | {"?" for _ in dependencies.unknown_inputs}
        return others | {os.path.relpath(path) for path in dependencies.inputs if Path(path).exists()} - {"table.scp"}

    return of


@pytest.mark.parametrize("read", [utterances.read_segments, tables.index])
@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat ~/d/x.wav |", {"d/x.wav", "$HOME"}),
        ("cat $DIR/x.wav 2>rir.wav | sox - -t wav - |", {"d/x.wav", "$DIR"}),
        ('cat "${DIR}"/a\\ b.wav|', {"d/a b.wav", "$DIR"}),
        ("""cat "d/it's [1].wav" |""", {"d/it's [1].wav"}),
        ("cat d/'a b'.wav |", {"d/a b.wav"}),
        ("cat <d/x.wav |", {"d/x.wav"}),
        ("sox */x.w?v -t wav - |", {"d/x.wav", "d", "."}),
        ("./decode if=d/x.wav |", {"d/x.wav", "decode"}),
        ('cat d/x.wav | wav-reverberate --impulse-response="sox rir.wav -t wav - |" - - |', {"d/x.wav", "rir.wav"}),
        ("copy-vector ark:d/x.wav:12 - |", {"d/x.wav"}),
    ],
)
def test_what_a_command_names_is_watched(watched, read, command, expected):
    assert watched(command, read) == expected


@pytest.mark.parametrize(
    "command",
    [
        "cat rir.wav $(echo d/x.wav) |",
        "cat rir.wav `echo d/x.wav` |",
        "cd d && cat x.wav rir.wav |",
        "DIR=e; cat $DIR/x.wav |",
        "cat rir.wav d/{x,y}.wav |",
        "cat rir.wav ${LOST:-d}/x.wav |",
        "./decode 17 |",
        "python decode 17 |",
        "fetch 17 | sox -m - rir.wav -t wav - |",
        "cat rir.wav | xargs cat |",
    ],
)
def test_a_command_that_may_read_anything_is_never_fresh(watched, command):
    assert "?" in watched(command)
