"""Finds candidate pairs of close rows by locality-sensitive hashing, in the time of a few sorts.

Each pass lays a randomly shifted grid over some of the columns, and sorts the rows by a key whose
digits hash their grid cells, coarse ones first. Rows that are much nearer to each other than to the
rest are then adjacent in most passes. Every column is left out of some passes, so that a timestamp
cannot separate two copies.
"""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.copies.closeness import ColumnProfile
from gpu_ensembles.device.arrays import Array, flat_layout, sort_in_place, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.kernels import at, signed, twin

# The number of passes over a table that has too few columns to leave one out.
MIN_PASSES = 3
# The first grid's cell width in standard deviations, and how much finer each later grid is.
CELL_WIDTH, REFINEMENT = 1.0, 4
# Columns share a digit until it holds this many bits of information. neighbours.cu has DIGIT_BITS.
DIGIT_BITS, DIGIT_INFORMATION = 3, 1.6
# About log2(n) / 2 digits tell most of n rows apart, and the spare ones divide dense regions.
SPARE_DIGITS, MAX_TERMS, MAX_FINER_GRIDS = 6, 256, 10
# Jitter may move a copy into another grid cell in up to this many columns.
MAX_CROSSED_CELLS = 4
ROW_TILE, SECONDS_PER_ROW = 256, 6e-7


@dataclass(frozen=True)
class _Key:
    """Term t adds a hash of floor(value * factors[t] + shifts[t]) to the digit at `places[t]`."""

    columns: np.ndarray
    places: np.ndarray
    factors: np.ndarray
    shifts: np.ndarray

    def of_rows(self, device: Device, values: Array) -> Array:
        keys = device.xp.empty(len(values), np.uint64)
        terms = [*map(device.put, (self.columns, self.places, self.factors, self.shifts))]
        for rows, piece in device.pieces(values):
            layout = flat_layout(piece)
            device.run(grid_keys, len(piece), len(self.columns), *layout, *terms, keys[rows])
        return keys


class _Grids:
    """Draws random sort keys over `columns`: those that are neither constant nor ignored."""

    def __init__(self, profile: ColumnProfile) -> None:
        self._is_number = np.isfinite(profile.inverse_scales)
        self._factors = np.where(self._is_number, profile.inverse_scales / CELL_WIDTH, 1)
        self._information = _information(profile.sample, self._factors) * (profile.weights == 1)
        self.columns, self._rng = np.flatnonzero(self._information > 0), np.random.RandomState(0)

    def subsets(self) -> list[np.ndarray]:
        """Subsets that each omit a third of the columns. Some subset omits any given two.

        The columns are dealt onto a 3 x 3 grid. The thirds are its twelve lines modulo 3, and any
        two points lie on a line.
        """
        x, y = np.divmod(self._rng.permutation(len(self.columns)) % 9, 3)
        lines = (
            (a * x + b * y) % 3 == c for a, b in ((0, 1), (1, 0), (1, 1), (1, 2)) for c in range(3)
        )
        distinct = {line.tobytes(): line for line in lines if line.sum() <= len(line) - 2}
        return [self.columns[~line] for line in distinct.values()]

    def key(self, columns: np.ndarray, n_digits: int, n_finer: int) -> _Key:
        """A random key. If the columns do not fill it, numeric ones recur on finer grids."""
        # Weighted sampling without replacement, so that nearly constant columns come last.
        turns = self._rng.exponential(size=len(columns)) / self._information[columns].clip(0, 1)
        columns = columns[np.argsort(turns)[:MAX_TERMS]]
        numbers = columns[self._is_number[columns]]
        terms = np.concatenate([columns, np.tile(numbers, n_finer)])[:MAX_TERMS]
        levels = np.repeat(range(n_finer + 1), [len(columns), *[len(numbers)] * n_finer])
        digits, digit, filled = [], 1, 0.0
        for bits in self._information[terms].tolist():
            if digit <= n_digits:
                digits.append(digit)
            if (filled := filled + bits) >= DIGIT_INFORMATION:
                digit, filled = digit + 1, 0.0
        terms, levels = terms[: len(digits)], levels[: len(digits)]
        places = 64 - DIGIT_BITS * np.array(digits, np.int64)
        factors = self._factors[terms] * REFINEMENT**levels
        return _Key(terms, places, factors, self._rng.rand(len(terms)))


