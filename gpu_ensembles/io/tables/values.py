"""Columns of text as numbers or dates. What one column leaves open, the file's others settle."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.io.tables.dates import read_dates, read_plain_dates
from gpu_ensembles.io.tables.numbers import (
    MISSING_NUMBERS,
    WITH_MAGNITUDE,
    cast_plain,
    read_numbers,
    read_plain_numbers,
    shows_magnitudes,
    with_exponents,
)
from gpu_ensembles.io.tables.options import TableError, quoted
from gpu_ensembles.io.tables.table_file import TableFile
from gpu_ensembles.io.tables.text import distinct, flags

Kind: TypeAlias = Literal["number", "datetime"]
ANY = ""  # the convention of a column that reads the same under all


@dataclass(frozen=True)
class Reading:
    """A column's values under each convention (decimal mark or date order) that reads it all."""

    kind: Kind
    values: dict[str, pa.Array | pa.ChunkedArray]
    unit: str = ""
    doubt: tuple[int, str] = (0, "")  # a row and its cell that two conventions read differently
    has_magnitudes: bool = False  # as in 1.5M


@dataclass(frozen=True)
class Misfit:
    """A column that is not all of one kind."""

    kind: Kind
    row: int  # of the first cell that does not fit
    cell: str
    share: float  # of the filled cells, those that fit
    n_fitting: int  # different cells, like n_odd
    n_odd: int
    has_units: bool

    @property
    def noun(self) -> str:
        return "numbers" if self.kind == "number" else "dates"

    def error(self, name: str, verb: str, other_fix: str = "") -> TableError:
        return TableError(
            f"Column {name!r} {verb} {self.noun}, but row {self.row} has {quoted(self.cell)}. "
            f"Mend it, or use --missing={quoted(self.cell)}, --skip-rows {self.row}{other_fix}."
        )


class ValueReader:
    """`at_fit` holds the conventions of the training file, which decide only as a last resort."""

    def __init__(
        self, file: TableFile, missing: Collection[str], at_fit: Mapping[str, str] | None = None
    ) -> None:
        self._separator, self._at_fit = file.separator, at_fit or {}
        self._given = {"number": file.options.decimal, "datetime": file.options.dates}
        self._missing = pa.array(["", "?", "NA", *missing], pa.string())
        numbers = (cast_plain(pa.array([text])) for text in missing)
        self._missing_numbers = [float(n[0].as_py()) for n in numbers if n is not None]
        self._evidence: dict[str, set[str]] = {"number": set(), "datetime": set()}
        # By column. A later chunk must keep to the convention of an earlier one.
        self.conventions: dict[str, str] = {}

    def survey(
        self, name: str, text: pa.ChunkedArray, rows: np.ndarray, kind: Kind, unit: str | None
    ) -> Reading | Misfit:
        """Try the column as `kind`, in `unit` or, if that is None, in any one unit."""
        fixed = self._given[kind] or self.conventions.get(name)
        text = pc.utf8_trim_whitespace(text)
        if pc.any(absent := pc.is_in(text, self._missing)).as_py():
            text = pc.if_else(absent, None, text)
        if kind == "number" and unit != "%" and (plain := read_plain_numbers(text, fixed)):
            return Reading(kind, {plain[0] or ANY: plain[1]})
        if kind == "datetime" and (times := read_plain_dates(text)) is not None:
            return Reading(kind, {ANY: times})
        return _survey_distinct(text.fill_null(""), rows, kind, unit, fixed)

    def finish(self, columns: Mapping[str, Any], rows: np.ndarray) -> dict[str, pa.ChunkedArray]:
        """The columns, each `Reading` among them under one convention."""
        readings = {n: column for n, column in columns.items() if isinstance(column, Reading)}
        for reading in readings.values():
            if len(reading.values) == 1:
                self._evidence[reading.kind] |= reading.values.keys() - {ANY}
        settled = dict(columns)
        for name, reading in readings.items():
            first, *others = reading.values
            convention = self._choose(name, reading) if others else first
            if convention != ANY:
                self.conventions[name] = convention
            settled[name] = reading.values[convention]
        return {n: self._checked(n, column, rows) for n, column in settled.items()}

    def _checked(self, name: str, column: Any, rows: np.ndarray) -> pa.ChunkedArray:
        column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
        floating = column.type in (pa.float32(), pa.float64())
        if floating or pa.types.is_integer(column.type):
            # With --missing=-999, -999.0 is missing too, and so is a Parquet file's number.
            for number in self._missing_numbers:
                equal = pc.equal(column.cast(pa.float64(), safe=False), number)
                if pc.any(equal).as_py():
                    column = pc.if_else(equal, None, column)
        # The estimators would refuse it too, but without knowing the file's row.
        if floating and (first := pc.index(pc.is_inf(column), True).as_py()) >= 0:
            raise TableError(
                f"Column {name!r} holds infinity in row {rows[first]}. "
                "Replace it, or use --missing inf."
            )
        return column

    def _choose(self, name: str, reading: Reading) -> str:
        hints = set(self._evidence[reading.kind])
        if not hints and name in self._at_fit:
            hints.add(self._at_fit[name])
        row, cell = reading.doubt
        # Files that are not separated by commas are the ones that may have thousands points.
        if reading.kind == "number" and "." in cell and self._separator in (None, ","):
            hints.add(".")
        if len(hints := hints & reading.values.keys()) == 1:
            return hints.pop()
        question = (
            "whose mark could be for decimals or thousands. Use --decimal point or --decimal comma"
            if reading.kind == "number"
            else "which could start with the day, the month or the year. Use "
            + " or ".join(f"--dates {order}" for order in reading.values)
        )
        raise TableError(f"In column {name!r}, row {row} has {quoted(cell)}, {question}.")


