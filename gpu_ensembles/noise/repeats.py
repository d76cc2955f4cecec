"""Finding rows whose features are identical."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, flat_layout, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.kernels import at, twin

if TYPE_CHECKING:
    from gpu_ensembles.cluster.shard import Shard
    from gpu_ensembles.cluster.shards import Shards

# Repeated rows are taken for copies when they are this part of the table or more, hardly any two
# disagree, and enough distinct rows remain to learn from.
LEAST_REPEATED, MOST_CONFLICTING, FEWEST_DISTINCT = 0.05, 0.02, 50


@dataclass(frozen=True)
class Repeats:
    """The rows that are identical to another, and for each the number of its set."""

    n_rows: int
    rows: np.ndarray
    sets: np.ndarray

    @classmethod
    def among(cls, hashes: np.ndarray) -> Self:
        # Sorting shows the few repeated hashes in less time and memory than numbering them all.
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        rows = np.flatnonzero(pd.Series(hashes).isin(repeated)) if len(repeated) else repeated
        rows = rows.astype(np.int32)
        return cls(len(hashes), rows, pd.factorize(hashes[rows])[0].astype(np.int32))

    def _are_conflicting(self, labels: np.ndarray) -> np.ndarray:
        """For each set, whether it has more than one label."""
        labels, one_label = labels[self.rows], np.empty(self.sets.max(initial=0) + 1, labels.dtype)
        one_label[self.sets] = labels
        return np.bincount(self.sets, labels != one_label[self.sets]) > 0

    def conflicts(self, labels: np.ndarray) -> "Repeats":
        """Only the sets that have more than one label."""
        conflicting = self._are_conflicting(labels)
        kept, numbers = conflicting[self.sets], np.cumsum(conflicting) - 1
        return Repeats(self.n_rows, self.rows[kept], numbers[self.sets[kept]])

    def are_copies(self, labels: np.ndarray) -> bool:
        """Identical rows that were labelled apart often disagree, and speak for each other."""
        if len(self.rows) < max(1, LEAST_REPEATED * self.n_rows):
            return False
        conflicting = self._are_conflicting(labels)
        n_distinct = self.n_rows - len(self.rows) + len(conflicting)
        return bool(n_distinct >= FEWEST_DISTINCT and conflicting.mean() <= MOST_CONFLICTING)

    def groups(self, labels: np.ndarray) -> np.ndarray | None:
        """Groups that keep copied rows from vouching for each other, if the table has such rows."""
        if not self.are_copies(labels):
            return None
        numbers = np.arange(self.n_rows, dtype=np.int32)
        numbers[self.rows] = -1 - self.sets
        return pd.factorize(numbers)[0].astype(np.int32)


def row_hashes(device: Device, values: Array) -> np.ndarray:
    """A uint64 for each row, the same for identical ones."""
    hashes = device.xp.empty(len(values), np.uint64)
    for rows, piece in device.pieces(values):
        device.run(hash_rows, *piece.shape, *flat_layout(piece), hashes[rows])
    return to_host(hashes)


def groups_of_copies(device: Device, data: TrainingSet) -> np.ndarray | None:
    return Repeats.among(row_hashes(device, data.values)).groups(data.labels)


def group_copies(shards: "Shards") -> None:
    """The same for a partitioned table. Sampling by hash takes all copies of a row, or none."""
    if shards.sample.groups is None:
        parts = shards.client.gather(shards.map(_sample_by_hash, shards.chance))
        hashes, labels = map(np.concatenate, zip(*parts, strict=True))
        if Repeats.among(hashes).are_copies(labels):
            shards.change(_grouped_by_hash)


def _sample_by_hash(shard: "Shard", chance: float) -> tuple[np.ndarray, np.ndarray]:
    hashes = row_hashes(Cpu(), shard.values)
    kept = hashes / 2.0**64 <= chance
    return hashes[kept], shard.labels[kept]


def _grouped_by_hash(shard: "Shard") -> "Shard":
    return replace(shard, groups=row_hashes(Cpu(), shard.values))


@twin(cell_nanoseconds=2)
def hash_rows(
    first_row: int,
    end_row: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    hashes: np.ndarray,
) -> None:
    for row in range(first_row, end_row):
        total = np.uint64(0)
        for column in range(n_columns):
            value = np.float64(values[at(row * row_step + column * column_step)])
            # There is more than one NaN, and adding zero turns -0.0 into 0.0.
            cell = np.float64(np.inf if np.isnan(value) else value + 0.0)
            total += random_bits(cell.view(np.uint64), column)
        hashes[row] = total
