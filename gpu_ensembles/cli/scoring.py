"""Fitting a model together with a score on rows that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.model_selection import GroupShuffleSplit

from gpu_ensembles.data.copies.search import copy_groups
from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.device.choice import count_threads
from gpu_ensembles.estimators.cleansing.pipeline import widen
from gpu_ensembles.estimators.independent import IndependentEnsemble
from gpu_ensembles.estimators.robust import RobustClassifier

HELD_OUT_FRACTION = 0.2
# The AUC is taken on evenly spaced rows, at most this many cells of rows by classes.
MAX_RANKED_CELLS = 2**21
# A class that got no vote counts as in scikit-learn's `log_loss`.
MIN_PROBABILITY = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Score:
    kind: str  # "out-of-bag" or "held-out"
    rows: int
    accuracy: float
    balanced_accuracy: float  # the mean of the classes' recalls
    baseline: float  # the accuracy of always answering the commonest class
    auc: float | None  # the mean over the classes, each against the rest
    log_loss: float


@dataclass(frozen=True)
class Predictions:
    """What a score needs of some unseen rows. Those of a table's parts can be joined."""

    counts: np.ndarray  # for each class its rows, and how many are predicted right
    loss: float  # summed over the rows
    labels: np.ndarray  # of a sample of the rows, for the AUC
    probabilities: np.ndarray

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        probabilities: np.ndarray,
        classes: np.ndarray,
        matrix: np.ndarray | None,
        n_parts: int = 1,
    ) -> Self:
        """The noise `matrix` turns probabilities of true classes into those of given labels."""
        labels, voted = pd.Index(classes).get_indexer(y), ~np.isnan(probabilities[:, 0])
        if not voted.all():
            labels, probabilities = labels[voted], probabilities[voted]
        hits = probabilities.argmax(axis=1) == labels
        counts = np.stack([np.bincount(labels, each, len(classes)) for each in (None, hits)])
        if matrix is None:
            own = probabilities[np.arange(len(labels)), labels]
        else:
            own = np.einsum("rc,rc->r", probabilities, matrix.T[labels])
        step = 1 + probabilities.size * n_parts // MAX_RANKED_CELLS
        sample = probabilities[::step] if matrix is None else probabilities[::step] @ matrix
        return cls(counts, -np.log(own.clip(MIN_PROBABILITY)).sum(), labels[::step], sample)


def noise_matrix_of(model: Any) -> np.ndarray | None:
    return getattr(model, "noise_matrix_", None)


def fit_and_score(
    model: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, seed: int, client: Any = None
) -> Score | None:
    """Fit `model` on all rows. The score is None if too few rows could be kept unseen."""
    if not isinstance(model, RobustClassifier):
        groups = groups_with_copies(X, y, groups)
    sees_all = isinstance(model, IndependentEnsemble) and not model._leaves_rows_out()
    if "oob_score" in model.get_params(deep=False) and not sees_all:
        model.set_params(oob_score=True).fit(X, y, groups=groups, client=client)
        # Votes on each training row have no use in a model file, and can outweigh the model.
        probabilities = vars(model).pop("oob_decision_function_")
        unseen = Predictions.of(y, probabilities, model.classes_, noise_matrix_of(model))
        return score_of("out-of-bag", [unseen])
    splitter = GroupShuffleSplit(1, test_size=HELD_OUT_FRACTION, random_state=seed)
    train, test = next(splitter.split(y, groups=np.arange(len(y)) if groups is None else groups))
    score, classes = None, np.sort(pd.unique(y))
    if len(pd.unique(y[train])) > 1:
        trial = clone(model)
        trial.fit(
            X.take(train), y[train], groups=None if groups is None else groups[train], client=client
        )
        trained = np.searchsorted(classes, trial.classes_)
        probabilities = widen(trial.predict_proba(X.take(test)), trained, len(classes))
        score = score_of("held-out", [Predictions.of(y[test], probabilities, classes, None)])
    model.fit(X, y, groups=groups, client=client)
    return score


def groups_with_copies(X: Any, y: np.ndarray, groups: np.ndarray | None) -> np.ndarray | None:
    """Groups in which no row is scored by a model that saw its copy."""
    encoder, values = fit_encoder(X, "fit", n_threads := count_threads(None))
    return copy_groups(values, encoder.n_categories, pd.factorize(y)[0], groups, n_threads)


def score_of(kind: str, parts: Sequence[Predictions]) -> Score | None:
    counts = np.sum([part.counts for part in parts], axis=0)
    sizes, hits = counts[:, counts[0] > 0]
    if not (n_rows := int(sizes.sum())):
        return None
    labels = np.concatenate([part.labels for part in parts])
    probabilities = np.concatenate([part.probabilities for part in parts])
    return Score(
        kind,
        n_rows,
        accuracy=float(hits.sum() / n_rows),
        balanced_accuracy=float((hits / sizes).mean()),
        baseline=float(sizes.max() / n_rows),
        auc=_mean_auc(labels, probabilities),
        log_loss=float(sum(part.loss for part in parts) / n_rows),
    )


def _mean_auc(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    """Each class against the rest, by the Mann-Whitney formula, over the classes that occur."""
    ranks = rankdata(probabilities, axis=0)[np.arange(len(labels)), labels]
    sizes, sums = np.bincount(labels), np.bincount(labels, ranks)
    sizes, sums = sizes[sizes > 0], sums[sizes > 0]
    if len(sizes) < 2:
        return None
    return float(np.mean((sums / sizes - (sizes + 1) / 2) / (len(labels) - sizes)))
