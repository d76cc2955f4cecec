"""Faults of a table that would mislead an audit: row IDs and leaked labels."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpu_ensembles.data.bin_edges import N_BINS
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.encoding import Column, TableEncoder
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.cpu import Cpu

# Columns are judged on evenly spaced rows, about this many cells in all.
SAMPLE_CELLS = 2**20
FEWEST_SAMPLED = 2000
FEWEST_ROWS = 30
# Text is an ID when this part of its values are distinct. Whole numbers must all be, and either
# run in order or fill this part of their range.
DISTINCT_TEXT, DENSE_NUMBERS = 0.95, 0.5
# A column gives the label away when it alone leaves this part of the errors of guessing.
LEAKED_ERRORS = 0.02


@dataclass(frozen=True)
class Findings:
    """`conflicts` numbers the sets of identical rows whose labels differ."""

    id_columns: list[str] = field(default_factory=list)
    ids_left_out: bool = False
    leaking_columns: list[str] = field(default_factory=list)
    conflicts: pd.Series = field(default_factory=lambda: pd.Series(dtype=int, name="set"))


def examine_columns(
    encoder: TableEncoder, values: Array, labels: np.ndarray, n_rows: int, drop_ids: bool
) -> tuple[list[int], Findings]:
    """The columns to use, and what was found. `values` may be only some of the rows, in order."""
    columns, step = encoder.columns, _step(values)
    sample = to_host(values[::step])
    ids = _find_ids(columns, sample, n_rows)
    kept = sorted(set(range(len(columns))) - set(ids if drop_ids else ()) or range(len(columns)))
    leaks = _find_leaks(encoder.only(kept).columns, sample[:, kept], labels[::step])
    return kept, Findings(
        id_columns=[columns[j].name for j in ids],
        ids_left_out=len(kept) < len(columns),
        leaking_columns=[columns[kept[j]].name for j in leaks],
    )


def _step(values: Array) -> int:
    return 1 + min(values.size // SAMPLE_CELLS, len(values) // FEWEST_SAMPLED // 2)


def _find_ids(columns: tuple[Column, ...], sample: np.ndarray, n_rows: int) -> list[int]:
    def is_id(column: Column, cells: np.ndarray) -> bool:
        if column.kind == "category":
            return len(column.categories) >= DISTINCT_TEXT * n_rows
        if column.kind != "number" or (cells != np.rint(cells)).any():
            return False
        is_dense = np.ptp(cells) * DENSE_NUMBERS < n_rows
        return bool(
            (np.diff(cells) > 0).all() or (is_dense and len(np.unique(cells)) == len(cells))
        )

    if len(sample) < FEWEST_ROWS:
        return []
    return [j for j, column in enumerate(columns) if is_id(column, sample[:, j])]


def _find_leaks(columns: tuple[Column, ...], sample: np.ndarray, labels: np.ndarray) -> list[int]:
    """Columns whose bins predict the labels of half the rows from those of the other half."""
    if len(sample) < FEWEST_ROWS:
        return []
    binner = Binner.fit(Cpu(), sample, [len(column.categories) for column in columns])
    n_classes, learns = labels.max() + 1, np.random.RandomState(0).rand(len(labels)) < 0.5
    guessing = (labels[~learns] != np.bincount(labels).argmax()).mean()
    leaks = set()
    for source, bins in zip(binner.sources, binner.transform(Cpu(), sample).T, strict=True):
        cells = bins[learns].astype(np.int64) * n_classes + labels[learns]
        counts = np.bincount(cells, minlength=N_BINS * n_classes).reshape(N_BINS, n_classes)
        known = np.flatnonzero(counts.any(axis=1))
        # A bin that was not seen takes the label of the next one that was.
        nearest = known[np.minimum(np.searchsorted(known, np.arange(N_BINS)), len(known) - 1)]
        predicted = counts.argmax(axis=1)[nearest][bins[~learns]]
        if (predicted != labels[~learns]).mean() < LEAKED_ERRORS * guessing:
            leaks.add(int(source))
    return sorted(leaks)
