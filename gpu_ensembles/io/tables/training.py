"""A file as features, labels and groups. This is where each column's meaning is decided."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.io.tables import identifiers
from gpu_ensembles.io.tables.header import unnamed
from gpu_ensembles.io.tables.labels import read_labels
from gpu_ensembles.io.tables.options import ColumnChoices, ReadOptions, TableError, listed, quoted
from gpu_ensembles.io.tables.storage import arrange
from gpu_ensembles.io.tables.table_file import Chunk, TableFile
from gpu_ensembles.io.tables.text import MISSING_TEXT, as_text, distinct, is_text, tidied
from gpu_ensembles.io.tables.values import Kind, Misfit, Reading, ValueReader

# A long column is first tried on so many stretches of so many rows.
STRETCHES, STRETCH_ROWS = 100, 20


@dataclass(frozen=True)
class TrainingTable:
    """The rows with a label come first, and `X`, `y` and `groups` run over those alone."""

    cells: pa.Table  # every column, as typed
    rows: np.ndarray  # the file's row numbers
    features: pa.Table
    X: pd.DataFrame | pa.Table  # a frame if it is one matrix, which the estimators need not copy
    y: pd.Categorical
    groups: np.ndarray | None
    target: str
    ids: list[str]
    left_out: dict[str, str]  # each column's reason
    notes: list[str]
    schema: dict[str, Any]  # plain data for `model.file_schema_`, which `PredictionInput` reads


def read_training_table(
    path: str | os.PathLike[str], choices: ColumnChoices, options: ReadOptions
) -> TrainingTable:
    file = TableFile(path, options, expected=[choices.target])
    return interpret(file, None, choices)


def interpret(
    file: TableFile, sample: Chunk | None, choices: ColumnChoices, known_ids: Collection[str] = ()
) -> TrainingTable:
    """The whole file, or only a sample of its rows."""
    options = file.options
    target = file.resolve(choices.target, "--target")
    group = None if choices.group is None else file.resolve(choices.group, "--group")
    drop = {file.resolve(name, "--drop") for name in choices.drop}
    categorical = {file.resolve(name, "--categorical") for name in choices.categorical}
    keep = {file.resolve(name, "--keep") for name in choices.keep} | categorical
    if target in keep | drop | {group}:
        raise TableError(f"Column {target!r} is the target, and cannot have another part as well.")
    if both := sorted(keep & drop):
        raise TableError(f"{listed(both)} cannot be both kept and dropped.")

    chunk = sample or file.read()
    cells, notes = dict(zip(file.names, chunk.cells.columns, strict=True)), file.notes
    rows = chunk.rows
    del chunk
    y, labelled = read_labels(target, cells[target], choices.exact_labels, options.missing, notes)
    features = _Features(file, rows)

    def examine(name: str) -> tuple[Any, list[str]]:
        remarks: list[str] = []
        if name in drop or (name == group and name not in keep):
            return "dropped" if name in drop else "group", remarks
        if name in known_ids:
            return "ID", remarks
        return features.examine(
            name, cells[name], name in keep, name in categorical, remarks
        ), remarks

    names = [name for name in file.names if name != target]
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        features.add(dict(zip(names, pool.map(examine, names), strict=True)))
    columns, left_out = features.finish(), features.left_out
    ids = [
        name
        for name, reason in left_out.items()
        if reason in ("ID", "group") or (reason == "dropped" and identifiers.is_named_as_id(name))
    ]
    schema = {
        "target": target,
        "columns": file.names,
        "has_header": file.has_header,
        "separator": file.separator,
        "code_page": file.code_page,
        "ids": ids,
        "missing": list(options.missing),
        "conventions": features.values.conventions,
        "units": features.units,
    }
    groups = (
        None
        if group is None
        else _group_codes(as_categories(cells[group], options.missing))[labelled]
    )
    matrix = arrange(cells, columns, labelled)
    table, rows = pa.table(columns), np.concatenate([rows[labelled], rows[~labelled]])
    X = table[: len(y)] if matrix is None else matrix
    return TrainingTable(
        pa.table(cells), rows, table, X, y, groups, target, ids, left_out, notes, schema
    )


def as_categories(column: pa.ChunkedArray, missing: Collection[str]) -> pa.Array:
    cells, places = distinct(column)
    names, absent = tidied(cells), pa.array([*MISSING_TEXT, *missing], pa.string())
    return pc.if_else(pc.is_in(names, absent), None, names).take(places)


def _group_codes(text: pa.Array) -> np.ndarray:
    """A row without a group is a group of its own."""
    codes = text.dictionary_encode().indices.fill_null(-1).to_numpy()
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


class _Features:
    def __init__(self, file: TableFile, rows: np.ndarray) -> None:
        self._file, self._rows = file, rows
        self._columns: dict[str, Any] = {}
        self.values = ValueReader(file, file.options.missing)
        self.left_out: dict[str, str] = {}
        self.units: dict[str, str] = {}

    def categories(self, column: pa.ChunkedArray) -> pa.Array:
        return as_categories(column, self._file.options.missing)

    def examine(
        self, name: str, cells: pa.ChunkedArray, keep: bool, categorical: bool, notes: list[str]
    ) -> Any:
        """The feature, or as text the reason to leave it out. Only `notes` is changed."""
        opaque = isinstance(cells.type, pa.BaseExtensionType) or "binary" in str(cells.type)
        if opaque or pa.types.is_nested(cells.type):
            return "ID" if identifiers.is_named_as_id(name) else "not plain values"
        if not keep and identifiers.is_named_as_id(name):
            if identifiers.mostly_distinct(as_text(cells)) and len(cells) > 2:
                return "ID"
            notes.append(
                f"{name!r} is named like an ID but repeats, and is a feature. "
                "If its rows belong together, name it with --group."
            )
        if categorical:
            column = self.categories(cells)
        else:
            column = self._read_text(name, cells, notes) if is_text(cells) else cells
        values = next(iter(column.values.values())) if isinstance(column, Reading) else column
        if values.null_count == len(values):
            return "empty"
        return (not keep and self._role(name, values, cells, notes)) or column

    def add(self, examined: dict[str, tuple[Any, list[str]]]) -> None:
        for name, (result, notes) in examined.items():
            (self.left_out if isinstance(result, str) else self._columns)[name] = result
            self._file.notes += notes

    def _role(self, name: str, values: Any, cells: pa.ChunkedArray, notes: list[str]) -> str | None:
        if is_text(values):
            return identifiers.role_of_text(values)
        if identifiers.numbers_are_ids(values, cells):
            return "ID"
        nameless = name.startswith("column ") and name == unnamed(self._file.names.index(name) + 1)
        if nameless and identifiers.numbers_may_be_ids(values):
            if name == self._file.names[0]:
                return "ID"
            notes.append(f"{name!r} may be an ID; if so, leave it out with --drop.")
        return None

    def _read_text(self, name: str, cells: pa.ChunkedArray, notes: list[str]) -> Reading | pa.Array:
        text, misfits = as_text(cells), list[Misfit]()
        for kind in ("number", "datetime"):
            if self._is_plainly_not(kind, name, text):
                continue
            result = self.values.survey(name, text, self._rows, kind, None)
            if isinstance(result, Misfit):
                misfits.append(result)
            elif _has_values(result):
                if result.has_magnitudes:
                    notes.append(
                        f"In {name!r}, K, M and B are read as thousands, millions and billions."
                    )
                return result
            else:
                # Nothing but words such as "None" and "NA", which are then categories.
                return self.categories(text)
        categories = self.categories(text)
        if not misfits:
            return categories
        misfit = max(misfits, key=lambda misfit: misfit.share)
        varied = misfit.n_fitting > 10
        # Nearly all numbers means a slip. Few values with an odd one, as in 1, 2, 3+, are codes.
        nearly_all = misfit.share >= (0.85 if varied else 0.95) and misfit.n_fitting > 2
        if nearly_all or (varied and misfit.n_odd <= 3):
            raise misfit.error(name, "holds", f", --drop or --categorical {quoted(name)}")
        if misfit.share >= 0.25 or misfit.has_units:
            notes.append(
                f"{name!r} mixes {misfit.noun} with other text, such as {quoted(misfit.cell)} in "
                f"row {misfit.row}, and is not read as {misfit.noun}."
            )
        return categories

    def _is_plainly_not(self, kind: Kind, name: str, text: pa.ChunkedArray) -> bool:
        """Whether rows from all along a long column are far from any error or note above."""
        step = len(text) // STRETCHES
        if step < 10 * STRETCH_ROWS:
            return False
        stretches = (text.slice(k * step, STRETCH_ROWS) for k in range(STRETCHES))
        sample = pa.chunked_array([pa.concat_arrays([p for s in stretches for p in s.chunks])])
        found = self.values.survey(name, sample, self._rows, kind, None)
        return (
            isinstance(found, Misfit)
            and found.share < 0.05
            and found.n_odd > 3
            and not found.has_units
        )

    def finish(self) -> dict[str, pa.ChunkedArray]:
        """The features, of which this object keeps none."""
        readings = {n: column for n, column in self._columns.items() if isinstance(column, Reading)}
        self.units = {name: reading.unit for name, reading in readings.items() if reading.unit}
        guessed = [
            f"{quoted(name)} ({reason})"
            for name, reason in self.left_out.items()
            if reason not in ("dropped", "group")
            and not (reason == "empty" and name.startswith("column "))
        ]
        note = f"Left out of the features: {', '.join(guessed[:20])}"
        note += ", ..." * (len(guessed) > 20) + ". --keep overrules this for IDs and free text."
        if not self._columns:
            raise TableError(
                f"{self._file.path} has no column to learn from. "
                + (note if guessed else "If it has more columns, give --separator.")
            )
        if guessed:
            self._file.notes.append(note)
        columns, self._columns = self._columns, {}
        return self.values.finish(columns, self._rows)


def _has_values(reading: Reading) -> bool:
    return any(pc.count(values).as_py() for values in reading.values.values())
