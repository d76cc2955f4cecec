"""Encodes a SciPy or CuPy sparse matrix, in memory that grows with its stored values."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from gpu_ensembles.data.columns import checked_shape
from gpu_ensembles.data.converted import LARGE_CELLS, Densified
from gpu_ensembles.data.limits import MAX_SPARSE_COLUMNS
from gpu_ensembles.data.sparse.projection import Projection
from gpu_ensembles.data.sparse.rows import (
    EncodedTable,
    SparseRows,
    are_ascending_positions,
    column_counts,
    most_frequent,
)

# The dense matrix has about DENSE_CELLS, or CELLS_PER_STORED for each stored value if that is more.
DENSE_CELLS, CELLS_PER_STORED = 2**25, 4
MIN_DENSE_COLUMNS, MAX_DENSE_COLUMNS = 32, 1024
# A split on a rarer column parts only a few rows from the rest, so trees would grow very deep.
MIN_DENSE_FRACTION = 0.01
# At predict, a value is cut off at this many times the largest of its column at fit.
MAX_RATIO = 1e6


def sparse_shape(X: Any) -> tuple[int, int]:
    return checked_shape(X.shape, MAX_SPARSE_COLUMNS)


def as_csr(X: Any) -> sparse.csr_array:
    """Any matrix of numbers as floats on the host, with no duplicate entry and no stored zero."""
    X = X.get() if type(X).__module__.startswith("cupyx") else X
    sparse_shape(X)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X holds complex numbers.")
    floats = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    matrix = sparse.csr_array(X, dtype=floats)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()  # it may share the user's arrays
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    if (is_infinite := np.isinf(matrix.data)).any():
        first = is_infinite.argmax()
        row = np.searchsorted(matrix.indptr, first, "right") - 1
        raise ValueError(
            f"Column 'x{matrix.indices[first]}' holds infinity in row {row}. "
            "Replace it with a finite number, or with NaN if the value is missing."
        )
    return matrix


def densify(matrix: sparse.csr_array) -> Any:
    """The matrix as an array, or if it is large, as an object that expands the rows indexed."""
    is_large = matrix.shape[0] * matrix.shape[1] >= LARGE_CELLS
    return Densified(matrix, matrix.dtype) if is_large else matrix.toarray()


@dataclass(frozen=True, eq=False)
class SparseEncoder:
    """Splits a matrix of `n_columns` into dense values and sparse rows.

    The values are the `dense_columns`, which are those with the most stored values, and then a
    projection of the others. The sparse rows are the `sparse_columns` divided by their `scales`.
    """

    n_columns: int
    dense_columns: np.ndarray
    sparse_columns: np.ndarray
    scales: np.ndarray
    projection: Projection

    def __post_init__(self) -> None:
        if not (
            are_ascending_positions(self.dense_columns, self.n_columns)
            and are_ascending_positions(self.sparse_columns, self.n_columns)
            and self.scales.shape == self.sparse_columns.shape
            and (self.scales > 0).all()
        ):
            raise ValueError("the sparse columns have the wrong shape or impossible numbers")
        self.projection.check(self.n_features)

    @classmethod
    def fit(cls, matrix: sparse.csr_array) -> tuple[Self, EncodedTable]:
        """The encoder, and the matrix encoded by it."""
        (n_rows, n_columns), frequencies = matrix.shape, column_counts(matrix)
        n_cells = max(DENSE_CELLS, CELLS_PER_STORED * matrix.nnz)
        n_dense = min(n_cells // n_rows, MAX_DENSE_COLUMNS)
        if n_dense < n_columns:
            n_dense = min(n_dense, int((frequencies >= MIN_DENSE_FRACTION * n_rows).sum()))
        dense_columns = most_frequent(frequencies, max(n_dense, MIN_DENSE_COLUMNS), minimum=0)
        # A column that only one row has says nothing of any other.
        sparse_columns = most_frequent(frequencies, n_columns, minimum=2)
        scales = _choose_scales(matrix[:, sparse_columns])
        rows = _scaled_rows(matrix, sparse_columns, scales)
        projection = Projection.fit(rows, ~np.isin(sparse_columns, dense_columns))
        encoder = cls(n_columns, dense_columns, sparse_columns, scales, projection)
        return encoder, EncodedTable(encoder._values(matrix, rows).toarray(), rows)

    @property
    def n_features(self) -> int:
        """The number of columns of the sparse rows."""
        return len(self.sparse_columns)

    def encode(self, matrix: sparse.csr_array) -> EncodedTable:
        rows = _scaled_rows(matrix, self.sparse_columns, self.scales)
        return EncodedTable(densify(self._values(matrix, rows)), rows)

    def _values(self, matrix: sparse.csr_array, rows: SparseRows) -> sparse.csr_array:
        projected = sparse.csr_array(self.projection.transform(rows))
        return sparse.hstack([matrix[:, self.dense_columns], projected], format="csr")


def _choose_scales(matrix: sparse.csr_array) -> np.ndarray:
    """Divisors that bring the rows to a mean squared length of one.

    Columns within 1 keep their relative sizes, which for TF-IDF are deliberate. Each of the others
    is first brought within 1, so that a column of prices does not drown the indicators beside it.
    """
    sizes = np.nan_to_num(abs(matrix.data.astype(np.float64)))
    peaks = np.zeros(matrix.shape[1])
    np.maximum.at(peaks, matrix.indices, sizes)
    peaks = peaks.clip(min(1, peaks.max(initial=0)) or 1)
    sizes /= peaks[matrix.indices]
    return peaks * (np.sqrt(np.square(sizes).sum() / matrix.shape[0]) or 1)


def _scaled_rows(matrix: sparse.csr_array, columns: np.ndarray, scales: np.ndarray) -> SparseRows:
    """A stored NaN counts as zero."""
    kept = matrix[:, columns]
    with np.errstate(over="ignore"):
        scaled = np.nan_to_num(kept.data / scales[kept.indices]).clip(-MAX_RATIO, MAX_RATIO)
    kept.data = scaled.astype(np.float32)
    return SparseRows.of(kept)