def _usual_unit(units: pa.Array) -> str:
    """The commonest, but a word only if it is the rule: "6 months" among ages is not 6."""
    counts = {item["values"]: item["counts"] for item in pc.value_counts(units).to_pylist()}
    n_bare = counts.pop("", 0)
    unit = max(counts, key=counts.__getitem__, default="")
    return "" if unit[-1:].isalpha() and counts[unit] < n_bare else unit


def _survey_distinct(
    text: pa.ChunkedArray, rows: np.ndarray, kind: Kind, unit: str | None, fixed: str | None
) -> Reading | Misfit:
    cells, places = distinct(text)
    counts = np.bincount(places)
    filled = ~flags(pc.is_in(pc.ascii_lower(cells), pa.array(list(MISSING_NUMBERS))))
    right_unit, lettered = np.ones(len(cells), bool), np.zeros(len(cells), bool)
    if kind == "number":
        lettered = flags(pc.match_substring_regex(cells, WITH_MAGNITUDE))
        # With a unit given, the column is known to hold numbers.
        scaled = lettered.any() and (unit is not None or shows_magnitudes(cells))
        values, units = read_numbers(with_exponents(cells) if scaled else cells)
        if unit is None:
            unit = _usual_unit(units.filter(filled))
        # A unit may be left off, except that 0.5 and 0.5% are a hundredfold apart.
        right_unit = flags(pc.is_in(units, pa.array([unit] if unit == "%" else [unit, ""])))
    else:
        values = read_dates(cells)
    values = {key: pc.if_else(filled, v, None) for key, v in values.items() if fixed in (None, key)}
    fits = {key: flags(v.is_valid()) & right_unit for key, v in values.items()}
    best = max(fits.values(), key=lambda fit: counts[fit].sum())
    if (odd := filled & ~best).any():
        first = odd[places].argmax()
        return Misfit(
            kind,
            int(rows[first]),
            cells[places[first]].as_py(),
            share=counts[best].sum() / counts[filled].sum(),
            n_fitting=int(best.sum()),
            n_odd=int(odd.sum()),
            has_units=counts[~right_unit | lettered].sum() > counts[filled].sum() / 4,
        )
    values = {key: v for key, v in values.items() if (fits[key] == filled).all()}
    doubt = (0, "")
    if len(values) > 1:
        one, *others = (v.to_numpy(zero_copy_only=False) for v in values.values())
        if (differ := filled & (one != others).any(axis=0)).any():
            first = differ[places].argmax()
            doubt = (int(rows[first]), cells[places[first]].as_py())
        else:
            values = {ANY: values.popitem()[1]}
    values = {key: v.take(places) for key, v in values.items()}
    return Reading(kind, values, unit or "", doubt, bool(lettered.any()))
