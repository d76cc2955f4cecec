"""Fits the encoder of a partitioned table's free text, on a sample of its rows.

The partitions then hold only the text's dense columns, so no linear model reads its single terms.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpu_ensembles.data.column_encoding import read_cells
from gpu_ensembles.data.columns import Cells, read_column, read_table
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.free_text.encoder import TextEncoder, TextOptions
from gpu_ensembles.data.labelled_rows import take_rows
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.values import as_arrow_text
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.training.partitions import Partitions

SAMPLED_TEXTS = 20_000


def with_text_encoder(
    encoder: TableEncoder, tables: Partitions, lengths: list[int]
) -> TableEncoder:
    """The sample goes by the rows' positions in the whole table, whatever its partitions."""
    if not (columns := [j for j, column in enumerate(encoder.columns) if column.kind == "text"]):
        return encoder
    sample = partial(_sampled_texts, columns, SAMPLED_TEXTS / sum(lengths))
    texts = np.concatenate(tables.map(sample, offsets_of(np.array(lengths))[:-1].tolist()).gather())
    cells = [read_column(column, "X") for column in texts.T]
    return replace(encoder, text=TextEncoder.fit(cells, TextOptions())[0])


def _sampled_texts(columns: list[int], chance: float, X: Any, first: int) -> np.ndarray:
    """Strings as [row, column]."""
    keys = random_keys(0, "texts", range(first, first + len(X)))
    rows = np.flatnonzero(keys / 2.0**64 < chance)
    texts = np.full((len(rows), len(columns)), "", object)
    others = read_table(take_rows(X, rows, "X")).others if len(rows) else {}
    for k, j in enumerate(columns):
        # A partition in which a column is all missing may hold it as floats.
        if j in others:
            texts[:, k] = _strings(read_cells(others[j], "X"))
    return texts


def _strings(cells: Cells) -> np.ndarray:
    rows, values = cells.factorize()
    return np.array([*as_arrow_text(values).to_pylist(), ""], object)[rows]
