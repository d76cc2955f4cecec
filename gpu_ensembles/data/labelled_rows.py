"""Leaves out the rows that have no label, and maps results back to all the rows."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.data.columns import Cells, as_array, as_frame, device_of, is_sparse
from gpu_ensembles.data.labels import read_vector, require_labels
from gpu_ensembles.data.parsing.text import MISSING_TEXT
from gpu_ensembles.data.sparse.encoder import as_csr
from gpu_ensembles.data.text_columns import has_text
from gpu_ensembles.device.arrays import Array, module_of, off_gpu, to_host

UNLABELLED_NOTE = "Left out of training:"
_are_checked = ContextVar("are_checked", default=False)


@contextmanager
def labels_checked() -> Iterator[None]:
    """Within this block, `fit` accepts every label as a class, because the caller has checked y.

    A fold must not be checked again: it has lost y's categorical dtype and has fewer rows in each
    class, so its labels could be mistaken for a measurement.
    """
    token = _are_checked.set(True)
    try:
        yield
    finally:
        _are_checked.reset(token)


def describe_unlabelled(n_rows: int) -> str:
    return f"{UNLABELLED_NOTE} {n_rows:,} row{'' if n_rows == 1 else 's'} without a label."


@dataclass(frozen=True)
class LabelledRows:
    """The rows that have a label: their `positions` (None if all do) and their labels `y`.

    `n_rows` counts all rows, and `name` is y's name. `are_classes` means that the labels are
    declared to be classes, as by a categorical dtype.
    """

    y: Cells
    positions: np.ndarray | None
    n_rows: int
    name: str
    are_classes: bool

    @classmethod
    def read(cls, y: Any, n_rows: int | None, classes: Collection[Any] = ()) -> Self:
        """Read y. As in a file, a blank or `?` is missing, unless it is a category or a class."""
        cells = read_vector(y, n_rows, "y", allow_missing=True)
        are_classes = cells.declared is not None or _are_checked.get()
        if not are_classes and has_text(cells.values):
            marks = set(MISSING_TEXT).difference(classes)
            codes, values = cells.factorize()
            is_label = [not (isinstance(v, str) and v.strip() in marks) for v in values]
            cells = Cells(values, codes).keep(np.array(is_label, bool))
        name = getattr(y, "name", "")
        about = cells.n_rows, name if isinstance(name, str) else "", are_classes
        if cells.rows is None or cells.rows.min(initial=0) >= 0:
            return cls(cells, None, *about)
        positions = np.flatnonzero(cells.rows >= 0)
        return cls(replace(cells, rows=cells.rows[positions]), positions, *about)

    @property
    def n_unlabelled(self) -> int:
        return self.n_rows - self.y.n_rows

    @property
    def mask(self) -> np.ndarray:
        return self.restore(np.ones(self.y.n_rows, bool), False)

    def take(self, data: Any, what: str) -> Any:
        if data is None or self.positions is None:
            return data
        return take_rows(data, self.positions, what, self.n_rows)

    def restore(self, results: np.ndarray, fill: Any) -> np.ndarray:
        """Expand the labelled rows' results to all rows, with `fill` for the others."""
        return restore_rows(results, self.positions, self.n_rows, fill)


def restore_rows(results: np.ndarray, labelled: Any, n_rows: int, fill: Any) -> np.ndarray:
    """Expand the results of the `labelled` rows, given as positions or a mask, to all rows."""
    if len(results) == n_rows:
        return results
    whole = np.full((n_rows, *results.shape[1:]), fill, results.dtype)
    whole[labelled] = results
    return whole


def take_rows(data: Any, positions: np.ndarray, what: str, n_rows: int | None = None) -> Any:
    """Rows of a table or vector, in the same type of container. `n_rows` is the expected length."""
    rows: Any = as_csr(data) if what == "X" and is_sparse(data) else as_frame(data, what)
    if rows is None:
        is_series = nw.dependencies.is_into_series(data)
        rows = nw.from_native(data, series_only=True) if is_series else as_array(data, what)
    if n_rows is not None and rows.shape[:1] != (n_rows,):
        raise ValueError(f"y has {n_rows:,} values, but {what} has shape {rows.shape}.")
    with device_of(rows):
        return nw.to_native(rows[module_of(rows).asarray(positions)], pass_through=True)


def labelled_inputs(
    estimator_name: str, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[LabelledRows, Any, Any, Any]:
    """The labelled rows, and the other arguments of `fit` on those rows, in the order of X."""
    require_labels(y, estimator_name)
    index = index_of(X, y)
    rows = LabelledRows.read(align(y, index, "y"), None)
    require_labels(rows.y, estimator_name)
    sample_weight = rows.take(align(sample_weight, index, "sample_weight"), "sample_weight")
    groups = rows.take(align(groups, index, "groups"), "groups")
    return rows, rows.take(X, "X"), sample_weight, groups


def rows_to_score(
    X: Any, predicted: Array, y: Any, sample_weight: Any, classes: np.ndarray
) -> tuple[Any, Any, Any]:
    """The labels, predictions and weights of the rows that have a label, aligned with X."""
    index = index_of(X, y)
    given = align(y, index, "y"), predicted, align(sample_weight, index, "sample_weight")
    y, predicted, weights = map(off_gpu, given)
    labelled = LabelledRows.read(y, len(predicted), classes)
    if labelled.n_unlabelled:
        # Missing values may have made the labels objects, which scikit-learn's metrics refuse.
        y = pd.Series(to_host(labelled.take(y, "y")).ravel()).infer_objects()
    return y, labelled.take(predicted, "X"), labelled.take(weights, "sample_weight")
