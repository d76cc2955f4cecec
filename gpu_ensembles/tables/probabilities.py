"""The file of `--pred-probs`, with its rows in the order of the audited table's."""

import os
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_ensembles.data.inference import infer_type
from gpu_ensembles.data.names import unnamed
from gpu_ensembles.data.parsing.readings import Reading
from gpu_ensembles.data.parsing.text import as_text, is_text
from gpu_ensembles.tables.options import ReadOptions, TableError, counted, explaining_errors
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.values import FileValues

ROW_NUMBERS = "row"


def read_probability_file(
    path: str | os.PathLike[str], classes: Collection[str], rows_by_part: Sequence[np.ndarray]
) -> list[pd.DataFrame]:
    """A frame for each part of the audited table, whose row numbers are `rows_by_part`."""
    rows = np.sort(np.concatenate(rows_by_part))
    if str(path).lower().endswith(".npy"):
        with explaining_errors(path):
            table = pd.DataFrame(np.load(path, allow_pickle=False))
    else:
        table = _read_table(file := TableFile(path, ReadOptions(header=1)))
        # Names such as 0 and 1 look like data, so only the number of rows shows there is no header.
        may_be_data = all(name[0] in "0123456789." for name in file.names)
        if len(table) != len(rows) and may_be_data and not set(classes) <= set(file.names):
            table = _read_table(TableFile(path, ReadOptions(header=0)))
    if len(table) != len(rows):
        raise TableError(
            f"{path} has {counted(len(table), 'row')}, but the table has {len(rows):,}, those "
            "without a label included."
        )
    has_numbers = ROW_NUMBERS in table and ROW_NUMBERS not in classes
    table.index = table.pop(ROW_NUMBERS) if has_numbers else rows
    if len(lacking := rows[~np.isin(rows, table.index)]):
        raise TableError(
            f"The column {ROW_NUMBERS!r} of {path} lacks the table's row {lacking[0]}."
        )
    return [table.loc[numbers] for numbers in rows_by_part]


def _read_table(file: TableFile) -> pd.DataFrame:
    chunk, values = file.read(), FileValues(file, ())
    columns = dict(zip(file.names, chunk.cells.columns, strict=True))
    for name, column in columns.items():
        found = infer_type(values, name, as_text(column)) if is_text(column) else None
        columns[name] = found if isinstance(found, Reading) else column
    table = pa.table(values.finish(columns, chunk.rows)).to_pandas()
    # By default pandas writes its index too, as a first column without a name.
    if file.has_header and np.array_equal(table.get(unnamed(1)), range(len(table))):
        del table[unnamed(1)]
    numbers = range(table.shape[1])
    is_named = file.has_header and list(table) != list(map(str, numbers))
    return table if is_named else table.set_axis(numbers, axis=1)
