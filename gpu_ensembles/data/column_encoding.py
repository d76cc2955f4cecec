"""Decides what each column of a table holds, and encodes it as floats."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gpu_ensembles.data.columns import (
    FLOAT64_EXACT,
    NESTED,
    Cells,
    Table,
    read_column,
)
from gpu_ensembles.data.date_parts import PARTS, ZONE_NAME, varying_parts, zone_name
from gpu_ensembles.data.embeddings import read_embedding
from gpu_ensembles.data.free_text.detection import holds_free_text
from gpu_ensembles.data.free_text.encoder import TextOptions
from gpu_ensembles.data.limits import MAX_CATEGORIES, MAX_COLUMNS
from gpu_ensembles.data.names import column_names
from gpu_ensembles.data.roles import is_too_varied
from gpu_ensembles.data.text_columns import TextFormat, has_text, infer_formats, parse_text
from gpu_ensembles.data.value_counts import ValueCounts
from gpu_ensembles.data.values import (
    Kind,
    as_arrow_text,
    as_numbers,
    as_seconds,
    category_name,
    category_rank,
    choose_offset,
    kind_of,
    shift,
    types_in,
)
from gpu_ensembles.device.arrays import to_host

_CODED = ("category", "ordered")


@dataclass(frozen=True)
class Column:
    """How one column is encoded as floats.

    A number has `offset` subtracted, a datetime or duration becomes seconds past `offset`, and a
    category becomes its index in `categories`. An identifier is encoded as all missing. `from_text`
    marks numbers or dates that were text at fit. `convention` is then their decimal mark or date
    order, and `unit` their unit, such as "kg".

    A datetime also gives its `date_parts` in its `time_zone`. An embedding has `width` numbers.
    Free text gives the logarithm of its length here, and its words through a `TextEncoder`.
    """

    name: str
    kind: Kind
    offset: int = 0
    categories: tuple[str, ...] = ()
    from_text: bool = False
    convention: str = ""
    unit: str = ""
    date_parts: tuple[str, ...] = ()
    time_zone: str = ""
    width: int = 1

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
            and set(self.date_parts) <= (PARTS.keys() if self.kind == "datetime" else set())
            and (not self.time_zone or ZONE_NAME.fullmatch(self.time_zone))
            and 1 <= self.width <= (MAX_COLUMNS if self.kind == "embedding" else 1)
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
                    # A float32 category 0.1 becomes 0.10000000149011612 in a dict or an object.
                    if str(narrow := np.float32(number)) == text:
                        codes.setdefault(category_name(float(narrow)), code)
        return codes | self._codes

    def encode(self, cells: Cells) -> np.ndarray:
        """A float for each row, or for an embedding a row of them."""
        if self.kind == "embedding":
            return self._vectors(cells)
        if cells.values.ndim > 1:
            raise TypeError(f"Column {self.name!r} held no lists at fit, but now holds some.")
        if self.kind == "text":
            rows, texts = cells.factorize()
            lengths = pc.utf8_length(as_arrow_text(texts)).to_numpy()
            return np.log1p(np.append(lengths, 0), dtype=np.float32).take(rows)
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

    def encode_cell(self, cell: Any) -> float | None:
        """What `encode` gives for a plain number, category or missing value; None for any other."""
        if self.kind == "number" and not self.offset:
            if isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < FLOAT64_EXACT):
                return cell
        elif self.kind not in _CODED:
            return np.nan if self.kind == "identifier" and isinstance(cell, str | int) else None
        elif isinstance(cell, str):
            return self._codes.get(cell, np.nan)
        elif isinstance(cell, int):
            return self._parsed_codes.get(category_name(cell), np.nan)
        is_missing = cell is None or cell is pd.NA or (isinstance(cell, float) and cell != cell)
        return np.nan if is_missing else None

    def _vectors(self, cells: Cells) -> np.ndarray:
        if not len(vectors := cells.in_use().values):
            return np.full((cells.n_rows, self.width), np.nan, np.float32)
        if vectors.shape[1:] != (self.width,):
            raise ValueError(
                f"Column {self.name!r} held lists of {self.width:,} numbers at fit, and must still."
            )
        if cells.rows is None:
            return vectors
        return np.where(cells.rows[:, None] < 0, np.nan, vectors[cells.rows])


# A column's encoding if its dtype decides that, or else its values, from which to infer it.
Observed: TypeAlias = Column | ValueCounts


def observe_columns(
    table: Table, estimator_name: str, text: TextOptions | None = None
) -> tuple[dict[str, Observed], dict[int, Cells]]:
    """Each column's `Observed` by name, and by position the cells that had to be read."""
    numbered = [f"x{j}" for j in range(table.shape[1])]
    names = numbered if table.labels is None else column_names(table.labels)
    cells = {j: read_cells(other, names[j]) for j, other in table.others.items()}
    chosen = (text or TextOptions()).chosen(names)
    if numeric := sorted(chosen.difference(names[j] for j in cells if cells[j].values.ndim == 1)):
        raise ValueError(f"text names {numeric[0]!r}, which is a column of numbers.")
    for j in cells:
        if names[j] in chosen:
            cells[j] = replace(cells[j], declared="text")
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


