"""Detects columns of IDs, names and free text, whose cells are too varied to be categories."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.free_text.detection import is_free_text
from gpu_ensembles.data.names import is_named_as_id, is_named_as_measurement, unnamed
from gpu_ensembles.data.parsing.text import flags, is_text

Role: TypeAlias = Literal["ID", "free text"]
# Gives a named column's numbers of distinct values and of non-missing cells in the whole table.
CountValues: TypeAlias = Callable[[str], tuple[float, int]]

# With fewer rows, any column's cells may all differ by chance.
MIN_ROWS = 20
# The minimum fraction of distinct values in an ID, in a row counter and in any other text.
ID_DISTINCT, COUNTER_DISTINCT, TEXT_DISTINCT = 0.9, 0.97, 0.5
# A row counter fills at least this fraction of its range. Measurements so dense would often repeat.
COUNTER_DENSITY = 0.5
MIN_LONG_NUMBER = 10_000
N_LABEL_BINS = 10


def find_role(
    name: str,
    column: pa.Array | pa.ChunkedArray,
    labels: np.ndarray,
    count_values: CountValues | None = None,
) -> Role | None:
    """Whether the column is an ID or name, free text, or neither. Row order plays no part.

    `column` is already parsed, with text dictionary-encoded and missing cells null. `labels` are
    class codes, or -1 if missing. If the rows are a random sample, `count_values` is required.
    """
    n_filled = len(column) - column.null_count
    if n_filled < (3 if is_named_as_id(name) else MIN_ROWS):
        return None
    if pa.types.is_dictionary(column.type):
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        values = column.dictionary.take(pc.unique(column.indices).drop_null())
        if is_text(values):
            return _role_of_text(name, values, n_filled, count_values)
        column = column.dictionary_decode()
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if column.type == pa.float16() or (is_number and not _is_whole(column)):
        return None
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        if not (n_filled := len(column) - column.null_count):
            return None
    if is_named_as_id(name):
        n_distinct = pc.count_distinct(column).as_py()
        return "ID" if _are_distinct(name, n_distinct, n_filled, count_values) else None
    if is_number and not is_named_as_measurement(name):
        return "ID" if _numbers_are_ids(name, column, labels, count_values) else None
    return None


def is_too_varied(name: str, n_distinct: float, n_filled: int) -> bool:
    """Whether text with too many values to be categories is an ID."""
    return is_named_as_id(name) or n_distinct >= max(MIN_ROWS, TEXT_DISTINCT * n_filled)


def _are_distinct(
    name: str,
    n_distinct: float,
    n_filled: int,
    count_values: CountValues | None,
    fraction: float = ID_DISTINCT,
) -> bool:
    # Values that repeat in a table may all differ in a sample, but not the other way round.
    if count_values is not None and n_distinct >= fraction * n_filled:
        n_distinct, n_filled = count_values(name)
    return n_distinct >= fraction * n_filled


def _role_of_text(
    name: str, values: pa.Array, n_filled: int, count_values: CountValues | None
) -> Role | None:
    if len(values) < TEXT_DISTINCT * n_filled:
        return None
    is_free = is_free_text(name, flags(values), len(values), n_filled)
    fraction = TEXT_DISTINCT if is_free else ID_DISTINCT
    if not _are_distinct(name, len(values), n_filled, count_values, fraction):
        return None
    return "free text" if is_free else "ID"


def _is_whole(numbers: pa.Array | pa.ChunkedArray) -> bool:
    # The first rows settle nearly every column, which spares a pass over the rest.
    return pa.types.is_integer(numbers.type) or all(
        pc.all(pc.or_(pc.equal(pc.floor(part), part), pc.is_nan(part)), min_count=0).as_py()
        for part in (numbers[:100], numbers)
    )


def _numbers_are_ids(
    name: str,
    numbers: pa.Array | pa.ChunkedArray,
    labels: np.ndarray,
    count_values: CountValues | None,
) -> bool:
    """Whether integers whose name gives no hint are a row counter, or the key of a file."""
    low, high = pc.min_max(numbers).as_py().values()
    n_filled, span = len(numbers) - numbers.null_count, high - low + 1
    # Files without a header usually begin with their key.
    is_key = name == unnamed(1) and low >= MIN_LONG_NUMBER
    may_be_dense = count_values is not None or n_filled >= COUNTER_DENSITY * span
    if not (low >= 0 and span >= ID_DISTINCT * n_filled and (is_key or may_be_dense)):
        return False
    n_distinct = pc.count_distinct(numbers).as_py()
    if count_values is not None and n_distinct >= ID_DISTINCT * n_filled:
        n_distinct, n_filled = count_values(name)
    is_counter = n_distinct >= max(COUNTER_DISTINCT * n_filled, COUNTER_DENSITY * span)
    if is_counter and low <= 1 + span / 100:
        return True
    is_suspect = is_counter or (is_key and n_distinct >= ID_DISTINCT * n_filled)
    return is_suspect and not _acts_as_measurement(numbers.to_numpy(zero_copy_only=False), labels)


def _acts_as_measurement(numbers: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the class frequencies change along the numbers, while the classes stay mixed.

    Along an ID they do not change, or the labels come in runs because the table was sorted by them.
    Both tests use the Gini impurity, n / (n - 1) * (1 - sum(p^2)): the probability that two random
    rows have different labels.
    """
    known = (labels >= 0) & ~np.isnan(numbers)
    labels = labels[known][np.lexsort((labels[known], numbers[known]))]
    if len(labels) < MIN_ROWS:
        return False

    def impurity(part: np.ndarray) -> float:
        return (1 - np.square(np.bincount(part) / len(part)).sum()) * len(part) / (len(part) - 1)

    in_bins = [impurity(part) for part in np.array_split(labels, N_LABEL_BINS)]
    # The bins must be clearly purer than the whole column, and more so if they have few rows.
    shifts = np.mean(in_bins) < impurity(labels) * (0.85 - 10 / len(labels))
    has_runs = (labels[1:] != labels[:-1]).mean() < np.mean(in_bins) / 2
    return bool(shifts and not has_runs and np.count_nonzero(in_bins) > N_LABEL_BINS / 3)
