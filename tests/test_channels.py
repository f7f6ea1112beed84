"""Made channels, the shifts that they cause, and the calibration that is learnt from them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit
from support import speech

from svda.deploy import channels, fitting
from svda.deploy.calibration import Calibration
from svda.deploy.copies import Heard
from svda.deploy.model import ListenOptions, Model
from svda.deploy.part import Part
from svda.deploy.voice import Source, Voice
from svda.maths.calibration import Posterior
from svda.maths.scoring import BackEnd, ScoreOptions

DIM = 64
PART = Part(SimpleNamespace(dim=DIM), BackEnd(None, None, ScoreOptions(scoring="cosine")))
COSINE = Model((PART,), Calibration(np.array([1.0, 0.0])), "", ListenOptions())


class World:
    """Planted vectors: a speaker, a session's noise, and a channel's shift in a few directions."""

    def __init__(self, noise=0.6):
        self.random, self.noise = np.random.default_rng(0), noise
        self.directions = self.random.standard_normal((5, DIM))

    def vector(self):
        return self.random.standard_normal(DIM)

    def shift(self):
        weights = self.random.standard_normal(5)
        return 1.2 * weights / np.linalg.norm(weights) @ self.directions

    def voice(self, vector):
        return Voice("", (vector[None],), (Source(seconds=5.0),))

    def take(self, speaker, shift=0):
        return self.voice(speaker + self.noise * self.vector() + shift)

    def heard(self, people):
        return [
            Heard(f"p{person}", str(take), self.take(speaker), f"p{person}/{take}.wav", None)
            for person, speaker in enumerate(self.vector() for _ in range(people))
            for take in range(3)
        ]

    def copies(self, model, groups, rounds):
        shifts = [self.shift() for _ in range(30)]
        return [
            one._replace(voice=self.take(one.voice.vectors[0][0], shift), channel=channel, before=one.voice)
            for channel, shift in enumerate(shifts)
            for person in groups[channel % len(groups)][:8]
            for one in person[:2]
        ]


@pytest.fixture
def calibrated(monkeypatch):
    def calibrate(world, heard):
        monkeypatch.setattr(fitting, "make_copies", world.copies)
        return replace(COSINE, calibration=fitting.calibrate_on(COSINE, heard, "people", fitting.FitOptions()))

    return calibrate


@pytest.mark.parametrize("rate", [8000, 44100])
def test_every_channel_changes_speech_and_does_so_again(rate):
    samples = speech(seconds=1)[: 7777 + rate % 999] / 32768
    for channel in range(len(channels.KINDS)):
        changed = channels.through(channel, samples, rate)
        assert 0 < np.abs(changed).max() <= 1 and len(changed) > len(samples) / 2
        assert len(changed) != len(samples) or np.std(changed - samples) > samples.std() / 100
        np.testing.assert_array_equal(changed, channels.through(channel, samples, rate))


def test_a_shared_channel_makes_no_match_and_a_changed_one_loses_no_owner(calibrated):
    world = World()
    model, people, shift = calibrated(world, world.heard(8)), [world.vector() for _ in range(40)], world.shift()
    clean, shifted, tests = ([world.take(one, by) for one in people] for by in (0, shift, shift))
    same = np.eye(len(people), dtype=bool)
    assert np.median(model.scores(shifted, tests)[~same]) > np.quantile(model.scores(clean, tests)[same], 0.25)
    for enrolled in (clean, shifted):
        llrs = model.llrs(enrolled, tests)
        assert np.mean(llrs[~same] > 0) < 0.05 and np.mean(llrs[same] > 0) > 0.9
    unlike = [[bool(model.calibration.unlike(PART, voice.vectors[0])) for voice in side] for side in (clean, tests)]
    assert np.mean(unlike[0]) < 0.1 and np.mean(unlike[1]) > 0.9

    stored = Calibration.from_record(json.loads(json.dumps(model.calibration.as_record())), [PART])
    np.testing.assert_allclose(stored.llrs([PART], shifted, tests), llrs, atol=1e-3)


@pytest.mark.parametrize("noise", [0.01, 0.6, 2.5])
def test_five_people_support_no_ratio_beyond_twelve(calibrated, noise):
    world = World(noise)
    model = calibrated(world, world.heard(5))
    vectors = [world.vector() * scale + world.shift() * by for scale in (0.01, 1, 100) for by in (0, 1, 9)]
    voices = [world.voice(sign * vector) for vector in vectors for sign in (1, -1)]
    assert 1 < np.abs(model.llrs(voices, voices)).max() < 12


def test_the_posterior_finds_planted_weights_and_doubts_few_trials():
    random = np.random.default_rng(0)
    inputs = random.normal([-1, 0], [2, 0.1], (20_000, 2))
    is_target = random.random(len(inputs)) < expit(inputs @ [1, 5] + 2)
    sure, unsure = (Posterior.fit(inputs, is_target, np.full(len(inputs), worth), 1000) for worth in (1, 0.002))
    np.testing.assert_allclose(sure.weights, [1, 5, 2], rtol=0.15)
    near = np.array([0.0, 0.0])
    drawn = expit(random.multivariate_normal(unsure.weights, unsure.covariance, 100_000) @ [*near, 1]).mean()
    assert unsure.llrs(near) == pytest.approx(np.log(drawn / (1 - drawn)), abs=0.05)
    far = np.array([20.0, 0.0])
    assert unsure.llrs(far) < sure.llrs(far) / 2
    assert abs(Posterior.fit(inputs, is_target, np.ones(len(inputs)), 4).llrs(far)) < 4


def test_a_misplaced_file_is_named(calibrated, caplog):
    caplog.set_level("INFO", "svda")
    heard = (world := World()).heard(6)
    calibrated(world, [heard[0]._replace(person="p1", recording="3"), *heard[1:]])
    assert "true speakers, worst first: 'p0/0.wav as p1'" in caplog.text
    assert "impostors, worst first: 'p0/0.wav as p0'" in caplog.text


def test_the_trials_grow_in_proportion_to_the_people(calibrated, monkeypatch):
    pairs, scores = [], Part.scores
    monkeypatch.setattr(Part, "scores", lambda *sides: pairs.append(len(sides[1]) * len(sides[2])) or scores(*sides))
    counts = []
    for people in (32, 128):
        calibrated(world := World(), world.heard(people))
        counts.append(sum(pairs) - sum(counts))
    assert counts[1] < 4 * counts[0]
