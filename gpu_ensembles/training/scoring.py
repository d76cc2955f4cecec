"""Scoring votes on training rows that the members never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.models.ensemble import Model
from gpu_ensembles.models.vote_counts import leaders, vote_probabilities

Scoring: TypeAlias = str | Callable[..., float] | None

# A setting is chosen on about this many rows, which include every row of a class that has fewer
# than RARE_ROWS / n_classes.
SCORED_ROWS = 100_000
RARE_ROWS = 10_000
# With very many classes fewer rows are scored, which bounds the memory of the vote counts.
SCORED_CELLS = 2**23


class _StoredProbabilities(ClassifierMixin, BaseEstimator):
    """Lets any scikit-learn scorer read stored probabilities as a model's predictions."""

    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[probabilities.argmax(axis=1)]


@dataclass(frozen=True)
class ScoredRows:
    """Training rows (None means all) with their labels and the weight that each stands for."""

    rows: np.ndarray | None
    classes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def for_choosing(cls, data: TrainingSet, seed: int, limit: int | None = None) -> Self:
        return cls(None, data.classes, data.labels, data.weights).thinned(seed, limit)

    def thinned(self, seed: int, limit: int | None = None) -> Self:
        """A subsample large enough to choose a setting, weighted to stand for all the rows.

        A row is kept with a probability p that is higher for a rare class, and weighted by 1 / p.
        """
        n_rows, n_classes = len(self.labels), len(self.classes)
        n_wanted = min(limit or SCORED_ROWS, SCORED_CELLS // n_classes)
        if n_rows <= n_wanted:
            return self
        sizes = np.maximum(np.bincount(self.labels, minlength=n_classes), 1)
        n_rare = min(RARE_ROWS, limit / 4) if limit else RARE_ROWS
        chances = np.clip(n_rare / n_classes / sizes, n_wanted / n_rows, 1)
        randoms = random_keys(seed, "scored", range(n_rows)) >> np.uint64(32)
        is_kept = randoms < (chances * 2**32).astype(np.uint64)[self.labels]
        kept = self.take(np.flatnonzero(is_kept).astype(np.int32))
        if chances.min() == chances.max():
            return kept
        return replace(
            kept, weights=(1 if kept.weights is None else kept.weights) / chances[kept.labels]
        )

    def take(self, places: np.ndarray) -> Self:
        rows = places if self.rows is None else self.rows[places]
        weights = None if self.weights is None else self.weights[places]
        return replace(self, rows=rows, labels=self.labels[places], weights=weights)

    def of(self, results: np.ndarray) -> np.ndarray:
        """These rows' results, from those of all rows."""
        return results if self.rows is None else results[self.rows]

    def voted(self, vote_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The vote counts, labels and weights of the rows that have both a vote and a weight."""
        weights = weights_or_ones(self.weights, len(vote_counts))
        # A product with ones sums short rows several times faster than `any` does.
        kept = (vote_counts @ np.ones(vote_counts.shape[1], vote_counts.dtype) > 0) & (weights > 0)
        if kept.all():
            return vote_counts, self.labels, weights
        return vote_counts[kept], self.labels[kept], weights[kept]

    def score(self, vote_counts: np.ndarray, scoring: Scoring = None) -> float:
        """By default the accuracy. NaN if no row has a vote."""
        vote_counts, labels, weights = self.voted(vote_counts)
        if len(vote_counts) == 0:
            return np.nan
        if scoring is None or scoring == "accuracy":
            return float((weights * (leaders(vote_counts) == labels)).sum() / weights.sum())
        options = {} if self.weights is None else {"sample_weight": weights}
        model, probabilities = _StoredProbabilities(self.classes), vote_probabilities(vote_counts)
        return float(get_scorer(scoring)(model, probabilities, self.classes[labels], **options))


class FoldModels(NamedTuple):
    """The fold of each row that a model was trained on, and for each fold one that never saw it."""

    folds: np.ndarray
    models: Sequence[Model]


def held_out_votes(
    device: Device,
    model: Model,
    values: Array,
    rows: np.ndarray | None,
    trained_on: np.ndarray,
    own_votes: np.ndarray,
) -> np.ndarray:
    """The model's vote counts on `rows` (None means all).

    It was trained on the rows `trained_on`, which get their out-of-bag `own_votes` instead.
    """
    places = np.full(len(values), -1, np.int32)
    places[trained_on] = np.arange(len(trained_on))
    rows = np.arange(len(places), dtype=np.int32) if rows is None else rows
    vote_counts = np.zeros((len(rows), own_votes.shape[1]), own_votes.dtype)
    places = places[rows]
    vote_counts[places >= 0], unseen = own_votes[places[places >= 0]], np.flatnonzero(places < 0)
    step = device.chunk_rows(2 * values.shape[1] * values.itemsize + model.row_bytes())
    for span in spans_of(len(unseen), step):
        vote_counts[unseen[span]] = to_host(model.count_votes(device, values[rows[unseen[span]]]))
    return vote_counts
