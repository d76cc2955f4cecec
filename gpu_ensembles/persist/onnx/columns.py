"""The graph's inputs, and their encoding as `TableEncoder` does it."""

from collections.abc import Collection
from functools import partial

import numpy as np

from gpu_ensembles.data.column_encoding import Column
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.persist.exporting import CODED_KINDS
from gpu_ensembles.persist.onnx.dates import date_parts_of
from gpu_ensembles.persist.onnx.graph import Graph, Tensor
from gpu_ensembles.persist.onnx.text import log_length, text_product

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
    firsts, rests, derived, texts = {}, [], [], []
    for column in (each for each in encoder.columns if each.name in names):
        if column.kind == "embedding":
            vectors = graph.add_input(names[column.name], np.float64, column.width)
            firsts[column.name] = vectors.take([0], 1)
            rests.append(vectors.take(np.arange(1, column.width), 1))
            continue
        if column.kind == "text":
            texts.append(graph.add_input(names[column.name], np.int32, None))
            firsts[column.name] = log_length(texts[-1])
            continue
        cells = graph.add_input(names[column.name], object if column.kind in CODED_KINDS else float)
        firsts[column.name] = values = _encode_cells(column, cells.rearrange("Unsqueeze", [1]))
        if column.date_parts:
            derived += date_parts_of(column, values)
    if encoder.text is not None:
        graph.sparse_product = partial(text_product, encoder.text, texts)
        if (projection := encoder.text.projection).n_outputs:
            derived.append(graph.sparse_product(projection.features, projection.components))
    # An ID is encoded as missing in every row.
    own = [firsts.get(name) or next(iter(firsts.values())) * np.nan for name in encoder.names]
    return graph.concatenate(own + rests + derived, axis=1)


def _encode_cells(column: Column, values: Tensor) -> Tensor:
    if column.kind in CODED_KINDS:
        return _codes(values, column.categories)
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
