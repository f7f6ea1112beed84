"""The back end's automatic choices."""

import numpy as np
import pytest
from support import ROOT, planted, tool, write, write_labelled

from svda.backend.choices import weigh_speakers
from svda.backend.fitting import fit_plda, fit_projection
from svda.backend.projections import PROJECTIONS
from svda.io.lineage import read_notes
from svda.jobs import Jobs
from svda.maths.labelled import Labelled
from svda.maths.metrics import eer, roc
from svda.maths.plda import PldaOptions
from svda.maths.projection import ProjectionOptions, centring
from svda.maths.scoring import BackEnd, ScoreOptions

AUTO_PROJECTION = {"dim_share": 1.0, "shrinkage": None, "one_recording_weight": None}
AUTO_PLDA = {"within_shrinkage": None, "between_shrinkage": None, "one_recording_weight": None}
PAPER = {"shrinkage": 0.0}, {"within_shrinkage": 0.0, "between_shrinkage": 0.0}


def error(back_end, tests):
    scorer = back_end.scorer(Labelled(tests.vectors, np.ones(len(tests.vectors), int)), tests.vectors)
    pairs = np.triu_indices(len(tests.vectors), 1)
    return eer(roc(scorer.grid(slice(None), slice(None))[pairs], np.equal(*(tests.speakers[side] for side in pairs))))


def trained(data, projection=(), plda=()):
    transform, _ = fit_projection(
        PROJECTIONS["lda"], data, ProjectionOptions(**AUTO_PROJECTION | dict(projection)), Jobs()
    )
    return BackEnd(fit_plda(data, transform, PldaOptions(**AUTO_PLDA | dict(plda)))[0], transform, ScoreOptions())


def centred_cosine(data):
    return BackEnd(None, centring(data), ScoreOptions("cosine"))


def population(speakers, noise, seed):
    random = np.random.default_rng(seed)
    centres = np.repeat(random.standard_normal((speakers, len(noise))), 6, axis=0)
    return Labelled(centres + noise * random.standard_normal(centres.shape), np.full(speakers, 6))


@pytest.mark.parametrize("speakers", [2, 5, 10, 40, 200])
def test_vectors_that_suit_the_cosine_are_left_to_it(speakers):
    data, tests = population(speakers, np.full(60, 1.2), 0), population(100, np.full(60, 1.2), 1)
    assert error(trained(data), tests) < 1.1 * error(centred_cosine(data), tests)
    if speakers <= 40:
        assert error(trained(data, *PAPER), tests) > 1.5 * error(centred_cosine(data), tests)


def test_vectors_that_need_a_back_end_get_one():
    data, tests = (population(speakers, np.geomspace(0.5, 8, 30), speakers) for speakers in (400, 100))
    assert (
        error(trained(data), tests) < 1.1 * error(trained(data, *PAPER), tests) < error(centred_cosine(data), tests) / 3
    )


def test_speakers_with_one_recording_do_not_make_a_channel_a_voice():
    random, channels = np.random.default_rng(0), np.repeat([3.0, 0], [5, 15])

    def recorded(recordings):
        voices = np.repeat(random.standard_normal((len(recordings), 20)), recordings, axis=0)
        vectors = np.repeat(voices + channels * random.standard_normal(voices.shape), 5, axis=0)
        return Labelled(vectors + random.normal(0, 0.7, vectors.shape), 5 * recordings, np.arange(len(vectors)) // 5)

    data, tests = recorded(np.repeat([3, 1], [40, 600])), recorded(np.full(150, 2))
    tests, equal = tests.subset(np.arange(1500) % 5 == 0), {"one_recording_weight": 1.0}
    assert error(trained(data), tests) < 0.7 * error(trained(data, equal, equal), tests)
    only_singles = recorded(np.ones(50, int))
    unlabelled = Labelled(only_singles.vectors, only_singles.sizes)
    assert error(trained(only_singles), tests) == error(trained(unlabelled), tests)


def test_one_recording_speakers_of_another_corpus_get_the_least_weight():
    sizes = np.full(300, 2)
    data, abroad = planted(sizes, 30), np.repeat(np.arange(300) >= 100, 2)
    sessions = np.where(np.arange(600) < 120, np.arange(600), np.arange(600) // 2 * 2)  # 60 have two recordings
    alike = weigh_speakers(Labelled(data.vectors, sizes, sessions), None).weights
    assert alike[60:].sum() == pytest.approx(30) and np.median(alike[60:]) > 0.1 and alike.min() < 1 == alike[:60].min()
    apart = weigh_speakers(Labelled(data.vectors + abroad[:, None], sizes, sessions), None).weights
    assert apart[60:100].mean() > 10 * apart[100:].mean()


def test_choices_are_logged_and_explicit_values_win(caplog):
    caplog.set_level("INFO", "svda")
    data = planted([4] * 90, 5)
    training = write_labelled("train", data)
    sessions = write("sessions", "".join(f"train{s:03d}-00{u} {s}\n" for s in range(60) for u in range(4)))
    tool("train-lda", f"--config={ROOT}/conf/lda.conf", f"--utt2session={sessions}", *training, "transform.mat")
    tool("train-plda", f"--config={ROOT}/conf/plda.conf", "--between-shrinkage=0.25", *training, "plda")
    assert f"chose --shrinkage={read_notes('transform.mat')['shrinkage']:g} and --ratio-power=" in caplog.text
    assert "chose --one-recording-weight=0.5 on average: 60 speakers" in caplog.text
    assert read_notes("plda")["between_shrinkage"] == 0.25


def test_every_projection_gets_the_same_plda_settings():
    data = population(150, np.geomspace(0.5, 8, 12), 0)
    chosen = set()
    for name, dim in (("lda", 12), ("lda", 3), ("nda", 8)):
        method = PROJECTIONS[name]
        transform, _ = fit_projection(method, data, method.options(dim=dim, shrinkage=None), Jobs())
        notes = fit_plda(data, transform, PldaOptions(**AUTO_PLDA))[1]
        chosen.add((notes["within_shrinkage"], notes["between_shrinkage"]))
    assert len(chosen) == 1
