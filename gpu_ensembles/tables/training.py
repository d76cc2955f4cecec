"""A file as features, labels and groups, by the user's choices and the rules in `data`."""

import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import DeclaredText
from gpu_ensembles.data.embeddings import is_embedding, parse_lists
from gpu_ensembles.data.free_text.detection import MAX_LEVELS, is_free_text
from gpu_ensembles.data.inference import describe_mixture, infer_type, is_stray
from gpu_ensembles.data.names import is_named_as_id, unnamed
from gpu_ensembles.data.parsing.numbers import MISSING_NUMBERS
from gpu_ensembles.data.parsing.readings import Misfit, Reading
from gpu_ensembles.data.parsing.text import (
    MISSING_TEXT,
    as_text,
    distinct,
    flags,
    is_opaque,
    is_text,
    may_have_spaces,
    may_hold,
    tidied,
)
from gpu_ensembles.data.roles import TEXT_DISTINCT, CountValues, find_role
from gpu_ensembles.tables.labels import read_labels, refuse_measurement
from gpu_ensembles.tables.options import ColumnChoices, ReadOptions, TableError, listed, quoted
from gpu_ensembles.tables.storage import arrange
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.values import FileValues, misfit_error


class FileSchema(TypedDict):
    """How the training file was read. `fit` saves it as `model.file_schema_`, for `predict`.

    The keys are part of the model file's format.
    """

    target: str | None
    columns: list[str]
    has_header: bool
    separator: str | None
    code_page: str | None
    ids: list[str]
    missing: list[str]  # the values of --missing
    conventions: dict[str, str]  # by column, the decimal mark or the date order
    units: dict[str, str]  # by column


@dataclass
class TrainingTable:
    """The rows with a label come first, and `X`, `y` and `groups` run over those alone."""

    cells: pa.Table  # every column, as typed
    rows: np.ndarray  # the file's row numbers
    features: pa.Table
    X: pd.DataFrame | pa.Table  # a frame if it is one matrix, which the estimators need not copy
    y: pd.Categorical
    groups: np.ndarray | None
    target: str
    group: str | None  # the column that `groups` come from
    left_out: dict[str, str]  # by column, the reason
    notes: list[str]
    schema: FileSchema

    @property
    def labels(self) -> pd.Series:
        """`y`, indexed by row number."""
        return pd.Series(self.y, self.rows[: len(self.y)])

    @property
    def labels_of_all_rows(self) -> pd.Series:
        return self.labels.reindex(self.rows)

    @property
    def labelled_cells(self) -> pa.Table:
        return self.cells[: len(self.y)]

    def release_cells(self) -> None:
        """Free the text, which can be larger than all that a fit needs."""
        self.cells = self.features = pa.table({})


def read_training_table(
    path: str | os.PathLike[str], choices: ColumnChoices, options: ReadOptions
) -> TrainingTable:
    file = TableFile(path, options, expected=[choices.target])
    return interpret(file, None, choices)


def interpret(
    file: TableFile,
    sample: Chunk | None,
    choices: ColumnChoices,
    count_values: CountValues | None = None,
) -> TrainingTable:
    """Decide each column's type and role, from the whole file or from a `sample` of its rows.

    With a sample, `count_values` counts a column's distinct values in the whole file.
    """
    options = file.options
    target = file.resolve(choices.target, "--target")
    group = None if choices.group is None else file.resolve(choices.group, "--group")
    drop = {file.resolve(name, "--drop") for name in choices.drop}
    categorical = {file.resolve(name, "--categorical") for name in choices.categorical}
    text = {file.resolve(name, "--text") for name in choices.text}
    keep = {file.resolve(name, "--keep") for name in choices.keep} | text | categorical - {target}
    if both := sorted(text & categorical):
        raise TableError(f"{listed(both)} cannot be both text and categories.")
    if target in keep | drop | {group}:
        raise TableError(f"Column {target!r} is the target, and cannot have another role as well.")
    if both := sorted(keep & drop):
        raise TableError(f"{listed(both)} cannot be both kept and dropped.")

    chunk = sample or file.read()
    cells, notes = dict(zip(file.names, chunk.cells.columns, strict=True)), file.notes
    rows = chunk.rows
    del chunk
    y, labelled = read_labels(target, cells[target], choices.exact_labels, options.missing, notes)
    values, labels = FileValues(file, options.missing), np.full(len(rows), -1, y.codes.dtype)
    labels[labelled] = y.codes

    def examine(name: str) -> tuple[Any, list[str]]:
        """The column as a feature, or a string with the reason to leave it out; and any notes."""
        if name in drop or (name == group and name not in keep):
            return "dropped" if name in drop else "group", []
        if is_opaque(cells[name]):
            if name in text:
                raise TableError(f"--text names {name!r}, which holds {cells[name].type}.")
            if is_named_as_id(name):
                return "ID", []
            return cells[name] if is_embedding(cells[name]) else "not plain values", []
        if name not in categorical | text and (
            lists := _written_embedding(name, cells[name], options)
        ):
            return lists, []
        if name in text or (name not in categorical and _holds_free_text(name, cells[name])):
            return as_free_text(cells[name], options.missing), []
        column, remarks = cells[name], list[str]()
        if name in categorical or is_text(column):
            found = None if name in categorical else infer_type(values, name, as_text(column))
            remarks = _remarks_on(name, found, rows)
            column = found if isinstance(found, Reading) else as_categories(column, options.missing)
        typed = column.any_values if isinstance(column, Reading) else column
        if typed.null_count == len(typed):
            return "empty", []
        if name in keep or (isinstance(column, Reading) and column.unit):
            return column, remarks
        role = find_role(name, typed, labels, count_values)
        if not role and is_named_as_id(name):
            remarks.append(
                f"{name!r} is named like an ID but repeats, and is a feature. "
                "If its rows belong together, name it with --group."
            )
        elif not (role or file.has_header) and find_role(unnamed(1), typed, labels):
            remarks.append(f"{name!r} may be an ID; if so, leave it out with --drop.")
        return role or column, remarks

    names = [name for name in file.names if name != target]
    columns, left_out = dict[str, Any](), dict[str, str]()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for name, (result, remarks) in zip(names, pool.map(examine, names), strict=True):
            (left_out if isinstance(result, str) else columns)[name] = result
            notes += remarks
    _note_left_out(file, left_out, bool(columns))
    units = {name: each.unit for name, each in columns.items() if getattr(each, "unit", "")}
    columns = values.finish(columns, rows)
    ids = [
        name
        for name, reason in left_out.items()
        if reason in ("ID", "group") or (reason == "dropped" and is_named_as_id(name))
    ]
    schema = FileSchema(
        target=target,
        columns=file.names,
        has_header=file.has_header,
        separator=file.separator,
        code_page=file.code_page,
        ids=ids,
        missing=list(options.missing),
        conventions=values.conventions,
        units=units,
    )
    groups = None
    if group is not None:
        # A row without a group is a group of its own.
        codes = flags(as_categories(cells[group], options.missing).indices.fill_null(-1))
        groups = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)[labelled]
    arranged = arrange(cells, rows, columns, labelled)
    table = TrainingTable(*arranged, y, groups, target, group, left_out, notes, schema)
    if target not in categorical:
        refuse_measurement(target, y, table.X)
    return table


