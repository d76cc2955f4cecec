"""Turns a table into a float matrix, in the same way at fit and at predict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from gpu_ensembles.data.column_encoding import Column, decide_columns, observe_columns, read_cells
from gpu_ensembles.data.columns import (
    Cells,
    Table,
    device_of,
    is_sparse,
    read_column,
    read_table,
)
from gpu_ensembles.data.converted import Converted
from gpu_ensembles.data.date_parts import date_parts
from gpu_ensembles.data.few_rows import has_few_cells, outline, read_few_cells
from gpu_ensembles.data.free_text.encoder import TextEncoder, TextOptions
from gpu_ensembles.data.limits import MAX_COLUMNS
from gpu_ensembles.data.names import column_names
from gpu_ensembles.data.sparse.encoder import SparseEncoder, as_csr, densify, sparse_shape
from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array, is_on_gpu, module_of, spans_of, to_host
from gpu_ensembles.device.cpu import Cpu


@dataclass(frozen=True)
class TableEncoder:
    """Encodes tables that have the columns seen at fit.

    With `has_names`, a frame's columns are matched by name. `has_other_names` means that some names
    were not strings. If columns were left out at fit, `input_names` lists all the original ones,
    and a later table may have them or not.

    The matrix starts with a column for each of `columns`. Then come the rest of each embedding, and
    the derived columns: the parts of dates, and those that `text` or `sparse` gives. With `sparse`,
    X is a sparse matrix and `columns` are only those of its columns that are kept dense.
    """

    columns: tuple[Column, ...]
    has_names: bool
    has_other_names: bool = False
    input_names: tuple[str, ...] = ()
    text: TextEncoder | None = None
    sparse: SparseEncoder | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self._positions) == len(self.columns) <= MAX_COLUMNS:
            raise ValueError(f"An encoder needs 1 to {MAX_COLUMNS:,} columns with distinct names.")
        inputs = self.input_names
        if inputs and tuple(name for name in inputs if name in self._positions) != self.names:
            raise ValueError("An encoder's input names must include its columns, in order.")
        if (n_own := sum(column.width for column in self.columns)) > MAX_COLUMNS:
            raise ValueError(f"X has {n_own:,} numbers in a row; the limit is {MAX_COLUMNS:,}.")
        if (self.text and (self.sparse or len(self.text.vocabularies) != len(self._texts))) or (
            self.sparse and len(self.sparse.dense_columns) != n_own
        ):
            raise ValueError("An encoder's columns must match its text or sparse columns.")

    @classmethod
    def of(cls, columns: tuple[Column, ...], labels: list[Any] | None) -> "TableEncoder":
        """The encoder of a frame with these column `labels`, or of an array if they are None."""
        return cls(columns, labels is not None, not all(isinstance(x, str) for x in labels or ()))

    @property
    def is_numbered(self) -> bool:
        """Whether the names are only the 0, 1, 2... that pandas gives to an array's columns."""
        return self.has_other_names and _are_numbered(self.input_names or self.names)

    @property
    def n_categories(self) -> tuple[int, ...]:
        """Each column's number of categories, or 0 if its values are ordered."""
        own = tuple(len(c.categories) if c.kind == "category" else 0 for c in self.columns)
        return own + (0,) * (self.n_outputs - len(own))

    @property
    def n_inputs(self) -> int:
        """The number of the table's columns that are used."""
        return self.sparse.n_columns if self.sparse else len(self.columns)

    @property
    def n_outputs(self) -> int:
        """The number of the matrix's columns."""
        return len(self.sources) + self._n_projected

    @property
    def n_derived(self) -> int:
        return self.n_outputs - sum(column.width for column in self.columns)

    @property
    def n_beside_sparse_rows(self) -> int:
        """The number of the matrix's first columns that say something the sparse rows do not."""
        return 0 if self.sparse else len(self.sources)

    @property
    def n_sparse_features(self) -> int:
        return wide.n_features if (wide := self.text or self.sparse) else 0

    @property
    def _n_projected(self) -> int:
        return wide.projection.n_outputs if (wide := self.text or self.sparse) else 0

    @cached_property
    def sources(self) -> np.ndarray:
        """The position in `columns` of each of the matrix's columns, up to the projection.

        The projection comes last, and mixes all the text columns or all the other sparse ones.
        """
        model_width = self.text.model_width if self.text else 0
        sizes = [
            (1, each.width - 1, len(each.date_parts), model_width * (each.kind == "text"))
            for each in self.columns
        ]
        return np.tile(np.arange(len(sizes)), 4).repeat(np.transpose(sizes).ravel())

    @property
    def input_of_values(self) -> np.ndarray:
        """The table's column for each of the matrix's, up to the projection."""
        return self.sparse.dense_columns if self.sparse else self.sources

    @cached_property
    def input_of_sparse_features(self) -> np.ndarray:
        """The table's column for each feature of the sparse rows."""
        if self.sparse:
            return self.sparse.sparse_columns
        sizes = [len(each) for each in self.text.vocabularies] if self.text else []
        return np.repeat(np.array(self._texts, np.int64), sizes)

    def sum_by_input(self, totals: np.ndarray) -> np.ndarray:
        """Add up a quantity, along the last axis, from the matrix's columns to the table's.

        A projected column's total is shared among its features, by their squared loadings.
        """
        n_own, sums = len(self.sources), np.zeros((self.n_inputs, *totals.shape[-2::-1]))
        np.add.at(sums, self.input_of_values, totals.T[:n_own])
        if (wide := self.text or self.sparse) is None:
            return sums.T
        owners, projection = self.input_of_sparse_features, wide.projection
        inputs, places = np.unique(owners[projection.features], return_inverse=True)
        shares = np.zeros((len(inputs), projection.n_outputs))
        np.add.at(shares, places, np.square(projection.components))
        sums[inputs] += (totals[..., n_own:] @ (shares / shares.sum(axis=0)).T).T
        return sums.T

    @cached_property
    def _texts(self) -> list[int]:
        return [j for j, column in enumerate(self.columns) if column.kind == "text"]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @cached_property
    def _recoded(self) -> np.ndarray | None:
        """A mask of the columns whose numbers cannot be copied as they are; None if empty."""
        marks = np.array([c.kind != "number" or c.offset != 0 for c in self.columns])
        return marks if marks.any() else None

    def only(self, positions: Sequence[int]) -> "TableEncoder":
        """An encoder that uses only the columns at `positions`, which include any free text."""
        columns = tuple(self.columns[j] for j in positions)
        return replace(self, columns=columns, input_names=self.input_names or self.names)

    def without_derived(self, values: Array) -> tuple[Array, tuple[int, ...]]:
        """The matrix's columns in which copies and leaks are sought, and their `n_categories`."""
        n_own = self.n_outputs - self.n_derived
        return values[:, :n_own] if self.n_derived else values, self.n_categories[:n_own]

    def sources_of(self, outputs: Sequence[int]) -> list[int]:
        """The distinct positions in `columns` that these columns of the matrix come from."""
        return sorted(set(self.sources[list(outputs)].tolist()))

    def outputs_of(self, positions: Sequence[int]) -> list[int]:
        """The columns of the matrix that `only(positions)` would give."""
        is_kept = np.append(np.isin(self.sources, positions), [True] * self._n_projected)
        return np.flatnonzero(is_kept).tolist()

    def transform(self, X: Any, estimator_name: str, n_threads: int = 1) -> Array:
        """X as float32 or float64, with NaN where missing. It may be X itself, or `Converted`."""
        return self.encode(X, estimator_name, n_threads).values

    def encode(
        self, X: Any, estimator_name: str, n_threads: int = 1, device: str = "auto"
    ) -> EncodedTable:
        """That matrix with any sparse rows. `device` is where a text model runs."""
        if self.sparse or is_sparse(X):
            return self._encode_sparse(X, estimator_name, n_threads, device)
        with device_of(X):
            table, cells, reordered = self._read(X, estimator_name)
            blocks, rows = list[np.ndarray](), None
            if self.text:
                blocks, rows = self.text.encode([cells[j] for j in self._texts], device)
            return EncodedTable(self._assemble(table, cells, n_threads, reordered, blocks), rows)

    def _encode_sparse(self, X: Any, name: str, n_threads: int, device: str) -> EncodedTable:
        """For a matrix that is sparse now, or was at fit."""
        shape = sparse_shape(X) if is_sparse(X) else read_table(X).shape
        if not self.sparse:
            if self._match(Table(shape), name) == self.names and self._recoded is None:
                return EncodedTable(densify(as_csr(X)))
            return self.encode(as_csr(X).toarray(), name, n_threads, device)
        if shape[1] != self.n_inputs:
            raise ValueError(
                f"X has {shape[1]} features, but {name} is expecting {self.n_inputs} features as "
                "input."
            )
        if not is_sparse(X):
            X = to_host(TableEncoder(_numbers(range(shape[1])), False).transform(X, name)[:])
        return self.sparse.encode(as_csr(X))

    def _read(self, X: Any, estimator_name: str) -> tuple[Table, dict[int, Cells], bool]:
        """The table in the order of `columns`, the cells to encode, and whether columns moved."""
        if has_few_cells(X):
            positions = [
                self._positions.get(n, -1) for n in self._match(outline(X), estimator_name)
            ]
            return *read_few_cells(X, self.columns, positions), False
        table = read_table(X)
        names = self._match(table, estimator_name)
        if reordered := names != self.names:
            table.move_columns(np.array([self._positions.get(name, -1) for name in names]))
        cells = {j: read_cells(other, self.columns[j].name) for j, other in table.others.items()}
        return table, self._with_recoded(table, cells), reordered

    def _with_recoded(self, table: Table, cells: dict[int, Cells]) -> dict[int, Cells]:
        if self._recoded is not None:
            for positions, block in table.blocks:
                for i in np.flatnonzero(self._recoded[positions]).tolist():
                    cells[int(positions[i])] = read_column(block[:, i], "X")
        return cells

    def _match(self, table: Table, estimator_name: str) -> tuple[str, ...]:
        """The name that each of the table's columns had at fit."""
        known = self.input_names or self.names
        if self.has_names and table.labels is not None:
            if (names := column_names(table.labels)) == self.names:
                return names
            extra, missing = set(names).difference(known), self._positions.keys() - set(names)
            if not (extra or missing):
                return names
            is_numbered = not isinstance(table.labels[0], str) and _are_numbered(names)
            if len(extra) < len(names) or not (is_numbered or self.is_numbered):
                raise ValueError(
                    "The feature names should match those that were passed during fit."
                    + _listed("Feature names unseen at fit time", sorted(extra))
                    + _listed("Feature names seen at fit time, yet now missing", sorted(missing))
                    + "\n"
                )
        for names in (self.names, known):
            if table.shape[1] == len(names):
                return names
        raise ValueError(
            f"X has {table.shape[1]} features, but {estimator_name} is expecting "
            f"{len(self.columns)} features as input"
            + (f", or {len(known)} with those that were left out." if self.input_names else ".")
            + _listed("Columns at fit", known if self.has_names else ())
        )

    def _assemble(
        self,
        table: Table,
        cells: dict[int, Cells],
        n_threads: int,
        reordered: bool,
        text_blocks: list[np.ndarray],
    ) -> Array:
        if not cells and len(table.blocks) == 1 and not reordered:
            matrix = table.blocks[0][1]
        else:
            parts = [(j, self.columns[j].encode(column)) for j, column in sorted(cells.items())]
            wide = any(part.dtype == np.float64 for _, part in table.blocks + parts)
            shape = table.shape[0], self.n_outputs
            matrix = table.xp.empty(shape, np.float64 if wide else np.float32, order="F")
            for positions, block in table.blocks:
                matrix[:, table.xp.asarray(positions)] = block[:]
            for j, part in parts:
                matrix[:, j] = table.xp.asarray(part if part.ndim == 1 else part[:, 0])
            start = len(self.columns)
            for block in chain(self._further_blocks(parts), text_blocks):
                matrix[:, start : start + block.shape[1]] = table.xp.asarray(block)
                start += block.shape[1]
        if (infinite := _find_infinity(matrix, n_threads)) is not None:
            raise ValueError(
                f"Column {self.names[self.sources[infinite[1]]]!r} holds infinity in row "
                f"{infinite[0]}. "
                "Replace it with a finite number, or with NaN if the value is missing."
            )
        return matrix

    def _further_blocks(self, parts: list[tuple[int, np.ndarray]]) -> Iterator[np.ndarray]:
        yield from (part[:, 1:] for _, part in parts if part.ndim > 1)
        for j, part in parts:
            if (column := self.columns[j]).date_parts:
                seconds = part.astype(np.float64) + column.offset
                yield date_parts(seconds, column.time_zone, column.date_parts)


