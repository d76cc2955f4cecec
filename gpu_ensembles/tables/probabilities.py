"""The file of `--pred-probs`, with its rows in the order of the audited table's."""

import os
from collections.abc import Collection

import numpy as np
import pandas as pd

from gpu_ensembles.data.inference import infer_type
from gpu_ensembles.data.parsing.readings import Reading
from gpu_ensembles.data.parsing.text import as_text, is_text
from gpu_ensembles.tables.options import ReadOptions, TableError, counted
from gpu_ensembles.tables.table_file import TableFile
from gpu_ensembles.tables.values import FileValues

ROW_NUMBERS = "row"


def read_probability_file(
    path: str | os.PathLike[str], classes: Collection[str], rows: np.ndarray
) -> pd.DataFrame:
    """`rows` are the audited file's row numbers. A column `row` is matched to those."""
    numbers = np.sort(rows)
    if str(path).lower().endswith(".npy"):
        table = pd.DataFrame(np.load(path, allow_pickle=False))
    else:
        table = _read_table(TableFile(path, ReadOptions(), classes))
        # Classes such as 0 and 1 make a header that looks like data.
        if len(table) == len(rows) + 1 and isinstance(table.columns, pd.RangeIndex):
            table = _read_table(TableFile(path, ReadOptions(header=1)))
    if len(table) != len(rows):
        raise TableError(
            f"{path} has {counted(len(table), 'row')}, but the table has {len(rows):,}, those "
            "without a label included."
        )
    if ROW_NUMBERS in table and ROW_NUMBERS not in classes:
        numbers = table.pop(ROW_NUMBERS).to_numpy()
        if not np.isin(rows, numbers).all():
            lacking = rows[~np.isin(rows, numbers)][0]
            raise TableError(
                f"The column {ROW_NUMBERS!r} of {path} lacks the table's row {lacking}."
            )
    return table.set_axis(numbers).loc[rows].reset_index(drop=True)


def _read_table(file: TableFile) -> pd.DataFrame:
    chunk, values = file.read(), FileValues(file, ())
    columns = dict(zip(file.names, chunk.cells.columns, strict=True))
    for name, column in columns.items():
        if is_text(column) and isinstance(
            read := infer_type(values, name, as_text(column)), Reading
        ):
            columns[name] = read
    table = pd.DataFrame(
        {name: cells.to_numpy() for name, cells in values.finish(columns, chunk.rows).items()}
    )
    return table if file.has_header else table.set_axis(range(len(columns)), axis=1)