def as_categories(column: pa.ChunkedArray, missing: Collection[str]) -> pa.DictionaryArray:
    """An Arrow dictionary, which the estimators take for categories even if it holds digits."""
    cells, places = distinct(column)
    names, absent = tidied(cells), pa.array([*MISSING_TEXT, *missing], pa.string())
    return pc.if_else(pc.is_in(names, absent), None, names).dictionary_encode().take(places)


def as_free_text(column: pa.ChunkedArray, missing: Collection[str]) -> pa.ExtensionArray:
    """Strings that the estimators take for text, however short or few they are."""
    strings = as_categories(column, missing).cast(pa.large_string())
    return pa.ExtensionArray.from_storage(DeclaredText(), strings)


def as_lists(column: pa.ChunkedArray, missing: Collection[str]) -> pa.ChunkedArray | None:
    """Text as lists of numbers, or None if some cell is no such list."""
    text = pc.utf8_trim_whitespace(as_text(column))
    absent = pa.array([*MISSING_NUMBERS, *map(str.lower, missing)])
    return parse_lists(pc.if_else(pc.is_in(pc.utf8_lower(text), absent), None, text))


def embedding_as_fitted(name: str, column: pa.ChunkedArray, missing: Collection[str]) -> Any:
    if (lists := as_lists(column, missing)) is None:
        raise TableError(f"Column {name!r} held lists of numbers, but some of its cells do not.")
    return lists


def _written_embedding(
    name: str, column: pa.ChunkedArray, options: ReadOptions
) -> pa.ChunkedArray | None:
    """The lists of a text column, unless they repeat as categories such as `[10, 20]` do."""
    if not is_text(column) or not may_hold(as_text(column), b"[") or is_named_as_id(name):
        return None
    if (lists := as_lists(column, options.missing)) is None or not is_embedding(lists):
        return None
    n_filled = len(lists) - lists.null_count
    is_varied = pc.count_distinct(column).as_py() >= min(TEXT_DISTINCT * n_filled, MAX_LEVELS)
    return lists if is_varied else None


def _holds_free_text(name: str, column: pa.ChunkedArray) -> bool:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    # Text has spaces or characters beyond ASCII. Most columns of numbers and codes have neither.
    if not (is_text(column) and may_have_spaces(column)):
        return False
    filled = as_text(column).filter(pc.invert(pc.is_in(as_text(column), pa.array(MISSING_TEXT))))
    values = pc.unique(filled)
    return is_free_text(name, flags(values), len(values), len(filled))


def _remarks_on(name: str, found: Reading | Misfit | None, rows: np.ndarray) -> list[str]:
    if isinstance(found, Misfit):
        if is_stray(found):
            fix = f", --drop or --categorical {quoted(name)}"
            raise misfit_error(name, "holds", found, rows, fix)
        return [describe_mixture(name, found, f"{quoted(found.cell)} in row {rows[found.place]}")]
    if found and found.has_magnitudes:
        return [f"In {name!r}, K, M and B are read as thousands, millions and billions."]
    return []


def _note_left_out(file: TableFile, left_out: dict[str, str], has_features: bool) -> None:
    guessed = [
        f"{quoted(name)} ({reason})"
        for name, reason in left_out.items()
        if reason not in ("dropped", "group")
        and not (reason == "empty" and name.startswith("column "))
    ]
    note = f"Left out of the features: {', '.join(guessed[:20])}"
    note += ", ..." * (len(guessed) > 20) + ". --keep or --text overrules this for an ID."
    if not has_features:
        raise TableError(
            f"{file.path} has no column to learn from. "
            + (note if guessed else "If it has more columns, give --separator.")
        )
    if guessed:
        file.notes.append(note)
