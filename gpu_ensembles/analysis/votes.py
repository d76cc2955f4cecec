"""Margins of a vote, and the error that independent voters would have."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binom

from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.device.arrays import to_host


def margins(model: Any, X: Any, y: Any) -> np.ndarray:
    """Each row's fraction of votes for its label, minus the largest fraction for another class.

    The model is any fitted classifier with `vote_fractions` or `predict_proba`. With `X=None` the
    votes are the out-of-bag ones on the training rows, and a row that has none gets NaN. A model
    that averages its members' probabilities can be right on a row whose margin is negative.
    """
    fractions = vote_fractions_of(model, X)
    labels = true_codes(model.classes_, y, len(fractions), X)
    is_label = labels[:, None] == np.arange(fractions.shape[1])
    return (fractions * is_label).sum(axis=1) - (fractions * ~is_label).max(axis=1)


def condorcet_error(n_voters: Any, error: Any) -> Any:
    """The error of a majority vote between two classes, if voters err independently at this rate.

    With B ~ Binomial(n_voters, error), it is P(B > n_voters / 2) + P(B = n_voters / 2) / 2, as ties
    are broken at random. The arguments may be arrays, which broadcast.
    """
    n_voters, error = np.asarray(n_voters), np.asarray(error)
    if n_voters.dtype.kind not in "iu" or (n_voters < 1).any():
        raise ValueError(f"n_voters must be whole numbers of at least 1, not {n_voters}.")
    if not ((error >= 0) & (error <= 1)).all():
        raise ValueError(f"error must be from 0 to 1, not {error}.")
    return binom.sf(n_voters // 2, n_voters, error) + binom.pmf(n_voters / 2, n_voters, error) / 2


def vote_fractions_of(model: Any, X: Any) -> np.ndarray:
    """A host array of shape (n_rows, n_classes); out of bag if X is None."""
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
    """Each label's index in `classes`, or -1."""
    cells = read_vector(labels, n_rows, what)
    is_plain = cells.time_zone is None
    known = pd.Index(classes) if is_plain else pd.DatetimeIndex(classes).tz_convert(None)
    return cells.spread(known.get_indexer(cells.values), -1)


def true_codes(classes: np.ndarray, y: Any, n_rows: int, X: Any = None) -> np.ndarray:
    """`codes_of` for y, aligned with X. It raises if no label at all is among `classes`."""
    codes = codes_of(classes, align(y, index_of(X), "y"), n_rows, "y")
    if codes.max() < 0:
        raise ValueError(f"None of the labels in y is among the model's classes, {classes}.")
    return codes
