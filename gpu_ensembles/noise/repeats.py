"""Finding rows whose features are identical."""

import numpy as np
import pandas as pd

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, flat_layout, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.kernels import at, twin

# Repeated rows are taken for copies when they are this part of the table or more, hardly any two
# disagree, and enough distinct rows remain to learn from.
LEAST_REPEATED, MOST_CONFLICTING, FEWEST_DISTINCT = 0.05, 0.02, 50


def number_distinct_rows(device: Device, values: Array) -> np.ndarray:
    """The same number for identical rows, found by a 64-bit hash."""
    hashes = device.xp.empty(len(values), np.uint64)
    device.run(hash_rows, *values.shape, *flat_layout(device.put(values)), hashes)
    return pd.factorize(to_host(hashes))[0].astype(np.int32)


@twin(cell_nanoseconds=2)
def hash_rows(
    first_row: int,
    end_row: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    hashes: np.ndarray,
) -> None:
    for row in range(first_row, end_row):
        total = np.uint64(0)
        for column in range(n_columns):
            value = np.float64(values[at(row * row_step + column * column_step)])
            # There is more than one NaN, and adding zero turns -0.0 into 0.0.
            cell = np.float64(np.inf if np.isnan(value) else value + 0.0)
            total += random_bits(cell.view(np.uint64), column)
        hashes[row] = total


def is_conflicting(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each distinct row, whether it has more than one label."""
    one_label = np.empty(numbers.max() + 1, labels.dtype)
    one_label[numbers] = labels
    return np.bincount(numbers, labels != one_label[numbers]) > 0


def groups_of_copies(device: Device, data: TrainingSet) -> np.ndarray | None:
    """Groups that keep copied rows from vouching for each other, if the table has such rows.

    Identical rows that were labelled separately often disagree, and are evidence for each other.
    """
    numbers = number_distinct_rows(device, data.values)
    sizes = np.bincount(numbers)
    repeated = sizes > 1
    if len(sizes) < FEWEST_DISTINCT or sizes[repeated].sum() < LEAST_REPEATED * data.n_rows:
        return None
    return (
        numbers
        if is_conflicting(numbers, data.labels)[repeated].mean() <= MOST_CONFLICTING
        else None
    )
