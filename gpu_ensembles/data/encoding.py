"""Turns a table into a float matrix, in the same way at fit and at predict."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, get_args

import numpy as np

from gpu_ensembles.data.columns import (
    FLOAT64_EXACT,
    NESTED,
    Cells,
    Table,
    read_column,
    read_table,
)
from gpu_ensembles.data.converted import Converted
from gpu_ensembles.data.limits import MAX_CATEGORIES, MAX_COLUMNS
from gpu_ensembles.data.names import column_names
from gpu_ensembles.data.roles import is_too_varied
from gpu_ensembles.data.text_columns import TextFormat, has_text, infer_formats, parse_text
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.data.values import (
    Kind,
    as_numbers,
    as_seconds,
    category_name,
    category_rank,
    choose_offset,
    kind_of,
    shift,
    types_in,
)
from gpu_ensembles.device.arrays import Array, is_on_gpu, module_of, spans_of, to_host
from gpu_ensembles.device.cpu import Cpu

_CODED = ("category", "ordered")


@dataclass(frozen=True)
class Column:
    """How one column is encoded as floats.

    A number has `offset` subtracted, a datetime or duration becomes seconds past `offset`, and a
    category becomes its index in `categories`. An identifier is encoded as all missing. `from_text`
    marks numbers or dates that were text at fit. `convention` is then their decimal mark or date
    order, and `unit` their unit, such as "kg".
    """

    name: str
    kind: Kind
    offset: int = 0
    categories: tuple[str, ...] = ()
    from_text: bool = False
    convention: str = ""
    unit: str = ""

    def __post_init__(self) -> None:
        categories = self.categories
        if not (
            isinstance(self.name, str)
            and self.kind in get_args(Kind)
            and type(self.offset) is int
            and self.offset.bit_length() < 1024
            and not (self.offset if self.kind in _CODED else categories)
            and isinstance(categories, tuple)
            and all(isinstance(category, str) for category in categories)
            and len(set(categories)) == len(categories) <= MAX_CATEGORIES
        ):
            raise ValueError(f"Column {self.name!r} has an invalid kind, offset or categories.")

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _parsed_codes(self) -> dict[str, int]:
        """Codes by parsed value too, since a CSV reader may turn the category "007" into 7."""
        codes = {}
        for text, code in self._codes.items():
            with suppress(ValueError):
                number = float({"true": "1", "false": "0"}.get(text.lower(), text))
                if abs(number) < FLOAT64_EXACT:
                    codes[category_name(number)] = code
        return codes | self._codes

    def encode(self, cells: Cells) -> np.ndarray:
        if self.kind == "identifier":
            return np.full(cells.n_rows, np.nan, np.float32)
        if self.kind in _CODED:
            rows, values = cells.factorize()
            codes = [
                self._codes.get(v)
                if isinstance(v, str)
                else self._parsed_codes.get(category_name(v))
                for v in values
            ]
            return np.array([*codes, np.nan], dtype=np.float32).take(rows)
        cells = cells.in_use()
        if (self.kind == "number" or self.kind == "datetime") and has_text(cells.values):
            # An unreadable word is missing if the column was text at fit, and otherwise an error.
            form = TextFormat(self.kind, self.convention, self.unit)
            cells = parse_text(cells, self.name, form, keep_unreadable=not self.from_text)
        if not len(cells.values):
            return cells.spread(np.empty(0, dtype=np.float32), np.nan)
        if self.kind == "number":
            return cells.spread(shift(as_numbers(cells.values, self.name), self.offset), np.nan)
        seconds, fractions = as_seconds(cells.values, self.kind, self.name)
        return cells.spread(seconds - float(self.offset) + fractions, np.nan)


@dataclass(frozen=True)
class TableEncoder:
    """Encodes tables that have the columns seen at fit.

    With `has_names`, a frame's columns are matched by name. `has_other_names` means that some names
    were not strings. If columns were left out at fit, `input_names` lists all the original ones,
    and a later table may have them or not.
    """

    columns: tuple[Column, ...]
    has_names: bool
    has_other_names: bool = False
    input_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 1 <= len(self._positions) == len(self.columns) <= MAX_COLUMNS:
            raise ValueError(f"An encoder needs 1 to {MAX_COLUMNS:,} columns with distinct names.")
        inputs = self.input_names
        if inputs and tuple(name for name in inputs if name in self._positions) != self.names:
            raise ValueError("An encoder's input names must include its columns, in order.")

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
        return tuple(len(c.categories) if c.kind == "category" else 0 for c in self.columns)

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
        """An encoder that uses the columns at `positions` and ignores the others."""
        columns = tuple(self.columns[j] for j in positions)
        return replace(self, columns=columns, input_names=self.input_names or self.names)

    def transform(self, X: Any, estimator_name: str, n_threads: int = 1) -> Array:
        """X as float32 or float64, with NaN where missing. It may be X itself, or `Converted`."""
        table = read_table(X)
        names = self._match(table, estimator_name)
        if reordered := names != self.names:
            table.move_columns(np.array([self._positions.get(name, -1) for name in names]))
        cells = {j: _read(other, self.columns[j].name) for j, other in table.others.items()}
        return self._assemble(table, cells, n_threads, reordered)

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
        self, table: Table, cells: dict[int, Cells], n_threads: int, reordered: bool = False
    ) -> Array:
        if self._recoded is not None:
            for positions, block in table.blocks:
                for i in np.flatnonzero(self._recoded[positions]).tolist():
                    cells[int(positions[i])] = read_column(block[:, i], "X")
        if not cells and len(table.blocks) == 1 and not reordered:
            matrix = table.blocks[0][1]
        else:
            parts = [(j, self.columns[j].encode(column)) for j, column in cells.items()]
            wide = any(part.dtype == np.float64 for _, part in table.blocks + parts)
            matrix = table.xp.empty(table.shape, np.float64 if wide else np.float32, order="F")
            for positions, block in table.blocks:
                matrix[:, table.xp.asarray(positions)] = block[:]
            for j, part in parts:
                matrix[:, j] = table.xp.asarray(part)
        if (infinite := _find_infinity(matrix, n_threads)) is not None:
            raise ValueError(
                f"Column {self.columns[infinite[1]].name!r} holds infinity in row {infinite[0]}. "
                "Replace it with a finite number, or with NaN if the value is missing."
            )
        return matrix


def _are_numbered(names: tuple[str, ...]) -> bool:
    return all(name == str(j) for j, name in enumerate(names))


# A column's encoding if its dtype decides that, or else its values, from which to infer it.
Observed: TypeAlias = Column | ValueCounts


def fit_encoder(X: Any, estimator_name: str, n_threads: int = 1) -> tuple[TableEncoder, Array]:
    """An encoder fitted on X, and X encoded by it."""
    table = read_table(X)
    observed, cells = observe_columns(table, estimator_name)
    encoder = TableEncoder.of(decide_columns(observed, estimator_name), table.labels)
    return encoder, encoder._assemble(table, cells, n_threads)


def observe_columns(
    table: Table, estimator_name: str
) -> tuple[dict[str, Observed], dict[int, Cells]]:
    """Each column's `Observed` by name, and by position the cells that had to be read."""
    numbered = [f"x{j}" for j in range(table.shape[1])]
    names = numbered if table.labels is None else column_names(table.labels)
    cells = {j: _read(other, names[j]) for j, other in table.others.items()}
    if table.labels is not None:
        # An all-missing column has a float dtype only by default, and may hold text at predict.
        for positions, block in table.blocks:
            for i in np.flatnonzero(np.isnan(to_host(block[0]))).tolist():
                if table.xp.isnan(block[:, i]).all():
                    cells[int(positions[i])] = read_column(block[:, i], "X")
    observed = {
        name: _observe(name, cells[j], estimator_name) if j in cells else Column(name, "number")
        for j, name in enumerate(names)
    }
    return observed, cells


