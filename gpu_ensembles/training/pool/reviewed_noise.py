"""The noise model of a pool that was trained on corrected labels, learnt from the reviews."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_correction import corrected_by_reviews
from gpu_ensembles.noise.review_sample import NOT_REVIEWED
from gpu_ensembles.training.dataset import Dataset, ReviewedRows, RowLabels
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.scoring import ScoredRows


def fit_reviewed_noise(
    dataset: Dataset,
    reviewed: ReviewedRows,
    probabilities: Partitions,
    scored: ScoredRows,
    fit_noise: Callable[[np.ndarray, np.ndarray, np.ndarray], NoiseModel],
) -> NoiseModel:
    """`probabilities` are the pool's, out of bag, for every labelled row.

    The model is fitted to the `scored` rows and every reviewed one, with the labels as first
    given: the corrected ones would make the top suspects, and so the table, look clean.
    """
    positions = dataset.rows.map(_labelled_positions)
    is_other = ~np.isin(scored.of(dataset.on_sample(positions)), reviewed.positions)
    own = positions.map(partial(_rows_at, reviewed.positions), probabilities).gather()
    rows = np.concatenate([scored.of(dataset.on_sample(probabilities))[is_other], *own])
    labels = np.append(scored.labels[is_other], reviewed.given)
    # A reviewed row stands for itself, and the sampled rows for all the others.
    weights = weights_or_ones(scored.weights, len(is_other))[is_other]
    weights = weights * (dataset.n_rows - len(reviewed.given)) / (weights.sum() or 1)
    weights = np.append(weights, np.ones(len(reviewed.given)))
    reviews = np.append(np.full(is_other.sum(), NOT_REVIEWED), reviewed.reviews)
    return corrected_by_reviews(fit_noise(rows, labels, weights), rows, labels, reviews, weights)


def _labelled_positions(rows: RowLabels) -> np.ndarray:
    return rows.first + np.flatnonzero(rows.codes >= 0)


def _rows_at(wanted: np.ndarray, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values[np.isin(positions, wanted)]
