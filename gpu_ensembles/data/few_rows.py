"""Reads a few rows cell by cell, as a web service sends them.

Reading a column as a whole has a fixed cost of a few hundred plain cells.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.data.column_encoding import Column, read_cells
from gpu_ensembles.data.columns import Cells, Table, checked_shape

MAX_CELLS = 1024


def has_few_cells(X: Any) -> bool:
    """Whether X is a small pandas frame or matrix of objects. Other arrays are quick to read."""
    if type(X) is pd.DataFrame:
        return X.shape[0] * X.shape[1] <= MAX_CELLS and X.columns.is_unique
    return type(X) is np.ndarray and X.dtype == object and X.size <= MAX_CELLS


def outline(X: Any) -> Table:
    """Such a table's shape and labels, without its cells."""
    labels = X.columns.tolist() if isinstance(X, pd.DataFrame) else None
    return Table(checked_shape(X.shape), labels=labels)


def read_few_cells(
    X: Any, columns: Sequence[Column], positions: Sequence[int]
) -> tuple[Table, dict[int, Cells]]:
    """A table of the encoded columns whose cells are all plain, and the cells of the others.

    Column j of X is `columns[positions[j]]`, or is left out if that position is -1.
    """
    is_frame = isinstance(X, pd.DataFrame)
    encoded: dict[int, list[float | None]] = {}
    others = {}
    for j, cells in enumerate(_list_columns(X) if is_frame else X.T.tolist()):
        if (position := positions[j]) < 0:
            continue
        column = columns[position]
        if None not in (numbers := list(map(column.encode_cell, cells))):
            encoded[position] = numbers
        else:
            others[position] = read_cells(X.iloc[:, j] if is_frame else X[:, j], column.name)
    table, order = Table((len(X), len(columns))), sorted(encoded)
    if order:
        table.blocks.append((np.array(order), np.array([encoded[j] for j in order], np.float64).T))
    return table, others


def _list_columns(frame: pd.DataFrame) -> list[list[Any]]:
    """Each column's cells, with numbers as Python's own.

    pandas cannot list a local time past the year 9999, nor a large integer beside an Arrow float.
    The cells are then stand-ins that are not plain, so that each column is read as a whole.
    """
    try:
        return _listed_cells(frame)
    except (OverflowError, NotImplementedError, ValueError):
        return [[object()]] * frame.shape[1]


def _listed_cells(frame: pd.DataFrame) -> list[list[Any]]:
    # Taking a row is twice as quick, but rounds its cells to a common type unless they are objects.
    if len(frame) == 1 and (row := frame.iloc[0]).dtype.kind == "O":
        return [
            [cell.item() if isinstance(cell, np.generic) and cell.dtype.kind in "biuf" else cell]
            for cell in row.tolist()
        ]
    return frame.to_numpy(object).T.tolist()
