"""Puts columns of any kind and unit on one scale of small whole numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

N_LEVELS = 64
# The level of a missing value, which is no ordered value's neighbour.
MISSING = 2 * N_LEVELS


@dataclass(frozen=True)
class Scale:
    """An ordered value's level is its mid-rank in the sample, from 0 to N_LEVELS.

    A category's level is its rank by frequency. `marks` has the quantiles, or those categories.
    """

    is_ordered: bool
    marks: np.ndarray

    @classmethod
    def fit(cls, column: np.ndarray, is_ordered: bool) -> Self:
        filled = np.sort(column[~np.isnan(column)])
        if not is_ordered:
            categories, counts = np.unique(column, return_counts=True)
            return cls(False, categories[np.argsort(-counts, kind="stable")])
        places = (np.arange(N_LEVELS) + 0.5) * len(filled) // N_LEVELS
        return cls(True, filled[places.astype(int)] if len(filled) else filled)

    def levels(self, column: np.ndarray) -> np.ndarray:
        """A category that the sample lacks gets the level after all the others."""
        if not self.is_ordered:
            levels = pd.Index(self.marks.astype(float)).get_indexer(column.astype(float))
            return np.where(levels < 0, len(self.marks), levels)
        below, through = (self.marks.searchsorted(column, side) for side in ("left", "right"))
        return np.where(np.isnan(column), MISSING, (below + through) // 2)
