"""A fitted model of several ensembles, each with its own view of the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.models.ensemble import Ensemble

# What the weighted parts' votes on a row add up to. It leaves a uint32 room for rounding.
WEIGHTED_TOTAL = 2**31


@dataclass(frozen=True, eq=False)
class _Readings:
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

    def __getitem__(self, rows: slice) -> "_Readings":
        return _Readings(self.encoded[rows], tuple(each[rows] for each in self.by_part))


@dataclass(frozen=True, eq=False)
class Pool:
    """Every member has one vote, unless there are `weights`: float64, one for each part.

    Then the pool's class shares are the weighted mean of its parts', whatever their sizes.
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
        return encoded if all(rows is encoded for rows in by_part) else _Readings(encoded, by_part)

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        if isinstance(values, _Readings):
            by_part = values.by_part
        else:
            by_part = (device.put(values),) * len(self.parts)
        total = device.xp.zeros((len(values), self.parts[0].members.n_classes), np.uint32)
        for number, (part, rows) in enumerate(zip(self.parts, by_part, strict=True)):
            if self.weights is None:
                total += part.count_votes(device, rows, hard)
            elif share := float(self.weights[number] / self.weights.sum()):
                vote_counts = part.count_votes(device, rows, hard).astype(np.float64)
                vote_counts *= share * WEIGHTED_TOTAL / vote_counts.sum(axis=1, keepdims=True)
                total += device.xp.rint(vote_counts).astype(np.uint32)
        return total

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
