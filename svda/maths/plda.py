"""Two-covariance PLDA, trained by EM."""

from dataclasses import dataclass

import numpy as np

from svda.errors import InputError
from svda.maths.labelled import Labelled, WeightOptions
from svda.maths.projection import NULL, shrink
from svda.options import option


@dataclass(frozen=True)
class PldaOptions(WeightOptions):
    num_em_iters: int = option(10, "EM iterations", at_least=1)
    model_sessions: bool = option(False, "Count each recording once, however many utterances it has; see --utt2session")
    between_shrinkage: float | None = option(
        0.0, "Pull the between-speaker covariance this far towards a multiple of I; or auto", at_least=0, at_most=1
    )
    within_shrinkage: float | None = option(0.0, "The same for the within-speaker covariance", at_least=0, at_most=1)


@dataclass(frozen=True)
class Plda:
    """transform @ (x - mean) has the within-speaker covariance I and the between-speaker covariance diag(psi)."""

    mean: np.ndarray  # (D,)
    transform: np.ndarray  # (D, D)
    psi: np.ndarray  # (D,), descending

    @property
    def covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """Between and within speakers."""
        back = np.linalg.inv(self.transform)
        return back * self.psi @ back.T, back @ back.T


def normalise_length(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length sqrt(D), as Kaldi does. A row of zeros stays."""
    lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors) / vectors.shape[1])[:, None]
    return vectors / np.where(lengths > 0, lengths, 1)


def diagonalise(mean: np.ndarray, between: np.ndarray, within: np.ndarray) -> Plda:
    whitener = np.linalg.inv(np.linalg.cholesky(within))
    psi, rotation = np.linalg.eigh(whitener @ between @ whitener.T)
    return Plda(mean, rotation.T[::-1] @ whitener, np.maximum(psi[::-1], 0))


def train_plda(data: Labelled, options: PldaOptions) -> tuple[Plda, list[float]]:
    """Train on rows of length sqrt(D). Returns the model, and the log-likelihood per vector before each iteration.

    A shrinkage that has not been chosen is none.
    """
    observations, averaged_out = _recording_means(data) if options.model_sessions else (data, np.zeros(()))
    plda, history = fit(observations, options.num_em_iters)
    between, within = plda.covariances
    between = shrink(between, options.between_shrinkage or 0)
    return diagonalise(plda.mean, between, shrink(within + averaged_out, options.within_shrinkage or 0)), history


def _recording_means(data: Labelled) -> tuple[Labelled, np.ndarray]:
    """Return each speaker's recordings as single vectors, and the covariance that the averaging took away.

    Utterances of one recording share its channel. Counted singly, they make a speaker look steadier than they are.
    """
    if data.sessions is None or data.recordings.max() < 2:
        raise InputError(
            "--model-sessions needs speakers with two recordings in --utt2session. Add some, or turn it off."
        )
    order = np.lexsort((data.sessions, data.speakers))
    pairs, sizes = np.unique(np.column_stack((data.speakers, data.sessions)), axis=0, return_counts=True)
    owners = pairs[:, 0]
    recordings = Labelled(data.vectors[order], sizes, given_weights=data.weights[owners])
    noise = recordings.within_scatter() / (recordings.weights @ (sizes - 1) or 1)
    # A mean of n utterances keeps 1/n of their noise. Each has as much say here as in the within-speaker scatter.
    kept = np.average(1 / sizes, weights=recordings.weights * (1 - 1 / data.recordings[owners]))
    return Labelled(recordings.speaker_means, data.recordings, given_weights=data.weights), (1 - kept) * noise


def fit(data: Labelled, iterations: int) -> tuple[Plda, list[float]]:
    """Run EM. It starts from unit covariances, which suits rows of length sqrt(D)."""
    dim, sizes, weights = data.dim, data.sizes[:, None], data.weights
    mean = np.average(data.speaker_means, axis=0, weights=weights)
    centres, scatter = data.speaker_means - mean, _fill_null_space(data.within_scatter())
    within, history = np.eye(dim), []
    plda = Plda(mean, np.eye(dim), np.ones(dim))
    for _ in range(iterations):
        # In the model's own basis every speaker's posterior is diagonal, whatever its number of vectors.
        observed, back = centres @ plda.transform.T, within @ plda.transform.T
        spread = plda.psi + 1 / sizes
        posterior_means, posterior_variances = observed * plda.psi / spread, plda.psi / sizes / spread
        misfit = np.vdot(plda.transform @ scatter, plda.transform)
        misfit += np.sum(weights @ (observed**2 / spread + np.log(sizes * spread)))
        history.append(float(-(misfit / data.count + np.linalg.slogdet(within)[1] + dim * np.log(2 * np.pi)) / 2))
        of_speakers = _expected_scatter(posterior_means, posterior_variances, weights)
        of_residuals = _expected_scatter(observed - posterior_means, posterior_variances, weights * data.sizes)
        between = back @ of_speakers @ back.T / weights.sum()
        within = (scatter + back @ of_residuals @ back.T) / data.count
        plda = diagonalise(mean, between, within)
    return plda, history


def _expected_scatter(means: np.ndarray, variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = means * np.sqrt(weights)[:, None]
    return scaled.T @ scaled + np.diag(weights @ variances)


def _fill_null_space(scatter: np.ndarray) -> np.ndarray:
    """Give the average variance to directions in which no speaker varies, or EM would trust them without limit."""
    values, vectors = np.linalg.eigh(scatter)
    if values[-1] <= NULL and len(values) > 1:
        raise InputError("no speaker has two different vectors to learn from. Check the vectors and utt2spk.")
    unseen = values <= NULL * max(values[-1], 1)
    return scatter + (values.mean() or 1) * vectors[:, unseen] @ vectors[:, unseen].T
