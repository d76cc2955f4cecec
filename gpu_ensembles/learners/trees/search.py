"""Finding one node's best split on the CPU.

A few candidate columns are counted in one pass over the rows. Their occupied bins are then listed
as cuts, one after another, so that a node of five rows does not pay for 256 bins, and the costs of
all the cuts come from one vectorised loop.
"""

from typing import NamedTuple

import numpy as np

from gpu_ensembles.data.bin_edges import N_BINS
from gpu_ensembles.data.samples import class_of, row_of, weight_of
from gpu_ensembles.device.hashing import below
from gpu_ensembles.device.intrinsics import LANES, lowest_bit, prefetch_row, take_flags
from gpu_ensembles.device.kernels import at, inlined, signed
from gpu_ensembles.learners.trees.rules import Limits

MAX_CANDIDATES_AT_ONCE = LANES
HISTOGRAM_CELLS = 2**16
CACHED_ROWS, ROWS_AHEAD, TWO_CACHE_LINES = 2048, 32, 128
NO_SPLIT = -1
# The bits of float32 infinity. Costs are never negative, so they compare as their bits do.
WORST_COST = 0x7F800000


class Scratch(NamedTuple):
    """One thread's working arrays. Those that are counted into are left zeroed after each use."""

    present: np.ndarray  # the node's classes; a class's place here is its slot
    slot_of: np.ndarray  # for each class, its place in `present`
    totals: np.ndarray  # the weight in each slot
    running: np.ndarray  # class weights while they are being summed
    columns: np.ndarray  # the candidates being searched
    histogram: np.ndarray  # [candidate, bin, slot]
    pair_histogram: np.ndarray  # the same memory, read two slots at a time
    occupied: np.ndarray  # [candidate, bin]
    row_counts: np.ndarray  # [bin]
    first_cut: np.ndarray  # for each candidate
    cut_bin: np.ndarray  # candidate * N_BINS + bin
    cut_left: np.ndarray  # the weight at or below the bin; with two classes, one in each half
    cut_squares: np.ndarray  # [side, cut]: the sum of the squared class weights
    cut_cost: np.ndarray
    cut_cost_bits: np.ndarray
    gathered: np.ndarray  # [row, candidate], for random thresholds
    lanes: np.ndarray  # see search_random.py


def new_scratch(n_classes: int, n_gathered_rows: int) -> Scratch:
    n_cuts = MAX_CANDIDATES_AT_ONCE * N_BINS
    n_cells = max(n_classes * N_BINS, min(n_classes * n_cuts, HISTOGRAM_CELLS))
    histogram, costs = np.zeros(n_cells, np.uint32), np.empty(n_cuts, np.float32)
    return Scratch(
        present=np.zeros(n_classes, np.int64),
        slot_of=np.zeros(n_classes, np.uint32),
        totals=np.zeros(n_classes, np.int64),
        running=np.zeros(n_classes, np.int64),
        columns=np.empty(MAX_CANDIDATES_AT_ONCE, np.uint32),
        histogram=histogram,
        pair_histogram=histogram.view(np.uint64),
        occupied=np.zeros(n_cuts, np.uint8),
        row_counts=np.zeros(N_BINS, np.int64),
        first_cut=np.empty(MAX_CANDIDATES_AT_ONCE + 1, np.int64),
        cut_bin=np.empty(n_cuts, np.uint32),
        cut_left=np.empty(n_cuts, np.int64),
        cut_squares=np.empty((2, n_cuts), np.int64),
        cut_cost=costs,
        cut_cost_bits=costs.view(np.uint32),
        gathered=np.empty(n_gathered_rows * LANES, np.uint8),
        lanes=np.zeros(3 * LANES, np.uint8),
    )


@inlined
def impurity(weight: int, unlike_pairs: int) -> np.float32:
    """Weight times Gini impurity, from `weight**2 - sum(class_weight**2)`.

    That difference is an exact integer, so float32 resolves one rare row among millions, and the
    order of the classes does not matter.
    """
    return np.float32(unlike_pairs) / np.float32(weight)


