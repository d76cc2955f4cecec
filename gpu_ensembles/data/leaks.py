"""Detects target leakage: columns from which the label can be read."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from gpu_ensembles.device.arrays import Array, to_host

# Columns are screened on random rows, about this many cells in all.
SAMPLED_CELLS, MIN_SAMPLED_ROWS = 2**20, 3000
MIN_ROWS = 30
# A column leaks if it predicts the label with under this fraction of the errors of always guessing
# the most frequent class. Guessing must make at least MIN_GUESSING_ERRORS.
LEAKED_ERRORS, MIN_GUESSING_ERRORS = 0.02, 5
# Screening allows ten times as many errors, so that sampling does not hide a leak.
SCREENED_ERRORS = 10 * LEAKED_ERRORS


def sample_rows(values: Array) -> np.ndarray:
    """The positions of a random sample of rows."""
    n_rows, n_columns = values.shape
    size = min(n_rows, max(MIN_SAMPLED_ROWS, SAMPLED_CELLS // n_columns))
    return np.random.default_rng(0).choice(n_rows, size, replace=False)


def find_leaks(
    values: Array,
    n_categories: Sequence[int],
    labels: np.ndarray,
    find_groups: Callable[[], np.ndarray | None],
    fraction: float = 1.0,
) -> list[int]:
    """The columns in which each value, or each interval of values, has one label.

    Each column is screened on a sample, sorted by its values. Unrelated to the label, it has
    neighbours whose labels differ with probability 1 - sum(p^2); a leak has far fewer.

    Copies and the rows of a group share values and labels anyway, so they are no evidence.
    `find_groups` gives both as group codes, and is called only if a column is suspect. `values` may
    be a random `fraction` of the table's rows.
    """
    if len(labels) < MIN_ROWS:
        return []
    rows = sample_rows(values)
    sample, sampled_labels = np.ascontiguousarray(to_host(values[rows]).T), labels[rows]
    # Missing cells count as one more value, and the encoder has refused infinities.
    sample[np.isnan(sample)] = np.inf
    counts = np.bincount(sampled_labels)
    disagreement, n_classes = 1 - np.square(counts / len(rows)).sum(), np.count_nonzero(counts)
    find_groups, leaks = cache(find_groups), []
    for j, cells in enumerate(sample):
        order = np.argsort(cells)
        differ, is_tie = np.diff(sampled_labels[order]) != 0, cells[order][1:] == cells[order][:-1]
        n_changes = np.count_nonzero(differ) - n_classes
        by_order = not n_categories[j] and n_changes <= SCREENED_ERRORS * disagreement * len(rows)
        by_chance = disagreement * np.count_nonzero(is_tie)
        by_value = 1 + np.count_nonzero(differ & is_tie) < SCREENED_ERRORS * by_chance
        if not (by_order or by_value):
            continue
        # Copies could explain many short runs of one label, but not a few long ones.
        if (n_changes if by_order else np.count_nonzero(~is_tie) - n_classes) > n_classes + 10:
            pairs = np.flatnonzero(is_tie | by_order)
            if (groups := find_groups()) is not None:
                pairs = pairs[np.diff(groups[rows[order]])[pairs] != 0]
            if 1 + differ[pairs].sum() >= SCREENED_ERRORS * disagreement * len(pairs):
                continue
        if _predicts_labels(to_host(values[:, j]), by_order, labels, fraction):
            leaks.append(j)
    return leaks


def _predicts_labels(
    cells: np.ndarray, is_ordered: bool, labels: np.ndarray, fraction: float
) -> bool:
    """Whether each value's most frequent label makes far fewer errors than the table's does."""
    codes = pd.factorize(cells, sort=is_ordered, use_na_sentinel=False)[0]
    n_classes = int(labels.max()) + 1
    pairs, counts = np.unique(codes.astype(np.int64) * n_classes + labels, return_counts=True)
    # Packing a count and a label into one integer lets one maximum find both.
    starts = np.flatnonzero(np.diff(pairs // n_classes, prepend=-1))
    best = np.maximum.reduceat(counts * n_classes + pairs % n_classes, starts)
    (hits, modes), sizes = np.divmod(best, n_classes), np.bincount(codes)
    n_errors = len(labels) - hits.sum()

    def beats_guessing(n_errors: int, labels: np.ndarray) -> bool:
        guessing = len(labels) - np.bincount(labels).max()
        return guessing >= MIN_GUESSING_ERRORS and n_errors < LEAKED_ERRORS * guessing

    # Each change of label along the values counts as an error, beyond one interval for each class.
    n_changes = np.count_nonzero(np.diff(modes)) + 1 - len(np.unique(modes))
    recurs = sizes[codes] > 1
    if is_ordered and n_classes < len(labels) / 4 and beats_guessing(n_errors + n_changes, labels):
        return True
    # A value that occurs once is no evidence. In a sample, each pair stands for others that were
    # split.
    n_recurring = recurs.sum() + 2 * np.count_nonzero(sizes == 2) * (1 / fraction - 1)
    return n_recurring >= len(labels) / 2 and beats_guessing(n_errors, labels[recurs])
