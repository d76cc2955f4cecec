"""Reading a file for a model, with each column taken for the type that it had at fit."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.encoding import Column, TableEncoder
from gpu_ensembles.data.parsing.readings import Kind
from gpu_ensembles.data.parsing.text import MISSING_TEXT, distinct, is_opaque, is_text, tidy
from gpu_ensembles.tables.options import ReadOptions, TableError, counted, listed, quoted
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.training import FileSchema, as_free_text, embedding_as_fitted
from gpu_ensembles.tables.values import FileValues


def _schema_of(model: Any) -> FileSchema:
    """For a model fitted in Python, the schema is made up from its encoder."""
    encoder: TableEncoder = model.encoder_
    if hasattr(model, "file_schema_"):
        # Models that were saved without a code page knew only Windows-1252.
        return {"code_page": "cp1252"} | model.file_schema_
    return FileSchema(
        target=None,
        columns=list(encoder.input_names or encoder.names),
        has_header=True,
        separator=None,
        code_page=None,
        ids=[name for name in encoder.input_names if name not in encoder.names],
        missing=[],
        conventions={},
        units={},
    )


def open_for_model(path: str | os.PathLike[str], model: Any, options: ReadOptions) -> TableFile:
    """The file, expected to be like the training file. A short one may not show its code page."""
    schema = _schema_of(model)
    header = 0 if options.header is None and not schema["has_header"] else options.header
    options = replace(options, header=header, code_page=schema["code_page"])
    return TableFile(path, options, expected=schema["columns"], streamed=True)


@dataclass
class Observations:
    """What the user should be told about some rows, by column."""

    is_blank: dict[str, bool] = field(default_factory=dict)
    n_unseen: Counter[str] = field(default_factory=Counter)  # rows with a category unseen at fit
    examples: dict[str, str] = field(default_factory=dict)  # the first such category

    def update(self, later: Self) -> None:
        self.is_blank = {n: b and self.is_blank.get(n, True) for n, b in later.is_blank.items()}
        self.n_unseen += later.n_unseen
        self.examples = later.examples | self.examples

    def notes(self) -> list[str]:
        blank = [n for n, is_blank in self.is_blank.items() if is_blank and not self.n_unseen[n]]
        notes = [f"No row has a value in {listed(blank)}, which the model uses."] if blank else []
        return notes + [
            f"{name!r} has a category unseen at fit, such as {quoted(self.examples[name])}, "
            f"in {counted(count, 'row')}; it counts as missing."
            for name, count in self.n_unseen.items()
        ]


class PredictionInput:
    """Matches the columns of `file` to the features of `model`.

    `ids` are the columns to copy to the output; by default, those that were IDs at fit.
    """

    def __init__(self, file: TableFile, model: Any, ids: Sequence[str] = ()) -> None:
        encoder: TableEncoder = model.encoder_
        if encoder.sparse:
            raise TableError("A model of a sparse matrix predicts only in Python.")
        schema = self._schema = _schema_of(model)
        self._columns, features, at_fit = encoder.columns, list(encoder.names), schema["columns"]
        # The file's name for each column that was there at fit.
        sources = {name: source for name in at_fit if (source := file.find(name))}
        named = encoder.has_names and schema["has_header"] and file.options.header != 0
        if not named or (encoder.is_numbered and not sources.keys() >= set(features)):
            is_bare = schema["target"] is None and len(file.names) == len(features)
            sources = _by_position(file, features if is_bare else at_fit, schema["target"])
        # One column cannot stand in for two whose names differ only in case.
        exact = {name for name, source in sources.items() if name == source}
        self._sources = {n: s for n, s in sources.items() if n == s or s not in exact}
        if missing := [name for name in features if name not in self._sources]:
            advice = " If it has no header, use --no-header." if not self._sources else ""
            raise TableError(
                f"{file.path} lacks {counted(len(missing), 'column')} that the model "
                f"needs: {listed(missing)}.{advice}"
            )
        self.ids = list(dict.fromkeys(file.resolve(name, "--id") for name in ids)) or [
            self._sources[name] for name in schema["ids"] if name in self._sources
        ]

        self._missing = {*schema["missing"], *file.options.missing}
        # A file with another separator comes from elsewhere, and may have another decimal mark.
        self._conventions = {
            name: convention
            for name, convention in schema["conventions"].items()
            if convention not in (".", ",") or file.separator == schema["separator"]
        } | {each.name: each.convention for each in self._columns if each.convention}
        self._spellings = {
            column.name: {tidy(name): name for name in column.categories}
            | {name: name for name in column.categories}
            for column in self._columns
        }

    def read(self, file: TableFile) -> Iterator[tuple[Chunk, pa.Table, Observations]]:
        """Each chunk of the file, or of a part of it, with the features that the model takes."""
        values = FileValues(file, self._missing, self._conventions)
        wanted = {self._sources[column.name] for column in self._columns}.union(self.ids)
        for chunk in file.chunks(wanted):
            observed = Observations()
            columns = {c.name: self._feature(c, chunk, values, observed) for c in self._columns}
            columns = values.finish(columns, chunk.rows)
            observed.is_blank = {name: _is_blank(cells) for name, cells in columns.items()}
            yield chunk, pa.table(columns), observed

    def _feature(
        self, column: Column, chunk: Chunk, values: FileValues, observed: Observations
    ) -> Any:
        cells = chunk.cells[self._sources[column.name]]
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if column.kind == "text":
            if is_opaque(cells):
                raise TableError(f"Column {column.name!r} was text at fit, but holds {cells.type}.")
            return as_free_text(cells, self._missing)
        if column.kind == "embedding" and is_text(cells):
            return embedding_as_fitted(column.name, cells, self._missing)
        if column.kind in ("category", "ordered"):
            return self._categories(column, cells, observed)
        unit = self._schema["units"].get(column.name, column.unit)
        # A stored 0.5 could be 0.5% or 50%, just as a typed one could.
        if column.kind in ("number", "datetime") and (is_text(cells) or unit == "%"):
            kind: Kind = "number" if column.kind == "number" else "datetime"
            return values.read_as_fitted(column.name, cells, chunk.rows, kind, unit)
        return cells

    def _categories(self, column: Column, stored: pa.ChunkedArray, observed: Observations) -> Any:
        name = column.name
        if pa.types.is_nested(stored.type):
            raise TableError(f"Column {name!r} was fitted as categories, but holds {stored.type}.")
        cells, places = distinct(stored)
        known, categories = self._spellings[name], []
        if not is_text(stored):
            known = _matches(column, stored, cells, places) | known
        for cell, count in zip(cells.to_pylist(), np.bincount(places).tolist(), strict=True):
            text = tidy(cell)
            # Whole numbers gain a ".0" when a program saves a column that has missing values.
            # Categories that were booleans in Python are named "0" and "1".
            flag = {"false": "0", "true": "1"}.get(text.lower(), text)
            spellings = (cell, text, text.removesuffix(".0"), flag)
            categories.append(next((known[s] for s in spellings if s in known), None))
            if categories[-1] is None and text not in MISSING_TEXT and text not in self._missing:
                observed.n_unseen[name] += count
                observed.examples.setdefault(name, text)
        return pa.array(categories, pa.string()).take(places)


def _by_position(file: TableFile, at_fit: list[str], target: str | None) -> dict[str, str]:
    if target is not None and len(file.names) == len(at_fit) - 1:
        file.notes.append(f"Took the columns to be those at fit, without {target!r}.")
        at_fit = [name for name in at_fit if name != target]
    if len(file.names) != len(at_fit):
        raise TableError(
            f"Without names, columns are matched by position: {file.path} has "
            f"{len(file.names)}, and needs the {len(at_fit)} that were there at fit"
            + (", or those without the target." if target else ".")
        )
    return dict(zip(at_fit, file.names, strict=True))


def _matches(
    column: Column, stored: pa.ChunkedArray, cells: pa.Array, places: np.ndarray
) -> dict[str, str]:
    """The model's category for each value that is not stored as text, such as "007" for 7."""
    examples = np.empty(len(cells), np.intp)
    examples[places] = np.arange(len(places))
    codes = column.encode(read_column(stored.take(examples), f"Column {column.name!r}"))
    pairs = zip(cells.to_pylist(), codes, strict=True)
    return {cell: column.categories[int(code)] for cell, code in pairs if not np.isnan(code)}


def _is_blank(column: pa.ChunkedArray) -> bool:
    return pc.all(pc.is_null(column, nan_is_null=True)).as_py()