def decide_columns(observed: dict[str, Observed], estimator_name: str) -> tuple[Column, ...]:
    """Each column's encoding. Text columns are inferred together, as they share conventions."""
    counted = {name: each for name, each in observed.items() if isinstance(each, ValueCounts)}
    formats = infer_formats(counted)

    def decide(name: str, seen: ValueCounts) -> Column:
        if name in formats:
            form, values = formats[name]
            column = _numeric_column(name, form.kind, values)
            return replace(column, from_text=True, convention=form.convention, unit=form.unit)
        if seen.n_distinct > MAX_CATEGORIES and is_too_varied(name, seen.n_distinct, seen.n_filled):
            return Column(name, "identifier")
        _check_category_count(name, seen.n_distinct, estimator_name)
        return _coded_column(name, "category", sorted(seen.values, key=category_rank))

    return tuple(c if isinstance(c, Column) else decide(name, c) for name, c in observed.items())


def _read(column: Any, name: str) -> Cells:
    cells = read_column(column, f"Column {name!r}")
    for type_ in types_in(cells.values):
        if issubclass(type_, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
        if issubclass(type_, Collection) and not issubclass(type_, str | bytes):
            raise TypeError(NESTED.format(f"Column {name!r}"))
    return cells


def _observe(name: str, cells: Cells, estimator_name: str) -> Observed:
    if cells.declared == "ordered":
        _check_category_count(name, len(cells.values), estimator_name)
        return _coded_column(name, "ordered", cells.values)
    kinds = set(map(kind_of, types_in(cells.values)))
    if cells.declared or len(kinds) != 1 or not len(cells.values) or "category" in kinds:
        return ValueCounts.of(cells)
    return _numeric_column(name, kinds.pop(), cells.values)


def _numeric_column(name: str, kind: Kind, values: np.ndarray) -> Column:
    if kind == "number":
        return Column(name, kind, choose_offset(as_numbers(values, name)))
    # With the median as offset, floats resolve most times finely even if a few are far away.
    return Column(name, kind, int(np.median(as_seconds(values, kind, name)[0])))


def _coded_column(name: str, kind: Kind, values: Collection[Any]) -> Column:
    return Column(name, kind, categories=tuple(dict.fromkeys(map(category_name, values))))


def _check_category_count(name: str, count: float, estimator_name: str) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {count:,.0f} categories; the limit of {estimator_name} is "
            f"{MAX_CATEGORIES:,}. Drop the column if it is an identifier or free text."
        )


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
