"""Finding the columns from which the label can be read."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from gpu_ensembles.device.arrays import Array, to_host

# Columns are screened on random rows, about this many cells in all.
SAMPLED_CELLS, MIN_SAMPLED_ROWS = 2**20, 3000
MIN_ROWS = 30
# A leak leaves this fraction of the errors of guessing, of which there must be so many.
LEAKED_ERRORS, MIN_GUESSING_ERRORS = 0.02, 5
# The screen lets through ten times as many errors, so that the sample cannot change the result.
SCREENED_ERRORS = 10 * LEAKED_ERRORS
# Two rows are copies if they are close in this fraction of the other columns, by information.
COPY_SIMILARITY, COMPARED_COLUMNS = 0.7, 32
# Numbers are close if fewer than this fraction of the rows lie between them.
CLOSE_RANKS = 0.01


def sample_rows(values: Array) -> np.ndarray:
    """The positions of some rows, in random order."""
    n_rows, n_columns = values.shape
    size = min(n_rows, max(MIN_SAMPLED_ROWS, SAMPLED_CELLS // n_columns))
    return np.random.default_rng(0).choice(n_rows, size, replace=False)


def find_leaks(
    values: Array,
    n_categories: Sequence[int],
    labels: np.ndarray,
    groups: np.ndarray | None = None,
    fraction: float = 1.0,
) -> list[int]:
    """Columns in which each value, or each stretch of values, has one label.

    Copies of a row and the rows of a group share values and labels anyway, and so prove nothing.
    `values` may be a random `fraction` of the table's rows.
    """
    if len(labels) < MIN_ROWS:
        return []
    rows = sample_rows(values)
    sample, sampled_labels = np.ascontiguousarray(to_host(values[rows]).T), labels[rows]
    # Missing cells count as one more value, and the encoder has refused infinities.
    sample[np.isnan(sample)] = np.inf
    counts = np.bincount(sampled_labels)
    disagreement, n_classes = 1 - np.square(counts / len(rows)).sum(), np.count_nonzero(counts)
    copies, leaks = _Copies(sample, n_categories, None if groups is None else groups[rows]), []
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
            pairs = pairs[~copies.among(order[pairs], order[pairs + 1], j)]
            if 1 + differ[pairs].sum() >= SCREENED_ERRORS * disagreement * len(pairs):
                continue
        if _gives_label_away(to_host(values[:, j]), by_order, labels, fraction):
            leaks.append(j)
    return leaks


class _Copies:
    """Recognises rows of a sample, which has a line for each column, as copies or as one group."""

    def __init__(
        self, sample: np.ndarray, n_categories: Sequence[int], groups: np.ndarray | None
    ) -> None:
        self._sample, self._n_categories, self._groups = sample, n_categories, groups
        self._ranks: dict[int, np.ndarray] = {}

    def _are_close(self, j: int, one: np.ndarray | slice, other: np.ndarray | slice) -> np.ndarray:
        cells = self._sample[j]
        if self._n_categories[j]:
            return cells[one] == cells[other]
        if j not in self._ranks:
            self._ranks[j] = rankdata(cells) / len(cells)
        return abs(self._ranks[j][one] - self._ranks[j][other]) < CLOSE_RANKS

    def among(self, one: np.ndarray, other: np.ndarray, but_column: int) -> np.ndarray:
        """For each pair of rows. A column's information is -log P(two rows are close in it)."""
        n_columns, n_rows = self._sample.shape
        step = -(-n_columns // COMPARED_COLUMNS)
        columns = [j for j in range(0, n_columns, step) if j != but_column]
        close = np.reshape([self._are_close(j, one, other) for j in columns], (-1, len(one)))
        # The sample is in random order, so neighbours in it are random pairs.
        n_close = [self._are_close(j, slice(1, None), slice(-1)).sum() for j in columns]
        chances = np.maximum(np.add(n_close, 1) / n_rows, 2 * CLOSE_RANKS)
        are_copies = -np.log(chances) @ (close - COPY_SIMILARITY) > 0
        # In a narrow table, a second timestamp outweighs that, so most measurements must do.
        is_measured = (chances < 4 * CLOSE_RANKS) & np.equal(self._n_categories, 0)[columns]
        are_copies |= close[is_measured].sum(axis=0) > max(1, is_measured.sum() / 2)
        groups = self._groups
        return are_copies if groups is None else are_copies | (groups[one] == groups[other])


def _gives_label_away(
    cells: np.ndarray, is_ordered: bool, labels: np.ndarray, fraction: float
) -> bool:
    """Compares the errors of each value's commonest label with those of the table's commonest."""
    codes = pd.factorize(cells, sort=is_ordered, use_na_sentinel=False)[0]
    n_classes = int(labels.max()) + 1
    pairs, counts = np.unique(codes.astype(np.int64) * n_classes + labels, return_counts=True)
    # A value's count and commonest label share one integer, so that one maximum finds both.
    starts = np.flatnonzero(np.diff(pairs // n_classes, prepend=-1))
    best = np.maximum.reduceat(counts * n_classes + pairs % n_classes, starts)
    (hits, commonest), sizes = np.divmod(best, n_classes), np.bincount(codes)
    n_errors = len(labels) - hits.sum()

    def beats_guessing(n_errors: int, labels: np.ndarray) -> bool:
        guessing = len(labels) - np.bincount(labels).max()
        return guessing >= MIN_GUESSING_ERRORS and n_errors < LEAKED_ERRORS * guessing

    # Each class may take one stretch of the values for free.
    n_changes = np.count_nonzero(np.diff(commonest)) + 1 - len(np.unique(commonest))
    recurs = sizes[codes] > 1
    if is_ordered and n_classes < len(labels) / 4 and beats_guessing(n_errors + n_changes, labels):
        return True
    # A value that occurs once says nothing. In a sample, a pair stands for many that were split.
    n_recurring = recurs.sum() + 2 * np.count_nonzero(sizes == 2) * (1 / fraction - 1)
    return n_recurring >= len(labels) / 2 and beats_guessing(n_errors, labels[recurs])
