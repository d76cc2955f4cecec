"""Reads a column whose cells are lists or arrays of numbers, all of one length.

A null or an empty list is a missing embedding.
"""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.parsing.numbers import MISSING_NUMBERS

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_LIST_VIEWS = pa.ListViewType | pa.LargeListViewType


def read_embedding(column: Any, name: str) -> Cells | None:
    """The column with a matrix of floats as its `values`, or None if it has no lists of numbers."""
    if (lists := _as_arrow(column)) is None or not _holds_numbers(lists := _storage(lists)):
        return None
    lengths = _lengths(lists)
    if not len(filled := np.flatnonzero(lengths)):
        return Cells(np.empty(0), np.full(len(lists), -1))
    if len(odd := filled[lengths[filled] != lengths[filled[0]]]):
        raise TypeError(
            f"Column {name!r} holds nested values of different lengths: {lengths[filled[0]]:,} in "
            f"row {filled[0]}, and {lengths[odd[0]]:,} in row {odd[0]}. An embedding has one."
        )
    numbers = pc.list_flatten(lists)
    if pa.types.is_null(numbers.type) or pa.types.is_boolean(numbers.type):
        numbers = numbers.cast(pa.float32())
    numbers = numbers.to_numpy()
    floats = numbers.astype(np.result_type(numbers.dtype, np.float32), copy=False)
    rows = np.where(lengths > 0, np.cumsum(lengths > 0) - 1, -1)
    return Cells(floats.reshape(len(filled), -1), None if len(filled) == len(lists) else rows)


def is_embedding(column: pa.ChunkedArray) -> bool:
    if not _holds_numbers(column := _storage(column)):
        return False
    return np.count_nonzero(np.unique(_lengths(column))) == 1


def parse_lists(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Cells such as `[0.5, 1]` as lists of floats, or None if any is neither that nor null.

    JSON and pandas write lists so, and NumPy without the commas. A quoted number may have a
    decimal comma.
    """
    if not pc.all(pc.and_(pc.starts_with(text, "["), pc.ends_with(text, "]")), min_count=0).as_py():
        return None
    inner = pc.utf8_slice_codeunits(text.cast(pa.large_string()), 1, -1).combine_chunks()
    inner = pc.replace_substring_regex(inner, r'("-?\d+),', r"\1.")
    inner = pc.replace_substring(pc.replace_substring(inner, '"', ""), ",", " ")
    inner = pc.utf8_trim_whitespace(inner)
    lists = pc.utf8_split_whitespace(pc.if_else(pc.equal(inner, ""), None, inner))
    items = lists.flatten()
    is_missing = pc.is_in(pc.utf8_lower(items), pa.array(list(MISSING_NUMBERS)))
    try:
        numbers = pc.if_else(is_missing, None, items).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return pa.chunked_array([type(lists).from_arrays(lists.offsets, numbers, mask=lists.is_null())])


def _holds_numbers(column: pa.ChunkedArray) -> bool:
    """Whether its cells are lists of numbers. Lists with only missing items have the null type."""
    if not isinstance(column.type, _LISTS | _LIST_VIEWS) or pa.types.is_map(column.type):
        return False
    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null
    return any(is_kind(column.type.value_type) for is_kind in kinds)


def _lengths(lists: pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _storage(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_tensor = isinstance(column.type, pa.FixedShapeTensorType)
    return column.cast(column.type.storage_type) if is_tensor else column


def _as_arrow(column: Any) -> pa.ChunkedArray | None:
    """The column in Arrow, if its cells may be lists."""
    if isinstance(column, pd.Series) and isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column.array)
    elif isinstance(column, pd.Series | np.ndarray):
        column = _from_objects(np.asarray(column)) if column.dtype == object else None
    elif nw.dependencies.is_into_series(column) and not isinstance(column, pa.ChunkedArray):
        series = nw.from_native(column, series_only=True)
        column = series.to_arrow() if series.dtype in (nw.List, nw.Array) else None
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    return column if isinstance(column, pa.ChunkedArray) else None


def _from_objects(cells: np.ndarray) -> pa.Array | None:
    first = next((cell for cell in cells if pd.isna(cell) is not True), None)
    if not isinstance(first, list | tuple | np.ndarray):
        return None
    lists = [None if is_na else cell for cell, is_na in zip(cells, pd.isna(cells), strict=True)]
    # Arrow takes arrays of one dtype only.
    if len({cell.dtype for cell in lists if isinstance(cell, np.ndarray)}) > 1:
        lists = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in lists]
    try:
        return pa.array(lists, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return None
