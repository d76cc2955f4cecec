"""A Parquet table that no one process can hold: its columns' meanings, and reading one part.

The meanings are decided on a sample from all the parts, by the code that reads a whole table.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.limits import MAX_CLASSES
from gpu_ensembles.io.tables import identifiers
from gpu_ensembles.io.tables.labels import UNLABELLED_NOTE
from gpu_ensembles.io.tables.options import ColumnChoices, TableError
from gpu_ensembles.io.tables.prediction import read_as_fitted
from gpu_ensembles.io.tables.storage import arrange
from gpu_ensembles.io.tables.table_file import Chunk, TableFile
from gpu_ensembles.io.tables.text import as_text, distinct, is_text
from gpu_ensembles.io.tables.training import TrainingTable, as_categories, interpret
from gpu_ensembles.io.tables.values import Kind, ValueReader

SAMPLED_CELLS, FEWEST_SAMPLED = 2**21, 2000


@dataclass(frozen=True)
class PartSample:
    """`counters` are the columns that count this part's rows, which no sample would show."""

    chunk: Chunk
    counters: set[str]

    @classmethod
    def of(cls, part: TableFile, target: str, n_rows_in_all: int) -> Self:
        """Random rows, and one with each label."""
        chunk = part.read()
        chance = max(FEWEST_SAMPLED, SAMPLED_CELLS / len(part.names)) / n_rows_in_all
        is_kept = np.random.default_rng(int(chunk.rows[0])).random(len(chunk.rows)) < chance
        firsts = np.unique(distinct(chunk.cells[target])[1], return_index=True)[1]
        is_kept[firsts[: 2 * MAX_CLASSES]] = True
        columns = zip(part.names, chunk.cells.columns, strict=True)
        counters = {name for name, cells in columns if identifiers.numbers_are_ids(cells, cells)}
        return cls(Chunk(chunk.cells.filter(is_kept), chunk.rows[is_kept].astype(int)), counters)


@dataclass(frozen=True)
class Meanings:
    """`sample` has no rows left. `codes` gives the class for each way that a label is written."""

    sample: TrainingTable
    group: str | None
    codes: dict[str, int]

    @classmethod
    def agree(cls, file: TableFile, parts: list[PartSample], choices: ColumnChoices) -> Self:
        target = file.resolve(choices.target, "--target")
        group = None if choices.group is None else file.resolve(choices.group, "--group")
        named = {file.resolve(name, "--keep") for name in (*choices.keep, *choices.categorical)}
        # The last part may be too short to tell.
        counters = set.intersection(*(part.counters for part in parts[:-1] or parts))
        chunk = Chunk.join([part.chunk for part in parts])
        table = interpret(file, chunk, choices, counters - named)
        spellings = as_text(table.cells[target][: len(table.y)]).to_pylist()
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

        values, columns = ValueReader(part, missing, sample.schema["conventions"]), {}
        for name, kind in zip(
            sample.features.column_names, sample.features.schema.types, strict=True
        ):
            columns[name] = cells[name]
            if kind == pa.string():
                columns[name] = as_categories(cells[name], missing)
            elif is_text(cells[name]):
                unit = sample.schema["units"].get(name, "")
                meaning: Kind = "datetime" if pa.types.is_temporal(kind) else "number"
                columns[name] = read_as_fitted(values, name, cells[name], chunk.rows, meaning, unit)
        columns, groups = values.finish(columns, chunk.rows), None
        if self.group is not None:
            # A row without a group is a group of its own.
            alone = pc.binary_join_element_wise("\0", pa.array(chunk.rows).cast(pa.string()), "")
            groups = pc.coalesce(as_categories(cells[self.group], missing), alone)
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