def decide_columns(
    observed: dict[str, Observed], estimator_name: str, guesses_text: bool = True
) -> tuple[Column, ...]:
    """Each column's encoding. Text columns are inferred together, as they share conventions."""
    counted = {name: each for name, each in observed.items() if isinstance(each, ValueCounts)}
    free = {name for name, seen in counted.items() if guesses_text and holds_free_text(name, seen)}
    formats = infer_formats({name: seen for name, seen in counted.items() if name not in free})

    def decide(name: str, seen: ValueCounts) -> Column:
        if name in free:
            return Column(name, "text")
        if name in formats:
            form, values = formats[name]
            column = _numeric_column(name, form.kind, values)
            return replace(column, from_text=True, convention=form.convention, unit=form.unit)
        if seen.n_distinct > MAX_CATEGORIES and is_too_varied(name, seen.n_distinct, seen.n_filled):
            return Column(name, "identifier")
        _check_category_count(name, seen.n_distinct, estimator_name)
        return _coded_column(name, "category", sorted(seen.values, key=category_rank))

    return tuple(c if isinstance(c, Column) else decide(name, c) for name, c in observed.items())


def read_cells(column: Any, name: str) -> Cells:
    cells = read_embedding(column, name) or read_column(column, f"Column {name!r}")
    for type_ in types_in(cells.values):
        if issubclass(type_, complex | np.complexfloating):
            raise ValueError(f"Complex data not supported: column {name!r} holds complex numbers.")
        if issubclass(type_, Collection) and not issubclass(type_, str | bytes):
            raise TypeError(NESTED.format(f"Column {name!r}"))
    return cells


def _observe(name: str, cells: Cells, estimator_name: str) -> Observed:
    if cells.values.ndim > 1:
        return Column(name, "embedding", width=cells.values.shape[1])
    if cells.declared == "text":
        return Column(name, "text")
    if cells.declared == "ordered":
        _check_category_count(name, len(cells.values), estimator_name)
        return _coded_column(name, "ordered", cells.values)
    kinds = set(map(kind_of, types_in(cells.values)))
    if cells.declared or len(kinds) != 1 or not len(cells.values) or "category" in kinds:
        return ValueCounts.of(cells)
    return _numeric_column(name, kinds.pop(), cells.values, _zone_of(cells))


def _zone_of(cells: Cells) -> str:
    """The zone of the column's dtype, or the one that all its objects have."""
    if cells.values.dtype != object:
        return zone_name(cells.time_zone)
    zones = {id(zone): zone for value in cells.values if (zone := getattr(value, "tzinfo", None))}
    names = set(map(zone_name, zones.values()))
    return names.pop() if len(names) == 1 else ""


def _numeric_column(name: str, kind: Kind, values: np.ndarray, zone: str = "") -> Column:
    if kind == "number":
        return Column(name, kind, choose_offset(as_numbers(values, name)))
    seconds = as_seconds(values, kind, name)[0]
    parts = varying_parts(seconds, zone) if kind == "datetime" else ()
    # With the median as offset, floats resolve most times finely even if a few are far away.
    return Column(name, kind, int(np.median(seconds)), date_parts=parts, time_zone=zone)


def _coded_column(name: str, kind: Kind, values: Collection[Any]) -> Column:
    return Column(name, kind, categories=tuple(dict.fromkeys(map(category_name, values))))


def _check_category_count(name: str, count: float, estimator_name: str) -> None:
    if count > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has {count:,.0f} categories; the limit of {estimator_name} is "
            f"{MAX_CATEGORIES:,}. Drop the column if it is an identifier."
        )
