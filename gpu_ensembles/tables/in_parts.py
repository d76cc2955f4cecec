"""A Parquet table that no one process can hold: its columns' meanings, and reading one part.

The meanings are decided on a sample from all the parts, by the code that reads a whole table.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.labelled_rows import UNLABELLED_NOTE
from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.data.parsing.readings import Kind
from gpu_ensembles.data.parsing.text import as_text, distinct, is_text
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.tables.options import TableError
from gpu_ensembles.tables.storage import arrange
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.training import TrainingTable, as_categories
from gpu_ensembles.tables.values import FileValues

SAMPLED_CELLS, MIN_SAMPLED_ROWS = 2**21, 2000


def sample_part(part: TableFile, target: str, n_rows_in_all: int) -> Chunk:
    """Random rows, and one with each label."""
    chunk = part.read()
    chance = max(MIN_SAMPLED_ROWS, SAMPLED_CELLS / len(part.names)) / n_rows_in_all
    is_kept = np.random.default_rng(int(chunk.rows[0])).random(len(chunk.rows)) < chance
    firsts = np.unique(distinct(chunk.cells[target])[1], return_index=True)[1]
    is_kept[firsts[: 2 * MAX_CLASSES]] = True
    return Chunk(chunk.cells.filter(is_kept), chunk.rows[is_kept].astype(int))


def count_part(part: TableFile, name: str, fraction: float) -> ValueCounts:
    column = as_categories(part.read_columns([name]).cells[name], part.options.missing)
    return ValueCounts.of(read_column(column, name)).sampled(fraction)


@dataclass(frozen=True)
class ColumnTypes:
    """`sample` has no rows left. `codes` gives the class for each way that a label is written."""

    sample: TrainingTable
    group: str | None
    codes: dict[str, int]

    @classmethod
    def of(cls, table: TrainingTable, group: str | None) -> Self:
        spellings = as_text(table.cells[table.target][: len(table.y)]).to_pylist()
        codes = dict(zip(spellings, table.y.codes.tolist(), strict=True))
        # That count is the sample's.
        notes = [note for note in table.notes if not note.startswith(UNLABELLED_NOTE)]
        emptied = {
            name: getattr(table, name)[:0] for name in ("cells", "rows", "features", "X", "y")
        }
        return cls(replace(table, **emptied, groups=None, notes=notes), group, codes)

    def read(self, part: TableFile) -> TrainingTable:
        chunk, sample, missing = part.read(), self.sample, part.options.missing
        cells = dict(zip(part.names, chunk.cells.columns, strict=True))
        spellings, places = distinct(cells[sample.target])
        codes = np.array([self.codes.get(text, -1) for text in spellings.to_pylist()])[places]
        labelled = codes >= 0
        if len(spellings) > 2 * MAX_CLASSES:
            raise TableError(f"Column {sample.target!r} has too many values to be classes.")

        values, columns = FileValues(part, missing, sample.schema["conventions"]), {}
        for name, kind in zip(
            sample.features.column_names, sample.features.schema.types, strict=True
        ):
            columns[name] = cells[name]
            if pa.types.is_dictionary(kind) and cells[name].type != kind:
                columns[name] = as_categories(cells[name], missing)
            elif is_text(cells[name]):
                unit = sample.schema["units"].get(name, "")
                meaning: Kind = "datetime" if pa.types.is_temporal(kind) else "number"
                columns[name] = values.read_as_fitted(name, cells[name], chunk.rows, meaning, unit)
        columns, groups = values.finish(columns, chunk.rows), None
        if self.group is not None:
            # A row without a group is a group of its own.
            alone = pc.binary_join_element_wise("\0", pa.array(chunk.rows).cast(pa.string()), "")
            named = as_categories(cells[self.group], missing).dictionary_decode()
            groups = pc.coalesce(named, alone)
            groups = groups.to_numpy(zero_copy_only=False)[labelled]
        matrix = arrange(cells, columns, labelled)
        features, y = (
            pa.table(columns),
            pd.Categorical.from_codes(codes[labelled], dtype=sample.y.dtype),
        )
        return replace(
            sample,
            cells=pa.table(cells),
            rows=np.concatenate([chunk.rows[labelled], chunk.rows[~labelled]]),
            features=features,
            X=features[: len(y)] if matrix is None else matrix,
            y=y,
            groups=groups,
        )