@inlined
def fetch_ahead(bins: np.ndarray, rows: np.ndarray, index: int) -> None:
    """A large node's rows lie too far apart for the processor to prefetch or to cache by itself."""
    if len(rows) > CACHED_ROWS and bins.shape[1] <= TWO_CACHE_LINES:
        prefetch_row(bins, row_of(rows[at(min(index + ROWS_AHEAD, len(rows) - 1))]))


@inlined
def list_candidates(
    column_orders: np.ndarray, key: np.uint64, turn: int, n_columns: int, s: Scratch
) -> None:
    """Set `s.columns` to the node's candidate columns, starting with number `turn`."""
    n_orders, n_candidates = column_orders.shape
    order, first = at(below(key, n_orders)), below(key << at(32), n_candidates) + turn
    for place in range(first, first + n_columns):
        wrapped = place - n_candidates * (place >= n_candidates)
        s.columns[at(place - first)] = column_orders[order, at(wrapped)]


@inlined
def _count(bins: np.ndarray, rows: np.ndarray, n_columns: int, n_slots: int, s: Scratch) -> None:
    for index in range(len(rows)):
        entry = rows[index]
        fetch_ahead(bins, rows, index)
        row, slot = at(row_of(entry)), at(s.slot_of[at(class_of(entry))])
        weight = np.uint32(weight_of(entry))
        for candidate in range(at(n_columns)):
            cell = at(candidate) * at(N_BINS) + at(bins[row, s.columns[candidate]])
            s.occupied[cell] = 1
            s.histogram[cell * at(n_slots) + slot] += weight


@inlined
def _list_cuts(n_columns: int, s: Scratch) -> int:
    n_cuts = 0
    for candidate in range(n_columns):
        s.first_cut[candidate] = n_cuts
        for start in range(candidate * N_BINS, (candidate + 1) * N_BINS, 64):
            mask = take_flags(s.occupied, start)
            while mask:
                s.cut_bin[at(n_cuts)] = at(start) + lowest_bit(mask)
                mask &= mask - at(1)
                n_cuts += 1
    s.first_cut[n_columns] = n_cuts
    return n_cuts


@inlined
def _cost_two_classes(n_cuts: int, s: Scratch) -> None:
    first_total, second_total = s.totals[0], s.totals[1]
    everything, left = second_total << 32 | first_total, 0
    for cut in range(n_cuts):
        left += signed(s.pair_histogram[s.cut_bin[cut]])
        s.pair_histogram[s.cut_bin[cut]] = 0
        s.cut_left[cut] = left
        left = 0 if left == everything else left
    for cut in range(n_cuts):
        first, second = s.cut_left[cut] & 0xFFFFFFFF, s.cut_left[cut] >> 32
        first_right, second_right = first_total - first, second_total - second
        s.cut_cost[cut] = impurity(np.int32(first + second), 2 * first * second) + impurity(
            np.int32(first_right + second_right), 2 * first_right * second_right
        )


@inlined
def _cost_many_classes(n_cuts: int, n_slots: int, total: int, s: Scratch) -> None:
    for cut in range(n_cuts):
        cells = at(s.cut_bin[cut]) * at(n_slots)
        left = left_squares = right_squares = 0
        for slot in range(at(n_slots)):
            weight = s.running[slot] + s.histogram[cells + at(slot)]
            s.histogram[cells + at(slot)] = 0
            s.running[slot] = weight
            left += weight
            left_squares += weight * weight
            right_squares += (s.totals[slot] - weight) * (s.totals[slot] - weight)
        s.cut_left[cut] = left
        s.cut_squares[0, cut], s.cut_squares[1, cut] = left_squares, right_squares
        if left == total:
            for slot in range(n_slots):
                s.running[slot] = 0
    for cut in range(n_cuts):
        left, right = s.cut_left[cut], total - s.cut_left[cut]
        s.cut_cost[cut] = impurity(np.int32(left), left * left - s.cut_squares[0, cut]) + impurity(
            np.int32(right), right * right - s.cut_squares[1, cut]
        )


