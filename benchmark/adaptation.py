#!/usr/bin/env python3
"""Print the EER with each way of adapting, for docs/scoring.md. Each is the mean of three draws of the speakers.

A file is from embed_domains.py, or has `vectors` of the shape (speakers, utterances, R) for 2615 speakers or more.
The speakers who train, adapt and are tested are three separate groups. The back end is the recipe's, with LDA.

e.g.: benchmark/adaptation.py ivectors.npz campplus.npz voxceleb2-embeddings.npz
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import scipy.linalg
from speaker_counts import recipe_options

from svda import cli
from svda.backend.fitting import fit_plda, fit_projection
from svda.backend.projections import PROJECTIONS
from svda.jobs import Jobs
from svda.maths.adaptation import AdaptOptions, by_kaldis_rule, by_speakers, find_speakers
from svda.maths.labelled import Labelled
from svda.maths.metrics import eer, roc
from svda.maths.plda import Plda, PldaOptions, diagonalise, normalise_length
from svda.maths.projection import ProjectionOptions, project
from svda.maths.scoring import BackEnd, ScoreOptions

DRAWS = 3


class Case(NamedTuple):
    name: str
    training: Labelled
    unlabelled: Labelled
    enrolled: Labelled
    tests: Labelled


def coral_plus(plda: Plda, vectors: np.ndarray, weight: float = 0.8) -> Plda:
    """Lee, Wang and Koshinaka, 2019: recolour each covariance to the new total, and add where that is larger."""

    def power(matrix: np.ndarray, exponent: float) -> np.ndarray:
        values, axes = np.linalg.eigh(matrix)
        return axes * np.maximum(values, 1e-9) ** exponent @ axes.T

    def adapted(covariance: np.ndarray) -> np.ndarray:
        ratios, directions = scipy.linalg.eigh(recolour @ covariance @ recolour.T, covariance)
        axes = covariance @ directions
        return covariance + weight * axes * np.maximum(ratios - 1, 0) @ axes.T

    between, within = plda.covariances
    recolour = power(np.cov(vectors.T), 0.5) @ power(between + within, -0.5)
    return diagonalise(vectors.mean(axis=0), adapted(between + 1e-6 * within), adapted(within))


def interpolated(plda: Plda, found: Labelled, weight: float = 0.3) -> Plda:
    within = found.within_scatter() / (found.sizes - 1).sum()
    own = np.cov(found.speaker_means.T, fweights=found.sizes), within
    return diagonalise(found.mean, *((1 - weight) * old + weight * new for old, new in zip(plda.covariances, own)))


def methods(plda: Plda, vectors: np.ndarray) -> dict[str, Plda]:
    found = find_speakers(plda, vectors)
    return {
        "None": plda,
        "Mean": Plda(vectors.mean(axis=0), plda.transform, plda.psi),
        "Kaldi": by_kaldis_rule(plda, vectors, AdaptOptions()),
        "CORAL+": coral_plus(plda, vectors),
        "Clusters": interpolated(plda, found),
        "Auto": by_speakers(plda, found)[0],
    }


def across_domains(stored: Mapping[str, np.ndarray], random: np.random.Generator) -> Iterator[Case]:
    def take(speakers: np.ndarray, *domains: str) -> Labelled:
        rows = np.isin(stored["speakers"], speakers) & np.isin(stored["domains"], domains)
        sizes = np.unique(stored["speakers"][rows], return_counts=True)[1]
        return Labelled(stored["vectors"][rows], sizes, np.unique(stored["sessions"][rows], return_inverse=True)[1])

    books, ocean = "librispeech", "speechocean"
    readers, learners, twice = (
        random.permutation(np.unique(stored["speakers"][stored["domains"] == name])) for name in (books, ocean, "room")
    )
    training, tests = take(readers, books), take(learners[:50], ocean)
    for count in (10, 40, 200):
        yield Case(f"LibriSpeech to speechocean | {count}", training, take(learners[50:][:count], ocean), tests, tests)
    training = take(learners[150:], ocean)
    for count in (10, 100):
        yield Case(f"None, speechocean | {count}", training, take(learners[50:][:count], ocean), tests, tests)
    training, tests, others = take(learners, ocean), take(twice[:30], books), readers[~np.isin(readers, twice[:30])]
    for count in (10, 70):
        yield Case(f"Speechocean to LibriSpeech | {count}", training, take(others[:count], books), tests, tests)
    training, clean = take(np.setdiff1d(stored["speakers"], twice[:45]), books, ocean), take(twice[:20], books)
    yield Case("None, LibriSpeech | 25", training, take(twice[20:45], books), clean, clean)
    for channel in ("handset", "room"):
        unlabelled, tests = take(twice[20:45], channel), take(twice[:20], channel)
        yield Case(f"{channel.title()} | 25", training, unlabelled, tests, tests)
        yield Case(f"{channel.title()}, on the test side | 25", training, unlabelled, clean, tests)


def within_one_domain(stored: Mapping[str, np.ndarray], random: np.random.Generator) -> Iterator[Case]:
    def take(vectors: np.ndarray) -> Labelled:
        rows = np.concatenate(vectors).astype(np.float32)
        return Labelled(rows, np.full(len(vectors), vectors.shape[1]), np.arange(len(rows)))

    vectors = stored["vectors"]
    training, tests = take(vectors[:1115, ::2]), take(random.permutation(vectors[1115:1615])[:300, ::5])
    for count in (10, 40, 200, 1000):
        yield Case(f"None | {count}", training, take(random.permutation(vectors[1615:])[:count]), tests, tests)


def error(back_end: BackEnd, enrolled: Labelled, tests: Labelled) -> float:
    """Trials pair different recordings, where speakers have them."""
    singly = Labelled(enrolled.vectors, np.ones(len(enrolled.vectors), int))
    scores = back_end.scorer(singly, tests.vectors).grid(slice(None), slice(None))
    apart = np.not_equal.outer(enrolled.session_numbers, tests.session_numbers)
    trials = apart if tests.recordings.max() > 1 else ~np.eye(len(scores), dtype=bool)
    return float(eer(roc(scores[trials], np.equal.outer(enrolled.speakers, tests.speakers)[trials])))


def main(*names: str) -> None:
    logging.disable(logging.INFO)
    for name in names:
        stored, errors, trained_on = dict(np.load(name)), defaultdict(list), None
        cases = across_domains if "domains" in stored else within_one_domain
        for case in (case for draw in range(DRAWS) for case in cases(stored, np.random.default_rng(draw))):
            if case.training is not trained_on:
                trained_on, options = case.training, recipe_options(ProjectionOptions, "lda")
                transform = fit_projection(PROJECTIONS["lda"], trained_on, options, Jobs()).transform
                plda = fit_plda(trained_on, transform, recipe_options(PldaOptions, "plda"))[0]
            adapted = methods(plda, normalise_length(project(transform, case.unlabelled.vectors)))
            back_ends = (BackEnd(model, transform, ScoreOptions()) for model in adapted.values())
            errors[case.name].append([error(back_end, case.enrolled, case.tests) for back_end in back_ends])
        print(f"{name}\n| Mismatch | Speakers | {' | '.join(adapted)} |")
        for title, rows in errors.items():
            print(f"| {title} | {' | '.join(f'{value:.2f}' for value in np.mean(rows, axis=0))} |", flush=True)


if __name__ == "__main__":
    cli.run(main)
