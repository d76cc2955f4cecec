"""Infers a partitioned table's columns, classes and weights from summaries of its partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.column_encoding import Column, Observed, decide_columns, observe_columns
from gpu_ensembles.data.columns import read_table
from gpu_ensembles.data.date_parts import PARTS, varying_parts
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.labels import encode_labels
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
    """The columns of some partitions. Text is inferred only once all partitions are merged.

    For each name, `observed` has the merged value counts if any, then the distinct encodings.
    """

    labels: list[Any] | None
    observed: dict[str, list[Observed]]

    @classmethod
    def of(cls, X: Any, name: str, text: TextOptions) -> Self:
        table = read_table(X)
        observed, _ = observe_columns(table, name, text)
        return cls(table.labels, {key: [each] for key, each in observed.items()})

    @classmethod
    def merge(cls, parts: Sequence[Self | None]) -> Self | None:
        if not (found := [part for part in parts if part is not None]):
            return None
        if len({tuple(part.observed) for part in found}) > 1:
            raise ValueError("The partitions of X have different columns.")
        merged: dict[str, list[Observed]] = {}
        for key in found[0].observed:
            seen = [each for part in found for each in part.observed[key]]
            merged[key] = list(dict.fromkeys(each for each in seen if isinstance(each, Column)))
            if counts := [each for each in seen if isinstance(each, ValueCounts)]:
                # Past the limit a column is not categorical, and a sample shows what else it is.
                merged[key].insert(0, ValueCounts.merge(counts, 2 * MAX_CATEGORIES))
        return cls(found[0].labels, merged)

    def encoder(self, name: str, guesses_text: bool) -> TableEncoder:
        firsts = {key: seen[0] for key, seen in self.observed.items()}
        columns = decide_columns(firsts, name, guesses_text)
        agreed = (_reconcile([each, *self.observed[each.name]]) for each in columns)
        return TableEncoder.of(tuple(agreed), self.labels)


@dataclass(frozen=True)
class PartitionLabels:
    """One partition's distinct `labels`, with the row `counts` and weights of each.

    `present` counts the rows with a positive weight, `totals` sums the weights, and `peaks` is the
    largest weight.
    """

    n_rows: int  # those without a label included
    are_classes: bool  # declared by a categorical dtype
    labels: pd.Series
    counts: np.ndarray
    present: np.ndarray
    totals: np.ndarray
    peaks: np.ndarray


def describe_partition(
    number: int, name: str, text: TextOptions, *columns: Any
) -> tuple[ObservedColumns | None, PartitionLabels | None]:
    """Summarise one partition of the arguments of `fit`. Errors count rows from its start."""
    try:
        return _describe(name, text, *columns)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error


def _describe(
    name: str, text: TextOptions, X: Any, y: Any, sample_weight: Any, groups: Any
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
    codes = pd.factorize(rows.y.factorize()[0])[0]
    firsts = np.unique(codes, return_index=True)[1]
    if len(firsts) > MAX_CLASSES:
        # This raises, with a message that tells a continuous target from too many classes.
        encode_labels(y, len(y), name)
    weights = read_weights(sample_weight, len(y))
    peaks = np.zeros(len(firsts))
    np.maximum.at(peaks, codes, weights)
    sums = np.bincount(codes), np.bincount(codes, weights > 0), np.bincount(codes, weights), peaks
    labels = as_series(y).iloc[firsts]
    return ObservedColumns.of(X, name, text), PartitionLabels(
        len(X), rows.are_classes, labels, *sums
    )


@dataclass(frozen=True)
class Schema:
    """What all partitions share: the encoder, the classes and the class weights.

    `examples` holds one label of each class. A row's weight is its sample weight times its class's
    entry in `factors`, which make the largest weight 1 and are None if no weights were given.
    `n_present` counts the rows with a positive weight, and `mean_weight` is their mean.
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
        guesses_text: bool,
    ) -> Self:
        if columns is None:
            raise ValueError("X has no rows: 0 sample(s) while a minimum of 1 is required.")
        if not (parts := [part for part in parts if len(part.labels)]):
            raise ValueError("y has no labels: all its values are missing.")
        encoder = columns.encoder(name, guesses_text)
        labels = pd.concat([part.labels for part in parts])
        classes, codes = encode_labels(labels, len(labels), name)
        counts, present, totals, peaks = (
            np.concatenate([getattr(part, field) for part in parts])
            for field in ("counts", "present", "totals", "peaks")
        )
        sizes, totals = np.bincount(codes, counts), np.bincount(codes, totals)
        factors, n_present, mean = None, sizes.sum(), 1.0
        if weighted or class_weight is not None:
            # Each class is treated as one row that has the class's total weight.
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
        """The class codes of one partition's labels, which need not include every class."""
        labels = pd.concat([self.examples, as_series(y)])
        classes, codes = encode_labels(labels, len(labels), name)
        if len(classes) != len(self.classes):
            raise ValueError("y gave other labels when it was computed again; persist it first.")
        return codes[len(classes) :]


def _reconcile(observed: list[Observed]) -> Column:
    """One encoding of a column from those of its partitions, ignoring where it is all missing."""
    columns = [each for each in observed if isinstance(each, Column)]
    seen = [column for column in columns if column.kind != "category" or column.categories]
    seen = seen or columns
    first = seen[0]
    if len(kinds := sorted({column.kind for column in seen})) > 1:
        raise ValueError(
            f"Column {first.name!r} is of the kind {kinds[0]!r} in one partition and {kinds[1]!r} "
            "in another. Give it one type, as with astype."
        )
    if first.kind == "ordered" and len({column.categories for column in seen}) > 1:
        raise ValueError(
            f"The ordered column {first.name!r} has different categories in different partitions."
        )
    if len({column.width for column in seen}) > 1:
        raise ValueError(f"The lists in column {first.name!r} differ in length between partitions.")
    chosen = next((column for column in seen if column.from_text or column.offset), first)
    if chosen.kind != "datetime":
        return chosen
    # A part that is constant within each partition may still vary between their medians.
    varying = set(varying_parts(np.array([column.offset for column in seen]), chosen.time_zone))
    varying = varying.union(*(column.date_parts for column in seen))
    return replace(chosen, date_parts=tuple(part for part in PARTS if part in varying))
