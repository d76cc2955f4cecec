"""Finding one node's best split among random thresholds, on the CPU.

A column has one threshold to try, and so needs no histogram: sixteen columns are compared with
theirs in one vector operation for each row.
"""

import numpy as np

from gpu_ensembles.data.samples import class_of, row_of, weight_of
from gpu_ensembles.device.hashing import below, random_bits
from gpu_ensembles.device.intrinsics import LANES, add_where_at_most, widen_ranges
from gpu_ensembles.device.kernels import at, inlined, signed
from gpu_ensembles.learners.trees.rules import Limits
from gpu_ensembles.learners.trees.search import (
    NO_SPLIT,
    Scratch,
    fetch_ahead,
    impurity,
    list_candidates,
)

# Where `Scratch.lanes` holds each candidate's lowest bin, highest bin and threshold.
LOWEST, HIGHEST, THRESHOLD = 0, LANES, 2 * LANES


@inlined
def _draw_thresholds(
    bins: np.ndarray, rows: np.ndarray, n_columns: int, key: np.uint64, turn: int, s: Scratch
) -> None:
    """Also copies the candidates' bins to `s.gathered`. A constant column sends all rows left."""
    for index in range(len(rows)):
        row = at(row_of(rows[index]))
        fetch_ahead(bins, rows, index)
        for candidate in range(at(n_columns)):
            s.gathered[at(index) * at(LANES) + candidate] = bins[row, s.columns[candidate]]
    for lane in range(LANES):
        s.lanes[LOWEST + lane], s.lanes[HIGHEST + lane] = 255, 0
    for index in range(len(rows)):
        widen_ranges(s.gathered, index * LANES, s.lanes)
    for candidate in range(n_columns):
        lowest, highest = signed(s.lanes[LOWEST + candidate]), signed(s.lanes[HIGHEST + candidate])
        step = below(random_bits(key, turn + candidate), highest - lowest)
        s.lanes[THRESHOLD + candidate] = lowest + step


@inlined
def _weigh_left_sides(rows: np.ndarray, n_slots: int, counts_rows: bool, s: Scratch) -> None:
    """Sum the left sides into `s.histogram[slot, candidate]`. One more slot counts the rows."""
    for index in range(len(rows)):
        cells = s.gathered, index * LANES, s.lanes, THRESHOLD
        slot = signed(s.slot_of[at(class_of(rows[index]))])
        add_where_at_most(*cells, weight_of(rows[index]), s.histogram, slot * LANES)
        if counts_rows:
            add_where_at_most(*cells, 1, s.histogram, n_slots * LANES)


@inlined
def best_random_split(
    bins: np.ndarray,
    rows: np.ndarray,
    key: np.uint64,
    n_slots: int,
    total: int,
    column_orders: np.ndarray,
    limits: Limits,
    s: Scratch,
) -> tuple[int, np.float32, int]:
    """As `best_split`."""
    n_candidates = column_orders.shape[1]
    min_rows, rule, best_cost, best_left = limits.min_samples_leaf, NO_SPLIT, np.float32(np.inf), 0
    turn = group_end = 0
    while turn < n_candidates and (turn < group_end or rule == NO_SPLIT):
        if turn == group_end:
            group_end = min(turn + limits.max_features, n_candidates)
        n_columns = min(LANES, group_end - turn)
        list_candidates(column_orders, key, turn, n_columns, s)
        _draw_thresholds(bins, rows, n_columns, key, turn, s)
        _weigh_left_sides(rows, n_slots, min_rows > 1, s)
        for candidate in range(at(n_columns)):
            left = left_squares = right_squares = 0
            for slot in range(at(n_slots)):
                weight = signed(s.histogram[slot * at(LANES) + candidate])
                left += weight
                left_squares += weight * weight
                right_squares += (s.totals[slot] - weight) * (s.totals[slot] - weight)
            right, n_left = total - left, signed(s.histogram[at(n_slots * LANES) + candidate])
            # With nothing on the right the cost is NaN, which never wins.
            cost = impurity(left, left * left - left_squares) + impurity(
                right, right * right - right_squares
            )
            if cost < best_cost and (min_rows == 1 or min_rows <= min(n_left, len(rows) - n_left)):
                threshold = signed(s.lanes[at(THRESHOLD) + candidate])
                rule, best_cost = signed(s.columns[candidate]) << 8 | threshold, cost
                best_left = signed(s.histogram[at(LANES) + candidate]) << 32
                best_left |= signed(s.histogram[candidate])
        for cell in range((n_slots + 1) * LANES):
            s.histogram[at(cell)] = 0
        turn += n_columns
    return rule, best_cost, best_left
