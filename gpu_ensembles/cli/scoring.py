"""Fitting a model together with a score on rows that it never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupShuffleSplit

from gpu_ensembles.estimators.independent import IndependentEnsemble

HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Score:
    kind: str  # "out-of-bag" or "held-out"
    rows: int
    accuracy: float
    balanced_accuracy: float  # the mean of the classes' recalls
    baseline: float  # the accuracy of always answering the commonest class


def fit_and_score(
    model: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, seed: int, client: Any = None
) -> Score | None:
    """Fit `model` on all rows. The score is None if too few rows could be kept unseen."""
    sees_all = isinstance(model, IndependentEnsemble) and not model._leaves_rows_out()
    if "oob_score" in model.get_params(deep=False) and not sees_all:
        model.set_params(oob_score=True).fit(X, y, groups=groups, client=client)
        shares = model.oob_decision_function_
        # Votes on each training row have no use in a model file, and can outweigh the model.
        vars(model).pop("oob_decision_function_", None)
        return score_of("out-of-bag", count_hits(y, shares, model.classes_))
    splitter = GroupShuffleSplit(1, test_size=HELD_OUT_SHARE, random_state=seed)
    train, test = next(splitter.split(y, groups=np.arange(len(y)) if groups is None else groups))
    score = None
    if len(pd.unique(y[train])) > 1:
        trial = clone(model)
        trial.fit(
            X.take(train), y[train], groups=None if groups is None else groups[train], client=client
        )
        score = score_of("held-out", _count(y[test], trial.predict(X.take(test)), pd.unique(y)))
    model.fit(X, y, groups=groups, client=client)
    return score


def count_hits(labels: np.ndarray, shares: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each class, its rows that have votes, and how many of them the votes get right."""
    voted = ~np.isnan(shares[:, 0])
    return _count(labels[voted], classes[shares[voted].argmax(axis=1)], classes)


def _count(labels: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> np.ndarray:
    codes = pd.Index(classes).get_indexer(labels)
    return np.stack(
        [np.bincount(codes, each, len(classes)) for each in (None, labels == predicted)]
    )


def score_of(kind: str, counts: np.ndarray) -> Score | None:
    sizes, hits = counts[:, counts[0] > 0]
    if not len(sizes):
        return None
    shares = hits.sum() / sizes.sum(), (hits / sizes).mean(), sizes.max() / sizes.sum()
    return Score(kind, int(sizes.sum()), *map(float, shares))
