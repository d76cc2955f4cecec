"""A few dense columns that summarise sparse rows, so that trees can read them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.edge_rows import stratified_rows
from gpu_ensembles.data.sparse.rows import SparseRows, are_ascending_positions, most_frequent
from gpu_ensembles.device.products import one_blas_thread

N_COMPONENTS, N_SPARE_COMPONENTS, N_POWER_STEPS = 32, 8, 2
MAX_FEATURES, MAX_SAMPLED_ROWS = 2**14, 10_000
# A component whose variance is below this fraction of the first's is only rounding.
MIN_VARIANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Projection:
    """The leading right singular vectors of the most frequent `features`, as columns.

    This is latent semantic analysis, by a randomised SVD of a sample of the rows.
    """

    features: np.ndarray
    components: np.ndarray

    @classmethod
    def fit(cls, rows: SparseRows, is_wanted: np.ndarray | bool = True) -> Self:
        """`is_wanted` marks the features that may take part."""
        sample = rows[stratified_rows(len(rows), min(len(rows), MAX_SAMPLED_ROWS), "project")]
        features = most_frequent(sample.frequencies() * is_wanted, MAX_FEATURES)
        if not len(features):
            return cls(features, np.empty((0, 0), np.float32))
        sample = sample.only(features)
        shape = len(features), N_COMPONENTS + N_SPARE_COMPONENTS
        vectors = np.random.RandomState(0).standard_normal(shape).astype(np.float32)
        with one_blas_thread():
            for _ in range(1 + N_POWER_STEPS):
                basis = np.linalg.qr(sample.counts @ (sample.terms @ vectors))[0]
                vectors = sample.terms.T @ (sample.counts.T @ basis)
            variances, rotation = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
            kept = np.flatnonzero(variances > MIN_VARIANCE * variances[-1])[::-1][:N_COMPONENTS]
            components = vectors @ (rotation[:, kept] / np.sqrt(variances[kept]))
        return cls(features, components.astype(np.float32))

    @property
    def n_outputs(self) -> int:
        return self.components.shape[1]

    def transform(self, rows: SparseRows) -> np.ndarray:
        rows = rows.only(self.features)
        return rows.counts @ (rows.terms @ self.components)

    def check(self, n_features: int) -> None:
        components = self.components
        if not (
            are_ascending_positions(self.features, n_features)
            and (components.dtype, components.shape[:-1]) == (np.float32, self.features.shape)
            and (abs(components) <= 2).all()
        ):
            raise ValueError("the projection has the wrong shape or impossible numbers")
