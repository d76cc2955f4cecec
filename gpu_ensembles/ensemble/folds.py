"""Cross-validation folds that depend only on the seed."""

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.hashing import random_keys

NO_FOLD = -1


def assign_folds(data: TrainingSet, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold: by whole groups if there are any, and otherwise even within each class.

    Rows of weight zero get NO_FOLD. With fewer rows or groups than folds, the last stay empty.
    """
    rows = np.arange(data.n_rows) if data.weights is None else np.flatnonzero(data.weights)
    folds = np.full(data.n_rows, NO_FOLD)
    if data.groups is None:
        order = np.lexsort((random_keys(seed, "folds", rows), data.labels[rows]))
        folds[rows[order]] = np.arange(len(rows)) % n_folds
    else:
        groups, members = np.unique(data.groups[rows], return_inverse=True)
        ranks = np.argsort(np.argsort(random_keys(seed, "folds", groups)))
        folds[rows] = ranks[members] % n_folds
    return folds
