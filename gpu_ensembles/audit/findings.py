"""Faults of a table that would mislead an audit: row IDs, leaked labels and copies."""

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpu_ensembles.data.encoding import Column, TableEncoder
from gpu_ensembles.data.leaks import sample_rows
from gpu_ensembles.data.parsing.text import MISSING_TEXT
from gpu_ensembles.data.roles import TEXT_DISTINCT, CountValues, find_role
from gpu_ensembles.data.values import as_arrow_text
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.training.dataset import Dataset


def _no_sets() -> pd.Series:
    return pd.Series(dtype=int, name="set")


@dataclass(frozen=True)
class Findings:
    """`conflicts` numbers the sets of identical rows whose labels differ.

    `copies` numbers those of rows entered more than once. `in_sample` is said of `pred_probs`.
    """

    id_columns: list[Any] = field(default_factory=list)
    ids_left_out: bool | None = None  # None if no model was fitted
    leaking_columns: list[Any] = field(default_factory=list)
    conflicts: pd.Series = field(default_factory=_no_sets)
    copies: pd.Series = field(default_factory=_no_sets)
    in_sample: bool = False
    n_unlabelled: int = 0


def examine(dataset: Dataset, drop_ids: bool, is_for_fit: bool) -> Findings:
    """Leaves any IDs out of the dataset, and groups its copies."""
    names, everything = (
        column_labels(dataset.X, dataset.encoder),
        range(len(dataset.encoder.columns)),
    )
    encoder = dataset.encoder
    ids = [] if encoder.sparse else _find_ids(encoder.columns, *dataset.rows_for_ids())
    kept = sorted(set(everything) - set(ids if drop_ids else ()) or everything)
    if are_left_out := len(kept) < len(everything):
        dataset.keep_columns(kept)
    if is_for_fit:
        dataset.refuse_measurement()
    return Findings(
        id_columns=[names[j] for j in ids],
        ids_left_out=are_left_out if is_for_fit else None,
        leaking_columns=[names[kept[j]] for j in dataset.find_leaks()],
        n_unlabelled=dataset.n_unlabelled,
        **cast(Any, dataset.list_repeats()),
    )


def column_labels(X: Any, encoder: TableEncoder) -> list[Any]:
    """The columns' names in the user's own types."""
    return list(getattr(X, "columns", encoder.names) if encoder.has_other_names else encoder.names)


def _find_ids(
    columns: tuple[Column, ...], values: Array, labels: np.ndarray, count_values: CountValues | None
) -> list[int]:
    # A sample shows which columns repeat too much or hold fractions, and spares reading those.
    sample = np.sort(to_host(values[sample_rows(values)]), axis=0)
    n_filled = np.count_nonzero(~np.isnan(sample), axis=0)
    n_repeats = np.count_nonzero(sample[1:] == sample[:-1], axis=0)
    may_be_id = n_repeats <= (1.2 - TEXT_DISTINCT) * n_filled
    may_be_id &= ~(sample > np.floor(sample)).any(axis=0)

    def is_id(j: int, column: Column) -> bool:
        if column.kind in ("identifier", "text", "embedding") or column.unit or not may_be_id[j]:
            return column.kind == "identifier"
        # Only huge integers have an offset. A part of it keeps them positive, and still exact.
        offset = min(column.offset, 2**40) if column.kind == "number" else 0
        cells = pa.array(to_host(values[:, j]) + offset, from_pandas=True)
        if column.kind == "category":
            names = as_arrow_text(column.categories).chunk(0)
            names = pc.if_else(pc.is_in(names, pa.array(MISSING_TEXT)), None, names)
            cells = names.dictionary_encode().take(cells.cast(pa.int32()))
        elif column.kind != "number":
            # Times and ranks may be as regular as a row counter, and only a name makes them IDs.
            cells = cells.cast(pa.int64(), safe=False).cast(pa.duration("s"))
        return find_role(column.name, cells, labels, count_values) is not None

    return [j for j, column in enumerate(columns) if is_id(j, column)]
