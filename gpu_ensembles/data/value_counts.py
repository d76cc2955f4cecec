"""A column's distinct values and their counts, in a form that can be merged across partitions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.columns import Cells

# A sample of this size estimates the number of distinct values to within 1%.
COUNTED_VALUES = 2**15


@dataclass(frozen=True)
class ValueCounts:
    """The distinct values of a column, or the `fraction` of them with the lowest hashes.

    Sampling by hash takes all the rows of a value or none, however the rows are ordered or split.
    So len(values) / fraction estimates the number of distinct values.
    """

    values: np.ndarray
    counts: np.ndarray
    n_filled: int  # rows of the whole column that are not missing
    is_categorical: bool = False  # by its dtype
    fraction: float = 1.0

    @classmethod
    def of(cls, cells: Cells) -> Self:
        codes, values = cells.in_use().factorize()
        counts = np.bincount(codes.astype(np.intp) + 1, minlength=len(values) + 1)[1:]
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
