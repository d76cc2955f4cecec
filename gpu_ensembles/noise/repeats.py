"""Finding rows whose features are identical."""

import numpy as np
import pandas as pd

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, module_of, to_host
from gpu_ensembles.device.hashing import random_keys

CHUNK_CELLS = 2**18
# Repeated rows are taken for copies when they are this part of the table or more, hardly any two
# disagree, and enough distinct rows remain to learn from.
LEAST_REPEATED, MOST_CONFLICTING, FEWEST_DISTINCT = 0.05, 0.02, 50


def number_distinct_rows(values: Array) -> np.ndarray:
    """The same number for identical rows, found by a 64-bit hash."""
    xp, (n_rows, n_columns) = module_of(values), values.shape
    multipliers = xp.asarray(random_keys(0, "repeats", range(n_columns)) | np.uint64(1))
    step, hashes = max(1, CHUNK_CELLS // n_columns) * (1 if xp is np else 64), []
    for first in range(0, n_rows, step):
        chunk = values[first : first + step].astype(np.float64)
        # There is more than one NaN, and adding zero turns -0.0 into 0.0.
        bits = xp.where(xp.isnan(chunk), np.inf, chunk + 0.0).view(np.uint64)
        for _ in range(2):
            bits ^= bits >> np.uint64(31)
            bits *= multipliers
        hashes.append(to_host(bits.sum(axis=1)))
    return pd.factorize(np.concatenate(hashes))[0].astype(np.int32)


def is_conflicting(numbers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each distinct row, whether it has more than one label."""
    one_label = np.empty(numbers.max() + 1, labels.dtype)
    one_label[numbers] = labels
    return np.bincount(numbers, labels != one_label[numbers]) > 0


def groups_of_copies(data: TrainingSet) -> np.ndarray | None:
    """Groups that keep copied rows from vouching for each other, if the table has such rows.

    Identical rows that were labelled separately often disagree, and are evidence for each other.
    """
    numbers = number_distinct_rows(data.values)
    sizes = np.bincount(numbers)
    repeated = sizes > 1
    if len(sizes) < FEWEST_DISTINCT or sizes[repeated].sum() < LEAST_REPEATED * data.n_rows:
        return None
    return (
        numbers
        if is_conflicting(numbers, data.labels)[repeated].mean() <= MOST_CONFLICTING
        else None
    )
