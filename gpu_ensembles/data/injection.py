"""Injects label noise, to test how a method copes with it."""

from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from gpu_ensembles.data.alignment import align, index_of
from gpu_ensembles.data.labels import encode_labels, read_vector
from gpu_ensembles.data.synthetic import Seed
from gpu_ensembles.data.weights import encode_groups

# The new labels, and a mask of the rows in which they differ from the old.
Flipped: TypeAlias = tuple[Any, np.ndarray]


def flip_labels(y: Any, rate: float, *, random_state: Seed = None) -> Flipped:
    """Change each label with probability `rate` to one of the other classes, chosen uniformly.

    Like the other `flip_labels` functions, it takes labels of any type, leaves `y` unchanged, and
    returns the new labels and a boolean mask of the rows that changed. A pandas Series gives a
    Series with the same index; anything else gives a NumPy array. With one seed, a higher rate only
    adds flips.
    """
    classes, codes = _read(y)
    shifts = _draw_shifts(len(codes), check_rate(rate), len(classes), random_state)
    return _relabelled(y, classes, codes, codes + shifts)


def flip_labels_by_class(y: Any, matrix: Any, *, random_state: Seed = None) -> Flipped:
    """Give a row of true class i the label j with probability `matrix[i, j]`.

    Classes are in sorted order, unless `matrix` is a DataFrame that names them, as an audit's
    `noise_matrix` does.
    """
    classes, codes = _read(y)
    limits = _read_matrix(matrix, classes).cumsum(axis=1)
    randoms, new = check_random_state(random_state).rand(len(codes)), codes.copy()
    for code, row in enumerate(limits):
        members = codes == code
        new[members] = np.searchsorted(row / row[-1], randoms[members], side="right")
    return _relabelled(y, classes, codes, new)


def flip_labels_by_feature(
    y: Any, feature: Any, rate: float, *, random_state: Seed = None
) -> Flipped:
    """Like `flip_labels`, but a row's probability rises linearly with its rank by `feature`.

    At quantile q of `feature` it is rate + min(rate, 1 - rate) * (2 q - 1), whose mean is `rate`.
    `feature` has one number for each row, such as a column, or `-posterior.max(axis=1)` for noise
    near the class boundary.
    """
    (classes, codes), rate = _read(y), check_rate(rate)
    cells = read_vector(align(feature, index_of(y), "feature", "y"), len(codes), "feature")
    if cells.values.dtype.kind not in "biufmM":
        raise ValueError("feature must hold numbers or dates. For categories, flip by group.")
    values = cells.values if cells.rows is None else cells.values[cells.rows]
    quantiles = (pd.Series(values).rank().to_numpy() - 0.5) / len(codes)
    probabilities = rate + min(rate, 1 - rate) * (2 * quantiles - 1)
    shifts = _draw_shifts(len(codes), probabilities, len(classes), random_state)
    return _relabelled(y, classes, codes, codes + shifts)


def flip_labels_by_group(y: Any, groups: Any, rate: float, *, random_state: Seed = None) -> Flipped:
    """Change all of a group's labels with probability `rate`. Labels that agreed still agree."""
    classes, codes = _read(y)
    groups = align(groups, index_of(y), "groups", "y")
    if (numbers := encode_groups(groups, len(codes))) is None:
        raise ValueError("groups must hold a value for each row, but is None.")
    shifts = _draw_shifts(numbers.max() + 1, check_rate(rate), len(classes), random_state)
    return _relabelled(y, classes, codes, codes + shifts[numbers])


def check_rate(rate: Any) -> float:
    if not isinstance(rate, Real) or isinstance(rate, bool) or not 0 <= float(rate) <= 1:
        raise ValueError(f"A noise rate is a number from 0 to 1, such as 0.2, not {rate!r}.")
    return float(rate)


def _read(y: Any) -> tuple[np.ndarray, np.ndarray]:
    return encode_labels(y, 0 if y is None else len(y), "label noise")


def _draw_shifts(n: int, probability: float | np.ndarray, n_classes: int, seed: Seed) -> np.ndarray:
    """Offsets to add to the class codes: nonzero with this probability, and otherwise zero."""
    random = check_random_state(seed)
    return (random.rand(n) < probability) * random.randint(1, n_classes, n)


def _read_matrix(matrix: Any, classes: np.ndarray) -> np.ndarray:
    if isinstance(matrix, pd.DataFrame):
        if not set(matrix.index) == set(matrix.columns) == set(pd.Index(classes)):
            raise ValueError(f"The matrix's index and columns must be the classes, {classes}.")
        matrix = matrix.reindex(index=classes, columns=classes)
    matrix = np.asarray(matrix, np.float64)
    if matrix.shape != (len(classes),) * 2:
        raise ValueError(f"matrix has shape {matrix.shape}, but y has {len(classes)} classes.")
    if not (matrix.min() >= 0 and np.allclose(matrix.sum(axis=1), 1, atol=1e-3)):
        raise ValueError("Each row of the matrix must hold probabilities that add up to 1.")
    return matrix


def _relabelled(y: Any, classes: np.ndarray, codes: np.ndarray, new: np.ndarray) -> Flipped:
    new = new % len(classes)
    if not isinstance(y, pd.Series):
        return classes[new], new != codes
    # Taking each label from a row that has it keeps any dtype, categories included.
    examples = np.unique(codes, return_index=True)[1]
    return y.iloc[examples[new]].set_axis(y.index), new != codes
