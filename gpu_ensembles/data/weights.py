"""Validates and combines sample weights and class weights, and encodes groups."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpu_ensembles.data.labels import read_vector
from gpu_ensembles.data.values import is_number


def row_weights(
    sample_weight: Any, class_weight: Any, classes: np.ndarray, codes: np.ndarray
) -> np.ndarray | None:
    """Each row's sample weight times its class weight, scaled to a maximum of 1, or None."""
    if sample_weight is None and class_weight is None:
        return None
    weights = read_weights(sample_weight, len(codes))
    factors = _class_factors(class_weight, classes)
    positive = (weights > 0) & (factors[codes] > 0)
    if class_weight == "balanced":
        weights = _balance(weights, codes, len(classes))

    weighted = classes[np.bincount(codes[positive], minlength=len(classes)) > 0]
    if len(weighted) == 0:
        raise ValueError("The weights of all rows are zero.")
    if len(weighted) == 1:
        raise ValueError(
            f"Only one class ({weighted[0]}) has a weight above zero, but two classes are needed."
        )
    # Multiplying mantissas and adding exponents separately avoids overflow and underflow.
    (mantissas, exponents), (scales, shifts) = np.frexp(weights), np.frexp(factors)
    exponents += shifts[codes]
    with np.errstate(under="ignore"):
        weights = np.ldexp(mantissas * scales[codes], exponents - exponents[positive].max())
        weights /= weights.max()
    # A weight of zero leaves a row out, so no positive weight may round to zero.
    return np.maximum(weights, np.finfo(np.float64).tiny, out=weights, where=positive)


def class_weights(class_weight: Any, classes: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """Each class's weight, scaled to a maximum of 1. "balanced" gives 1 / `sizes`."""
    if class_weight is None:
        return None
    factors = _class_factors(class_weight, classes)
    if class_weight == "balanced":
        factors = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
    if np.count_nonzero(factors) < 2:
        raise ValueError("class_weight must leave two classes with a weight above zero.")
    return factors / factors.max()


def weights_or_ones(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    return np.ones(n_rows) if weights is None else weights


def limit_heavy_rows(weights: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights with the heavy rows scaled to at most half of the total, and a mask of those.

    Of n rows, one is heavy if it weighs over sqrt(n) times both the mean of min(weights, its own)
    and the median of its class without the heaviest. So fewer than sqrt(n) rows are, and a weight
    that a whole class shares makes none heavy.
    """
    present = weights > 0
    factor = np.sqrt(np.count_nonzero(present))
    is_heavy = np.zeros(len(weights), bool)
    if weights.max() <= factor * weights[present].min():
        return weights, is_heavy
    ascending = np.sort(weights[present])
    clipped_sums = ascending.cumsum() + ascending * np.arange(len(ascending))[::-1]
    is_heavy = weights > ascending[factor * ascending <= clipped_sums][-1]
    for label in np.unique(labels[is_heavy]):
        is_own = present & (labels == label)
        if len(others := np.sort(weights[is_own])[:-1]):
            is_heavy[is_own] &= weights[is_own] > factor * others[(len(others) - 1) // 2]
    if (heavy := weights[is_heavy].sum()) > (rest := weights[~is_heavy].sum()):
        weights = np.where(is_heavy, weights / heavy * rest, weights)
    return weights / weights.max(), is_heavy


def encode_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Int32 group codes in order of first appearance, so the groups need not be sortable."""
    if groups is None:
        return None
    codes, distinct = pd.factorize(read_vector(groups, n_rows, "groups").factorize()[0])
    if len(distinct) < 2:
        raise ValueError("groups holds a single group, so no row could be left out of a sample.")
    return codes.astype(np.int32)


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    cells = read_vector(sample_weight, n_rows, "sample_weight")
    if cells.values.dtype.kind not in "biuf":
        for value in cells.values:
            if not is_number(value):
                raise ValueError(f"sample_weight must hold numbers, but holds {value!r}.")
    weights = cells.spread(cells.values.astype(np.float64), np.nan)
    for problem, bad in (("infinite", np.isinf(weights)), ("negative", weights < 0)):
        if bad.any():
            raise ValueError(
                f"sample_weight has {bad.sum():,} {problem} value(s), the first in row "
                f"{bad.argmax()}."
            )
    return weights


def _class_factors(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """The weight that a dict gives each class; ones for None and "balanced"."""
    factors = np.ones(len(classes))
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return factors
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    codes = {_comparable(label): code for code, label in enumerate(classes)}
    for label, factor in class_weight.items():
        if _comparable(label) not in codes:
            known = np.array2string(classes, separator=", ", threshold=20)
            raise ValueError(f"class_weight has the key {label!r}, but the classes are {known}.")
        if not (is_number(factor) and 0 <= float(factor) < np.inf):
            raise ValueError(
                f"class_weight[{label!r}] must be a finite, non-negative number, not {factor!r}."
            )
        factors[codes[_comparable(label)]] = factor
    return factors


def _comparable(label: Any) -> Any:
    """The label as a dict key. Equal dates of different types would have different hashes."""
    if isinstance(label, dt.date | np.datetime64):
        return pd.Timestamp(label)
    return pd.Timedelta(label) if isinstance(label, np.timedelta64) else label


def _balance(weights: np.ndarray, codes: np.ndarray, n_classes: int) -> np.ndarray:
    """Each weight divided by its class's total."""
    # Dividing by the class's largest weight first keeps its total finite.
    peaks = np.zeros(n_classes)
    np.maximum.at(peaks, codes, weights)
    with np.errstate(under="ignore"):
        weights = weights / np.where(peaks > 0, peaks, 1)[codes]
        return weights / np.maximum(np.bincount(codes, weights), 1)[codes]
