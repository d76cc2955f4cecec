"""Reads a column whose cells are lists or arrays of numbers, all of one length."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import Cells


def read_embedding(column: Any) -> Cells | None:
    """The column with a matrix of floats as its `values`, or None if it is no embedding."""
    lists = _as_arrow(column)
    if lists is None or not is_embedding(lists):
        return None
    is_filled = lists.is_valid().to_numpy()
    numbers = pc.list_flatten(_storage(lists)).to_numpy()
    floats = numbers.astype(np.result_type(numbers.dtype, np.float32), copy=False)
    rows = None if is_filled.all() else np.where(is_filled, np.cumsum(is_filled) - 1, -1)
    return Cells(floats.reshape(is_filled.sum(), -1), rows)


def is_embedding(column: pa.ChunkedArray) -> bool:
    kind = (column := _storage(column)).type
    list_types = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    if not isinstance(kind, list_types) or pa.types.is_map(kind):
        return False
    if not (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)):
        return False
    shortest, longest = pc.min_max(pc.list_value_length(column)).as_py().values()
    return bool(shortest) and shortest == longest


def _storage(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_tensor = isinstance(column.type, pa.FixedShapeTensorType)
    return column.cast(column.type.storage_type) if is_tensor else column


def _as_arrow(column: Any) -> pa.ChunkedArray | None:
    """The column in Arrow, if its cells may be lists."""
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column.array)
    elif isinstance(column, pd.Series | np.ndarray):
        if column.dtype != object or not _starts_with_list(cells := np.asarray(column)):
            return None
        try:
            column = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return None
    elif nw.dependencies.is_into_series(column) and not isinstance(column, pa.ChunkedArray):
        series = nw.from_native(column, series_only=True)
        column = series.to_arrow() if series.dtype in (nw.List, nw.Array) else None
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    return column if isinstance(column, pa.ChunkedArray) else None


def _starts_with_list(cells: np.ndarray) -> bool:
    """Whether the first cell that is not missing is a list or an array."""
    filled = (cell for cell in cells if not (cell is None or cell is pd.NA or type(cell) is float))
    return isinstance(next(filled, None), list | tuple | np.ndarray)
