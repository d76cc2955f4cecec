"""The graph's inputs, and their encoding as `TableEncoder` does it."""

from collections.abc import Collection

import numpy as np

from gpu_ensembles.data.encoding import Column, TableEncoder
from gpu_ensembles.persist.exporting import CODED_KINDS
from gpu_ensembles.persist.onnx.dates import date_parts_of
from gpu_ensembles.persist.onnx.graph import Graph, Tensor

# A double holds today's date to the microsecond, and a duration of days to the nanosecond.
TICKS_PER_SECOND = {"datetime": 1e6, "duration": 1e9}


def input_names(encoder: TableEncoder, outputs: Collection[str]) -> dict[str, str]:
    """The input of each column that is no ID. A name that ONNX cannot take gains underscores."""
    names, taken = {}, {"", *outputs, *encoder.names}
    for column in encoder.columns:
        name = column.name
        if name in ("", *outputs):
            while name in taken:
                name += "_"
        if column.kind != "identifier":
            names[column.name] = name
    return names


def encode(graph: Graph, encoder: TableEncoder, names: dict[str, str]) -> Tensor:
    """Add the inputs, and return the encoded table as doubles [row, column]."""
    encoded = {
        column.name: _encode_column(graph, column, names[column.name]).rearrange("Unsqueeze", [1])
        for column in encoder.columns
        if column.name in names
    }
    columns = [encoded.get(name) or next(iter(encoded.values())) * np.nan for name in encoder.names]
    for column in encoder.columns:
        if column.date_parts:
            columns += date_parts_of(column, encoded[column.name])
    return graph.concatenate(columns, axis=1)


def _encode_column(graph: Graph, column: Column, name: str) -> Tensor:
    if column.kind in CODED_KINDS:
        return _codes(graph.add_input(name, object), column.categories)
    values = graph.add_input(name, np.float64)
    if column.kind == "number":
        return values
    # Rounding the fraction to whole ticks undoes the rounding of the seconds to a double, which
    # could otherwise carry a time across a bin edge.
    seconds, ticks = values.apply("Floor"), TICKS_PER_SECOND[column.kind]
    return seconds - column.offset + ((values - seconds) * ticks).apply("Round") / ticks


def _codes(strings: Tensor, categories: tuple[str, ...]) -> Tensor:
    """Each string's index among the categories, or NaN."""
    # The operator needs a key, and a column may have had no value at fit.
    keys = [text.encode(errors="surrogatepass") for text in categories] or [b""]
    codes = strings.index_in(np.array(keys, object))
    return strings.graph.where(codes.apply("Less", len(categories)), codes, np.nan)
