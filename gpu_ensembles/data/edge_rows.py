"""The rows of a long table from which its bin edges are found.

A sample would do for the quantiles, but not for a rare class that lies in a tail or a gap. So one
pass over the table adds every row that holds a value unlike those of the sample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array, flat_layout, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.kernels import at, signed, twin

SAMPLED_ROWS = 2**16
# A column's range is cut into equal stretches, which tell apart up to 256 whole numbers. The two
# slots after them are for values outside the range, and for missing ones. As in edge_rows.cu.
STRETCHES = 256
OUTSIDE, MISSING, N_SLOTS = STRETCHES, STRETCHES + 1, STRETCHES + 2
ROW_TILE = 128


@dataclass(frozen=True)
class Familiar:
    """For each column, its lowest and highest value in a sample, and the slots that it filled."""

    ranges: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, cpu: Cpu, sample: np.ndarray) -> Self:
        ranges = np.stack([np.fmin.reduce(sample), np.fmax.reduce(sample)], 1).astype(np.float64)
        familiar = cls(ranges, np.zeros((len(ranges), N_SLOTS), np.uint8))
        familiar._scan(cpu, sample, learns=1)
        return familiar

    def strangers(self, device: Device, values: Array) -> np.ndarray:
        """The rows that have a value in any other slot."""
        return to_host(device.xp.flatnonzero(self._scan(device, values, learns=0)))

    def _scan(self, device: Device, values: Array, learns: int) -> Array:
        marks = device.xp.zeros(len(values), np.uint8)
        known = device.put(self.ranges), device.put(self.slots), learns
        for rows, piece in device.pieces(values):
            device.run(mark_strangers, *piece.shape, *flat_layout(piece), *known, marks[rows])
        return marks


def edge_rows(cpu: Cpu, nearest: Device, values: Array) -> np.ndarray:
    """On the host. `nearest` is the device that holds the table."""
    if len(values) <= 2 * SAMPLED_ROWS:
        return to_host(values[:])
    # One row from each run of rows, at random so that no period of the table matters.
    starts = np.arange(SAMPLED_ROWS + 1) * len(values) // SAMPLED_ROWS
    lots = random_keys(0, "edges", range(SAMPLED_ROWS)).view(np.int64)
    sample = _take(values, starts[:-1] + lots % np.diff(starts))
    strangers = Familiar.of(cpu, sample).strangers(nearest, values)
    return np.concatenate([sample, _take(values, strangers)])


def _take(values: Array, rows: np.ndarray) -> np.ndarray:
    is_plain = isinstance(values, np.ndarray) and values.flags.c_contiguous
    # `take` is several times as fast as indexing, but first copies a table of any other layout.
    return values.take(rows, axis=0) if is_plain else to_host(values[rows])


@twin(cell_nanoseconds=1.5)
def mark_strangers(
    first_row: int,
    end_row: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    ranges: np.ndarray,
    slots: np.ndarray,
    learns: int,
    marks: np.ndarray,
) -> None:
    for tile in range(first_row, end_row, ROW_TILE):
        for column in range(n_columns):
            low, high, known = ranges[column, 0], ranges[column, 1], slots[column]
            # Halves cannot overflow.
            scale = (STRETCHES - 1) / max(high / 2 - low / 2, 1e-300)
            for row in range(tile, min(tile + ROW_TILE, end_row)):
                value = np.float64(values[at(row * row_step + column * column_step)])
                slot = MISSING if np.isnan(value) else OUTSIDE
                if low <= value <= high:
                    slot = signed((value / 2 - low / 2) * scale + 0.5)
                if not known[at(slot)]:
                    marks[at(row)] = 1
                    if learns:
                        known[at(slot)] = 1
