"""Cross-validation folds that depend only on the seed."""

import math

import numpy as np

from gpu_ensembles.device.hashing import random_keys

NO_FOLD = -1
HELD_OUT_ROWS = 10_000


def assign_folds(
    labels: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    n_folds: int,
    seed: int,
) -> np.ndarray:
    """Each row's fold: by whole groups if there are any, and otherwise even within each class.

    Rows of weight zero get NO_FOLD. With fewer rows or groups than folds, the last stay empty.
    """
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    folds = np.full(len(labels), NO_FOLD)
    if groups is None:
        order = np.lexsort((random_keys(seed, "folds", rows), labels[rows]))
        folds[rows[order]] = np.arange(len(rows)) % n_folds
    else:
        distinct, members = np.unique(groups[rows], return_inverse=True)
        ranks = np.argsort(np.argsort(random_keys(seed, "folds", distinct)))
        folds[rows] = ranks[members] % n_folds
    return folds


def count_folds_to_run(folds: np.ndarray, n_folds: int) -> int:
    """As many as it takes to hold out HELD_OUT_ROWS, which bounds the cost on a large table."""
    n_present = int((folds != NO_FOLD).sum())
    return min(int(folds.max()) + 1, math.ceil(HELD_OUT_ROWS * n_folds / n_present))


def deal_folds(
    labels: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> np.ndarray:
    """As `assign_folds`, in linear time: each class's rows or groups are dealt out in their order.

    Every `n_folds` of them go once around the folds, from a random start. A group counts under the
    label of its last row.
    """
    rows = np.flatnonzero(weights)
    units, unit_labels = rows, labels[rows].astype(np.int16)
    if groups is not None:
        by_group = np.full(groups.max() + 1, -1, np.int16)
        by_group[groups[rows]] = unit_labels
        units = np.flatnonzero(by_group >= 0)
        unit_labels = by_group[units]
    n_folds = min(n_folds, len(units))
    starts = random_keys(seed, "folds", range(-(-len(units) // n_folds))) % np.uint64(n_folds)
    turns = (np.arange(n_folds, dtype=np.int16)[:, None] + np.arange(n_folds)) % n_folds
    folds = np.full(len(labels if groups is None else by_group), NO_FOLD, np.int16)
    folds[units[np.argsort(unit_labels, kind="stable")]] = turns[starts].ravel()[: len(units)]
    return folds if groups is None else np.where(weights > 0, folds[groups], NO_FOLD)
