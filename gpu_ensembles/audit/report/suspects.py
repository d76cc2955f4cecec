"""The most suspect rows with the user's own cells, as many as keep the page small."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import escape

from gpu_ensembles.audit.ranking import most_suspect
from gpu_ensembles.audit.report.text import cell_text, shortened
from gpu_ensembles.dask.dispatch import partitions_of
from gpu_ensembles.data.alignment import align
from gpu_ensembles.data.columns import as_array, as_frame
from gpu_ensembles.device.arrays import to_host

if TYPE_CHECKING:
    from gpu_ensembles.audit.result import LabelAudit

MAX_ROWS, MAX_COLUMNS = 1000, 40
# Rows just under the threshold show what the flags leave out.
RUNNERS_UP = 25
# The rest of the page is under 1.5 MB however long the labels are.
MAX_BYTES = 3_000_000
ROW_MARKUP, CELL_MARKUP = 250, 24


@dataclass(frozen=True)
class Suspect:
    name: str
    given: int  # like `suggested`, a class's place: shortened labels may coincide
    suggested: int
    p_wrong: float
    flagged: bool
    cells: list[str]


@dataclass(frozen=True)
class Suspects:
    rows: list[Suspect]
    labels: dict[int, str]  # of the classes in `rows`, in order
    columns: list[str]
    n_columns: int  # those not shown included


def choose_suspects(audit: "LabelAudit", n_flagged: int, own: Any) -> Suspects:
    tables, classes = partitions_of(audit.table), audit.noise_matrix.index
    count, read = (
        min(n_flagged + RUNNERS_UP, MAX_ROWS),
        partial(_read_cells, audit._evidence.has_index),
    )
    table, described = most_suspect(tables, count, read, tables.split(own, "rows"))
    columns, cells = described[0][0], [cells for _, cells in described]
    given, suggested = (classes.get_indexer(table[name]) for name in ("given", "suggested"))
    labels = {k: shortened(classes[k]) for k in np.union1d(given, suggested).tolist()}
    rows, size = [], 0
    for k, found in enumerate(table.itertuples()):
        own_cells = [cell_text(value) for value in cells[k]]
        row = Suspect(
            shortened(found.Index), given[k], suggested[k], found.p_wrong, found.flagged, own_cells
        )
        texts = [row.name, labels[row.given], labels[row.suggested], *row.cells]
        size += ROW_MARKUP + CELL_MARKUP * len(texts)
        size += len(escape("".join(texts)).encode(errors="replace"))
        if size > MAX_BYTES:
            break
        rows.append(row)
    return Suspects(rows, labels, [shortened(c) for c in columns[:MAX_COLUMNS]], len(columns))


def _read_cells(has_index: bool, index: pd.Index, order: np.ndarray, own: Any) -> list[tuple]:
    """For each row in `order`, all the column names and the row's first cells."""
    if own is None:
        return [([], ())] * len(order)
    # An audit of arrays counts from 0, which says nothing of a table's own index.
    if has_index or not index.equals(pd.RangeIndex(len(index))):
        own = align(own, index, "rows", "audit.table")
    frame = as_frame(own, "rows")
    shape = (array := as_array(own, "rows")).shape if frame is None else frame.shape
    if len(shape) != 2 or shape[0] != len(index):
        raise ValueError(
            f"rows must be a table with the audit's {len(index):,} rows, but has shape {shape}."
        )
    columns: list[Any]
    if frame is None:
        columns, cells = list(range(shape[1])), to_host(array[order, :MAX_COLUMNS]).tolist()
    else:
        columns = frame.columns
        cells = frame[:, :MAX_COLUMNS][order].rows() if shape[1] else [()] * len(order)
    return [(columns, each) for each in cells]
