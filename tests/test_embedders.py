from pathlib import Path

import numpy as np
import pytest
from support import read_ark, refused

from svda import conf, embedders
from svda.io.audio.utterances import open_recording, read_segments


@pytest.fixture
def embedder(finished):
    files = {"ubm": finished / "ubm/final.ubm", "extractor": finished / "extractor/final.ie"}
    confs = [conf.read_conf(f"{Path(__file__).parent.parent}/conf/{name}.conf") for name in ("audio", "vad", "align")]
    return embedders.KINDS["ivector"].build(files, {name: s.value for given in confs for name, s in given.items()})


def test_a_saved_embedder_gives_the_recipes_vectors(embedder, finished):
    loaded = embedders.load(Path(), embedders.save(embedder, Path()))
    segment = read_segments(f"scp:{finished}/data/test/wav.scp")[0]
    with open_recording(segment.recording) as sound:
        vector, seconds = loaded.embed(sound)
    np.testing.assert_allclose(vector, read_ark(f"scp:{finished}/ivectors/test.scp")[segment.key], atol=1e-3)
    assert seconds == read_ark(f"scp:{finished}/features/test.vad.scp")[segment.key].sum() / 100
    assert loaded.dim == len(vector)


def test_an_unknown_kind_is_refused():
    with refused("unknown kind 'other'"):
        embedders.load(Path(), {"embedder": "other"})