def _numbers(positions: Iterable[int]) -> tuple[Column, ...]:
    return tuple(Column(f"x{j}", "number") for j in positions)


def _are_numbered(names: tuple[str, ...]) -> bool:
    return all(name == str(j) for j, name in enumerate(names))


def fit_features(
    X: Any, estimator_name: str, n_threads: int, text: TextOptions
) -> tuple[TableEncoder, EncodedTable]:
    """An encoder fitted on X, and X encoded by it."""
    if is_sparse(X):
        if text.model is not None or text.named:
            raise ValueError("text and text_model need a column of text, and a sparse X has none.")
        sparse, encoded = SparseEncoder.fit(as_csr(X))
        return TableEncoder(_numbers(sparse.dense_columns), False, sparse=sparse), encoded
    table = read_table(X)
    observed, cells = observe_columns(table, estimator_name, text)
    encoder = TableEncoder.of(decide_columns(observed, estimator_name, text.is_auto), table.labels)
    cells, blocks, rows = encoder._with_recoded(table, cells), list[np.ndarray](), None
    if encoder._texts:
        text_encoder, blocks, rows = TextEncoder.fit([cells[j] for j in encoder._texts], text)
        encoder = replace(encoder, text=text_encoder)
    elif text.model is not None:
        raise ValueError(
            "A text model was given, but no column was taken for free text. Name one with text=, "
            "or with --text on the command line."
        )
    with device_of(X):
        values = encoder._assemble(table, cells, n_threads, False, blocks)
    return encoder, EncodedTable(values, rows)


