"""Fits clones of any classifier on subsets of any table, with noise added to the labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from gpu_ensembles.data.columns import as_array, as_frame
from gpu_ensembles.data.injection import flip_labels
from gpu_ensembles.data.labelled_rows import (
    describe_unlabelled,
    labelled_inputs,
    labels_checked,
    take_rows,
)
from gpu_ensembles.data.labels import encode_labels
from gpu_ensembles.data.weights import encode_groups
from gpu_ensembles.device.notices import warn
from gpu_ensembles.estimators.cleansing.pipeline import fit_keyword

MAX_SEED = 2**31 - 1


@dataclass(frozen=True)
class LabelledTable:
    """The rows of a table that have a label. `labels` are indices in `classes`."""

    X: Any
    classes: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None

    @classmethod
    def read(cls, X: Any, y: Any, groups: Any = None) -> Self:
        rows, X, _, groups = labelled_inputs("a comparison", _as_table(X), y, None, groups)
        if rows.n_unlabelled:
            warn(describe_unlabelled(rows.n_unlabelled))
        classes, labels = encode_labels(rows.y, len(X), "a comparison")
        return cls(X, classes, labels, encode_groups(groups, len(X)))

    def features(self, rows: np.ndarray) -> Any:
        """These rows of X, in the user's type of container."""
        return take_rows(self.X, rows, "X")

    def noisy_labels(self, rate: float, seed: int) -> np.ndarray:
        """Noisy labels for all rows, so that a flip can go to a class that a subset lacks."""
        return self.classes[flip_labels(self.labels, rate, random_state=seed)[0]]

    def fit(self, classifier: Any, rows: np.ndarray, y: np.ndarray, seed: int) -> Any:
        """A clone of `classifier`, fitted on these rows of X and y. Only unset seeds are set."""
        model = clone(classifier)
        parameters = model.get_params().items()
        unseeded = [k for k, value in parameters if k.endswith("random_state") and value is None]
        # With the noise's own seed, a classifier might draw the very rows that were flipped.
        model.set_params(**dict.fromkeys(unseeded, seed + 1))
        options = {}
        # A single group cannot be split, so a classifier might refuse it.
        if self.groups is not None and np.ptp(self.groups[rows]):
            keyword = fit_keyword(model, "groups")
            options = {keyword: self.groups[rows]} if keyword else {}
        with labels_checked():
            model.fit(self.features(rows), y[rows], **options)
        return model


def _as_table(X: Any) -> Any:
    return as_array(X, "X") if as_frame(X, "X") is None else X


def count_rows(X: Any) -> int:
    """Like `len`, but with a clear error if X is sparse or lazy."""
    return len(_as_table(X))


def subsample(rows: np.ndarray, size: int | None, random: np.random.RandomState) -> np.ndarray:
    """At most `size` of the rows, in ascending order."""
    if size is None or len(rows) <= size:
        return rows
    return np.sort(random.choice(rows, size, replace=False))
