"""Decides which rows are copies of each other.

A set of rows counts as copies if they are close, much closer to each other than to any other row,
and alike in too many rare values for chance. The last test spares the equal rows of a table with
few discrete columns. Each set is judged by itself, so one pair of copies is found as reliably as a
table full of them.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.data.copies.closeness import ColumnProfile
from gpu_ensembles.data.copies.identical import row_hashes
from gpu_ensembles.data.copies.neighbours import neighbouring_pairs
from gpu_ensembles.data.copies.row_sets import RowSets, components, needed_evidence
from gpu_ensembles.data.copies.sparse_rows import sparse_hashes, with_sparse_rows
from gpu_ensembles.data.sparse.rows import SparseRows
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device, nearest_device
from gpu_ensembles.device.cpu import Cpu

# Copies lie within this mean distance, in standard deviations. Clusters are tried at N_DISTANCES
# thresholds up to it, each three times the last.
MAX_DISTANCE, N_DISTANCES = 0.15, 7
# Other rows must be this many times farther away than the copies are from each other.
ISOLATION = 4.5
# If over this fraction of the rows are copies, a second search needs less evidence and isolation.
MANY_COPIES, RELAXED_ISOLATION, EXAMINED_PAIRS = 0.08, 3, 500
MIN_DENSITY = 0.25


@dataclass(frozen=True)
class Repeats:
    """A table's sets of `identical` rows and of `copies`. Neither implies the other."""

    identical: RowSets
    copies: RowSets

    @classmethod
    def find(
        cls,
        values: Array,
        n_categories: tuple[int, ...],
        labels: np.ndarray,
        n_threads: int,
        sparse_rows: SparseRows | None = None,
    ) -> Self:
        with Cpu(n_threads) as cpu, nearest_device(values, cpu) as device:
            hashes = row_hashes(device, values)
            if sparse_rows is not None:
                hashes += sparse_hashes(sparse_rows)
            identical = RowSets.of_equal(hashes)
            if _are_mostly_zeros(values, sparse_rows):
                copies = identical.keep(np.zeros(len(identical.firsts), bool))
            else:
                profile = ColumnProfile.of(values, n_categories)
                copies = find_copies(device, values, profile, identical, len(values))
        if sparse_rows is not None:
            copies = with_sparse_rows(copies, identical, sparse_rows)
        return cls(identical, copies.without_whole_classes(labels))

    @classmethod
    def of(cls, data: TrainingSet, n_threads: int) -> Self:
        own = data.without_derived()
        return cls.find(own.values, own.n_categories, own.labels, n_threads, own.sparse_rows)


def _are_mostly_zeros(values: Array, sparse_rows: SparseRows | None) -> bool:
    """Whether these are columns of a sparse matrix in which any two rows would look close."""
    if sparse_rows is None or sparse_rows.is_word is not None:
        return False
    return np.count_nonzero(values) < MIN_DENSITY * values.size


def with_copies_grouped(
    data: TrainingSet, copies: RowSets | None, n_threads: int = 1
) -> TrainingSet:
    """`data` with each set of copies in one group. If `copies` is None, they are searched for."""
    if data.redundancy is not None:
        return data
    if copies is None:
        copies = Repeats.of(data, n_threads).copies
    return replace(data, groups=copies.as_groups(data.groups), redundancy=copies.redundancy)


def copy_groups(
    values: Array,
    n_categories: tuple[int, ...],
    labels: np.ndarray,
    groups: np.ndarray | None,
    n_threads: int = 1,
    sparse_rows: SparseRows | None = None,
) -> np.ndarray | None:
    """Group codes that keep together both copies and the given `groups`, of any type."""
    copies = Repeats.find(values, n_categories, labels, n_threads, sparse_rows).copies
    return copies.as_groups(None if groups is None else pd.factorize(groups)[0])


