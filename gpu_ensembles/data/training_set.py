"""A user's table, labels, weights and groups, checked and encoded."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpu_ensembles.data.sparse.rows import EncodedTable, SparseRows
from gpu_ensembles.device.arrays import Array


@dataclass(frozen=True)
class TrainingSet:
    """`values` stays where the user had it; the rest is on the host.

    `n_categories` is 0 for each column whose values are ordered. `weights` includes the class
    weights, and `sample_weights` does not. Once copies have been sought and put in `groups`,
    `redundancy` is the number of rows for each that is no copy of an earlier one.

    The last `n_derived` columns of `values` are computed from the others, as a date's weekday is.
    Text and sparse input also have `sparse_rows`.
    """

    values: Array
    n_categories: tuple[int, ...]
    classes: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    sample_weights: np.ndarray | None = None
    redundancy: float | None = None
    n_derived: int = 0
    sparse_rows: SparseRows | None = None

    @property
    def table(self) -> EncodedTable:
        return EncodedTable(self.values, self.sparse_rows)

    def without_derived(self) -> "TrainingSet":
        """The table's own columns, in which copies and leaks are sought."""
        if not self.n_derived:
            return self
        own = slice(-self.n_derived)
        values, n_categories = self.values[:, own], self.n_categories[own]
        return replace(self, values=values, n_categories=n_categories, n_derived=0)

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    def present_classes(self) -> np.ndarray:
        """The codes of the classes that have any weight."""
        return np.flatnonzero(np.bincount(self.labels, self.weights))

    def rows_by_class(self) -> np.ndarray:
        """The number of rows with a weight in each class."""
        has_weight = np.ones(self.n_rows) if self.weights is None else self.weights > 0
        return np.bincount(self.labels, has_weight, self.n_classes)

    def units_by_class(self) -> np.ndarray:
        """How many groups, or without groups how many rows, have a weight in each class."""
        rows = slice(None) if self.weights is None else self.weights > 0
        labels = self.labels[rows]
        if self.groups is not None:
            pairs = pd.unique(self.groups[rows].astype(np.int64) * self.n_classes + labels)
            labels = pairs % self.n_classes
        return np.bincount(labels, minlength=self.n_classes)

    def take(self, rows: np.ndarray) -> "TrainingSet":
        names = "values", "labels", "weights", "groups", "sample_weights", "sparse_rows"
        per_row = {name: array for name in names if (array := getattr(self, name)) is not None}
        return replace(self, **{name: array[rows] for name, array in per_row.items()})
