"""Passing binned rows through trees: one traversal, and a kernel for each use of the leaves."""

import numpy as np

from gpu_ensembles.device.kernels import at, compiled, inlined, signed, twin
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF

# Rows that descend a tree together: enough to hide the latency of their loads, and their bins and
# states still fit the L1 cache.
WALKERS = 256


@compiled
def _working_arrays() -> tuple[np.ndarray, ...]:
    """For `_walk`: the rows still descending, the nodes that they are at, and each row's result."""
    return np.empty(WALKERS, np.uint32), np.empty(WALKERS, np.uint64), np.empty(WALKERS, np.uint64)


@inlined
def _walk(tree: np.ndarray, block: np.ndarray, n_walking: int, work: tuple, by_index: bool) -> None:
    """Set `leaves[row]` to the leaf, or `by_index` its index, for the first `n_walking` of `rows`.

    A node is read as one word, with its rule in the low half. All the rows take one step, and those
    at a leaf drop out of the list, so no branch depends on the data.
    """
    rows, reached, leaves = work
    n_active = at(n_walking)
    for walker in range(n_active):
        reached[walker], leaves[rows[walker]] = tree[0], at(0) if by_index else tree[0]
    if np.uint32(tree[0]) == LEAF:
        return
    while n_active:
        n_left = at(0)
        for walker in range(n_active):
            row, node = rows[walker], reached[walker]
            goes_right = block[row, at(np.uint32(node)) >> at(8)] > np.uint8(node)
            child = (node >> at(32)) + at(goes_right)
            node = tree[child]
            rows[n_left], reached[n_left], leaves[row] = row, node, child if by_index else node
            n_left += at(np.uint32(node) != LEAF)
        n_active = n_left


@inlined
def _walk_all(tree: np.ndarray, block: np.ndarray, work: tuple, by_index: bool) -> int:
    """`_walk` for the first WALKERS rows of `block`. Returns how many there are."""
    n_rows = min(WALKERS, len(block))
    for row in range(n_rows):
        work[0][row] = row
    _walk(tree, block, n_rows, work, by_index)
    return n_rows


@inlined
def add_leaf_vote(
    counts: np.ndarray, row: int, link: int, vote: int, probabilities: np.ndarray, offset: int
) -> None:
    """Add to a row's vote counts a mixed leaf's probabilities, or `vote` for a pure leaf."""
    n_classes = counts.shape[1]
    if link < n_classes:
        counts[at(row), at(link)] += vote
    else:
        mixed = at(offset + link - n_classes)
        for label in range(n_classes):
            counts[at(row), label] += probabilities[mixed, label]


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
    words, work = nodes.reshape(-1).view(np.uint64), _working_arrays()
    rows, _, leaves = work
    for tree in range(n_trees):
        for first in range(first_row, end_row, WALKERS):
            n_rows, n_walking = min(WALKERS, end_row - first), at(0)
            for row in range(n_rows):
                rows[n_walking], leaves[row] = row, 0
                n_walking += at(n_units == 0 or draws[tree, at(units[at(first + row)])] == 0)
            _walk(words[node_offsets[tree] :], bins[first:], n_walking, work, False)
            offset = probability_offsets[tree]
            for row in range(n_rows):
                link, vote = signed(leaves[row] >> at(32)), VOTE * (leaves[row] != 0)
                add_leaf_vote(vote_counts, first + row, link, vote, probabilities, offset)


@twin(cell_nanoseconds=15)
def list_predictions(
    first_row: int,
    end_row: int,
    n_trees: int,
    bins: np.ndarray,
    n_columns: int,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    mixed_classes: np.ndarray,
    probability_offsets: np.ndarray,
    n_classes: int,
    predictions: np.ndarray,
) -> None:
    words, work = nodes.reshape(-1).view(np.uint64), _working_arrays()
    leaves = work[2]
    for tree in range(n_trees):
        for first in range(first_row, end_row, WALKERS):
            n_rows = _walk_all(words[node_offsets[tree] :], bins[first:end_row], work, False)
            for row in range(n_rows):
                label = signed(leaves[row] >> at(32))
                if label >= n_classes:
                    label = mixed_classes[at(probability_offsets[tree] + label - n_classes)]
                predictions[tree, at(first + row)] = label


@twin(cell_nanoseconds=15)
def find_leaves(
    first_row: int,
    end_row: int,
    n_trees: int,
    bins: np.ndarray,
    n_columns: int,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    indices: np.ndarray,
) -> None:
    words, work = nodes.reshape(-1).view(np.uint64), _working_arrays()
    leaves = work[2]
    for tree in range(n_trees):
        for first in range(first_row, end_row, WALKERS):
            n_rows = _walk_all(words[node_offsets[tree] :], bins[first:end_row], work, True)
            for row in range(n_rows):
                indices[tree, at(first + row)] = leaves[row]
