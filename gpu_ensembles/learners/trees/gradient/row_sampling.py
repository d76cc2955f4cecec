"""The rows on which a tree's splits are chosen: minimal variance sampling.

A row of importance r is drawn with chance min(1, r / mu), and its gradients are divided by that
chance (Ibragimov and Gusev 2019). mu is the total importance over the wanted size. As r = |g| + h
levels off where the model disagrees with a label, wrong labels cannot fill the sample.
"""

import numpy as np

from gpu_ensembles.device.hashing import random_bits
from gpu_ensembles.device.intrinsics import TILE, atomic_add, lowest_bit, take_flags
from gpu_ensembles.device.kernels import at, inlined, signed, twin
from gpu_ensembles.learners.trees.gradient.layout import (
    COLUMN,
    IMPORTANCE,
    MULTIPLIER,
    N_SAMPLED,
    OFFSET,
    prefetch_tile,
    sample_scale,
)

f32 = np.float32
DITHER_STEP = f32(2**-16)


@inlined
def _draw(
    key: np.uint64,
    tile: int,
    importances: np.ndarray,
    mu: int,
    flags: np.ndarray,
    rows: np.ndarray,
) -> int:
    """List the tile's sampled rows, and return their number."""
    for row in range(TILE):
        uniform = random_bits(key, tile * TILE + row) >> at(40)
        flags[row] = signed(uniform * at(np.uint32(mu)) >> at(24)) < importances[row]
    n_drawn = 0
    for start in range(0, TILE, 64):
        mask = take_flags(flags, start)
        while mask:
            rows[at(n_drawn)] = at(start) + lowest_bit(mask)
            n_drawn += 1
            mask &= mask - at(1)
    return n_drawn


@inlined
def _coarsen(bins: np.ndarray, rows: np.ndarray, picks: np.ndarray, cells: np.ndarray) -> None:
    for j in range(at(len(picks))):
        column, multiplier, offset = at(picks[j, COLUMN]), picks[j, MULTIPLIER], picks[j, OFFSET]
        for i in range(at(len(rows))):
            cells[i, j] = (signed(bins[column, rows[i]]) * multiplier + offset) >> 8


@inlined
def _sketch(gradients: np.ndarray, rows: np.ndarray, lanes: np.ndarray, sums: np.ndarray) -> None:
    """Output k adds its gradient to lane |lanes[k]|, with that sign, and its Hessian to lane 0."""
    for lane in range(at(sums.shape[1])):
        for i in range(at(len(rows))):
            sums[i, lane] = 0
    for k in range(at(len(lanes))):
        lane, sign = at(abs(lanes[k])), 1 if lanes[k] > 0 else -1
        for i in range(at(len(rows))):
            sums[i, 0] += gradients[k, 1, rows[i]]
            sums[i, lane] += sign * gradients[k, 0, rows[i]]


@twin(cell_nanoseconds=4)
def sample_rows(
    first_tile: int,
    end_tile: int,
    width: int,
    bins: np.ndarray,
    n_columns: int,
    n_outputs: int,
    gradients: np.ndarray,
    importances: np.ndarray,
    keys: np.ndarray,
    n_wanted: int,
    picks: np.ndarray,
    n_picks: int,
    lanes: np.ndarray,
    n_lanes: int,
    capacity: int,
    cells: np.ndarray,
    statistics: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Write the sampled rows' coarse bins and histogram lanes, in any order.

    With `n_wanted` 0, every row that has a gradient is taken. Lanes are rounded at random, which
    keeps their sums unbiased however few steps each has (Shi et al. 2022).
    """
    flags, listed = np.empty(TILE, np.uint8), np.empty(TILE, np.uint8)
    halves = bins.reshape(-1, TILE // 2)
    for chain in range(width // TILE):
        total, key = totals[chain, IMPORTANCE], keys[chain]
        mu, scale = total // n_wanted if n_wanted else 0, sample_scale(total)
        for tile in range(first_tile, end_tile):
            prefetch_tile(halves, min(tile + 1, end_tile - 1) * n_columns, picks[chain])
            own = importances[chain, tile]
            n_drawn = _draw(key, tile, own, mu, flags, listed)
            first = atomic_add(totals[chain], N_SAMPLED, n_drawn)
            rows = listed[: max(0, min(n_drawn, capacity - first))]
            _coarsen(bins[tile], rows, picks[chain], cells[chain, first:])
            sums = statistics[chain, first:]
            _sketch(gradients[chain, tile], rows, lanes[chain], sums)
            for i in range(at(len(rows))):
                importance = own[rows[i]]
                factor = scale * f32(max(mu, importance)) / f32(importance)
                dither = f32(np.uint16(random_bits(key, tile * TILE + rows[i]))) * DITHER_STEP
                for lane in range(at(n_lanes)):
                    sums[i, lane] = np.int32(np.floor(f32(sums[i, lane]) * factor + dither))
