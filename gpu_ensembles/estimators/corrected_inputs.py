"""The arguments of `fit` with the reviews applied to them."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from gpu_ensembles.dask.dispatch import join_partitions, partitions_of
from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.weights import read_weights
from gpu_ensembles.device.notices import warn
from gpu_ensembles.estimators.reviewed import (
    Reviews,
    describe_new_classes,
    factorize_labels,
    labels_of,
)
from gpu_ensembles.noise.review_sample import CONFIRMED, WRONG
from gpu_ensembles.training.dataset import ReviewedRows, RowLabels


@dataclass(frozen=True)
class CorrectedInputs:
    """A row whose label is wrong, with no right one known, gets votes but has weight zero.

    `given` has the first label of each reviewed row, as a code of `reviews`, by its position.
    """

    y: Any
    sample_weight: Any
    reviews: Reviews
    given: pd.Series

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any, reviewed: Any) -> Self:
        tables = partitions_of(X)
        labels = tables.map(_read_labels, tables.split(y, "y")).persist()
        lengths, distinct = zip(*labels.map(_describe).gather(), strict=True)
        classes = pd.concat(distinct).drop_duplicates().infer_objects().to_numpy()
        firsts = np.cumsum([0, *lengths[:-1]]).tolist()
        rows = labels.map(partial(_row_labels, classes), firsts).persist()
        has_index = any(labels.map(lambda own: own.index is not None).gather())
        reviews = Reviews.none(classes).add(reviewed, rows, has_index)
        if reviews.new_classes:
            warn(describe_new_classes(reviews.new_classes))
        if (reviews.codes == WRONG).any():
            weights = tables.split(sample_weight, "sample_weight")
            sample_weight = join_partitions(rows.map(partial(_weights, reviews), labels, weights))
        y = join_partitions(rows.map(partial(_corrected, reviews), labels))
        given = pd.concat(rows.map(partial(_given, reviews.codes.index.to_numpy())).gather())
        return cls(y, sample_weight, reviews, given)

    def reviewed_rows(self, classes: np.ndarray) -> ReviewedRows:
        """In the codes of the fitted `classes`.

        A row that had no label, or one that no row has any more, says nothing of the noise.
        """
        known = {label: k for k, label in enumerate(pd.Series(classes))}
        recode = np.array([*(known.get(label, -1) for label in self.reviews.classes), -1])
        codes, given = self.reviews.codes[self.given.index].to_numpy(), recode[self.given]
        reviews = np.where(codes >= 0, recode[codes.clip(0)], codes)
        rows = (
            self.given.index,
            np.where(given < 0, reviews, given),
            np.where(given < 0, CONFIRMED, reviews),
        )
        return ReviewedRows(*(np.asarray(each)[rows[1] >= 0] for each in rows))


@dataclass(frozen=True)
class _Labels:
    """One partition's distinct labels, and each row's position among them, or -1."""

    distinct: pd.Series
    codes: np.ndarray
    index: pd.Index | None
    are_classes: bool


def _read_labels(X: Any, y: Any) -> _Labels:
    index = index_of(X, y)
    rows = LabelledRows.read(align(y, index, "y"), None if index is None else len(index))
    codes, distinct = factorize_labels(rows.y)
    return _Labels(distinct, rows.restore(codes, -1), index, rows.are_classes)


def _describe(labels: _Labels) -> tuple[int, pd.Series]:
    return len(labels.codes), labels.distinct


def _row_labels(classes: np.ndarray, labels: _Labels, first: int) -> RowLabels:
    codes = np.append(pd.Index(classes).get_indexer(labels.distinct), -1)[labels.codes]
    index = pd.RangeIndex(first, first + len(codes)) if labels.index is None else labels.index
    return RowLabels(codes, index, first)


def _given(positions: np.ndarray, rows: RowLabels) -> pd.Series:
    places = np.flatnonzero(np.isin(rows.positions, positions))
    return pd.Series(rows.codes[places], rows.first + places)


def _corrected(reviews: Reviews, rows: RowLabels, labels: _Labels) -> Any:
    codes = np.where(reviews.of(rows) == WRONG, rows.codes, reviews.corrected(rows))
    corrected = labels_of(reviews.classes, codes, has_missing=bool((codes < 0).any()))
    corrected = pd.Categorical(corrected) if labels.are_classes else corrected
    return corrected if labels.index is None else pd.Series(corrected, labels.index)


def _weights(reviews: Reviews, rows: RowLabels, labels: _Labels, given: Any) -> np.ndarray:
    is_known = reviews.of(rows) != WRONG
    if given is None:
        return is_known.astype(np.float64)
    return is_known * read_weights(align(given, labels.index, "sample_weight"), len(is_known))
