"""Walking rows through trees and tallying the votes."""

import numpy as np

from gpu_ensembles.device.kernels import at, signed, twin
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF

# Rows that walk a tree together: enough to hide the latency of their loads, and their bins and
# states still fit the L1 cache.
WALKERS = 256


@twin(cell_nanoseconds=15)
def tally_votes(
    first_row: int,
    end_row: int,
    n_trees: int,
    bins: np.ndarray,
    n_columns: int,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    shares: np.ndarray,
    share_offsets: np.ndarray,
    draws: np.ndarray,
    n_units: int,
    units: np.ndarray,
    n_classes: int,
    tally: np.ndarray,
) -> None:
    rows = np.empty(WALKERS, np.uint32)
    reached = np.empty(WALKERS, np.uint64)
    outcomes = np.empty(WALKERS, np.uint64)
    zero = at(0)
    # A node as one word, rule in the low half: one load for each step.
    words = nodes.reshape(-1).view(np.uint64)
    for tree in range(n_trees):
        root = at(node_offsets[tree])
        for first in range(first_row, end_row, WALKERS):
            n_rows = min(WALKERS, end_row - first)
            block = bins[first:]
            n_walking = zero
            for row in range(n_rows):
                rows[n_walking], reached[n_walking] = row, words[root]
                outcomes[row] = LEAF + 1
                n_walking += at(n_units == 0 or draws[tree, at(units[at(first + row)])] == 0)
            # Every row takes one step, and those at a leaf drop out of the list: no branch
            # depends on the data.
            if words[root] & at(0xFFFFFFFF) == LEAF:
                for walker in range(n_walking):
                    outcomes[rows[walker]] = words[root]
                n_walking = zero
            while n_walking:
                n_left = zero
                for walker in range(n_walking):
                    row, node = rows[walker], reached[walker]
                    goes_right = block[row, at(np.uint32(node)) >> at(8)] > np.uint8(node)
                    node = words[root + (node >> at(32)) + at(goes_right)]
                    rows[n_left], reached[n_left], outcomes[row] = row, node, node
                    n_left += at(np.uint32(node) != LEAF)
                n_walking = n_left
            for row in range(n_rows):
                outcome = signed(outcomes[row] >> at(32))
                if outcome < n_classes:
                    voted = np.uint32(outcomes[row]) == LEAF
                    tally[at(first + row), at(outcome)] += VOTE * voted
                else:
                    mixed = at(share_offsets[tree] + outcome - n_classes)
                    for label in range(n_classes):
                        tally[at(first + row), label] += shares[mixed, label]
