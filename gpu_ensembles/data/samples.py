"""The training samples of a batch of members, as samplers hand them to learners."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of, to_host
from gpu_ensembles.device.kernels import inlined, signed

# An entry packs a row's number (32 bits), its weight and its class into a uint64, so that moving
# a row through a tree is one load and one store. `prelude.cuh` has the same layout.
CLASS_BITS = 12
MAX_WEIGHT = 2 ** (32 - CLASS_BITS) - 1
# The limit on a sample's total weight, because histograms are int32.
MAX_SAMPLE_WEIGHT = 2**31 - 1
MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Samples:
    """The samples of several members. Member k trains on `entries[offsets[k]:offsets[k + 1]]`.

    A member's rows are distinct and ascending: one that was drawn twice has twice the weight.
    `offsets` is on the host.
    """

    entries: Array
    offsets: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def renumbered(self, rows: Array) -> "Samples":
        """The same samples, with row k renumbered as the uint64 `rows[k]`."""
        half = np.uint64(32)
        numbers = rows[(self.entries >> half).astype(np.int64)]
        return Samples(numbers << half | self.entries & np.uint64(2**32 - 1), self.offsets)

    def spans(self) -> list[slice]:
        """Each member's slice of `entries`."""
        return [slice(*pair) for pair in pairwise(self.offsets.tolist())]

    def rows(self) -> Array:
        """The row of each entry."""
        return self.entries.view(np.int64) >> 32

    def owners(self) -> Array:
        """The member of each entry."""
        xp = module_of(self.entries)
        return xp.searchsorted(xp.asarray(self.offsets), xp.arange(len(self.entries)), "right") - 1

    def randoms(self, keys: np.ndarray) -> Array:
        """A uint64 hash of each entry's row and its member's key. Use only the high bits."""
        own_keys = module_of(self.entries).asarray(keys)[self.owners()]
        randoms = ((self.entries >> np.uint64(32)) + own_keys) * MIXER
        return (randoms ^ randoms >> np.uint64(32)) * MIXER

    def sums_before(self, values: Array) -> np.ndarray:
        """For each of `offsets`, the sum of the integer `values` of the entries before it."""
        xp = module_of(values)
        sums = xp.concatenate([xp.zeros(1, np.int64), xp.cumsum(values)])
        return to_host(sums[xp.asarray(self.offsets)])

    def where(self, is_kept: Array) -> "Samples":
        return Samples(self.entries[is_kept], self.sums_before(is_kept))

    def stacked(self) -> "Samples":
        """The same samples with entry k as row k, for a table gathered by `rows()`."""
        words = self.entries.view(np.int64)
        numbers = module_of(words).arange(len(words), dtype=np.int64)
        return Samples((numbers << 32 | words & 0xFFFFFFFF).view(np.uint64), self.offsets)


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """The start of each of several consecutive runs of these `sizes`, and the end of the last."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


@inlined
def pack_entry(row: int, weight: int, label: int) -> np.uint64:
    return np.uint64(row << 32 | min(weight, MAX_WEIGHT) << CLASS_BITS | label)


@inlined
def row_of(entry: np.uint64) -> int:
    return signed(entry >> np.uint64(32))


@inlined
def weight_of(entry: np.uint64) -> int:
    return signed(entry) >> CLASS_BITS & MAX_WEIGHT


@inlined
def class_of(entry: np.uint64) -> int:
    return signed(entry) & (2**CLASS_BITS - 1)
