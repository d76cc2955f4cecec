"""A fitted model of several ensembles, each with its own transformer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, cast

import joblib
import numpy as np

from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.models.vote_counts import WEIGHTED_TOTAL, weighted_sum

Part: TypeAlias = Ensemble | AdditiveModel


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

    parts: tuple[Part, ...]
    weights: np.ndarray | None = None

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def row_bytes(self) -> int:
        """Parts vote one at a time, so the largest counts."""
        return max(part.row_bytes() for part in self.parts) + 24 * self.parts[0].n_classes

    def read(self, X: Any, table: EncodedTable) -> Array:
        encoded, by_part = table.values, tuple(part.read(X, table) for part in self.parts)
        return encoded if all(rows is encoded for rows in by_part) else _Inputs(encoded, by_part)

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        if isinstance(values, _Inputs):
            by_part = values.by_part
        elif isinstance(values, EncodedTable):
            by_part = (replace(values, values=device.put(values.values)),) * len(self.parts)
        else:
            by_part = (device.put(values),) * len(self.parts)
        all_counts = self._count_by_part(device, by_part, hard)
        if self.weights is None:
            return sum(counts for _, counts in all_counts)
        scales = (self.weights / self.weights.sum() * WEIGHTED_TOTAL).tolist()
        return weighted_sum(
            (scales[number] / counts.sum(axis=1, keepdims=True, dtype=np.float64), counts)
            for number, counts in all_counts
        )

    def _count_by_part(
        self, device: Device, by_part: tuple[Any, ...], hard: bool
    ) -> Iterator[tuple[int, Array]]:
        for numbers in self._groups:
            rows = by_part[first := numbers[0]]
            if len(numbers) == 1:
                yield first, self.parts[first].count_votes(device, rows, hard)
                continue
            ensembles = cast(Sequence[Ensemble], self.parts)
            features = ensembles[first].features(device, rows)
            for number in numbers:
                yield number, ensembles[number].count_votes_on(device, features, hard)

    @cached_property
    def _groups(self) -> list[list[int]]:
        """The parts that have a weight, with ensembles grouped so that a transformer runs once.

        Transformers are compared by content, since a model file gives each part its own copy.
        """
        groups = defaultdict(list)
        for number, part in enumerate(self.parts):
            if self.weights is None or self.weights[number]:
                key = joblib.hash(part.transformer) if isinstance(part, Ensemble) else number
                groups[key].append(number)
        return list(groups.values())

    def check(self, n_sources: int, n_classes: int) -> None:
        parts, weights = self.parts, self.weights
        if (
            not isinstance(parts, tuple)
            or not parts
            or {*map(type, parts)} - {Ensemble, AdditiveModel}
        ):
            raise ValueError("a pool's parts must be one or more ensembles")
        for part in parts:
            part.check(n_sources, n_classes)
        if weights is None:
            if any(not isinstance(part, Ensemble) or part.votes is not None for part in parts):
                raise ValueError("parts whose members have unequal votes need weights")
        elif weights.dtype != np.float64 or weights.shape != (len(parts),):
            raise ValueError("the parts' weights have the wrong shape or type")
        elif not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            raise ValueError("the parts' weights are negative, infinite or all zero")
