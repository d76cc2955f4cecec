"""Changing labels in a Parquet file or folder, one row group at a time."""

import os
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow.parquet as pq

from gpu_ensembles.data.atomic import atomic_write
from gpu_ensembles.tables.correcting.corrections import Corrections, refusal
from gpu_ensembles.tables.options import TableError, explaining_errors
from gpu_ensembles.tables.parquet import ParquetTable, list_files, open_file
from gpu_ensembles.tables.storage import replace_cells


def write_parquet(
    path: Path, table: ParquetTable, name: str, corrections: Corrections, out: str
) -> None:
    if any(name in keys for keys in table.keys.values()):
        raise refusal(path, f"{name!r} is in the names of its folders, so rows would have to move.")
    if not path.is_dir():
        with atomic_write(out) as stream:
            _copy_file(str(path), 1, len(table), name, corrections, stream)
        return
    if os.path.lexists(out):
        raise TableError(f"Cannot write the folder {out}: it exists. Choose another name.")
    lengths, first = Counter[str](), 1
    for file, _, n_rows in table.row_groups:
        lengths[file] += n_rows
    with tempfile.TemporaryDirectory(".partial", ".", Path(out).resolve().parent) as scratch:
        draft = Path(scratch, "copy")
        for file in list_files(path):
            copy = draft / os.path.relpath(file, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with open(copy, "wb") as stream:
                _copy_file(file, first, lengths[file], name, corrections, stream)
            first += lengths[file]
        draft.rename(out)


def _copy_file(
    file: str, first: int, n_rows: int, name: str, corrections: Corrections, out: BinaryIO
) -> None:
    """`first` is the number of the file's first row in the whole table."""
    if not any(first <= row < first + n_rows for row in corrections.labels):
        with open(file, "rb") as original:
            shutil.copyfileobj(original, out)
        return
    with explaining_errors(file), open_file(file) as parquet:
        schema, footer = parquet.schema_arrow, parquet.metadata
        columns = list(map(footer.row_group(0).column, range(footer.num_columns)))
        position = schema.get_field_index(name)
        with pq.ParquetWriter(
            out,
            schema,
            compression={
                each.path_in_schema: each.compression.replace("UNCOMPRESSED", "NONE")
                for each in columns
            },
            use_deprecated_int96_timestamps=any(each.physical_type == "INT96" for each in columns),
            use_compliant_nested_type=not any(".list.item" in c.path_in_schema for c in columns),
        ) as writer:
            for cells in filter(len, map(parquet.read_row_group, range(footer.num_row_groups))):
                rows = first + np.arange(len(cells))
                labels = replace_cells(cells[name], rows, corrections.labels)
                if labels.null_count and not schema.field(name).nullable:
                    row = rows[labels.is_null().index(True).as_py()]
                    raise refusal(Path(file), f"{name!r} may not be null, as row {row} would be.")
                cells = cells.set_column(position, schema.field(name), labels)
                writer.write_table(cells, len(cells))
                first += len(cells)