@inlined
def _forbid_small_leaves(
    bins: np.ndarray, rows: np.ndarray, candidate: int, min_rows: int, s: Scratch
) -> None:
    for index in range(len(rows)):
        s.row_counts[bins[at(row_of(rows[index])), s.columns[candidate]]] += 1
    n_left = 0
    for cut in range(s.first_cut[candidate], s.first_cut[candidate + 1]):
        n_left += s.row_counts[np.uint8(s.cut_bin[cut])]
        s.row_counts[np.uint8(s.cut_bin[cut])] = 0
        if n_left < min_rows or len(rows) - n_left < min_rows:
            s.cut_cost_bits[cut] = WORST_COST


@inlined
def _lowest_cost(n_cuts: int, s: Scratch) -> int:
    """The cost's bits, and below them the cut's number."""
    winner = WORST_COST << 16
    for cut in range(n_cuts):
        winner = min(winner, signed(s.cut_cost_bits[cut]) << 16 | cut)
    return winner


@inlined
def _lowest_cost_with_min_rows(
    bins: np.ndarray,
    rows: np.ndarray,
    n_cuts: int,
    n_slots: int,
    total: int,
    min_rows: int,
    to_beat: int,
    s: Scratch,
) -> int:
    """Counting a column's rows takes a pass over them, so only the best columns get one."""
    for cut in range(n_cuts):
        left = s.cut_left[cut]
        left = (left & 0xFFFFFFFF) + (left >> 32) if n_slots == 2 else left
        # No side has more rows than weight.
        is_light = min(left, total - left) < min_rows
        s.cut_cost_bits[cut] = WORST_COST if is_light else s.cut_cost_bits[cut]
    counted = 0
    while True:
        winner = _lowest_cost(n_cuts, s)
        candidate = signed(s.cut_bin[winner & 0xFFFF]) >> 8
        if winner >> 16 >= to_beat or counted >> candidate & 1:
            return winner
        _forbid_small_leaves(bins, rows, candidate, min_rows, s)
        if s.cut_cost_bits[winner & 0xFFFF] != WORST_COST:
            return winner
        counted |= 1 << candidate


@inlined
def best_split(
    bins: np.ndarray,
    rows: np.ndarray,
    key: np.uint64,
    n_slots: int,
    total: int,
    column_orders: np.ndarray,
    limits: Limits,
    s: Scratch,
) -> tuple[int, np.float32, int]:
    """The rule (or NO_SPLIT), its cost, and the winning cut's `cut_left`."""
    n_candidates = column_orders.shape[1]
    at_once = min(MAX_CANDIDATES_AT_ONCE, len(s.histogram) // N_BINS // n_slots)
    rule, best_bits, best_cost, best_left = NO_SPLIT, WORST_COST, np.float32(0), 0
    turn = group_end = 0
    while turn < n_candidates and (turn < group_end or rule == NO_SPLIT):
        if turn == group_end:
            group_end = min(turn + limits.max_features, n_candidates)
        n_columns = min(at_once, group_end - turn)
        list_candidates(column_orders, key, turn, n_columns, s)
        _count(bins, rows, n_columns, n_slots, s)
        n_cuts = _list_cuts(n_columns, s)
        # A column's last cut leaves nothing on its right: it costs 0 / 0, and NaN never wins.
        if n_slots == 2:
            _cost_two_classes(n_cuts, s)
        else:
            _cost_many_classes(n_cuts, n_slots, total, s)
        if limits.min_samples_leaf > 1:
            winner = _lowest_cost_with_min_rows(
                bins, rows, n_cuts, n_slots, total, limits.min_samples_leaf, best_bits, s
            )
        else:
            winner = _lowest_cost(n_cuts, s)
        if winner >> 16 < best_bits:
            cut = winner & 0xFFFF
            best_bits, best_cost, best_left = winner >> 16, s.cut_cost[cut], s.cut_left[cut]
            chosen = (signed(s.cut_bin[cut]) + signed(s.cut_bin[cut + 1])) >> 1
            rule = signed(s.columns[chosen >> 8]) << 8 | chosen & 0xFF
        turn += n_columns
    return rule, best_cost, best_left
