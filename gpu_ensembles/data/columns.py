"""Reads the arrays and frames of any library into NumPy, so that no other module knows of them."""

import sys
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from gpu_ensembles.data.converted import as_floats
from gpu_ensembles.data.limits import MAX_COLUMNS, MAX_ROWS
from gpu_ensembles.data.parsing.text import is_text
from gpu_ensembles.device.arrays import Array, is_on_gpu, module_of, to_host

# Each float type holds every integer up to this magnitude exactly.
FLOAT32_EXACT = 2**24
FLOAT64_EXACT = 2**53
# scikit-learn's estimator checks match the last clause of this message.
NESTED = (
    "{} holds nested values. Unless they are lists of numbers of one length, each cell of the "
    "argument must be a string, date or number."
)


class DeclaredText(pa.ExtensionType):
    """Arrow strings that are known to be free text, as a dictionary is known to be categories."""

    def __init__(self) -> None:
        super().__init__(pa.large_string(), "gpu_ensembles.text")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: Any, serialized: bytes) -> "DeclaredText":
        return cls()


@dataclass(frozen=True)
class Cells:
    """One column on the host. Text is dictionary-encoded, so each string is handled only once."""

    values: np.ndarray  # none is missing; objects are distinct, and other dtypes may repeat
    rows: np.ndarray | None = None  # each row's index in `values`, or -1; None if row k has value k
    declared: Literal["category", "ordered", "text"] | None = None  # by the dtype
    time_zone: Any = None  # if there is one, `values` are in UTC

    @property
    def n_rows(self) -> int:
        return len(self.values if self.rows is None else self.rows)

    def spread(self, per_value: np.ndarray, missing: float) -> np.ndarray:
        """Turn a result for each value into a result for each row."""
        if self.rows is None:
            return per_value
        return np.append(per_value, per_value.dtype.type(missing)).take(self.rows)

    def factorize(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's index among the distinct values, or -1 if it is missing, and those values."""
        if self.values.dtype == object and self.rows is not None:
            return self.rows, self.values
        indices, distinct = pd.factorize(self.values)
        return self.spread(indices, -1), distinct.astype(self.values.dtype, copy=False)

    def keep(self, wanted: np.ndarray) -> "Cells":
        """Keep the values that the mask marks. The rows of the others become missing."""
        if wanted.all():
            return self
        rows = self.spread(np.where(wanted, np.cumsum(wanted) - 1, -1), -1)
        return replace(self, values=self.values[wanted], rows=rows)

    def in_use(self) -> "Cells":
        """Drop the categories that are declared but do not occur."""
        if self.rows is None or self.declared is None:
            return self
        used = np.zeros(len(self.values) + 1, dtype=bool)
        used[self.rows] = True
        return self.keep(used[:-1])


@dataclass
class Table:
    """A table's columns. Numeric ones stay in float blocks, so that a wide table needs no loop."""

    shape: tuple[int, int]
    xp: Any = np
    labels: list[Any] | None = None  # a frame's column labels, of any type
    blocks: list[tuple[np.ndarray, Array]] = field(default_factory=list)  # (positions, matrix)
    others: dict[int, Any] = field(default_factory=dict)  # by position, for `read_column`

    def move_columns(self, targets: np.ndarray) -> None:
        """Give each column a new position, or drop it where that is -1."""
        blocks = []
        for positions, block in self.blocks:
            if len(kept := np.flatnonzero(targets[positions] >= 0)) == len(positions):
                blocks.append((targets[positions], block))
            elif len(kept):
                blocks.append((targets[positions][kept], block[:, self.xp.asarray(kept)]))
        self.shape, self.blocks = (self.shape[0], int(targets.max()) + 1), blocks
        self.others = {int(targets[j]): each for j, each in self.others.items() if targets[j] >= 0}


def is_sparse(data: Any) -> bool:
    return sparse.issparse(data) or type(data).__module__.startswith("cupyx.scipy.sparse")


def device_of(data: Any) -> AbstractContextManager[Any]:
    """Makes a CuPy array's GPU the current one, which is where CuPy runs every operation."""
    return data.device if is_on_gpu(data) else nullcontext()


def as_array(data: Any, what: str) -> Array:
    """Like `np.asarray`, but keeps masks, CuPy arrays, and the values of a mixed list."""
    if is_sparse(data):
        raise TypeError(f"{what} is sparse, which is not supported here. Use {what}.toarray().")
    if is_on_gpu(data) or (isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data)):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"{what} has nested values or rows of different lengths.") from error
    if isinstance(data, list | tuple):
        kind = array.dtype.kind
        if kind in "US" or (kind == "f" and (abs(array) >= FLOAT64_EXACT).any()):
            return np.array(data, dtype=object)
    return array


