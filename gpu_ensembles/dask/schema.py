"""Agreeing on the columns, classes and weights of a table that nobody sees whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.columns import read_table
from gpu_ensembles.data.encoding import (
    Column,
    Observed,
    TableEncoder,
    decide_columns,
    observe_columns,
)
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.labels import encode_labels, factorize
from gpu_ensembles.data.limits import MAX_CATEGORIES, MAX_CLASSES
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.data.weights import read_weights, row_weights
from gpu_ensembles.device.arrays import to_host


def as_series(column: Any) -> pd.Series:
    column = column.to_pandas() if hasattr(column, "to_pandas") else column
    if isinstance(column, pd.DataFrame | pd.Series):
        return column.squeeze(axis=1) if column.ndim == 2 else column
    return pd.Series(to_host(column).reshape(len(column)))


@dataclass(frozen=True)
class ObservedColumns:
    """What some partitions show of each column. Text is decided on only once all are merged."""

    labels: list[Any] | None
    counted: dict[str, ValueCounts | None]
    encoded: dict[str, list[Column]]

    @classmethod
    def of(cls, X: Any, name: str) -> Self:
        table = read_table(X)
        observed = observe_columns(table, name)[0].items()
        counted = {key: each if isinstance(each, ValueCounts) else None for key, each in observed}
        encoded = {key: [each] if isinstance(each, Column) else [] for key, each in observed}
        return cls(table.labels, counted, encoded)

    @classmethod
    def merge(cls, parts: Sequence[Self | None]) -> Self | None:
        if not (found := [part for part in parts if part is not None]):
            return None
        if len({tuple(part.counted) for part in found}) > 1:
            raise ValueError("The partitions of X have different columns.")
        counted, encoded = {}, {}
        for key in found[0].counted:
            counts = [each for part in found if (each := part.counted[key]) is not None]
            # Past the limit a column cannot be categories, and a sample shows what else it is.
            counted[key] = ValueCounts.merge(counts, 2 * MAX_CATEGORIES) if counts else None
            encoded[key] = list(dict.fromkeys(each for part in found for each in part.encoded[key]))
        return cls(found[0].labels, counted, encoded)

    def encoder(self, name: str) -> TableEncoder:
        observed: dict[str, Observed] = {
            key: counts or self.encoded[key][0] for key, counts in self.counted.items()
        }
        columns = decide_columns(observed, name)
        agreed = (_agree_on_column([each, *self.encoded[each.name]]) for each in columns)
        return TableEncoder.of(tuple(agreed), self.labels)


@dataclass(frozen=True)
class PartitionLabels:
    """One partition's labels, once each, and for each its rows and their weights.

    `present` counts the rows whose weight is above zero, and `peaks` is the largest weight.
    """

    n_rows: int  # those without a label included
    are_classes: bool  # by their dtype
    labels: pd.Series
    counts: np.ndarray
    present: np.ndarray
    totals: np.ndarray
    peaks: np.ndarray


def describe_partition(
    number: int, name: str, *columns: Any
) -> tuple[ObservedColumns | None, PartitionLabels | None]:
    """`columns` are those of `fit`. Messages count rows from the start of the partition."""
    try:
        return _describe(name, *columns)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error


def _describe(
    name: str, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[ObservedColumns | None, PartitionLabels | None]:
    for what, column in {"y": y, "sample_weight": sample_weight, "groups": groups}.items():
        has_index = isinstance(X, pd.DataFrame) and isinstance(column, pd.Series)
        if column is not None and (
            len(column) != len(X) or (has_index and not X.index.equals(column.index))
        ):
            raise ValueError(f"A partition of {what} holds other rows than that of X.")
    if not len(X):
        return None, None
    rows = LabelledRows.read(y, len(X))
    y, sample_weight = rows.take(y, "y"), rows.take(sample_weight, "sample_weight")
    codes = rows.y.spread(factorize(rows.y.values)[0], -1)
    firsts = np.unique(codes, return_index=True)[1]
    if len(firsts) > MAX_CLASSES:
        # For its message, which tells a continuous target from too many classes.
        encode_labels(y, len(y), name)
    weights = np.ones(len(y)) if sample_weight is None else read_weights(sample_weight, len(y))
    peaks = np.zeros(len(firsts))
    np.maximum.at(peaks, codes, weights)
    sums = np.bincount(codes), np.bincount(codes, weights > 0), np.bincount(codes, weights), peaks
    labels = as_series(y).iloc[firsts]
    return ObservedColumns.of(X, name), PartitionLabels(len(X), rows.are_classes, labels, *sums)


@dataclass(frozen=True)
class Schema:
    """`examples` holds each label once. A row weighs its sample weight times its class's factor.

    The factors make the largest weight 1. They are None if no weights were given.
    """

    encoder: TableEncoder
    classes: np.ndarray
    examples: pd.Series
    class_sizes: np.ndarray
    factors: np.ndarray | None
    n_present: int
    mean_weight: float

    @classmethod
    def agree(
        cls,
        columns: ObservedColumns | None,
        parts: list[PartitionLabels],
        name: str,
        class_weight: Any,
        weighted: bool,
    ) -> Self:
        if columns is None:
            raise ValueError("X has no rows: 0 sample(s) while a minimum of 1 is required.")
        if not (parts := [part for part in parts if len(part.labels)]):
            raise ValueError("y has no labels: all its values are missing.")
        encoder = columns.encoder(name)
        labels = pd.concat([part.labels for part in parts])
        classes, codes = encode_labels(labels, len(labels), name)
        counts, present, totals, peaks = (
            np.concatenate([getattr(part, field) for part in parts])
            for field in ("counts", "present", "totals", "peaks")
        )
        sizes, totals = np.bincount(codes, counts), np.bincount(codes, totals)
        factors, n_present, mean = None, sizes.sum(), 1.0
        if weighted or class_weight is not None:
            # A class stands as one row with its total weight.
            weights = row_weights(totals, class_weight, classes, np.arange(len(classes)))
            assert weights is not None
            factors = np.divide(weights, np.where(totals > 0, totals, 1))
            factors /= (factors[codes] * peaks).max()
            n_present = present[factors[codes] > 0].sum()
            mean = factors @ totals / n_present
        examples = labels.iloc[np.unique(codes, return_index=True)[1]]
        return cls(
            encoder, classes, examples, sizes.astype(np.int64), factors, int(n_present), mean
        )

    def codes_of(self, y: Any, name: str) -> np.ndarray:
        labels = pd.concat([self.examples, as_series(y)])
        classes, codes = encode_labels(labels, len(labels), name)
        if len(classes) != len(self.classes):
            raise ValueError("y gave other labels when it was computed again; persist it first.")
        return codes[len(classes) :]


def _agree_on_column(views: list[Column]) -> Column:
    # A partition in which the column is empty says nothing of it.
    seen = [view for view in views if view.kind != "category" or view.categories] or views
    first = seen[0]
    if len(kinds := sorted({view.kind for view in seen})) > 1:
        raise ValueError(
            f"Column {first.name!r} is of the kind {kinds[0]!r} in one partition and {kinds[1]!r} "
            "in another. Give it one type, as with astype."
        )
    if first.kind == "ordered" and len({view.categories for view in seen}) > 1:
        raise ValueError(
            f"The ordered column {first.name!r} has different categories in different partitions."
        )
    return next((view for view in seen if view.from_text or view.offset), first)
