"""Parses a text column under each convention, and chooses one with the help of the other columns.

A convention is a decimal mark for numbers, or an order of day, month and year for dates.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.parsing.dates import read_dates
from gpu_ensembles.data.parsing.numbers import (
    MISSING_NUMBERS,
    WITH_MAGNITUDE,
    cast_plain,
    read_numbers,
    read_plain_numbers,
    shows_magnitudes,
    with_exponents,
)
from gpu_ensembles.data.parsing.text import distinct, flags, may_have_spaces

Kind: TypeAlias = Literal["number", "datetime"]
ANY = ""  # the convention of a column that reads the same under all
NOUNS = {"number": "numbers", "datetime": "dates"}


@dataclass(frozen=True)
class Reading:
    """A column's parsed values, under each convention that parses all its cells."""

    kind: Kind
    values: dict[str, pa.Array | pa.ChunkedArray]
    unit: str = ""
    place: int = 0  # the position of the first cell that two conventions parse differently
    cell: str = ""  # that cell's text
    has_magnitudes: bool = False  # as in 1.5M

    @property
    def any_values(self) -> pa.Array | pa.ChunkedArray:
        return next(iter(self.values.values()))


@dataclass(frozen=True)
class Misfit:
    """A column in which only some cells parse as `kind`."""

    kind: Kind
    place: int  # the position of the first cell that does not parse
    cell: str
    odd: pa.Array  # the distinct cells that do not parse
    n_fitting: int  # the number of distinct cells that do
    n_fitting_rows: int
    fraction: float  # the fraction of the non-missing rows that parse
    has_units: bool

    def blank_out(self, text: pa.ChunkedArray) -> pa.ChunkedArray:
        """The column with blanks in place of the cells that do not parse."""
        return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(text), self.odd), "", text)


class ValueReader:
    """Parses the text columns of one table, and remembers their conventions.

    `missing` adds marks for missing values, and `given` fixes the convention of a kind. `at_fit`
    has each column's convention in the training table, which decides if no other column does. With
    `prefers_point`, an ambiguous 1.234 has a decimal point.
    """

    def __init__(
        self,
        missing: Collection[str] = (),
        given: Mapping[str, str | None] | None = None,
        at_fit: Mapping[str, str] | None = None,
        prefers_point: bool = True,
    ) -> None:
        self._given, self._at_fit, self._prefers_point = given or {}, at_fit or {}, prefers_point
        self._missing = pa.array(["", "?", "NA", *missing], pa.string())
        self._evidence: dict[str, set[str]] = {"number": set(), "datetime": set()}
        # The convention chosen for each column, which later chunks of the table must follow.
        self.conventions: dict[str, str] = {}

    def read(
        self,
        name: str,
        text: pa.ChunkedArray,
        kind: Kind,
        unit: str | None = None,
        counts: np.ndarray | None = None,
    ) -> Reading | Misfit:
        """Parse the column as `kind`, in `unit` or, if that is None, in its most common unit.

        `counts` is the number of rows that each cell stands for, by default one.
        """
        fixed = self._given.get(kind) or self.conventions.get(name)
        text = pc.utf8_trim_whitespace(text) if may_have_spaces(text) else text
        if pc.any(absent := pc.is_in(text, self._missing)).as_py():
            text = pc.if_else(absent, None, text)
        # The fast paths: bare numbers, and ISO 8601 times without a zone.
        if kind == "number" and unit != "%" and (plain := read_plain_numbers(text, fixed)):
            return Reading(kind, {plain[0] or ANY: plain[1]})
        if kind == "datetime" and (times := cast_plain(text, [pa.timestamp("us")])) is not None:
            return Reading(kind, {ANY: times})
        return _read_distinct(text.fill_null(""), counts, kind, unit, fixed)

    def settle(self, readings: Mapping[str, Reading]) -> dict[str, str | None]:
        """Choose each column's convention, or None if it stays ambiguous."""
        for reading in readings.values():
            if len(reading.values) == 1:
                self._evidence[reading.kind] |= reading.values.keys() - {ANY}
        chosen = {name: self._choose(name, reading) for name, reading in readings.items()}
        self.conventions |= {name: convention for name, convention in chosen.items() if convention}
        return chosen

    def _choose(self, name: str, reading: Reading) -> str | None:
        if len(reading.values) == 1:
            return next(iter(reading.values))
        hints = set(self._evidence[reading.kind])
        if not hints and name in self._at_fit:
            hints.add(self._at_fit[name])
        if reading.kind == "number" and "." in reading.cell and self._prefers_point:
            hints.add(".")
        return hints.pop() if len(hints := hints & reading.values.keys()) == 1 else None


def _most_common_unit(units: pa.Array) -> str:
    """The most common unit. A word must outnumber bare cells: "6 months" among ages is not 6."""
    counts = {item["values"]: item["counts"] for item in pc.value_counts(units).to_pylist()}
    n_bare = counts.pop("", 0)
    unit = max(sorted(counts), key=counts.__getitem__, default="")
    return "" if unit[-1:].isalpha() and counts[unit] < n_bare else unit


def _read_distinct(
    text: pa.ChunkedArray,
    weights: np.ndarray | None,
    kind: Kind,
    unit: str | None,
    fixed: str | None,
) -> Reading | Misfit:
    cells, places = distinct(text)
    counts = np.bincount(places, weights)
    filled = ~flags(pc.is_in(pc.ascii_lower(cells), pa.array(list(MISSING_NUMBERS))))
    right_unit, lettered = np.ones(len(cells), bool), np.zeros(len(cells), bool)
    if kind == "number":
        lettered = flags(pc.match_substring_regex(cells, WITH_MAGNITUDE))
        # With a unit given, the column is known to hold numbers.
        scaled = lettered.any() and (unit is not None or shows_magnitudes(cells))
        values, units = read_numbers(with_exponents(cells) if scaled else cells)
        if unit is None:
            unit = _most_common_unit(units.filter(filled))
        # A unit may be left off, except that 0.5 and 0.5% are a hundredfold apart.
        right_unit = flags(pc.is_in(units, pa.array([unit] if unit == "%" else [unit, ""])))
    else:
        values = read_dates(cells)
    values = {key: pc.if_else(filled, v, None) for key, v in values.items() if fixed in (None, key)}
    fits = {key: flags(v.is_valid()) & right_unit for key, v in values.items()}
    best = max(fits.values(), key=lambda fit: counts[fit].sum())
    if (odd := filled & ~best).any():
        first = int(odd[places].argmax())
        return Misfit(
            kind,
            first,
            cells[places[first]].as_py(),
            odd=cells.filter(odd),
            n_fitting=int(best.sum()),
            n_fitting_rows=int(counts[best].sum()),
            fraction=counts[best].sum() / counts[filled].sum(),
            has_units=counts[~right_unit | lettered].sum() > counts[filled].sum() / 4,
        )
    values = {key: v for key, v in values.items() if (fits[key] == filled).all()}
    first = 0
    if len(values) > 1:
        one, *others = (v.to_numpy(zero_copy_only=False) for v in values.values())
        if (differ := filled & (one != others).any(axis=0)).any():
            first = int(differ[places].argmax())
        else:
            values = {ANY: values.popitem()[1]}
    values = {key: v.take(places) for key, v in values.items()}
    cell = cells[places[first]].as_py()
    return Reading(kind, values, unit or "", first, cell, bool(lettered.any()))
