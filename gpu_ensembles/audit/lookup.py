"""Fetching a few rows from the partitions of a table, by their positions in the whole of it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.data.alignment import align
from gpu_ensembles.data.columns import as_array, as_frame
from gpu_ensembles.data.names import column_names
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.training.dataset import RowLabels
from gpu_ensembles.training.partitions import Partitions


def fetch(rows: Partitions, positions: Any, read: Callable[..., Any], *others: Iterable) -> Any:
    """An array or DataFrame with a row for each of `positions`, of which there is at least one.

    `read(rows, places, *others)` gives the rows at these places of one partition.
    """
    distinct, order = np.unique(positions, return_inverse=True)
    pieces = rows.map(partial(_read_own, distinct, read), *others).gather()
    pieces = [piece for piece in pieces if piece is not None]
    if isinstance(pieces[0], pd.DataFrame):
        return pd.concat(pieces).iloc[order]
    return np.concatenate(pieces)[order]


def _read_own(positions: np.ndarray, read: Any, rows: RowLabels, *others: Any) -> Any:
    start, end = positions.searchsorted([rows.first, rows.first + len(rows.codes)])
    return read(rows, positions[start:end] - rows.first, *others) if end > start else None


def take(rows: RowLabels, places: np.ndarray, data: Any) -> Any:
    """The `read` of a NumPy array or DataFrame that is in the audit's order."""
    return data.take(places, axis=0)


def find_rows(rows: Partitions, names: pd.Index) -> pd.Series:
    """The position of every row whose index label is among `names`, indexed by that label."""
    return pd.concat(rows.map(partial(RowLabels.positions_of, names=names)).gather())


def aligned(rows: RowLabels, data: Any, has_index: bool, what: str) -> Any:
    """One partition of a user's input, in the audit's order."""
    # An audit of arrays counts from 0, which says nothing of a table's own index.
    if has_index or not rows.index.equals(pd.RangeIndex(len(rows.index))):
        return align(data, rows.index, what, "audit.table")
    return data


def _as_table(rows: RowLabels, data: Any, what: str) -> Any:
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = pd.DataFrame(data)
    frame = as_frame(data, what)
    table: Any = frame
    if frame is None:
        table = sparse.csr_array(data) if sparse.issparse(data) else as_array(data, what)
    if len(table.shape) != 2 or table.shape[0] != len(rows.codes):
        raise ValueError(
            f"{what} must be a table with the audit's {len(rows.codes):,} rows, but has shape "
            f"{table.shape}."
        )
    return table


def names_of_columns(rows: Partitions, tables: Partitions, what: str) -> tuple[str, ...]:
    """The columns of an array are named as the estimators name them: x0, x1 and so on."""

    def read(own: RowLabels, places: np.ndarray, data: Any) -> np.ndarray:
        table = _as_table(own, data, what)
        if hasattr(table, "columns"):
            return np.array([column_names(table.columns)], object)
        return np.array([[f"x{j}" for j in range(table.shape[1])]], object)

    return tuple(fetch(rows, [0], read, tables)[0])


def read_cells(
    columns: Sequence[int], has_index: bool, what: str, rows: RowLabels, places: Any, data: Any
) -> np.ndarray:
    """The `read` of a user's table: its own values in these columns, as an array of objects."""
    table = _as_table(rows, aligned(rows, data, has_index, what), what)
    cells = np.empty((len(places), len(columns)), object)
    if sparse.issparse(table):
        cells[:] = table[places][:, list(columns)].toarray().tolist()
    elif not hasattr(table, "columns"):
        cells[:] = to_host(table[places])[:, list(columns)].tolist()
    elif len(columns):
        for k, row in enumerate(table[places][:, list(columns)].rows()):
            cells[k] = np.fromiter(row, object, len(row))
    return cells