def neighbouring_pairs(
    device: Device, values: Array, profile: ColumnProfile, rows: np.ndarray | None
) -> np.ndarray:
    """Distinct candidate pairs among `rows` (None for all), of shape (n_pairs, 2)."""
    xp, n_rows, grids = device.xp, len(values), _Grids(profile)
    row_bits = n_rows.bit_length()
    n_digits = min((64 - row_bits) // DIGIT_BITS, row_bits // 2 + SPARE_DIGITS)
    subsets = grids.subsets() if len(grids.columns) > 2 else [grids.columns] * MIN_PASSES
    sort_keys = [grids.key(columns, n_digits, MAX_FINER_GRIDS) for columns in subsets]
    # Comparing these signatures rejects most pairs without a cache miss in the table.
    signatures = grids.key(grids.columns, 64 // DIGIT_BITS, 0).of_rows(device, values)
    numbers, wanted = (
        xp.arange(n_rows, dtype=np.uint64),
        slice(None) if rows is None else device.put(rows),
    )
    # Sorting takes one thread, so on a CPU the threads share out the passes.
    one_pass = Cpu() if isinstance(device, Cpu) else device

    def pairs_by(key: _Key) -> Array:
        keys = (key.of_rows(one_pass, values) | numbers)[wanted]
        sort_in_place(keys)
        order = keys.view(np.int64) & (2**row_bits - 1)
        n_different = _count_digits(signatures[order[1:]] ^ signatures[order[:-1]])
        close = xp.flatnonzero(n_different <= profile.max_ignored + MAX_CROSSED_CELLS)
        one, other = order[close], order[close + 1]
        return xp.minimum(one, other) << 32 | xp.maximum(one, other)

    pairs = xp.concatenate(device.map(pairs_by, sort_keys, n_rows * SECONDS_PER_ROW))
    sort_in_place(pairs)
    pairs = xp.concatenate([pairs[:1], pairs[1:][pairs[1:] != pairs[:-1]]])
    return to_host(pairs).view(np.int32).reshape(-1, 2)


def _count_digits(keys: Array) -> Array:
    """How many of each key's 21 octal digits, above its lowest bit, are not zero."""
    keys = (keys >> np.uint64(1)).view(np.int64)
    marks = (keys | keys >> 1 | keys >> 2) & int("1" * 21, 8)
    return ((marks + (marks >> 3)) & int("07" * 11, 8)) % 63


def _information(ordered: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """For each column, -log2 of the chance that two rows share a cell of the first grid."""
    with np.errstate(over="ignore"):
        cells = np.floor(ordered * factors[:, None] + 0.3)
    positions = np.arange(1, cells.shape[1] + 1)
    starts = np.where(cells[:, 1:] != cells[:, :-1], positions[:-1], 0)
    n_equal_before = positions[:-1] - np.maximum.accumulate(starts, axis=1)
    return -np.log2((2 * n_equal_before.sum(axis=1) + len(positions)) / len(positions) ** 2)


@twin(cell_nanoseconds=2)
def grid_keys(
    first_row: int,
    end_row: int,
    n_terms: int,
    values: np.ndarray,
    row_step: int,
    column_step: int,
    columns: np.ndarray,
    places: np.ndarray,
    factors: np.ndarray,
    shifts: np.ndarray,
    keys: np.ndarray,
) -> None:
    for tile in range(first_row, end_row, ROW_TILE):
        end = min(tile + ROW_TILE, end_row)
        keys[tile:end] = 0
        for term in range(n_terms):
            start, place = columns[term] * column_step, at(places[term])
            factor, shift = factors[term], shifts[term]
            for row in range(tile, end):
                scaled = np.float64(values[at(start + row * row_step)]) * factor + shift
                cell = signed(np.floor(scaled)) if abs(scaled) < 2.0**62 else 2**62
                digit = random_bits(at(cell), term) >> at(64 - DIGIT_BITS)
                keys[at(row)] ^= digit << place
