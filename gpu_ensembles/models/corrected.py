"""A fitted model whose votes are probabilities of the true class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import WEIGHTED_TOTAL, vote_probabilities
from gpu_ensembles.noise.noise_model import NoiseModel


@dataclass(frozen=True, eq=False)
class CorrectedPool:
    """A pool corrected for label noise: P(given label | x) = total_weight * P_pool + shift.

    `noise` turns that into the true classes' probabilities, which `class_weights` then multiply.
    """

    pool: Pool
    shift: np.ndarray
    noise: NoiseModel
    class_weights: np.ndarray | None = None

    @property
    def total_weight(self) -> float:
        return 0.0 if self.pool.weights is None else float(self.pool.weights.sum())

    def __len__(self) -> int:
        return len(self.pool)

    def row_bytes(self) -> int:
        return self.pool.row_bytes() + 32 * len(self.shift)

    def read(self, X: Any, table: EncodedTable) -> Array:
        # A user's estimator reads the table as given, and linear members read its sparse rows.
        rows = self.pool.read(X, table)
        return table if rows is table.values and table.sparse_rows is not None else rows

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        """With `hard`, the members' own weighted votes, without the correction."""
        vote_counts = self.pool.count_votes(device, values, hard)
        if hard:
            return vote_counts
        probabilities = vote_probabilities(vote_counts) * self.total_weight + device.put(self.shift)
        # No class is ruled out by rounding.
        probabilities = self.noise.true_class_probabilities(probabilities, self.class_weights)
        return (probabilities * WEIGHTED_TOTAL + 1).astype(np.uint32)

    def check(self, n_sources: int, n_classes: int) -> None:
        self.pool.check(n_sources, n_classes)
        self.noise.check(n_classes)
        if (
            not self.total_weight
            or self.shift.shape != (n_classes,)
            or not np.isfinite(self.shift).all()
        ):
            raise ValueError("the pool's correction has the wrong shape or impossible numbers")
        weights = self.class_weights
        if weights is not None and not (
            weights.shape == (n_classes,) and weights.min() >= 0 and weights.max() == 1
        ):
            raise ValueError("the class weights have the wrong shape or impossible numbers")
