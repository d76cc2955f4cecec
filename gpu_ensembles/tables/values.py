"""A file's numbers and dates, read as its options say, with errors that name the row."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.parsing.numbers import cast_plain
from gpu_ensembles.data.parsing.readings import NOUNS, Kind, Misfit, Reading, ValueReader
from gpu_ensembles.data.parsing.text import as_text
from gpu_ensembles.tables.options import TableError, quoted
from gpu_ensembles.tables.table_file import TableFile


class FileValues(ValueReader):
    """Parses text. `at_fit` has each column's decimal mark or date order in the training file."""

    def __init__(
        self, file: TableFile, missing: Collection[str], at_fit: Mapping[str, str] | None = None
    ) -> None:
        given = {"number": file.options.decimal, "datetime": file.options.dates}
        # Files that are not separated by commas are the ones that may have thousands points.
        super().__init__(missing, given, at_fit, prefers_point=file.separator in (None, ","))
        numbers = (cast_plain(pa.array([text])) for text in missing)
        self._missing_numbers = [float(n[0].as_py()) for n in numbers if n is not None]

    def read_as_fitted(
        self, name: str, cells: pa.ChunkedArray, rows: np.ndarray, kind: Kind, unit: str
    ) -> Reading:
        found = self.read(name, as_text(cells), kind, unit)
        if isinstance(found, Misfit):
            raise misfit_error(name, f"was fitted {f'in {unit} ' if unit else ''}as", found, rows)
        return found

    def finish(self, columns: Mapping[str, Any], rows: np.ndarray) -> dict[str, pa.ChunkedArray]:
        """The columns as values, once each `Reading`'s decimal mark or date order is decided."""
        readings = {n: column for n, column in columns.items() if isinstance(column, Reading)}
        settled = dict(columns)
        for name, convention in self.settle(readings).items():
            if convention is None:
                raise _ambiguity_error(name, readings[name], rows)
            settled[name] = readings[name].values[convention]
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


def misfit_error(
    name: str, verb: str, misfit: Misfit, rows: np.ndarray, other_fix: str = ""
) -> TableError:
    row, cell = rows[misfit.place], quoted(misfit.cell)
    return TableError(
        f"Column {name!r} {verb} {NOUNS[misfit.kind]}, but row {row} has {cell}. "
        f"Mend it, or use --missing={cell}, --skip-rows {row}{other_fix}."
    )


def _ambiguity_error(name: str, reading: Reading, rows: np.ndarray) -> TableError:
    question = (
        "whose mark could be for decimals or thousands. Use --decimal point or --decimal comma"
        if reading.kind == "number"
        else "which could start with the day, the month or the year. Use "
        + " or ".join(f"--dates {order}" for order in reading.values)
    )
    row, cell = rows[reading.place], quoted(reading.cell)
    return TableError(f"In column {name!r}, row {row} has {cell}, {question}.")