def read_column(column: Any, what: str) -> Cells:
    """Read a 1-D array or any library's series. `what` names it in errors."""
    if isinstance(column, pd.Series):
        return _read_pandas(column, what)
    if isinstance(column, np.ma.MaskedArray):
        masked = np.ma.getmaskarray(column)
        return _with_missing(_read_array(column.data[~masked], what), masked)
    if isinstance(column, np.ndarray) or is_on_gpu(column):
        return _read_array(to_host(column), what)
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return _read_arrow(column, what)
    if nw.dependencies.is_cudf_series(column):
        return _read_arrow(column.to_arrow(), what)
    series = nw.from_native(column, series_only=True)
    if series.dtype in (nw.Object, nw.Int128, nw.UInt128):  # Arrow has no such types
        return _read_array(np.fromiter(series.to_list(), dtype=object), what)
    cells = _read_arrow(series.to_arrow(), what)
    return replace(cells, declared="ordered") if series.dtype == nw.Enum else cells


def _with_missing(present: Cells, missing: np.ndarray) -> Cells:
    if not missing.any():
        return present
    return _take(present, np.where(missing, -1, np.cumsum(~missing) - 1))


def _take(cells: Cells, indices: np.ndarray) -> Cells:
    """The column made of these rows of `cells`. An index of -1 gives a missing value."""
    return replace(
        cells, rows=indices if cells.rows is None else np.append(cells.rows, -1)[indices]
    )


def _read_array(array: np.ndarray, what: str) -> Cells:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} holds complex numbers.")
    if array.dtype.kind == "V":
        raise TypeError(NESTED.format(what))
    cells = Cells(array if array.dtype.isnative else array.astype(array.dtype.newbyteorder()))
    if array.dtype.kind in "OT":
        try:
            rows, values = pd.factorize(array.astype(object, copy=False))
        except TypeError as error:
            raise TypeError(NESTED.format(what)) from error
        cells = Cells(values, rows)
    return cells.keep(~pd.isna(cells.values)) if array.dtype.kind in "fmMO" else cells


def _read_pandas(series: pd.Series, what: str) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return _read_arrow(pa.array(series.array), what)
    if isinstance(dtype, pd.CategoricalDtype):
        cells = _take(read_column(pd.Series(dtype.categories), what), series.array.codes)
        return replace(cells, declared="ordered" if dtype.ordered else "category")
    if isinstance(dtype, pd.DatetimeTZDtype):
        return replace(_read_array(series.to_numpy(dtype.base), what), time_zone=dtype.tz)
    if isinstance(dtype, np.dtype):
        return _read_array(series.to_numpy(), what)
    rows, values = series.array.factorize()
    return _take(_read_array(values.to_numpy(), what), rows)


def _read_arrow(column: pa.Array | pa.ChunkedArray, what: str) -> Cells:
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    dtype = column.type
    if isinstance(dtype, DeclaredText):
        return replace(_read_arrow(column.cast(dtype.storage_type), what), declared="text")
    if isinstance(dtype, pa.BaseExtensionType):
        return read_column(column.to_pandas(), what)
    if pa.types.is_nested(dtype):
        raise TypeError(NESTED.format(what))
    if is_text(column):
        encoded = column.cast(pa.large_string()).dictionary_encode().combine_chunks()
        cells = Cells(encoded.dictionary.to_numpy(zero_copy_only=False))
    elif pa.types.is_dictionary(dtype):
        encoded = column.combine_chunks()
        cells = _read_arrow(encoded.dictionary, what)
        cells = replace(cells, declared="ordered" if dtype.ordered else "category")
    elif pa.types.is_primitive(dtype) and not pa.types.is_time(dtype):
        # With nulls in it, an integer column would be rounded to floats.
        cells = _read_array(column.drop_null().to_numpy(), what)
        cells = replace(cells, time_zone=getattr(dtype, "tz", None))
        return _with_missing(cells, column.is_null().to_numpy())
    else:
        return _read_array(np.fromiter(column.to_pylist(), dtype=object), what)
    return _take(cells, encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy())


def _is_plain_number(dtype: Any) -> bool:
    if dtype.is_integer():
        return dtype not in (nw.Int128, nw.UInt128)
    return dtype.is_float() or dtype == nw.Boolean


