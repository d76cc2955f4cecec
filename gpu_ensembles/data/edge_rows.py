"""The rows of a long table from which its bin edges are found.

A sample would do for the quantiles, but not for a rare class that lies in a tail or a gap. So one
pass over the table adds every row that holds a value unlike those of the sample.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from gpu_ensembles.data.bin_edges import N_BINS
from gpu_ensembles.data.binning import column_tiles
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import Array, flat_layout, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.kernels import at, inlined, signed, twin

SAMPLED_ROWS = 2**16
# With hundreds of columns, a large part of all rows is unusual in one of them.
MAX_UNSEEN_CELLS = 2**26
# A column's range is cut into equal stretches. The two slots after them are for values outside the
# range, and for missing ones. As in edge_rows.cu.
STRETCHES = 256
OUTSIDE, MISSING, N_SLOTS = STRETCHES, STRETCHES + 1, STRETCHES + 2
ROW_TILE = 128
# These first rows show most columns to have many values, which spares sorting them.
GLANCED_ROWS = 1024


@dataclass(frozen=True)
class SeenValues:
    """For each column, its lowest and highest value in a sample, and the slots that it filled.

    A column that had few enough values for a bin each lists them in `few`, from its `starts`.
    """

    ranges: np.ndarray
    slots: np.ndarray
    few: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, cpu: Cpu, sample: np.ndarray) -> Self:
        def describe(columns: slice) -> list[tuple[float, float, np.ndarray]]:
            return [_describe(column) for column in np.ascontiguousarray(sample[:, columns].T)]

        tiles = cpu.map(describe, column_tiles(cpu, sample), sample.size * 3e-9)
        lows, highs, few = zip(*chain.from_iterable(tiles), strict=True)
        ranges, starts = np.column_stack([lows, highs]), offsets_of(np.array(list(map(len, few))))
        slots = np.zeros((len(ranges), N_SLOTS), np.uint8)
        seen_values = cls(ranges, slots, np.concatenate(few, dtype=np.float64), starts)
        seen_values._scan(cpu, sample, learns=1)
        return seen_values

    def unseen_rows(self, device: Device, values: Array) -> np.ndarray:
        """The rows that have a value in any other slot, or not among the few."""
        return to_host(device.xp.flatnonzero(self._scan(device, values, learns=0)))

    def _scan(self, device: Device, values: Array, learns: int) -> Array:
        marks = device.xp.zeros(len(values), np.uint8)
        known = *map(device.put, (self.ranges, self.slots, self.few, self.starts)), learns
        for rows, piece in device.pieces(values):
            device.run(mark_unseen, *piece.shape, *flat_layout(piece), *known, marks[rows])
        return marks


def _describe(column: np.ndarray) -> tuple[float, float, np.ndarray]:
    distinct = np.unique(column[:GLANCED_ROWS])
    if len(distinct) <= N_BINS:
        distinct = np.unique(column)
    few = distinct[~np.isnan(distinct)] if len(distinct) <= N_BINS else distinct[:0]
    return float(np.fmin.reduce(column)), float(np.fmax.reduce(column)), few


def chance_for_unseen(n_cells: int) -> float:
    return MAX_UNSEEN_CELLS / max(n_cells, 1)


def are_kept(unseen_rows: np.ndarray, chance: float) -> np.ndarray:
    return random_keys(0, "strange", unseen_rows) / 2.0**64 <= chance


def edge_rows(cpu: Cpu, nearest: Device, values: Array) -> np.ndarray:
    """On the host. `nearest` is the device that holds the table."""
    if len(values) <= 2 * SAMPLED_ROWS:
        return to_host(values[:])
    # One row from each run of rows, at random so that no period of the table matters.
    starts = np.arange(SAMPLED_ROWS + 1) * len(values) // SAMPLED_ROWS
    randoms = random_keys(0, "edges", range(SAMPLED_ROWS)).view(np.int64)
    sample = _take(values, starts[:-1] + randoms % np.diff(starts))
    unseen_rows = SeenValues.of(cpu, sample).unseen_rows(nearest, values)
    unseen_rows = unseen_rows[
        are_kept(unseen_rows, chance_for_unseen(len(unseen_rows) * values.shape[1]))
    ]
    return np.concatenate([sample, _take(values, unseen_rows)])


def _take(values: Array, rows: np.ndarray) -> np.ndarray:
    is_plain = isinstance(values, np.ndarray) and values.flags.c_contiguous
    # `take` is several times as fast as indexing, but first copies a table of any other layout.
    return values.take(rows, axis=0) if is_plain else to_host(values[rows])


@inlined
def _is_among(value: float, values: np.ndarray, place: int, length: int) -> bool:
    while length > 1:
        half = length >> 1
        place += half * (values[at(place + half)] <= value)
        length -= half
    return values[at(place)] == value


@twin(cell_nanoseconds=1.5)
def mark_unseen(
    first_row: int,
    end_row: int,
    n_columns: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    ranges: np.ndarray,
    slots: np.ndarray,
    few: np.ndarray,
    starts: np.ndarray,
    learns: int,
    marks: np.ndarray,
) -> None:
    for tile in range(first_row, end_row, ROW_TILE):
        for column in range(n_columns):
            low, high, known = ranges[column, 0], ranges[column, 1], slots[column]
            start, n_few = starts[column], starts[column + 1] - starts[column]
            # Halves cannot overflow.
            scale = (STRETCHES - 1) / max(high / 2 - low / 2, 1e-300)
            for row in range(tile, min(tile + ROW_TILE, end_row)):
                value = np.float64(values[at(row * row_step + column * column_step)])
                slot = MISSING if np.isnan(value) else OUTSIDE
                if low <= value <= high:
                    slot = signed((value / 2 - low / 2) * scale + 0.5)
                    if n_few and not _is_among(value, few, start, n_few):
                        slot = OUTSIDE
                if not known[at(slot)]:
                    marks[at(row)] = 1
                    if learns:
                        known[at(slot)] = 1
