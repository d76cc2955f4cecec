"""Rows that take some of the user's columns from one row, and the rest from another."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.sparse.rows import EncodedTable, SparseRows
from gpu_ensembles.device.arrays import to_host


class RowPairs:
    """Pair k is row k of `starts` and row k of `ends`.

    All the encoded columns and sparse features of one of the user's columns move together.
    `columns` lists those of the user's that can matter here, which for a sparse matrix are few.
    """

    def __init__(self, encoder: TableEncoder, starts: EncodedTable, ends: EncodedTable) -> None:
        self.encoder, sources = encoder, encoder.input_of_values
        self._starts, self._ends = (each.values[:, : len(sources)] for each in (starts, ends))
        self._sparse_rows, term_sources, self._is_end_term = None, sources[:0], np.empty(0, bool)
        if starts.sparse_rows is not None and ends.sparse_rows is not None:
            self._sparse_rows, self._is_end_term = _together(starts.sparse_rows, ends.sparse_rows)
            terms = self._sparse_rows.terms
            term_sources = encoder.input_of_sparse_features[terms.indices[terms.indptr[:-1]]]
        self.columns, places = np.unique(np.append(sources, term_sources), return_inverse=True)
        self._value_places, self._term_places = np.split(places, [len(sources)])

    def __len__(self) -> int:
        return len(self._starts)

    def differences(self) -> np.ndarray:
        """Whether a pair's rows may differ in each of `columns`, as [pair, column]."""
        starts, ends = self._starts, self._ends
        pairs, outputs = np.nonzero((starts != ends) & ~(np.isnan(starts) & np.isnan(ends)))
        differs = np.zeros((len(self), len(self.columns)), bool)
        differs[pairs, self._value_places[outputs]] = True
        if self._sparse_rows is not None:
            pairs, terms = self._sparse_rows.counts.nonzero()
            differs[pairs, self._term_places[terms]] = True
        return differs

    def mix(self, ranks: np.ndarray, pairs: np.ndarray, n_taken: np.ndarray) -> EncodedTable:
        """Row i is of `pairs[i]`, with the end's value where a column's rank is below `n_taken[i]`.

        `ranks` is [pair, column].
        """
        is_taken = ranks[:, self._value_places][pairs] < n_taken[:, None]
        values = np.where(is_taken, self._ends[pairs], self._starts[pairs])
        if self._sparse_rows is None:
            return EncodedTable(values)
        counts = self._sparse_rows.counts[pairs]
        rows = np.repeat(np.arange(len(pairs)), np.diff(counts.indptr))
        is_taken = ranks[pairs[rows], self._term_places[counts.indices]] < n_taken[rows]
        counts.data *= is_taken == self._is_end_term[counts.indices]
        counts.eliminate_zeros()
        mixed = replace(self._sparse_rows, counts=counts)
        # The projection draws on several of the user's columns, so it is computed anew.
        wide = self.encoder.text or self.encoder.sparse
        assert wide is not None
        return EncodedTable(np.hstack([values, wide.projection.transform(mixed)]), mixed)


def on_host(table: EncodedTable) -> EncodedTable:
    """The same rows in a NumPy array, without the terms that they do not use."""
    rows = table.sparse_rows
    used = None if rows is None else rows.only(np.arange(rows.n_features))
    return EncodedTable(to_host(table.values[:]), used)


def _together(starts: SparseRows, ends: SparseRows) -> tuple[SparseRows, np.ndarray]:
    """The sum of the two, and which of its terms are the ends'. Every term has a feature."""
    starts, ends = (each.only(np.arange(each.n_features)) for each in (starts, ends))
    counts = sparse.hstack([starts.counts, ends.counts], format="csr")
    terms = sparse.vstack([starts.terms, ends.terms], format="csr")
    return SparseRows(counts, terms), np.arange(counts.shape[1]) >= starts.counts.shape[1]
