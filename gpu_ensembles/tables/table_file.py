"""A table file of any format as named columns, in chunks, with the file's row numbers."""

import copy
import difflib
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.parsing.text import flags, folded, may_hold
from gpu_ensembles.tables.header import HEAD_ROWS, column_names, find_layout
from gpu_ensembles.tables.options import (
    ReadOptions,
    TableError,
    check_unpacked_size,
    counted,
    explaining_errors,
    listed,
    quoted,
)
from gpu_ensembles.tables.parquet import ParquetTable, open_parquet
from gpu_ensembles.tables.records import read_records
from gpu_ensembles.tables.storage import replace_cells
from gpu_ensembles.tables.text_file import TextFile
from gpu_ensembles.tables.workbook import Sheet

CHUNK_CELLS = 2**21
PARQUET_PASSES = 8
# Up to this many separators in a cell of several lines may be chance, as in an address.
CHANCE_SEPARATORS = 3
_TOTALS = ("total", "totals", "grand total", "sum")


class NoRowsError(TableError):
    """The table has a header and nothing else."""


@dataclass(frozen=True)
class Chunk:
    cells: pa.Table  # text as typed; Parquet's types and ARFF's categories are kept
    rows: np.ndarray  # numbered from 1, as a spreadsheet shows them

    @classmethod
    def join(cls, chunks: list[Self]) -> Self:
        cells = pa.concat_tables([chunk.cells for chunk in chunks])
        return cls(cells, np.concatenate([chunk.rows for chunk in chunks]))

    def without(self, unwanted: np.ndarray) -> "Chunk":
        if not unwanted.any():
            return self
        return Chunk(self.cells.filter(~unwanted), self.rows[~unwanted])


