"""The order of the page's columns of numbers and dates, however they are written."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.parsing.readings import Misfit, Reading, ValueReader

# A column sorts by value if this fraction of its filled cells can be read. The others come last.
MIN_READABLE = 0.8


def value_ranks(columns: Sequence[Sequence[str]]) -> list[list[int | None] | None]:
    """For each column, the rank of each cell's value, or None for a column of other text."""
    reader, readings = ValueReader(), {}
    for j, cells in enumerate(columns):
        text = pa.chunked_array([[cell.encode(errors="replace") for cell in cells]], pa.string())
        if (reading := _read(reader, str(j), text)) is not None:
            readings[str(j)] = reading
    # The columns settle each other's decimal marks and orders of day and month.
    conventions, ranks = reader.settle(readings), {}
    for name, reading in readings.items():
        values = reading.values.get(conventions[name] or "", reading.any_values)
        rank = pc.rank(values, tiebreaker="dense")
        ranks[name] = pc.if_else(pc.is_null(values, nan_is_null=True), None, rank).to_pylist()
    return [ranks.get(str(j)) for j in range(len(columns))]


def _read(reader: ValueReader, name: str, text: pa.ChunkedArray) -> Reading | None:
    for kind in ("number", "datetime"):
        found = reader.read(name, text, kind)
        if isinstance(found, Misfit) and found.fraction >= MIN_READABLE:
            found = reader.read(name, found.blank_out(text), kind)
        if isinstance(found, Reading):
            return found
    return None
