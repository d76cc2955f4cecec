"""Disjoint sets of rows, such as copies. Rows that are in no set take no memory."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

# Groups that share a copy are merged, unless one would then exceed this fraction of the rows.
MAX_JOINED_FRACTION = 0.1
# A set of k among n rows needs log2(n) + MARGIN_BITS + BITS_PER_DOUBLING * log2(k) bits of
# evidence to be copies, because a large set is more likely to be a common kind of case.
MARGIN_BITS, BITS_PER_DOUBLING = 3, 3


@dataclass(frozen=True)
class RowSets:
    """The ascending `rows` that are in a set, and their `sets`, numbered by first appearance."""

    n_rows: int
    rows: np.ndarray
    sets: np.ndarray

    @classmethod
    def of_equal(cls, keys: np.ndarray) -> Self:
        """The rows that share their key with another."""
        # Sorting shows the few repeated keys in less time and memory than numbering them all.
        ordered = np.sort(keys)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        rows = np.flatnonzero(pd.Series(keys).isin(repeated)) if len(repeated) else repeated
        rows = rows.astype(np.int32)
        return cls(len(keys), rows, pd.factorize(keys[rows])[0].astype(np.int32))

    @property
    def firsts(self) -> np.ndarray:
        """Each set's first row."""
        return self.rows[np.diff(np.maximum.accumulate(self.sets), prepend=-1) > 0]

    @property
    def redundancy(self) -> float:
        """The number of rows, divided by the number left if each set counted as one row."""
        return self.n_rows / (self.n_rows - len(self.rows) + len(self.firsts))

    def leaders(self) -> np.ndarray:
        """For every row of the table, the first row of its set, or else itself."""
        leaders = np.arange(self.n_rows, dtype=np.int32)
        leaders[self.rows] = self.firsts[self.sets]
        return leaders

    def keep(self, is_kept: np.ndarray) -> "RowSets":
        """Only the sets that the mask marks."""
        kept, numbers = is_kept[self.sets], np.cumsum(is_kept, dtype=np.int32) - 1
        return RowSets(self.n_rows, self.rows[kept], numbers[self.sets[kept]])

    def with_conflicts(self, labels: np.ndarray) -> "RowSets":
        """Only the sets that have more than one label."""
        differs = labels[self.rows] != labels[self.firsts][self.sets]
        return self.keep(np.bincount(self.sets, differs) > 0)

    def without_whole_classes(self, labels: np.ndarray) -> "RowSets":
        """Drop each set that is most of one class: held out together, it could not be learnt."""
        class_sizes = np.bincount(labels)
        cells = np.ones(len(self.rows)), (self.sets, labels[self.rows])
        shape = len(self.firsts), len(class_sizes)
        counts = sparse.csr_array(cells, shape).tocoo()
        larger = np.maximum(class_sizes[counts.col], np.bincount(self.sets)[counts.row])
        return self.keep(np.bincount(counts.row, counts.data > larger / 2, shape[0]) == 0)

    def as_groups(self, groups: np.ndarray | None) -> np.ndarray | None:
        """Group codes that keep each set together, and as far as possible each of `groups`."""
        if not len(self.rows):
            return groups
        leaders = self.leaders()
        if groups is None:
            return pd.factorize(leaders)[0].astype(np.int32)
        joined = components(groups.max() + 1, groups[self.rows], groups[leaders[self.rows]])[groups]
        limit = max(MAX_JOINED_FRACTION * self.n_rows, np.bincount(groups).max())
        # A few copies could merge all of a table's sites or years. Then only the copies change
        # group.
        codes = pd.factorize(joined if np.bincount(joined).max() <= limit else groups[leaders])[0]
        return codes.astype(np.int32) if codes.any() else groups

    def as_series(self, index: pd.Index | None) -> pd.Series:
        return pd.Series(self.sets, self.rows if index is None else index[self.rows], name="set")


def needed_evidence(n_rows: int, set_sizes: np.ndarray | int) -> np.ndarray:
    return np.log2(n_rows) + MARGIN_BITS + BITS_PER_DOUBLING * np.log2(set_sizes)


def components(n_nodes: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The connected component of each node, given the two ends of each edge."""
    edges = sparse.coo_array((np.ones(len(first), bool), (first, second)), (n_nodes, n_nodes))
    return sparse.csgraph.connected_components(edges, directed=False)[1]
