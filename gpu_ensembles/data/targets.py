"""Tells integer classes from a measurement, such as a price, in the target."""

import numpy as np
import scipy

from gpu_ensembles.data.labelled_rows import LabelledRows
from gpu_ensembles.data.names import is_named_as_code, is_named_as_id, is_named_as_measurement
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.products import one_blas_thread

# A target with at most this many distinct values is classes, however few rows each has.
FEW_CLASSES = 20
# Up to MAX_GRADES values are ordinal classes, even if the features follow their order. Consecutive
# integers from 0 or 1 may run to 100.
MAX_GRADES, MAX_CONSECUTIVE_GRADES = 50, 101
# With distinct values in over this fraction of the rows, too few repeat to be classes.
MAX_DISTINCT = 0.8
N_BINS = 5
MAX_SAMPLED_ROWS, SAMPLED_CELLS, MIN_SAMPLED_COLUMNS = 200_000, 2**18, 16


def refuse_measurement(
    y: LabelledRows, classes: np.ndarray, labels: np.ndarray, values: Array
) -> None:
    """Raise ValueError if y is a measurement. `labels` and `values` may be a sample of the rows."""
    if y.are_classes or classes.dtype.kind not in "iufmM":
        return
    if is_measurement(y.name, classes.astype(np.float64), labels, values):
        raise ValueError(
            f"y has {len(classes):,} different values from {classes[0]} to {classes[-1]}, and "
            "looks like a continuous measurement or an ID, not like classes. Group the values "
            "into ranges, as with pandas.qcut. If they are classes, give y a categorical dtype "
            "or convert it to str."
        )


def may_be_measurement(n_classes: int, n_rows: int) -> bool:
    return n_classes > MAX_GRADES or n_classes > max(FEW_CLASSES, n_rows / 2)


def is_measurement(name: str, numbers: np.ndarray, labels: np.ndarray, values: Array) -> bool:
    """Whether the target is a measurement, given its `name`, distinct `numbers` and class codes.

    The numbers alone seldom tell, since class codes can have any range, spacing and frequencies. So
    the name decides, or else the features, `values`. Their adjusted R^2 is compared for rows
    grouped by class, by pairs of adjacent classes, and by N_BINS ranges of classes. The ranges
    explain about as much as the classes do for a measurement, and much less for true classes.
    """
    n_classes, n_rows = len(numbers), len(labels)
    if not may_be_measurement(n_classes, n_rows):
        return False
    if is_named_as_measurement(name) or n_classes > MAX_DISTINCT * n_rows:
        return True
    are_consecutive = numbers.min() in (0, 1) and np.ptp(numbers) < n_classes
    if are_consecutive and n_classes <= MAX_CONSECUTIVE_GRADES:
        return False
    seldom_repeat = n_classes > n_rows / 2 and not are_consecutive
    if (is_named_as_code(name) or is_named_as_id(name)) and not seldom_repeat:
        return False
    ranks = np.argsort(np.argsort(numbers))[labels]
    rows = _balanced_sample(ranks, n_classes)
    features, ranks = _standardised_ranks(values, rows), ranks[rows]
    by_class, class_error = _explained_variance(features, ranks)
    by_pair, _ = _explained_variance(features, ranks // 2)
    by_order, order_error = _explained_variance(features, ranks * N_BINS // n_classes)
    # Codes may follow a taxonomy, but each class still differs from the next. The 0.005 exceeds
    # what one step of a noiseless measurement explains.
    stand_apart = by_class - by_pair > max(3 * class_error, 0.25) * (1 - by_class) + 0.005
    if stand_apart or (by_class - 2 * by_order > 3 * class_error and not seldom_repeat):
        return False
    is_sparse = n_classes > MAX_CONSECUTIVE_GRADES and n_classes < 0.9 * np.ptp(numbers)
    return bool(by_order > 5 * order_error or seldom_repeat or is_sparse)


def _balanced_sample(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """A few rows of each class, sorted by class, so that no large class can pass for a trend."""
    size = min(len(labels), MAX_SAMPLED_ROWS)
    rows = np.random.default_rng(0).choice(len(labels), size, replace=False)
    rows = rows[np.argsort(labels[rows].astype(np.int16), kind="stable")]
    places = np.arange(size) - np.searchsorted(labels[rows], labels[rows])
    return rows[places < 4 + 1000 // n_classes]


def _standardised_ranks(values: Array, rows: np.ndarray) -> np.ndarray:
    step = -(-values.shape[1] // max(MIN_SAMPLED_COLUMNS, SAMPLED_CELLS // len(rows)))
    sample = to_host(values[rows][:, ::step])
    ranks = scipy.stats.rankdata(np.where(np.isnan(sample), np.inf, sample), axis=0)
    return scipy.stats.zscore(ranks[:, np.ptp(ranks, axis=0) > 0], ddof=1)


def _explained_variance(features: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The columns' mean adjusted R^2 on sorted `groups`, and its standard error under no effect.

    For n rows and k groups, R^2 = 1 - (SS_within / (n - k)) / (SS_total / (n - 1)). For one column
    its standard error is sqrt(2 (k - 1) / (n (n - k))).
    """
    _, starts, sizes = np.unique(groups, return_index=True, return_counts=True)
    (n_rows, n_columns), n_groups = features.shape, len(sizes)
    if n_groups == n_rows or not n_columns:
        return 0, 1
    between = (np.square(np.add.reduceat(features, starts)).mean(axis=1) / sizes).sum()
    unexplained = (n_rows - 1 - between) / (n_rows - n_groups)
    # Correlated columns share their chance effects, so their mean has a larger standard error.
    with one_blas_thread():
        products = features.T @ features if n_rows > n_columns else features @ features.T
    spread = np.sqrt(np.square(products).sum()) / features.size
    return 1 - unexplained, spread * np.sqrt(2 * (n_groups - 1) / (n_rows * (n_rows - n_groups)))