def fit_encoder(X: Any, estimator_name: str, n_threads: int = 1) -> tuple[TableEncoder, Array]:
    """The same for a dense table with no derived columns, which is enough to check the table."""
    table = read_table(X)
    observed, cells = observe_columns(table, estimator_name)
    columns = decide_columns(observed, estimator_name)
    columns = tuple(replace(each, date_parts=()) if each.date_parts else each for each in columns)
    encoder = TableEncoder.of(columns, table.labels)
    cells = encoder._with_recoded(table, cells)
    with device_of(X):
        return encoder, encoder._assemble(table, cells, n_threads, False, [])


def _find_infinity(matrix: Array, n_threads: int) -> tuple[int, int] | None:
    """The row and column of an infinity, if any. Searching in chunks avoids a large mask."""
    if isinstance(matrix, Converted) and (matrix := matrix.array).dtype.kind != "f":
        return None
    # Threads need long chunks, or they spend their time waiting for the GIL.
    is_shared = not is_on_gpu(matrix) and matrix.size >= 2**22
    xp, step = module_of(matrix), 2**24 if is_on_gpu(matrix) else 2**21 if is_shared else 2**17
    lines = matrix.T if matrix.strides[0] < matrix.strides[1] else matrix

    def search(span: slice) -> tuple[int, int] | None:
        if not xp.count_nonzero(infinite := xp.isinf(lines[span])):
            return None
        line, place = divmod(int(infinite.argmax()), lines.shape[1])
        return (span.start + line, place) if lines is matrix else (place, span.start + line)

    spans = spans_of(len(lines), 1 + step // lines.shape[1])
    with Cpu(n_threads) as cpu:
        found = cpu.map(search, spans, matrix.size * 3e-10 if is_shared else 0)
    return next(filter(None, found), None)


def _listed(title: str, names: Sequence[str]) -> str:
    shown = [*names[:10], f"and {len(names) - 10:,} more"] if len(names) > 10 else names
    return "\n- ".join([f"\n{title}:", *shown]) if names else ""
