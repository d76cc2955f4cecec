"""Reading one part of a Parquet table that is too large for any one process.

The column types are decided on a sample from all the parts, by the code that reads a whole table.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import DeclaredText, read_column
from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.data.parsing.readings import Kind
from gpu_ensembles.data.parsing.text import as_text, distinct, is_text
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.tables.options import TableError
from gpu_ensembles.tables.storage import arrange
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.training import (
    FileSchema,
    TrainingTable,
    as_categories,
    as_free_text,
    embedding_as_fitted,
)
from gpu_ensembles.tables.values import FileValues

SAMPLED_CELLS, MIN_SAMPLED_ROWS = 2**21, 2000


def sample_part(part: TableFile, target: str, n_rows: int) -> Chunk:
    """Random rows of the part, and one with each label. `n_rows` is the whole table's length."""
    chunk = part.read()
    chance = max(MIN_SAMPLED_ROWS, SAMPLED_CELLS / len(part.names)) / n_rows
    is_kept = np.random.default_rng(int(chunk.rows[0])).random(len(chunk.rows)) < chance
    firsts = np.unique(distinct(chunk.cells[target])[1], return_index=True)[1]
    is_kept[firsts[: 2 * MAX_CLASSES]] = True
    return Chunk(chunk.cells.filter(is_kept), chunk.rows[is_kept].astype(int))


def count_part(part: TableFile, name: str, fraction: float) -> ValueCounts:
    column = as_categories(part.read_columns([name]).cells[name], part.options.missing)
    return ValueCounts.of(read_column(column, name)).sampled(fraction)


@dataclass(frozen=True)
class ColumnTypes:
    """What was decided on the sample, without its rows."""

    features: pa.Schema
    codes: dict[str, int]  # the class of each spelling of a label
    classes: pd.CategoricalDtype
    target: str
    group: str | None
    schema: FileSchema

    @classmethod
    def of(cls, sample: TrainingTable) -> Self:
        spellings = as_text(sample.labelled_cells[sample.target]).to_pylist()
        codes = dict(zip(spellings, sample.y.codes.tolist(), strict=True))
        names = sample.target, sample.group
        return cls(sample.features.schema, codes, sample.y.dtype, *names, sample.schema)

    def read(self, part: TableFile) -> TrainingTable:
        chunk, missing = part.read(), part.options.missing
        cells = dict(zip(part.names, chunk.cells.columns, strict=True))
        spellings, places = distinct(cells[self.target])
        codes = np.array([self.codes.get(text, -1) for text in spellings.to_pylist()])[places]
        labelled = codes >= 0
        if len(spellings) > 2 * MAX_CLASSES:
            raise TableError(f"Column {self.target!r} has too many values to be classes.")

        values, columns = FileValues(part, missing, self.schema["conventions"]), {}
        for name, kind in zip(self.features.names, self.features.types, strict=True):
            columns[name] = cells[name]
            if isinstance(kind, DeclaredText):
                columns[name] = as_free_text(cells[name], missing)
            elif pa.types.is_nested(kind) and is_text(cells[name]):
                columns[name] = embedding_as_fitted(name, cells[name], missing)
            elif pa.types.is_dictionary(kind) and cells[name].type != kind:
                columns[name] = as_categories(cells[name], missing)
            elif is_text(cells[name]):
                unit = self.schema["units"].get(name, "")
                read_as: Kind = "datetime" if pa.types.is_temporal(kind) else "number"
                columns[name] = values.read_as_fitted(name, cells[name], chunk.rows, read_as, unit)
        columns, groups = values.finish(columns, chunk.rows), None
        if self.group is not None:
            # A row without a group is a group of its own.
            alone = pc.binary_join_element_wise("\0", pa.array(chunk.rows).cast(pa.string()), "")
            named = as_categories(cells[self.group], missing).dictionary_decode()
            groups = pc.coalesce(named, alone).to_numpy(zero_copy_only=False)[labelled]
        y = pd.Categorical.from_codes(codes[labelled], dtype=self.classes)
        arranged = arrange(cells, chunk.rows, columns, labelled)
        return TrainingTable(*arranged, y, groups, self.target, self.group, {}, [], self.schema)
