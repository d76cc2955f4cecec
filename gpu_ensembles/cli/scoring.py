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
    model: Any, X: Any, y: np.ndarray, groups: np.ndarray | None, seed: int
) -> Score | None:
    """Fit `model` on all rows. The score is None if too few rows could be kept unseen."""
    sees_all = isinstance(model, IndependentEnsemble) and not model._leaves_rows_out()
    if "oob_score" in model.get_params(deep=False) and not sees_all:
        model.set_params(oob_score=True).fit(X, y, groups=groups)
        shares = model.oob_decision_function_
        # Votes on each training row have no use in a model file, and can outweigh the model.
        vars(model).pop("oob_decision_function_", None)
        voted = ~np.isnan(shares[:, 0])
        return _score("out-of-bag", y[voted], model.classes_[shares[voted].argmax(axis=1)])
    splitter = GroupShuffleSplit(1, test_size=HELD_OUT_SHARE, random_state=seed)
    train, test = next(splitter.split(y, groups=np.arange(len(y)) if groups is None else groups))
    score = None
    if len(pd.unique(y[train])) > 1:
        trial = clone(model)
        trial.fit(X.take(train), y[train], groups=None if groups is None else groups[train])
        score = _score("held-out", y[test], trial.predict(X.take(test)))
    model.fit(X, y, groups=groups)
    return score


def _score(kind: str, labels: np.ndarray, predicted: np.ndarray) -> Score | None:
    if not len(labels):
        return None
    codes, right = pd.factorize(labels)[0], labels == predicted
    sizes = np.bincount(codes)
    recalls = np.bincount(codes, right) / sizes
    baseline = float(sizes.max() / len(labels))
    return Score(kind, len(labels), float(right.mean()), float(recalls.mean()), baseline)
