"""A file read by the meanings that a model's columns were given at fit."""

import copy
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.columns import read_column
from gpu_ensembles.data.encoding import Column, TableEncoder
from gpu_ensembles.data.parsing.readings import Kind
from gpu_ensembles.data.parsing.text import MISSING_TEXT, distinct, is_text, tidy
from gpu_ensembles.tables.options import ReadOptions, TableError, counted, listed, quoted
from gpu_ensembles.tables.table_file import Chunk, TableFile
from gpu_ensembles.tables.values import FileValues


class PredictionInput:
    """Iterating gives each chunk of the file, with the features that `model` takes for it.

    `ids` are the columns to carry through; by default, those that were IDs at fit.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: Any,
        options: ReadOptions,
        ids: Sequence[str] = (),
    ) -> None:
        # A model fitted in Python has no schema, and its encoder says all there is to know.
        schema = self._schema = getattr(model, "file_schema_", {})
        encoder: TableEncoder = model.encoder_
        self._columns, features = encoder.columns, list(encoder.names)
        at_fit = schema.get("columns", list(encoder.input_names or features))
        if options.header is None and not schema.get("has_header", True):
            options = replace(options, header=0)
        if schema:
            # A short file may not show its code page. Older models knew only Windows-1252.
            options = replace(options, code_page=schema.get("code_page", "cp1252"))
        file = self.file = TableFile(path, options, expected=at_fit, streamed=True)

        self._sources = {name: source for name in at_fit if (source := file.find(name))}
        named = encoder.has_names and schema.get("has_header", True) and options.header != 0
        if not named or (encoder.is_numbered and not self._sources.keys() >= set(features)):
            is_bare = not schema and len(file.names) == len(features)
            self._sources = self._by_position(features if is_bare else at_fit)
        self._refuse_missing(features)
        left_out = [name for name in encoder.input_names if name not in features]
        self.ids = list(dict.fromkeys(file.resolve(name, "--id") for name in ids)) or [
            self._sources[name] for name in schema.get("ids", left_out) if name in self._sources
        ]

        self._missing = {*schema.get("missing", ()), *options.missing}
        # A file with another separator comes from elsewhere, and may have another decimal mark.
        conventions = {
            name: convention
            for name, convention in schema.get("conventions", {}).items()
            if convention not in (".", ",") or file.separator == schema["separator"]
        }
        conventions |= {each.name: each.convention for each in self._columns if each.convention}
        self._values = FileValues(file, self._missing, conventions)
        self._spellings = {
            column.name: {tidy(name): name for name in column.categories}
            | {name: name for name in column.categories}
            for column in self._columns
        }
        self._unseen: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._blank = features

    def _by_position(self, at_fit: list[str]) -> dict[str, str]:
        names, target = self.file.names, self._schema.get("target")
        if target is not None and len(names) == len(at_fit) - 1:
            self.file.notes.append(f"Took the columns to be those at fit, without {target!r}.")
            at_fit = [name for name in at_fit if name != target]
        if len(names) != len(at_fit):
            raise TableError(
                f"Without names, columns are matched by position: {self.file.path} has "
                f"{len(names)}, and needs the {len(at_fit)} that were there at fit"
                + (", or those without the target." if target else ".")
            )
        return dict(zip(at_fit, names, strict=True))

    def _refuse_missing(self, features: list[str]) -> None:
        # One column cannot stand in for two whose names differ only in case.
        exact = {name for name, source in self._sources.items() if name == source}
        self._sources = {n: s for n, s in self._sources.items() if n == s or s not in exact}
        if missing := [name for name in features if name not in self._sources]:
            advice = " If it has no header, use --no-header." if not self._sources else ""
            raise TableError(
                f"{self.file.path} lacks {counted(len(missing), 'column')} that the model "
                f"needs: {listed(missing)}.{advice}"
            )

    def __iter__(self) -> Iterator[tuple[Chunk, pa.Table]]:
        wanted = {self._sources[column.name] for column in self._columns}.union(self.ids)
        for chunk in self.file.chunks(wanted):
            features = self._features(chunk)
            self._blank = [name for name in self._blank if _is_blank(features[name])]
            yield chunk, features

    def of_part(self, part: TableFile) -> Self:
        """A copy that reads one part of the file, in another process."""
        other = copy.copy(self)
        other.file, other._unseen, other._examples = part, Counter(), {}
        return other

    def take_in(self, part: Self) -> None:
        """Remember what such a copy has met."""
        self._blank = [name for name in self._blank if name in part._blank]
        self._unseen += part._unseen
        self._examples = part._examples | self._examples

    @property
    def notes(self) -> list[str]:
        """Complete once every row has been read."""
        notes = list(self.file.notes)
        if blank := [name for name in self._blank if name not in self._unseen]:
            notes.append(f"No row has a value in {listed(blank)}, which the model uses.")
        return notes + [
            f"{name!r} has a category unseen at fit, such as {quoted(self._examples[name])}, "
            f"in {counted(count, 'row')}; it counts as missing."
            for name, count in self._unseen.items()
        ]

    def _features(self, chunk: Chunk) -> pa.Table:
        columns = {}
        for column in self._columns:
            name = column.name
            cells = columns[name] = chunk.cells[self._sources[name]]
            if pa.types.is_dictionary(cells.type):
                cells = columns[name] = cells.cast(cells.type.value_type)
            unit = self._schema.get("units", {}).get(name, column.unit)
            if column.kind in ("category", "ordered"):
                columns[name] = self._categories(column, cells)
            # A stored 0.5 could be 0.5% or 50%, just as a typed one could.
            elif column.kind in ("number", "datetime") and (is_text(cells) or unit == "%"):
                kind: Kind = "number" if column.kind == "number" else "datetime"
                columns[name] = self._values.read_as_fitted(name, cells, chunk.rows, kind, unit)
        return pa.table(self._values.finish(columns, chunk.rows))

    def _categories(self, column: Column, stored: pa.ChunkedArray) -> pa.Array:
        name = column.name
        if pa.types.is_nested(stored.type):
            raise TableError(f"Column {name!r} was fitted as categories, but holds {stored.type}.")
        cells, places = distinct(stored)
        known, categories = self._spellings[name], []
        if not is_text(stored):
            known = _matches(column, stored, cells, places) | known
        for cell, count in zip(cells.to_pylist(), np.bincount(places).tolist(), strict=True):
            text = tidy(cell)
            # Whole numbers gain a ".0" when a program saves a column that has gaps.
            spellings = (cell, text, text.removesuffix(".0"))
            categories.append(next((known[s] for s in spellings if s in known), None))
            if categories[-1] is None and text not in MISSING_TEXT and text not in self._missing:
                self._unseen[name] += count
                self._examples.setdefault(name, text)
        return pa.array(categories, pa.string()).take(places)


def _matches(
    column: Column, stored: pa.ChunkedArray, cells: pa.Array, places: np.ndarray
) -> dict[str, str]:
    """The categories that the model finds for typed values, such as "007" for 7, by their text."""
    examples = np.empty(len(cells), np.intp)
    examples[places] = np.arange(len(places))
    codes = column.encode(read_column(stored.take(examples), f"Column {column.name!r}"))
    pairs = zip(cells.to_pylist(), codes, strict=True)
    return {cell: column.categories[int(code)] for cell, code in pairs if not np.isnan(code)}


def _is_blank(column: pa.ChunkedArray) -> bool:
    return pc.all(pc.is_null(column, nan_is_null=True)).as_py()
