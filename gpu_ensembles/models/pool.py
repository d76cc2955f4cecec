"""A fitted model of several ensembles, each with its own transformer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.vote_counts import WEIGHTED_TOTAL, weighted_sum


@dataclass(frozen=True, eq=False)
class _Inputs:
    """The same rows as each part reads them, for pools in which some read the table as given."""

    encoded: Array
    by_part: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.encoded)

    @property
    def shape(self) -> tuple[int, int]:
        return self.encoded.shape

    @property
    def itemsize(self) -> int:
        return sum(rows.itemsize for rows in self.by_part)

    def __getitem__(self, rows: slice) -> "_Inputs":
        return _Inputs(self.encoded[rows], tuple(each[rows] for each in self.by_part))


@dataclass(frozen=True, eq=False)
class Pool:
    """Every member has one vote, unless there are `weights`: float64, one for each part.

    Then the pool's probabilities are the weighted mean of its parts', whatever their sizes.
    """

    parts: tuple[Ensemble, ...]
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def row_bytes(self) -> int:
        """Parts vote one at a time, so the largest counts."""
        return max(part.row_bytes() for part in self.parts) + 24 * self.parts[0].members.n_classes

    def read(self, X: Any, encoded: Array) -> Array:
        by_part = tuple(part.read(X, encoded) for part in self.parts)
        return encoded if all(rows is encoded for rows in by_part) else _Inputs(encoded, by_part)

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        if isinstance(values, _Inputs):
            by_part = values.by_part
        elif isinstance(values, EncodedTable):
            by_part = (replace(values, values=device.put(values.values)),) * len(self.parts)
        else:
            by_part = (device.put(values),) * len(self.parts)
        if self.weights is None:
            inputs = zip(self.parts, by_part, strict=True)
            return sum(part.count_votes(device, rows, hard) for part, rows in inputs)
        fractions = (self.weights / self.weights.sum()).tolist()

        def term(number: int) -> tuple[Array, Array]:
            counts = self.parts[number].count_votes(device, by_part[number], hard)
            totals = counts.sum(axis=1, keepdims=True, dtype=np.float64)
            return fractions[number] * WEIGHTED_TOTAL / totals, counts

        return weighted_sum(map(term, np.flatnonzero(fractions).tolist()))

    def check(self, n_sources: int, n_classes: int) -> None:
        parts, weights = self.parts, self.weights
        if not isinstance(parts, tuple) or {type(part) for part in parts} != {Ensemble}:
            raise ValueError("a pool's parts must be one or more ensembles")
        for part in parts:
            part.check(n_sources, n_classes)
        if weights is None:
            if any(part.votes is not None for part in parts):
                raise ValueError("parts whose members have unequal votes need weights")
        elif weights.dtype != np.float64 or weights.shape != (len(parts),):
            raise ValueError("the parts' weights have the wrong shape or type")
        elif not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError("the parts' weights are negative, infinite or all zero")
