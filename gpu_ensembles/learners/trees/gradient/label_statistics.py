"""Columns that say how the labels of a category, or of a pair of values, differ from the usual.

For class k of frequency f, the statistic is sum(w (y_k - f)) / (sum(w) + SMOOTHING) over the rows
that share the value. It lets one split sort thousands of categories, which thresholds cannot.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.binning import ROW_TILE
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import at, twin
from gpu_ensembles.learners.members import check_arrays, check_offsets

# In rows of mean weight.
SMOOTHING = 3
# The bin of a statistic of zero, and so of a value that was not seen.
NEUTRAL_BIN = 128


def value_bits(values: Array, columns: Sequence[int]) -> Array:
    """These columns as the bits of their float32 values, in uint32 [column, row]."""
    xp = module_of(values)
    cells = xp.stack([values[:, column] for column in columns]).clip(-1e38, 1e38).astype(np.float32)
    # A GPU flushes subnormal numbers to zero, and zero and NaN each have several encodings.
    cells = xp.where(abs(cells) < 1e-30, np.float32(0), cells)
    return xp.where(xp.isnan(cells), np.uint32(2**32 - 1), cells.view(np.uint32))


def pair_keys(bits: np.ndarray) -> np.ndarray:
    """One uint64 from two columns of `value_bits`. A single column is paired with itself."""
    return bits[0].astype(np.uint64) << np.uint64(32) | bits[1]


def statistic_bins(sums: np.ndarray, weights: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """`sums` of w y_k and `weights` of w, as bins that are finest near the class's frequency."""
    excess = (sums - frequency * weights) / (weights + SMOOTHING)
    room = np.where(excess > 0, 1 - frequency, frequency) + 1e-9
    steps = np.copysign(np.sqrt(np.minimum(abs(excess) / room, 1)), excess)
    return (NEUTRAL_BIN + 0.5 + (NEUTRAL_BIN - 1) * steps).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class LabelStatistics:
    """Pair p of `sources` has the ascending `keys[offsets[p]:offsets[p + 1]]`.

    `bins` has a row for each key and a column for each class that has a statistic.
    """

    sources: np.ndarray
    keys: np.ndarray
    offsets: np.ndarray
    bins: np.ndarray

    @property
    def n_outputs(self) -> int:
        return len(self.sources) * self.bins.shape[1]

    def transform(self, device: Device, values: Array) -> Array:
        columns, places = np.unique(self.sources, return_inverse=True)
        arrays = places.reshape(-1, 2), self.keys, self.offsets, self.bins
        tables = [device.put(np.ascontiguousarray(each)) for each in arrays]
        result = device.xp.empty((len(values), self.n_outputs), np.uint8)
        for rows, piece in device.pieces(values):
            bits = device.xp.ascontiguousarray(value_bits(piece, columns.tolist()))
            arguments = bits, *tables, self.bins.shape[1], result[rows]
            device.run(look_up_statistics, len(piece), len(self.sources), *arguments)
        return result

    def check(self, n_sources: int) -> None:
        check_arrays(
            "the label statistics",
            (self.sources, np.int64, (max(len(self.sources), 1), 2)),
            (self.keys, np.uint64, (len(self.keys),)),
            (self.offsets, np.int64, (len(self.sources) + 1,)),
            (self.bins, np.uint8, (len(self.keys), self.bins.shape[-1])),
        )
        check_offsets("the label statistics", self.offsets, len(self.keys), 1)
        if self.sources.min() < 0 or self.sources.max() >= n_sources:
            raise ValueError("a label statistic reads a column that the table lacks")


@twin(cell_nanoseconds=15)
def look_up_statistics(
    first_row: int,
    end_row: int,
    n_pairs: int,
    bits: np.ndarray,
    pairs: np.ndarray,
    keys: np.ndarray,
    offsets: np.ndarray,
    bins: np.ndarray,
    n_classes: int,
    result: np.ndarray,
) -> None:
    wanted, places = np.empty(ROW_TILE, np.uint64), np.empty(ROW_TILE, np.uint64)
    for pair in range(n_pairs):
        first, second = pairs[pair, 0], pairs[pair, 1]
        for tile in range(first_row, end_row, ROW_TILE):
            n_rows, length = min(ROW_TILE, end_row - tile), offsets[pair + 1] - offsets[pair] - 1
            for row in range(n_rows):
                wanted[row] = at(bits[first, tile + row]) << at(32) | at(bits[second, tile + row])
                places[row] = offsets[pair]
            # The rows take each step of their binary searches together, without branches.
            while length > 0:
                half = at((length + 1) // 2)
                for row in range(n_rows):
                    places[row] += half * at(keys[places[row] + half] <= wanted[row])
                length //= 2
            for row in range(n_rows):
                is_known = keys[places[row]] == wanted[row]
                for k in range(n_classes):
                    found = bins[places[row], k]
                    result[tile + row, pair * n_classes + k] = found if is_known else NEUTRAL_BIN
