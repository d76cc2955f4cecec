"""Keeping copies together in a table that is seen one partition at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.copies.closeness import ColumnProfile
from gpu_ensembles.data.copies.identical import row_hashes
from gpu_ensembles.data.copies.row_sets import RowSets, needed_evidence
from gpu_ensembles.data.copies.search import find_copies
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys


@dataclass(frozen=True)
class CopyKeys:
    """Gives copies one key with no exchange between partitions.

    Identical rows have the same hash anywhere. Near-copies are found within a partition only.
    `common` has the estimated number of rows for each hash that a sample holds more than once.
    """

    profile: ColumnProfile
    common: pd.Series
    n_rows: int

    @classmethod
    def from_sample(cls, encoder: TableEncoder, sample: np.ndarray, n_rows: int) -> Self:
        # A text's own column is only its length, and its derived ones tell it from other texts.
        sample, n_categories = (
            (sample, encoder.n_categories) if encoder.text else encoder.without_derived(sample)
        )
        counts = pd.Series(row_hashes(Cpu(), sample)).value_counts()
        common = 1 + (counts[counts > 1] - 1) * n_rows / len(sample)
        return cls(ColumnProfile.of(sample, n_categories), common, n_rows)

    def of(self, values: np.ndarray, row_numbers: np.ndarray) -> np.ndarray:
        """A uint64 for each row. `row_numbers` are its place in the whole table."""
        values = values[:, : len(self.profile.sample)]  # derived columns come last
        hashes, rows = row_hashes(Cpu(), values), np.arange(len(values))
        evidence = self.profile.evidence(Cpu(), values, np.column_stack([rows, rows]))
        sizes = self.common.reindex(hashes, fill_value=2).to_numpy()
        is_rare = evidence > needed_evidence(self.n_rows, sizes)
        keys = np.where(is_rare, hashes, random_keys(0, "copies", row_numbers))
        copies = find_copies(Cpu(), values, self.profile, RowSets.of_equal(hashes), self.n_rows)
        lowest = pd.Series(keys[copies.rows]).groupby(copies.sets).transform("min")
        keys[copies.rows] = np.where(is_rare[copies.rows], lowest, keys[copies.rows])
        return keys
