"""Faults of a table that would mislead an audit: row IDs, leaked labels and conflicting copies."""

import numpy as np

from gpu_ensembles.data.bin_edges import N_BINS
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.encoding import Column
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.noise.repeats import is_conflicting, number_distinct_rows

# Columns are judged on evenly spaced rows, about this many cells in all.
SAMPLE_CELLS = 2**20
FEWEST_SAMPLED = 2000
FEWEST_ROWS = 30
# Text is an ID when this part of its values are distinct. Whole numbers must all be, and either
# run in order or fill this part of their range.
DISTINCT_TEXT, DENSE_NUMBERS = 0.95, 0.5
# A column gives the label away when it alone leaves this part of the errors of guessing.
LEAKED_ERRORS = 0.02


def _step(values: Array) -> int:
    return 1 + min(values.size // SAMPLE_CELLS, len(values) // FEWEST_SAMPLED // 2)


def find_ids(columns: tuple[Column, ...], values: Array) -> list[int]:
    n_rows, sample = len(values), to_host(values[:: _step(values)])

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


def find_leaks(columns: tuple[Column, ...], values: Array, labels: np.ndarray) -> list[int]:
    """Columns whose bins predict the labels of half the rows from those of the other half."""
    sample, labels = to_host(values[:: _step(values)]), labels[:: _step(values)]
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


def find_conflicts(device: Device, values: Array, labels: np.ndarray) -> np.ndarray:
    """For each row that has the same features as one with another label, a number for that set.

    Other rows get -1.
    """
    numbers = number_distinct_rows(device, values)
    conflicting = is_conflicting(numbers, labels)
    return np.where(conflicting, np.cumsum(conflicting) - 1, -1)[numbers]
