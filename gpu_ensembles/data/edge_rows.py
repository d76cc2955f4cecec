"""Selects the rows of a long table from which its bin edges are computed.

A sample is enough for the quantiles, but may miss a rare class in a tail or between clusters. So
one pass over the table adds every row that holds a value unlike those in the sample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.bin_edges import N_BINS
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.sorted_columns import (
    SortedColumns,
    keys_of,
    map_tiles,
    missing_key,
    values_of,
)
from gpu_ensembles.device.arrays import Array, flat_layout, module_of, to_host
from gpu_ensembles.device.choice import Device, nearest_device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.device.kernels import at, inlined, signed, twin

SAMPLED_ROWS = 2**16
# With hundreds of columns, most rows have an unseen value somewhere. This bounds the cells kept.
MAX_UNSEEN_CELLS = 2**26
# A column has a slot for each of N_INTERVALS equal intervals of its range, one for values outside
# the range, and one for missing values. edge_rows.cu has the same constants.
N_INTERVALS = 256
OUTSIDE, MISSING, N_SLOTS = N_INTERVALS, N_INTERVALS + 1, N_INTERVALS + 2
ROW_TILE = 128
# In most columns the first rows already have more values than bins, which spares a full sort.
HEAD_ROWS = 1024


@dataclass(frozen=True)
class SeenValues:
    """A summary of a sample: each column's minimum and maximum, and which slots are occupied.

    If column j has at most N_BINS distinct values, they are `few[starts[j]:starts[j + 1]]`.
    """

    ranges: np.ndarray
    slots: Array
    few: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, cpu: Cpu, sample: Array) -> Self:
        """The slots stay on the device that holds the sample."""
        described = map_tiles(cpu, _describe, sample, np.arange(sample.shape[1]))
        lows, highs, few = zip(*described, strict=True)
        ranges, starts = np.column_stack([lows, highs]), offsets_of(np.array(list(map(len, few))))
        slots = module_of(sample).zeros((len(ranges), N_SLOTS), np.uint8)
        seen_values = cls(ranges, slots, np.concatenate(few), starts)
        seen_values._scan(nearest_device(sample, cpu), sample, learns=1)
        return seen_values

    def unseen_rows(self, device: Device, values: Array) -> np.ndarray:
        """The rows that have a value in an empty slot, or one that is not among a column's few."""
        return to_host(device.xp.flatnonzero(self._scan(device, values, learns=0)))

    def _scan(self, device: Device, values: Array, learns: int) -> Array:
        marks = device.xp.zeros(len(values), np.uint8)
        known = *map(device.put, (self.ranges, self.slots, self.few, self.starts)), learns
        for rows, piece in device.pieces(values):
            device.run(mark_unseen, *piece.shape, *flat_layout(piece), *known, marks[rows])
        return marks


def _describe(columns: Array) -> list[tuple[float, float, np.ndarray]]:
    """Each column's minimum and maximum, and its distinct values if they are few."""
    xp, keys = module_of(columns), keys_of(columns)
    few = [np.empty(0)] * len(keys)
    head = SortedColumns(keys[:, :HEAD_ROWS].copy())
    if len(candidates := np.flatnonzero(head.n_distinct <= N_BINS)):
        whole = SortedColumns(keys[xp.asarray(candidates)])
        sizes = whole.n_distinct * (whole.n_distinct + whole.has_missing <= N_BINS)
        offsets = offsets_of(sizes)
        distinct = whole.distinct(
            np.arange(offsets[-1]) + (whole.starts - offsets[:-1]).repeat(sizes)
        )
        for column, own in zip(candidates, np.split(distinct, offsets[1:-1]), strict=True):
            few[column] = own
    lows = keys.min(axis=1, keepdims=True)
    xp.copyto(keys, lows, where=keys == missing_key(keys))
    return list(zip(*values_of(xp.stack([lows[:, 0], keys.max(axis=1)])), few, strict=True))


def chance_for_unseen(n_cells: int) -> float:
    """The probability of keeping an unseen row, if all such rows together have `n_cells`."""
    return MAX_UNSEEN_CELLS / max(n_cells, 1)


def are_kept(unseen_rows: np.ndarray, chance: float) -> np.ndarray:
    return random_keys(0, "strange", unseen_rows) / 2.0**64 <= chance


def stratified_rows(n_rows: int, size: int, purpose: str) -> np.ndarray:
    """One row from each of `size` equal runs, chosen at random in case the table is periodic."""
    starts = np.arange(size + 1) * n_rows // size
    return starts[:-1] + random_keys(0, purpose, range(size)).view(np.int64) % np.diff(starts)


def edge_rows(cpu: Cpu, nearest: Device, values: Array) -> Array:
    """The rows to fit a `Binner` on. They stay on `nearest`, the device that holds the table."""
    if len(values) <= 2 * SAMPLED_ROWS:
        return nearest.put(values[:])
    sample = _take(values, stratified_rows(len(values), SAMPLED_ROWS, "edges"))
    unseen = SeenValues.of(cpu, sample).unseen_rows(nearest, values)
    kept = unseen[are_kept(unseen, chance_for_unseen(len(unseen) * values.shape[1]))]
    return nearest.xp.concatenate([sample, _take(values, kept)])


def _take(values: Array, rows: np.ndarray) -> Array:
    is_plain = isinstance(values, np.ndarray) and values.flags.c_contiguous
    # `take` is several times as fast as indexing, but first copies a table of any other layout.
    return values.take(rows, axis=0) if is_plain else values[rows]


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
            # Halving before the subtraction prevents overflow.
            scale = (N_INTERVALS - 1) / max(high / 2 - low / 2, 1e-300)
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
