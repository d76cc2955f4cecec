"""Holding a long table only once: the Arrow columns are views of the estimators' matrix."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import FLOAT32_EXACT, FLOAT64_EXACT
from gpu_ensembles.data.parsing.text import flags
from gpu_ensembles.tables.options import TableError, quoted

RELEASE_BYTES = 2**24


def arrange(
    cells: dict[str, pa.ChunkedArray],
    rows: np.ndarray,
    features: dict[str, pa.ChunkedArray],
    labelled: np.ndarray,
) -> tuple[pa.Table, np.ndarray, pa.Table, pd.DataFrame | pa.Table]:
    """The first three arguments with the labelled rows first, and X: the features of those rows.

    If all features are plain numbers, X is a frame of one matrix, indexed by `rows`. The dicts must
    hold the columns' only references: each is freed once it has moved, so no table is held twice.
    """
    n_rows, places = int(labelled.sum()), {name: j for j, name in enumerate(features)}
    kinds = [_float_type(column) for column in features.values()]
    block = None if None in kinds else np.empty((len(kinds), n_rows), np.result_type(*kinds))
    masks = None if labelled.all() else (pa.array(labelled), pa.array(~labelled))

    def moved(column: pa.ChunkedArray, home: np.ndarray | None) -> pa.ChunkedArray:
        top, rest = (column, column[:0]) if masks is None else map(column.filter, masks)
        if home is not None:
            kind = pa.from_numpy_dtype(home.dtype)
            parts = [part.to_numpy(zero_copy_only=False) for part in top.cast(kind).chunks]
            np.concatenate(parts, out=home)
            if column.type == kind:
                nulls = flags(top.is_null()) if top.null_count else None
                top = pa.chunked_array([pa.array(home, mask=nulls)])
        return pa.chunked_array([*top.chunks, *filter(len, rest.chunks)], column.type)

    unreleased = 0
    for name in cells:
        shared = features.get(name) is cells[name]
        if name in features:
            features[name] = moved(features[name], None if block is None else block[places[name]])
        cells[name] = features[name] if shared else moved(cells[name], None)
        unreleased += cells[name].get_total_buffer_size()
        if unreleased > RELEASE_BYTES:
            pa.default_memory_pool().release_unused()
            unreleased = 0
    table, rows = pa.table(features), np.concatenate([rows[labelled], rows[~labelled]])
    X = table[:n_rows]
    if block is not None:
        X = pd.DataFrame(block.T, rows[:n_rows], list(features), copy=False)
    return pa.table(cells), rows, table, X


def _float_type(column: pa.ChunkedArray) -> type | None:
    """The narrowest float type that holds the column exactly, if one does."""
    if pa.types.is_integer(column.type):
        peak = max(abs(end or 0) for end in pc.min_max(column).as_py().values())
        return np.float32 if peak <= FLOAT32_EXACT else np.float64 if peak < FLOAT64_EXACT else None
    return {"bool": np.float32, "float": np.float32, "double": np.float64}.get(str(column.type))


def replace_cells(
    column: pa.ChunkedArray, rows: np.ndarray, changes: Mapping[int, str | None]
) -> pa.ChunkedArray:
    """The column in its own type, with the cells of some of its `rows` changed. None is null."""
    is_changed, kind = np.isin(rows, list(changes)), column.type
    if not is_changed.any():
        return column
    cells, numbers = column.combine_chunks(), rows[is_changed].tolist()
    is_coded = pa.types.is_dictionary(kind)
    plain = kind.value_type if is_coded else pa.string() if kind == pa.string_view() else kind
    values = []
    for row in numbers:
        try:
            values.append(pa.scalar(changes[row], pa.string()).cast(plain))
        except pa.ArrowException:
            raise TableError(
                f"Row {row} cannot take the label {quoted(str(changes[row]))} in a {kind} column."
            ) from None
    new = pa.array(values, plain)
    if not is_coded:
        return pa.chunked_array([pc.replace_with_mask(cells.cast(plain), is_changed, new)]).cast(
            kind
        )
    # The categories keep their order, and any new ones follow them.
    categories = pc.unique(pa.concat_arrays([cells.dictionary, new.drop_null()]))
    codes = pc.index_in(pc.replace_with_mask(cells.cast(plain), is_changed, new), categories)
    coded = pa.DictionaryArray.from_arrays(codes, categories, ordered=kind.ordered)
    return pa.chunked_array([coded.cast(kind)])


def take_rows(table: pa.Table, places: np.ndarray) -> pa.Table:
    """As `table.take`, but without first copying each column into one piece."""
    order = np.argsort(places)
    ascending, parts, start = places[order], [], 0
    for batch in table.to_batches():
        low, high = ascending.searchsorted([start, start + len(batch)])
        if high > low:
            parts.append(batch.take(ascending[low:high] - start))
        start += len(batch)
    return pa.Table.from_batches(parts, table.schema).take(np.argsort(order))
