"""Aligns the rows of a user's inputs by their pandas indexes."""

from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.device.arrays import to_host


def index_of(*inputs: Any) -> pd.Index | None:
    """The index of the first pandas or cuDF input."""
    for data in inputs:
        if hasattr(data, "iloc"):
            return data.index.to_pandas() if hasattr(data.index, "to_pandas") else data.index
    return None


def align(data: Any, index: pd.Index | None, what: str, other: str = "X") -> Any:
    """`data` in the order of `index`, if its own index has the same labels in another order.

    Anything else is returned as it is, to be taken by position. `what` names `data` in errors,
    and `other` the owner of `index`.
    """
    own = index_of(data)
    if index is None or own is None or not _may_be_reordered(own, index):
        return data
    by_position = f"{what}.to_numpy() to match them by position"
    has_default = any(each.equals(pd.RangeIndex(len(index))) for each in (own, index))
    ours, theirs = own[own.isin(index)], index[index.isin(own)]
    if min(len(ours), len(theirs)) < len(index):
        # Shifted series, as in forecasting, keep the order of the labels that they share.
        if not has_default and len(ours) > len(index) / 2 and not ours.equals(theirs):
            raise ValueError(
                f"The indexes of {what} and {other} share most labels, but in another order. Pass "
                f"{what}.reindex({other}.index) to match the rows by label, or {by_position}."
            )
        return data
    if not index.is_unique:
        raise ValueError(
            f"{what} is in another order than {other}, and their indexes repeat labels. "
            f"Put the rows in one order, or pass {by_position}."
        )
    # An index of 0, 1, 2... is ambiguous. A Series rebuilt from an array has one and is in the
    # right order. One that was not sorted along with X has one too, and is in the wrong order.
    if has_default:
        raise ValueError(
            f"{what} is in another order than {other}, by their indexes, but one of those only "
            f"counts from 0. Pass {what}.loc[{other}.index] to match the rows by label, or "
            f"{by_position}."
        )
    return data.iloc[own.get_indexer(index)]


def _may_be_reordered(one: pd.Index, other: pd.Index) -> bool:
    return len(one) == len(other) and one.nlevels == other.nlevels and not one.equals(other)


def select_rows(chosen: Any, index: pd.Index | None, n_rows: int, what: str) -> np.ndarray:
    """A row mask from booleans, row positions or row labels.

    Integers are positions unless they come as a pandas Index.
    """
    if isinstance(chosen, set | frozenset):
        chosen = list(chosen)
    is_index = type(chosen).__name__.endswith("Index") and chosen.dtype != bool
    if is_index:
        chosen = chosen.to_pandas() if hasattr(chosen, "to_pandas") else chosen
    rows = to_host([] if chosen is None else chosen)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return to_host(align(chosen, index, what))
    if rows.size and (is_index or (index is not None and rows.dtype.kind in "OUTM")):
        return _rows_with_labels(chosen, pd.RangeIndex(n_rows) if index is None else index, what)
    if rows.size and (
        rows.dtype.kind not in "iu" or rows.ndim != 1 or rows.min() < 0 or rows.max() >= n_rows
    ):
        raise ValueError(
            f"{what} must be {n_rows:,} booleans, row positions from 0 to {n_rows - 1:,}, or a "
            "pandas Index of row labels."
        )
    if len(rows) == n_rows > 2 and rows.max() <= 1:
        raise ValueError(f"{what} holds a 0 or 1 for each row; pass it as booleans.")
    mask = np.zeros(n_rows, bool)
    mask[rows.astype(np.intp)] = True
    return mask


def _rows_with_labels(chosen: Any, index: pd.Index, what: str) -> np.ndarray:
    labels = pd.Index(chosen).unique()
    if len(unknown := labels[index.unique().get_indexer(labels) < 0]):
        raise ValueError(f"{what} holds {unknown[0]}, which is not a label in the table's index.")
    mask = labels.get_indexer(index) >= 0
    if mask.sum() > len(labels):
        raise ValueError(
            f"{what} holds a label that several rows have in the table's index. "
            "Pass booleans or row positions."
        )
    return mask
