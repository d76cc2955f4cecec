"""How a vote is split: margins, and what independent voters would achieve."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.device.arrays import to_host


def margins(model: Any, X: Any, y: Any) -> np.ndarray:
    """For each row, the share of votes for its label less that for the best other class.

    Any fitted classifier with `vote_fractions` or `predict_proba` will do. With `X=None` the votes
    are the out-of-bag ones on the training rows, and a row that has none gets NaN. A model that
    averages its members' probabilities can be right on a row whose margin is negative.
    """
    probabilities = probabilities_of(model, X)
    is_label = true_codes(model.classes_, y, len(probabilities), X)[:, None] == np.arange(
        probabilities.shape[1]
    )
    return (probabilities * is_label).sum(axis=1) - (probabilities * ~is_label).max(axis=1)


def condorcet_error(n_voters: Any, error: Any) -> Any:
    """The error of a two-way majority of independent voters, who each have this error.

    A tie is settled by a coin. The arguments may be arrays, which broadcast.
    """
    n_voters, error = np.asarray(n_voters), np.asarray(error)
    if n_voters.dtype.kind not in "iu" or (n_voters < 1).any():
        raise ValueError(f"n_voters must be whole numbers from 1 up, not {n_voters}.")
    if not ((error >= 0) & (error <= 1)).all():
        raise ValueError(f"error must be from 0 to 1, not {error}.")
    return binom.sf(n_voters // 2, n_voters, error) + binom.pmf(n_voters / 2, n_voters, error) / 2


def probabilities_of(model: Any, X: Any) -> np.ndarray:
    """[row, class] on the host; out of bag if X is None."""
    if X is None:
        if not hasattr(model, "oob_decision_function_"):
            if "oob_score" not in vars(model):
                raise ValueError(f"This {type(model).__name__} has no out-of-bag votes; give X.")
            raise ValueError("With X=None, the model must have been fitted with oob_score=True.")
        return to_host(model.oob_decision_function_)
    for method in ("vote_fractions", "predict_proba"):
        if hasattr(model, method):
            return to_host(getattr(model, method)(X))
    raise TypeError(f"{type(model).__name__} has neither vote_fractions nor predict_proba.")


def codes_of(classes: np.ndarray, labels: Any, n_rows: int, what: str = "predictions") -> Any:
    """Each label's place in `classes`, or -1."""
    cells = read_vector(labels, n_rows, what)
    is_plain = cells.time_zone is None
    known = pd.Index(classes) if is_plain else pd.DatetimeIndex(classes).tz_convert(None)
    return cells.spread(known.get_indexer(cells.values), -1)


def true_codes(classes: np.ndarray, y: Any, n_rows: int, X: Any = None) -> np.ndarray:
    """As `codes_of`. A few unseen labels are errors of the model; all of them, of the caller."""
    codes = codes_of(classes, align(y, index_of(X), "y"), n_rows, "y")
    if codes.max() < 0:
        raise ValueError(f"None of the labels in y is among the model's classes, {classes}.")
    return codes
