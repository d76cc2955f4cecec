"""The sparse features of a table, and the table as models read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpu_ensembles.device.arrays import Array, to_host


@dataclass(frozen=True, eq=False)
class SparseRows:
    """The float32 matrix `counts @ terms` of rows by features, kept as its two factors.

    For text, `counts` has a column for each word and pair of words, and `terms` gives the features
    of each. A word has dozens of character n-grams, so the product would be several times larger.
    `is_word` marks the columns of `counts` that are single words, and is None for other input.
    """

    counts: sparse.csr_array
    terms: sparse.csr_array
    is_word: np.ndarray | None = None

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Self:
        return cls(matrix, sparse.eye_array(matrix.shape[1], dtype=np.float32, format="csr"))

    @classmethod
    def side_by_side(cls, parts: Sequence[Any]) -> Self:
        """The features of several texts, scaled so that a row keeps its length."""
        if len(parts) == 1:
            return parts[0]
        counts = sparse.hstack([part.counts for part in parts], format="csr")
        counts.data /= np.sqrt(np.float32(len(parts)))
        terms = sparse.block_diag([part.terms for part in parts], format="csr")
        return cls(counts, terms, np.concatenate([part.is_word for part in parts]))

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __getitem__(self, rows: slice | Array) -> Self:
        return replace(self, counts=self.counts[rows if isinstance(rows, slice) else to_host(rows)])

    @property
    def n_features(self) -> int:
        return self.terms.shape[1]

    def frequencies(self) -> np.ndarray:
        """How often each feature occurs. A row counts once for each of its words that has it."""
        by_term = np.repeat(column_counts(self.counts), np.diff(self.terms.indptr))
        return np.bincount(self.terms.indices, by_term, self.n_features)

    def only(self, features: np.ndarray) -> "SparseRows":
        """These ascending features, without the columns of `counts` that no longer matter."""
        terms = self.terms if len(features) == self.n_features else self.terms[:, features]
        used = np.flatnonzero((np.diff(terms.indptr) > 0) & (column_counts(self.counts) > 0))
        return SparseRows(self.counts[:, used], terms[used])


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A table's dense `values` with any `sparse_rows`. Its rows are indexed like a matrix's."""

    values: Array
    sparse_rows: SparseRows | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def itemsize(self) -> int:
        return self.values.itemsize

    def __getitem__(self, rows: slice | Array) -> "EncodedTable":
        sparse_rows = None if self.sparse_rows is None else self.sparse_rows[rows]
        return EncodedTable(self.values[rows], sparse_rows)


def column_counts(matrix: sparse.csr_array) -> np.ndarray:
    """The number of stored values in each column."""
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def most_frequent(frequencies: np.ndarray, limit: int, minimum: int = 1) -> np.ndarray:
    """The ascending positions of up to `limit` of the highest frequencies that reach `minimum`."""
    found = np.flatnonzero(frequencies >= minimum)
    if len(found) <= limit:
        return found
    return np.sort(found[np.argsort(-frequencies[found], kind="stable")[:limit]])


def are_ascending_positions(positions: np.ndarray, n_items: int) -> bool:
    """Whether an array from a model file picks distinct items, in order."""
    if positions.dtype != np.int64 or positions.ndim != 1:
        return False
    is_inside = ((positions >= 0) & (positions < n_items)).all()
    return bool(is_inside and (np.diff(positions) > 0).all())