def as_frame(data: Any, what: str) -> nw.DataFrame | None:
    """Any library's data frame as a Narwhals frame, or None if `data` is no frame."""
    if isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{what} has duplicate column names. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(
            f"{what} is a lazy frame. Compute it first, with {what}.collect() or .compute()."
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def read_table(X: Any) -> Table:
    if type(X) is not np.ndarray and (frame := as_frame(X, "X")) is not None:
        return _read_frame(frame)
    array = X if type(X) is np.ndarray else as_array(X, "X")
    if array.dtype.names and array.ndim == 1:
        return read_table(pd.DataFrame(array))
    if array.ndim == 0:
        raise TypeError(f"X must be a 2-D array or a data frame, not {type(X).__name__}.")
    table = Table(checked_shape(array.shape), module_of(array))
    if isinstance(array, np.ma.MaskedArray) and array.dtype.kind == "f":
        array = array.filled(np.nan)
    numeric = array.dtype.kind in "biuf" and not isinstance(array, np.ma.MaskedArray)
    positions = np.arange(array.shape[1])
    with device_of(array):
        if numeric:
            positions = _add_block(table, positions, array, is_integer=array.dtype.kind in "iu")
        table.others = {j: array[:, j] for j in positions.tolist()}
    return table


def _read_frame(frame: nw.DataFrame) -> Table:
    table, names = Table(checked_shape(frame.shape)), frame.columns
    table.labels = names
    native, library = frame.to_native(), frame.implementation
    if library.is_cudf():
        table.xp = sys.modules["cupy"]

    # Columns of one dtype convert together, with no rounding to a common type.
    groups: dict[Any, list[int]] = defaultdict(list)
    others: list[int] = []
    pandas_like = library.is_pandas_like()
    for j, dtype in enumerate(native.dtypes if pandas_like else frame.schema.dtypes()):
        plain = getattr(dtype, "kind", "O") in "biuf" if pandas_like else _is_plain_number(dtype)
        (groups[dtype] if plain else others).append(j)
    for dtype, positions in groups.items():
        is_integer = dtype.kind != "f" if pandas_like else not dtype.is_float()
        block = _to_block(frame if len(positions) == len(names) else frame[:, positions], dtype)
        others += _add_block(table, np.array(positions), block, is_integer).tolist()
    for j in others:
        table.others[j] = native.iloc[:, j] if pandas_like else native[names[j]]
    return table


def _to_block(frame: nw.DataFrame, dtype: Any) -> Array:
    """Numeric columns of one dtype as a matrix, of floats if there are nulls."""
    if not frame.implementation.is_pandas_like():
        if dtype == nw.Boolean:  # with nulls, these would become objects
            frame = frame.select(nw.all().cast(nw.Float32))
        return frame.to_numpy()
    native = frame.to_native()
    floats = np.result_type(getattr(dtype, "numpy_dtype", dtype.type), np.float32)
    if frame.implementation.is_cudf():
        return native.astype(floats).to_cupy(na_value=np.nan)
    if isinstance(dtype, np.dtype):
        return native.to_numpy()
    return native.to_numpy(dtype=floats, na_value=np.nan)


def _add_block(table: Table, positions: np.ndarray, block: Array, is_integer: bool) -> np.ndarray:
    """Add the columns that floats hold exactly, and return the positions of the rest."""
    rest = positions[:0]
    narrow = block.dtype.itemsize <= (4 if block.dtype.kind == "f" else 2)
    if is_integer and not narrow:
        narrow = _max_magnitude(block) <= FLOAT32_EXACT
        if not narrow and (large := _max_magnitude(block, axis=0) >= FLOAT64_EXACT).any():
            rest, positions = positions[large], positions[~large]
            block = block[:, table.xp.asarray(~large)]
    block = as_floats(block, np.float32 if narrow else np.float64)
    if len(positions):
        table.blocks.append((positions, block))
    return rest


def _max_magnitude(block: Array, axis: int | None = None) -> np.ndarray:
    """The largest magnitude, ignoring NaN."""
    xp = module_of(block)
    # NumPy's nanmin and nanmax warn of a column that is all NaN.
    reductions = (np.fmin.reduce, np.fmax.reduce) if xp is np else (xp.nanmin, xp.nanmax)
    extremes = [to_host(reduce(block, axis)).astype(np.float64) for reduce in reductions]
    return np.nan_to_num(np.abs(extremes).max(axis=0))


def checked_shape(shape: tuple[int, ...], max_columns: int = MAX_COLUMNS) -> tuple[int, int]:
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, but it is {len(shape)}-D with shape {shape}. Reshape your data "
            "to one row per sample and one column per feature."
        )
    n_rows, n_columns = shape
    if n_rows == 0 or n_columns == 0:
        lack = "no rows: 0 sample(s)" if n_columns else "no columns: 0 feature(s)"
        raise ValueError(f"X has {lack} (shape={shape}) while a minimum of 1 is required.")
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")
    if n_columns > max_columns:
        raise ValueError(f"X has {n_columns:,} columns; the limit is {max_columns:,}.")
    return n_rows, n_columns
