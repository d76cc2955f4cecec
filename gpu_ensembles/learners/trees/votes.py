"""Walking rows through trees, to tally their votes or to list each tree's choice."""

import numpy as np

from gpu_ensembles.device.kernels import at, inlined, signed, twin
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF

# Rows that walk a tree together: enough to hide the latency of their loads, and their bins and
# states still fit the L1 cache.
WALKERS = 256


@inlined
def _walk(
    tree: np.ndarray,
    block: np.ndarray,
    n_walking: np.uint64,
    rows: np.ndarray,
    reached: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Set `leaves[row]` for the first `n_walking` of `rows`. A node is one word, its rule low.

    Every row takes one step, and those at a leaf drop out of the list: no branch depends on the
    data.
    """
    for walker in range(n_walking):
        reached[walker] = leaves[rows[walker]] = tree[0]
    if np.uint32(tree[0]) == LEAF:
        return
    while n_walking:
        n_left = at(0)
        for walker in range(n_walking):
            row, node = rows[walker], reached[walker]
            goes_right = block[row, at(np.uint32(node)) >> at(8)] > np.uint8(node)
            node = tree[(node >> at(32)) + at(goes_right)]
            rows[n_left], reached[n_left], leaves[row] = row, node, node
            n_left += at(np.uint32(node) != LEAF)
        n_walking = n_left


@inlined
def credit_leaf(
    vote_counts: np.ndarray,
    row: int,
    outcome: int,
    vote: int,
    probabilities: np.ndarray,
    first_probability: int,
) -> None:
    """Add a leaf's class shares to a row's tally; for a pure leaf, `vote`."""
    n_classes = vote_counts.shape[1]
    if outcome < n_classes:
        vote_counts[at(row), at(outcome)] += vote
    else:
        mixed = at(first_probability + outcome - n_classes)
        for label in range(n_classes):
            vote_counts[at(row), label] += probabilities[mixed, label]


@twin(cell_nanoseconds=15)
def count_tree_votes(
    first_row: int,
    end_row: int,
    n_trees: int,
    bins: np.ndarray,
    n_columns: int,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    probabilities: np.ndarray,
    probability_offsets: np.ndarray,
    n_classes: int,
    draws: np.ndarray,
    n_units: int,
    units: np.ndarray,
    vote_counts: np.ndarray,
) -> None:
    words, rows = nodes.reshape(-1).view(np.uint64), np.empty(WALKERS, np.uint32)
    reached, leaves = np.empty(WALKERS, np.uint64), np.empty(WALKERS, np.uint64)
    for tree in range(n_trees):
        for first in range(first_row, end_row, WALKERS):
            n_rows, n_walking = min(WALKERS, end_row - first), at(0)
            for row in range(n_rows):
                rows[n_walking], leaves[row] = row, 0
                n_walking += at(n_units == 0 or draws[tree, at(units[at(first + row)])] == 0)
            _walk(words[node_offsets[tree] :], bins[first:], n_walking, rows, reached, leaves)
            for row in range(n_rows):
                outcome, vote = signed(leaves[row] >> at(32)), VOTE * (leaves[row] != 0)
                credit_leaf(
                    vote_counts,
                    first + row,
                    outcome,
                    vote,
                    probabilities,
                    probability_offsets[tree],
                )


@twin(cell_nanoseconds=15)
def list_predictions(
    first_row: int,
    end_row: int,
    n_trees: int,
    bins: np.ndarray,
    n_columns: int,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    leaders: np.ndarray,
    probability_offsets: np.ndarray,
    n_classes: int,
    predictions: np.ndarray,
) -> None:
    words, rows = nodes.reshape(-1).view(np.uint64), np.empty(WALKERS, np.uint32)
    reached, leaves = np.empty(WALKERS, np.uint64), np.empty(WALKERS, np.uint64)
    for tree in range(n_trees):
        for first in range(first_row, end_row, WALKERS):
            n_rows = min(WALKERS, end_row - first)
            for row in range(n_rows):
                rows[row] = row
            _walk(words[node_offsets[tree] :], bins[first:], at(n_rows), rows, reached, leaves)
            for row in range(n_rows):
                outcome = signed(leaves[row] >> at(32))
                if outcome >= n_classes:
                    outcome = leaders[at(probability_offsets[tree] + outcome - n_classes)]
                predictions[tree, at(first + row)] = outcome
