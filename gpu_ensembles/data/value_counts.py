"""A column's distinct values, in a form that the parts of a large table can add up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.columns import Cells
from gpu_ensembles.data.values import distinct_values

# A sample of this size estimates the number of distinct values to within 1%.
COUNTED_VALUES = 2**15


@dataclass(frozen=True)
class ValueCounts:
    """`values` is the `fraction` of the distinct values whose hashes are lowest.

    Sampling by value takes all rows of a value or none, however the rows are ordered or split.
    """

    values: np.ndarray
    counts: np.ndarray
    n_filled: int
    is_categorical: bool = False  # by its dtype
    fraction: float = 1.0

    @classmethod
    def of(cls, cells: Cells) -> Self:
        cells = cells.in_use()
        indices, values = distinct_values(cells.values)
        rows = cells.spread(np.arange(len(values))[indices], -1)
        counts = np.bincount(rows + 1, minlength=len(values) + 1)[1:]
        return cls(values, counts, int(counts.sum()), cells.declared is not None)

    @property
    def n_distinct(self) -> float:
        return len(self.values) / self.fraction

    def sampled(self, fraction: float) -> Self:
        if fraction >= self.fraction:
            return self
        kept = pd.util.hash_array(self.values, categorize=False) < fraction * 2.0**64
        return replace(self, values=self.values[kept], counts=self.counts[kept], fraction=fraction)

    @classmethod
    def merge(cls, parts: Sequence[Self], max_values: float = np.inf) -> Self:
        fraction = min(part.fraction for part in parts)
        parts = [part.sampled(fraction) for part in parts if part.n_filled] or parts[:1]
        series = [pd.Series(part.values, dtype=part.values.dtype) for part in parts]
        indices, values = pd.factorize(pd.concat(series).to_numpy())
        counts = np.bincount(indices, np.concatenate([part.counts for part in parts]))
        n_filled = sum(part.n_filled for part in parts)
        is_categorical = any(part.is_categorical for part in parts)
        merged = cls(values, counts.astype(np.int64), n_filled, is_categorical, fraction)
        while len(merged.values) > max_values:
            merged = merged.sampled(merged.fraction / 2)
        return merged
