"""The inner loops of sampling: drawing units, then listing each member's rows."""

import numpy as np

from gpu_ensembles.data.samples import pack_entry
from gpu_ensembles.device.hashing import below, random_bits
from gpu_ensembles.device.kernels import at, inlined, signed, twin

# Rows are listed a tile at a time, which lets many threads fill one member's list in order.
TILE = 2048
SHUFFLE_ROUNDS = 8
SEARCHES_AT_ONCE = 64


@inlined
def _shuffled(key: np.uint64, position: int, size: int) -> int:
    """Element `position` of a random permutation of 0 .. size - 1, computed on its own.

    A Feistel network permutes a power of four; applying it until the result is in range permutes
    the range. Halves of under three bits would mix poorly.
    """
    half_bits = 3
    while 1 << 2 * half_bits < size:
        half_bits += 1
    mask = (1 << half_bits) - 1
    while True:
        high, low = position >> half_bits, position & mask
        for step in range(SHUFFLE_ROUNDS):
            high, low = low, high ^ (signed(random_bits(key, step << 32 | low)) & mask)
        position = high << half_bits | low
        if position < size:
            return position


@inlined
def _draw_weighted(
    key: np.uint64,
    n_draws: int,
    sums: np.ndarray,
    before: int,
    work: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Draws take each step of their binary searches together, which overlaps the cache misses."""
    ticks, places = work[0], work[1]
    for first in range(0, n_draws, SEARCHES_AT_ONCE):
        n_searches, length = min(SEARCHES_AT_ONCE, n_draws - first), len(sums)
        for k in range(n_searches):
            ticks[k], places[k] = before + below(random_bits(key, first + k), sums[-1] - before), 0
        while length > 0:
            half = (length + 1) >> 1
            for k in range(n_searches):
                places[k] += half * (sums[at(places[k] + half - 1)] <= ticks[k])
            length >>= 1
        for k in range(n_searches):
            counts[at(places[k])] += 1


@twin(cell_nanoseconds=3)
def draw_units(
    first_member: int,
    end_member: int,
    n_draws: int,
    keys: np.ndarray,
    n_units: int,
    n_drawable: int,
    replace: int,
    cumulative: np.ndarray,
    n_cumulative: int,
    step: int,
    draws: np.ndarray,
) -> None:
    work = np.empty((2, SEARCHES_AT_ONCE), np.int64)
    for member in range(first_member, end_member):
        key, counts, start = keys[member], draws[member], member * step
        if n_cumulative:
            sums, before = (
                cumulative[start : start + n_drawable],
                cumulative[start - 1] * (start > 0),
            )
            _draw_weighted(key, n_draws, sums, before, work, counts)
        elif replace:
            for draw in range(n_draws):
                counts[at(below(random_bits(key, draw), n_drawable))] += 1
        elif n_draws == n_drawable:
            counts[:n_drawable] = 1
        else:
            for draw in range(n_draws):
                counts[at(_shuffled(key, draw, n_drawable))] = 1


@inlined
def _tile_rows(tile: int, n_rows: int) -> tuple[int, np.uint64, np.uint64]:
    member, number = divmod(tile, (n_rows + TILE - 1) // TILE)
    return member, at(number * TILE), at(min(n_rows, (number + 1) * TILE))


@inlined
def _sample_weight(counts: np.ndarray, units: np.ndarray, scales: np.ndarray, row: int) -> int:
    count = counts[at(units[row])] if len(units) else counts[row]
    return signed(count) * scales[row] if len(scales) else signed(count)


@twin(cell_nanoseconds=0.2 * TILE / 32)
def count_sampled(
    first_tile: int,
    end_tile: int,
    warp: int,
    n_rows: int,
    n_units: int,
    draws: np.ndarray,
    units: np.ndarray,
    has_units: int,
    scales: np.ndarray,
    has_scales: int,
    sizes: np.ndarray,
) -> None:
    for tile in range(first_tile, end_tile):
        member, first_row, end_row = _tile_rows(tile, n_rows)
        counts, size = draws[member], 0
        for row in range(first_row, end_row):
            size += _sample_weight(counts, units, scales, row) > 0
        sizes[tile] = size


@twin(cell_nanoseconds=0.7 * TILE / 32)
def gather_sampled(
    first_tile: int,
    end_tile: int,
    warp: int,
    n_rows: int,
    n_units: int,
    draws: np.ndarray,
    units: np.ndarray,
    has_units: int,
    scales: np.ndarray,
    has_scales: int,
    labels: np.ndarray,
    starts: np.ndarray,
    entries: np.ndarray,
) -> None:
    for tile in range(first_tile, end_tile):
        member, row, _ = _tile_rows(tile, n_rows)
        counts, place, end = draws[member], starts[tile], starts[tile + 1]
        # Every row is written, and only a drawn one is kept: a branch would be a coin toss.
        while place < end:
            weight = _sample_weight(counts, units, scales, row)
            entries[at(place)] = pack_entry(signed(row), weight, labels[row])
            place += weight > 0
            row += at(1)