def find_copies(
    device: Device, values: Array, profile: ColumnProfile, identical: RowSets, n_rows: int
) -> RowSets:
    """The sets of copies in `values`, which may be one partition of a table of `n_rows`."""
    search = _Search(device, values, identical, n_rows)
    search.find_pairs(profile)
    copies = search.run(profile, 0, ISOLATION, {0, profile.max_ignored})
    fraction = len(copies.rows) / len(values)
    if not MANY_COPIES < fraction < 1:
        return copies
    # Many copies raise the prior odds of a doubtful set, and show which columns are volatile.
    pairs = np.column_stack([copies.rows, copies.firsts[copies.sets]])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    ends = pairs[:: 1 + len(pairs) // EXAMINED_PAIRS].T.copy()
    profile = profile.ignoring_volatile(*(to_host(values[rows]) for rows in ends))
    if np.count_nonzero(profile.weights < 1) > profile.max_ignored:
        # No pass left out all the volatile columns at once, so most copies were never paired.
        search.find_pairs(profile)
    return search.run(profile, np.log2(fraction / MANY_COPIES), RELAXED_ISOLATION, {0})


class _Search:
    """Accumulates links between copies over runs. Identical rows are searched as one row."""

    def __init__(self, device: Device, values: Array, identical: RowSets, n_rows: int) -> None:
        self._device, self._values, self._n_rows = device, values, n_rows
        self._originals, self._firsts = identical.leaders(), identical.firsts
        self._n_equal = np.bincount(self._originals, minlength=len(values))
        self._links: list[np.ndarray] = []

    def find_pairs(self, profile: ColumnProfile) -> None:
        distinct = np.flatnonzero(self._n_equal) if len(self._firsts) else None
        self._pairs = neighbouring_pairs(self._device, self._values, profile, distinct)

    def run(
        self, profile: ColumnProfile, bonus_bits: float, isolation: float, ignored_counts: set[int]
    ) -> RowSets:
        def are_copies(ends: np.ndarray, sizes: Any) -> np.ndarray:
            evidence = profile.evidence(self._device, self._values, ends) + bonus_bits
            return evidence > needed_evidence(self._n_rows, sizes)

        exact = np.column_stack([self._firsts, self._firsts])
        self._links.append(exact[are_copies(exact, self._n_equal[self._firsts])])
        for n_ignored in ignored_counts:
            distances = profile.distances(self._device, self._values, self._pairs, n_ignored)
            finite = np.flatnonzero(distances < np.inf)
            self._pairs, distances = self._pairs.take(finite, axis=0), distances[finite]
            # In a dense table all rows have close neighbours, and few are worth clustering.
            closest = self._pairs.take(_closest(self._pairs, distances, len(self._values)), axis=0)
            is_promising = np.zeros(len(self._values), bool)
            is_promising[closest[are_copies(closest, 2)]] = True
            kept = np.flatnonzero(is_promising[self._pairs[:, 0]] | is_promising[self._pairs[:, 1]])
            for rows, sets in _isolated_sets(self._pairs[kept], distances[kept], isolation):
                # Testing a set's first and last rows rejects a long chain of merely similar rows.
                ends = np.empty((sets.max() + 1, 2), np.int64)
                ends[sets[::-1], 0], ends[sets, 1] = rows[::-1], rows
                accepted = are_copies(ends, np.bincount(sets, self._n_equal[rows]))[sets]
                self._links.append(np.column_stack([rows, ends[sets, 0]])[accepted])
        return self._linked_sets()

    def _linked_sets(self) -> RowSets:
        linked, ends = np.unique(np.concatenate(self._links), return_inverse=True)
        sets = np.full(len(self._values), -1, np.int32)
        sets[linked] = components(len(linked), *ends.reshape(-1, 2).T)
        sets = sets[self._originals]
        rows = np.flatnonzero(sets >= 0).astype(np.int32)
        return RowSets(len(sets), rows, pd.factorize(sets[rows])[0].astype(np.int32))


def _closest(pairs: np.ndarray, distances: np.ndarray, n_rows: int) -> np.ndarray:
    """The positions of the pairs within MAX_DISTANCE that are the closest for one of their rows."""
    nearest = np.full(n_rows, MAX_DISTANCE, np.float32)
    for rows in pairs.T:
        np.minimum.at(nearest, rows, distances)
    return np.flatnonzero((distances == nearest[pairs[:, 0]]) | (distances == nearest[pairs[:, 1]]))


def _isolated_sets(
    pairs: np.ndarray, distances: np.ndarray, isolation: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Single-linkage clusters whose nearest outside row is `isolation` times their longest link.

    For each threshold, the smallest first, it gives ascending rows and their clusters' numbers.
    """
    if not len(pairs):
        return []
    rows, ends = np.unique(pairs, return_inverse=True)
    # SciPy takes a distance of zero for no edge.
    edges = distances.astype(np.float64) + 1e-12, ends.reshape(-1, 2).T.astype(np.int32)
    graph = sparse.csr_array(edges, (len(rows), len(rows)))
    tree = sparse.csgraph.minimum_spanning_tree(graph).tocoo()
    found, n_linked = [], 0
    for limit in MAX_DISTANCE / 3.0 ** np.arange(N_DISTANCES)[::-1]:
        linked = tree.data <= limit
        if linked.sum() == n_linked:
            continue
        clusters, n_linked = components(len(rows), tree.row[linked], tree.col[linked]), linked.sum()
        inner, outer = np.zeros(len(rows)), np.full(len(rows), np.inf)
        np.maximum.at(inner, clusters[tree.row[linked]], tree.data[linked])
        for end in (tree.row, tree.col):
            np.minimum.at(outer, clusters[end[~linked]], tree.data[~linked])
        kept = ((inner > 0) & (outer > isolation * inner))[clusters]
        if kept.any():
            found.append((rows[kept], np.unique(clusters[kept], return_inverse=True)[1]))
    return found