class TableFile:
    """An open table. `expected` names help to find the header. `notes` are for the user.

    A `streamed` file will only be read by `chunks`, and so need not fit in memory.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: ReadOptions,
        expected: Collection[str] = (),
        streamed: bool = False,
    ) -> None:
        self.path, self.options = Path(path), options
        self.notes: list[str] = []
        self.separator: str | None = None
        self.code_page: str | None = None
        self.names: list[str]
        self._first_row = 0  # the number of rows before the data, or before this part of it
        self.n_stored_rows = 0  # set only for the parts that `split` returns
        self._stored: ParquetTable | pa.Table | None = None
        self._changes: dict[str, Mapping[int, str | None]] = {}
        if self.path.exists() and not (self.path.is_file() or self.path.is_dir()):
            raise TableError(f"{path} is a pipe, and a table must be a file or a folder.")
        signature = b"PAR1"
        if not self.path.is_dir():
            with open(path, "rb") as file:
                signature = file.read(4)
        with explaining_errors(path):
            if signature == b"PAR1":
                self._use_stored(open_parquet(self.path))
                return
            self._source: Sheet | TextFile
            if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                self._source = Sheet(self.path, options, expected, self.notes)
            else:
                text = TextFile(self.path, options, streamed, self.notes)
                self._source, self.code_page = text, text.code_page
                if (records := read_records(text, expected, options)) is not None:
                    self._use_stored(records)
                    return
                self._find_dialect(text, expected)
                self.separator = text.separator
            head = list(islice(self._source.rows(), HEAD_ROWS + (options.header or 0)))
        self._layout = find_layout(head, expected, options, self.notes)
        self._first_row, self.has_header = self._layout.start, bool(self._layout.headers)
        header = self._layout.headers[0] if self.has_header else [""] * self._layout.width
        self.names = column_names(header, self.notes)

    def _find_dialect(self, text: TextFile, expected: Collection[str]) -> None:
        text.find_dialect(self.options.separator, expected)

    @property
    def source(self) -> ParquetTable | Sheet | TextFile:
        """The reader of the file's format. JSON and ARFF are text without a `separator`."""
        return self._stored if isinstance(self._stored, ParquetTable) else self._source

    def stored_name(self, name: str) -> str:
        """A column's name as Parquet or JSON has it, before it was tidied."""
        assert self._stored is not None
        return self._stored.schema.names[self.names.index(name)]

    def change_cells(self, name: str, changes: Mapping[int, str | None]) -> None:
        """From now on, read these cells of a column, by row number, in place of the file's."""
        self._changes = {name: changes} if changes else {}

    def _use_stored(self, table: ParquetTable | pa.Table) -> None:
        self._stored, self.has_header = table, True
        self.names = column_names(table.schema.names, self.notes)
        if isinstance(table, ParquetTable) and len(files := list(table.keys)) > 1:
            first, last = (quoted(os.path.relpath(files[k], self.path)) for k in (0, -1))
            self.notes.append(
                f"Rows are numbered through {counted(len(files), 'file')}, from {first} to {last}."
            )

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(folded(name), []).append(name)
        return spellings

    def find(self, name: str) -> str | None:
        """The column of this name. Case and spacing matter only where they tell two apart."""
        spellings = self._by_folded_name.get(folded(name), [])
        return name if name in spellings else spellings[0] if len(spellings) == 1 else None

    def resolve(self, given: str, option: str) -> str:
        """The column that a user means by a name or a number."""
        if found := self.find(given):
            return found
        if given.isdecimal() and 1 <= int(given) <= len(self.names):
            return self.names[int(given) - 1]
        if not self.has_header:
            advice = (
                f"It seems to have no header: give a number from 1 to {len(self.names)}, "
                "or the row of names with --header."
            )
        elif near := difflib.get_close_matches(folded(given), self._by_folded_name):
            advice = f"Nearest: {listed([self._by_folded_name[name][0] for name in near])}."
        else:
            advice = f"Its columns are {listed(self.names, 15)}."
        raise TableError(f"{option}: {self.path} has no column {quoted(given)}. {advice}")

    def split(self, n_rows: int) -> list[Self]:
        """Parts of about `n_rows` rows, for other processes to read; none unless it is Parquet."""
        parts, first_row = [], 0
        for table in self._stored.split(n_rows) if isinstance(self._stored, ParquetTable) else ():
            parts.append(part := copy.copy(self))
            part._stored, part.notes = table, []
            part._first_row, part.n_stored_rows = first_row, len(table)
            first_row += part.n_stored_rows
        return parts

    def read(self) -> Chunk:
        """The whole table, with its row numbers in the narrowest type."""
        if self._stored is None:
            return self.read_columns(self.names)
        # The limit counts a cell as a byte, since each takes four or more once it is read.
        check_unpacked_size(self.path, len(self._stored) * len(self.names))
        # Columns that are read together share memory pages, and can only be freed together.
        columns, step = {}, -(-len(self.names) // PARQUET_PASSES)
        for names in (self.names[j : j + step] for j in range(0, len(self.names), step)):
            part = self.read_columns(names)
            columns.update({name: part.cells[name] for name in names})
            pa.default_memory_pool().release_unused()
        return Chunk(pa.table(columns), part.rows)

    def read_columns(self, names: list[str]) -> Chunk:
        parts = (
            Chunk(c.cells, c.rows.astype(np.min_scalar_type(c.rows[-1])))
            for c in self.chunks(names)
        )
        return Chunk.join(list(parts))

    def chunks(self, wanted: Collection[str] | None = None) -> Iterator[Chunk]:
        """At least one chunk, and none empty. Columns other than `wanted` may be left out."""
        for chunk in self._chunks_in_file(wanted):
            cells = chunk.cells
            for name in self._changes.keys() & cells.column_names:
                column = replace_cells(cells[name], chunk.rows, self._changes[name])
                cells = cells.set_column(cells.column_names.index(name), name, column)
            yield Chunk(cells, chunk.rows)

    def _chunks_in_file(self, wanted: Collection[str] | None) -> Iterator[Chunk]:
        held, done = list[Chunk](), self._first_row
        with explaining_errors(self.path):
            for cells in self._stored_blocks(wanted) if self._stored else self._text_blocks():
                block = Chunk(cells, done + 1 + np.arange(len(cells)))
                done += len(cells)
                # Files joined end to end repeat their headers.
                for row in [] if self._stored else [[""] * len(self.names), *self._layout.headers]:
                    block = block.without(_rows_equal(block.cells, row))
                block = block.without(np.isin(block.rows, list(self.options.skip_rows)))
                if not len(block.rows):
                    continue
                self._refuse_swallowed_rows(block)
                if sum(len(chunk.rows) for chunk in held) >= self._chunk_rows:
                    yield Chunk.join(held)
                    held = []
                held.append(block)
        if not held:
            raise NoRowsError(f"{self.path} has no rows of data.")
        yield Chunk.join(held) if self._stored else self._checked_at_end(Chunk.join(held))

    @property
    def _chunk_rows(self) -> int:
        return max(CHUNK_CELLS // len(self.names), 1)

    def _stored_blocks(self, wanted: Collection[str] | None) -> Iterator[pa.Table]:
        assert self._stored is not None
        pairs = zip(self.names, self._stored.schema.names, strict=True)
        columns = {name: stored for name, stored in pairs if wanted is None or name in wanted}
        if isinstance(self._stored, ParquetTable):
            tables = self._stored.batches(list(columns.values()), self._chunk_rows)
        else:
            tables = iter([self._stored.select(columns.values())])
        return (cells.rename_columns(list(columns)) for cells in tables)

    def _text_blocks(self) -> Iterator[pa.Table]:
        done, width = self._layout.start, self._layout.width
        if isinstance(self._source, TextFile) and self._source.suits_arrow:
            # The slower reader below takes over where Arrow meets an irregular row.
            with suppress(pa.ArrowInvalid):
                for cells in self._source.fast_blocks(done, width):
                    done += len(cells)
                    yield cells.rename_columns(self.names)
                return
        rest = enumerate(islice(self._source.rows(), done, None), done + 1)
        while rows := [
            row if len(row) == width else self._fitted_to_width(row, number)
            for number, row in islice(rest, max(self._chunk_rows // 16, 1))
        ]:
            columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
            yield pa.table(columns, self.names)

    def _fitted_to_width(self, row: list[str], number: int) -> list[str]:
        width = self._layout.width
        if number in self.options.skip_rows or not "".join(row).strip():
            return [""] * width
        if len(row) > width and not "".join(row[width:]).strip():
            return row[:width]
        raise TableError(
            f"Row {number} has {len(row)} cell(s) where the table has {width}: "
            f"{quoted((self.separator or '').join(row))}. Mend it, or use --skip-rows {number}."
        )

    def _refuse_swallowed_rows(self, block: Chunk) -> None:
        """Two stray quotes in a column, such as ditto marks, make one cell of the rows between."""
        if self.separator is None:
            return
        for j, column in enumerate(block.cells.columns):
            place = _first_swallowing(column, self.separator, j, len(self.names) - 1 - j)
            if place is not None:
                row, n_lines = block.rows[place], column[place].as_py().count("\n")
                raise TableError(
                    f"Row {row} opens a quote that takes in the next {counted(n_lines, 'line')} "
                    f"of the table. Mend it, or use --skip-rows {row} to leave them all out."
                )

    def _checked_at_end(self, chunk: Chunk) -> Chunk:
        last = [column[-1].as_py() for column in chunk.cells.columns]
        # A quote left open in the last column takes in the rest of the file without an error.
        rest = last[-1].partition("\n")[2]
        if self.separator and rest.endswith("\n") and rest.count(self.separator) >= len(last) - 1:
            raise TableError(f"Row {chunk.rows[-1]} opens a quote that is never closed.")
        j, word = next((j, cell) for j, cell in enumerate(last) if cell.strip())
        is_total = folded(word).rstrip(":") in _TOTALS and len(chunk.rows) > 2 and "" in last
        if not is_total or pc.index(chunk.cells[j], word).as_py() < len(chunk.rows) - 1:
            return chunk
        self.notes.append(f"Skipped row {chunk.rows[-1]}, which holds totals.")
        return chunk.without(chunk.rows == chunk.rows[-1])


def _first_swallowing(
    column: pa.ChunkedArray, separator: str, n_before: int, n_after: int
) -> int | None:
    """The position of the first cell of several lines, if these are few and all look like rows."""
    if not may_hold(column, b"\n"):
        return None
    places, n_separators = np.flatnonzero(flags(pc.match_substring(column, "\n"))).tolist(), 0
    if len(places) > len(column) / 2:
        return None
    for place in places:
        counts = [line.count(separator) for line in column[place].as_py().split("\n")]
        if counts != [n_after, *[n_before + n_after] * (len(counts) - 2), n_before]:
            return None
        n_separators += sum(counts)
    return places[0] if n_separators > CHANCE_SEPARATORS else None


def _rows_equal(cells: pa.Table, row: list[str]) -> np.ndarray:
    equal = np.ones(len(cells), bool)
    for column, cell in zip(cells.columns, row, strict=True):
        # Each of the files that were joined may have begun with a byte order mark.
        text = pc.utf8_trim_whitespace(pc.utf8_ltrim(column, "\ufeff"))
        equal &= flags(pc.equal(text, cell.strip()))
        if not equal.any():
            break
    return equal
