"""Two-covariance PLDA, trained by EM."""

from dataclasses import dataclass

import numpy as np

from svda.errors import InputError
from svda.maths.projection import NULL, Labelled
from svda.options import Options, option


@dataclass(frozen=True)
class PldaOptions(Options):
    num_em_iters: int = option(10, "EM iterations", at_least=1)


@dataclass(frozen=True)
class Plda:
    """transform @ (x - mean) has the within-speaker covariance I and the between-speaker covariance diag(psi)."""

    mean: np.ndarray  # (D,)
    transform: np.ndarray  # (D, D)
    psi: np.ndarray  # (D,), descending


def normalise_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length sqrt(D), as Kaldi does. A row of zeros stays."""
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors) / vectors.shape[1])[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


def diagonalise(mean: np.ndarray, between: np.ndarray, within: np.ndarray) -> Plda:
    whitener = np.linalg.inv(np.linalg.cholesky(within))
    psi, rotation = np.linalg.eigh(whitener @ between @ whitener.T)
    return Plda(mean, rotation.T[::-1] @ whitener, np.maximum(psi[::-1], 0))


def train_plda(data: Labelled, options: PldaOptions) -> tuple[Plda, list[float]]:
    """Return the model, and the log-likelihood per vector before each iteration. Rows should have length sqrt(D)."""
    (count, dim), sizes = data.vectors.shape, data.sizes[:, None]
    mean = data.speaker_means.mean(axis=0)
    centres, scatter = data.speaker_means - mean, _fill_null_space(data.within_scatter())
    within, history = np.eye(dim), []
    plda = Plda(mean, np.eye(dim), np.ones(dim))
    for _ in range(options.num_em_iters):
        # In the model's own basis every speaker's posterior is diagonal, whatever its number of vectors.
        observed, back = centres @ plda.transform.T, within @ plda.transform.T
        spread = plda.psi + 1 / sizes
        speakers, doubt = observed * plda.psi / spread, plda.psi / sizes / spread
        misfit = np.vdot(plda.transform @ scatter, plda.transform) + np.sum(
            observed**2 / spread + np.log(sizes * spread)
        )
        history.append(float(-(misfit / count + np.linalg.slogdet(within)[1] + dim * np.log(2 * np.pi)) / 2))
        residuals = (observed - speakers) * np.sqrt(sizes)
        between = back @ (speakers.T @ speakers + np.diag(doubt.sum(axis=0))) @ back.T / len(sizes)
        within = (scatter + back @ (residuals.T @ residuals + np.diag(data.sizes @ doubt)) @ back.T) / count
        plda = diagonalise(mean, between, within)
    return plda, history


def _fill_null_space(scatter: np.ndarray) -> np.ndarray:
    """Give the average variance to directions in which no speaker varies, or EM would trust them without limit."""
    values, vectors = np.linalg.eigh(scatter)
    if values[-1] <= NULL and len(values) > 1:
        raise InputError("no speaker has two different vectors to learn from. Check the vectors and utt2spk.")
    unseen = values <= NULL * max(values[-1], 1)
    return scatter + (values.mean() or 1) * vectors[:, unseen] @ vectors[:, unseen].T
