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
