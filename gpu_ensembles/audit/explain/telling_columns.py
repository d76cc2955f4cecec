"""The columns in which a row's value is much commoner in one class than in another."""

import numpy as np
from scipy import sparse

from gpu_ensembles.audit.explain.levels import MISSING, Scale

# An ordered value is like those within so many levels of it: about a tenth of the sample.
WINDOW = 3
# The standard errors by which the two fractions are moved towards each other, and the ratio that
# must be left between them.
Z, MIN_RATIO = 1.5, 1.15


def count_alike(
    scale: Scale, levels: np.ndarray, classes: np.ndarray, own: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """For each row, how many sampled rows of its two classes, `pairs`, have a value like `own`.

    `levels` and `classes` are those of the sample, in one column.
    """
    shape = max(classes.max(), pairs.max()) + 1, MISSING + 1 + len(scale.marks)
    counts = sparse.csr_array((np.ones(len(levels), np.int32), (classes, levels)), shape)
    if not scale.is_ordered:
        return counts[pairs.ravel(), own.repeat(2)].reshape(-1, 2)
    is_near = abs(np.arange(shape[1])[:, None] - np.arange(shape[1])) <= WINDOW
    return (counts @ is_near.astype(np.int32))[pairs, own[:, None]]


def log_ratios(counts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How surely a value speaks for each of two classes, which are on the last axis.

    The value is in k of a class's n rows. The result is ln(low / (MIN_RATIO * the other's high)),
    and is positive only if chance is an unlikely explanation. The ends of Wilson's interval are

        (k + Z^2 / 2 -+ Z sqrt(k (n - k) / n + Z^2 / 4)) / (n + Z^2).
    """
    spread = Z * np.sqrt(counts * (sizes - counts) / sizes.clip(1) + Z**2 / 4)
    low, high = ((counts + Z**2 / 2 + sign * spread) / (sizes + Z**2) for sign in (-1, 1))
    return np.log(low.clip(1e-12) / (MIN_RATIO * high[..., ::-1]))


def strongest(scores: np.ndarray, most: int) -> list[int]:
    """The places of the highest positive scores, highest first."""
    return [k for k in np.argsort(-scores, kind="stable")[:most].tolist() if scores[k] > 0]


def usual_row(scale: Scale, values: np.ndarray, levels: np.ndarray) -> int:
    """The place of a row with the median value or the commonest category, in a class's column."""
    if not scale.is_ordered:
        return int(np.argmax(levels == np.bincount(levels).argmax()))
    order, n_filled = np.argsort(values, kind="stable"), np.count_nonzero(levels != MISSING)
    return int(order[(n_filled - 1) // 2 if 2 * n_filled >= len(values) else -1])
