"""Passing binned rows through trees: one traversal, and a kernel for each use of the leaves."""

from typing import NamedTuple

import numpy as np

from gpu_ensembles.device.intrinsics import TILE, route_tile
from gpu_ensembles.device.kernels import at, compiled, inlined, signed, twin
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF
from gpu_ensembles.learners.trees.tiles import fill_tile, list_top_splits

# Applying a split to a whole tile beats walking if one row in this many reaches it. The fraction
# of the tree's nodes that lie below it stands for that of the rows.
MAX_RARITY = 64
# `route_tile` numbers the leaves with a byte.
MAX_TOP_SPLITS = 255
# Listing a split is repaid by this many rows, and copying this many columns to tiles by one tree.
ROWS_PER_SPLIT, COLUMNS_PER_TREE = 8, 8


class Walk(NamedTuple):
    """One thread's working arrays. A tile's rows descend together, which hides their loads."""

    tiles: np.ndarray  # [tile, column, row]; none if they would not repay the copy
    splits: np.ndarray  # the top of the tree; see `list_top_splits`
    ends: np.ndarray
    queue: np.ndarray
    starts: np.ndarray  # for each row, where in `ends` the top splits leave it
    rows: np.ndarray  # the rows that are still descending
    leaves: np.ndarray  # for each row, the node that it is at
    indices: np.ndarray  # and that node's place in the tree


@compiled
def _new_walk(bins: np.ndarray, n_trees: int) -> Walk:
    n_rows, n_columns = bins.shape
    repays = n_rows >= ROWS_PER_SPLIT and n_columns <= COLUMNS_PER_TREE * n_trees
    tiles = np.empty((repays * -(-n_rows // TILE), n_columns, TILE), np.uint8)
    for tile in range(len(tiles)):
        fill_tile(bins, tile * TILE, min(TILE, n_rows - tile * TILE), tiles[tile])
    splits = np.empty((repays * min(MAX_TOP_SPLITS, n_rows // ROWS_PER_SPLIT), 3), np.int32)
    words = np.empty((4, TILE), np.uint64)
    queue = np.empty((2 * MAX_TOP_SPLITS + 1, 2), np.int32)
    starts = np.empty(TILE, np.uint8)
    for row in range(TILE):
        starts[row] = 0
    return Walk(tiles, splits, words[0], queue, starts, words[1], words[2], words[3])


@inlined
def _list_top(words: np.ndarray, root: int, end: int, w: Walk) -> int:
    # Slices are taken in the helpers, where they cost no reference count.
    return list_top_splits(words[root:end], (end - root) // MAX_RARITY, w.splits, w.ends, w.queue)


@inlined
def _list_rows(bins: np.ndarray, first: int, w: Walk) -> int:
    """List all the rows of the tile that starts at `first`, and return their number."""
    n_rows = min(TILE, len(bins) - first)
    for row in range(n_rows):
        w.rows[row] = row
    return n_rows


@inlined
def _walk(
    words: np.ndarray,
    root: int,
    n_splits: int,
    bins: np.ndarray,
    first: int,
    n_listed: int,
    w: Walk,
    with_indices: bool,
) -> None:
    """Set the `leaves` of the listed rows of a tile, and `with_indices` their `indices`.

    After the top splits, all the rows take one step at a time, and those at a leaf drop out of the
    list, so no branch depends on the data.
    """
    rows, leaves, tree, block = w.rows, w.leaves, words[root:], bins[first:]
    if len(w.tiles):
        route_tile(w.tiles[first // TILE], 0, w.splits[:n_splits], w.starts)
    n_active = at(0)
    for listed in range(n_listed):
        row = rows[listed]
        child = w.ends[w.starts[row]]
        node = tree[child]
        rows[n_active], leaves[row], w.indices[row] = row, node, child
        n_active += at(np.uint32(node) != LEAF)
    while n_active:
        n_left = at(0)
        for walker in range(n_active):
            row = rows[walker]
            node = leaves[row]
            goes_right = block[row, at(np.uint32(node)) >> at(8)] > np.uint8(node)
            child = (node >> at(32)) + at(goes_right)
            node = tree[child]
            rows[n_left], leaves[row] = row, node
            if with_indices:
                w.indices[row] = child
            n_left += at(np.uint32(node) != LEAF)
        n_active = n_left


@inlined
def _add_two_class_votes(
    counts: np.ndarray,
    first: int,
    n_rows: int,
    leaves: np.ndarray,
    probabilities: np.ndarray,
    offset: int,
) -> None:
    """As `add_leaf_vote`, without the branch, which a mix of both kinds of leaf would mislead."""
    for row in range(n_rows):
        link, place = signed(leaves[row] >> at(32)), at(first + row)
        is_mixed, vote = link >= 2, VOTE * (leaves[row] != 0)
        mixed = at(offset + (link - 2) * is_mixed)
        counts[place, 0] += probabilities[mixed, 0] * is_mixed + vote * (link == 0)
        counts[place, 1] += probabilities[mixed, 1] * is_mixed + vote * (link == 1)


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
    bins, units, vote_counts = bins[first_row:end_row], units[first_row:], vote_counts[first_row:]
    words, w = nodes.reshape(-1).view(np.uint64), _new_walk(bins, n_trees)
    for number in range(n_trees):
        root, offset = node_offsets[number], probability_offsets[number]
        n_splits = _list_top(words, root, node_offsets[number + 1], w)
        is_mixed_pair = n_classes == 2 and probability_offsets[number + 1] > offset
        for first in range(0, len(bins), TILE):
            n_rows, n_listed = min(TILE, len(bins) - first), signed(0)
            for row in range(n_rows):
                w.rows[at(n_listed)], w.leaves[row] = row, 0
                n_listed += n_units == 0 or draws[number, at(units[at(first + row)])] == 0
            _walk(words, root, n_splits, bins, first, n_listed, w, False)
            if is_mixed_pair:
                _add_two_class_votes(vote_counts, first, n_rows, w.leaves, probabilities, offset)
                continue
            for row in range(n_rows):
                link, vote = signed(w.leaves[row] >> at(32)), VOTE * (w.leaves[row] != 0)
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
    bins = bins[first_row:end_row]
    words, w = nodes.reshape(-1).view(np.uint64), _new_walk(bins, n_trees)
    for number in range(n_trees):
        root = node_offsets[number]
        n_splits = _list_top(words, root, node_offsets[number + 1], w)
        for first in range(0, len(bins), TILE):
            n_rows = _list_rows(bins, first, w)
            _walk(words, root, n_splits, bins, first, n_rows, w, False)
            for row in range(n_rows):
                label = signed(w.leaves[row] >> at(32))
                if label >= n_classes:
                    label = mixed_classes[at(probability_offsets[number] + label - n_classes)]
                predictions[number, at(first_row + first + row)] = label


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
    bins = bins[first_row:end_row]
    words, w = nodes.reshape(-1).view(np.uint64), _new_walk(bins, n_trees)
    for number in range(n_trees):
        root = node_offsets[number]
        n_splits = _list_top(words, root, node_offsets[number + 1], w)
        for first in range(0, len(bins), TILE):
            n_rows = _list_rows(bins, first, w)
            _walk(words, root, n_splits, bins, first, n_rows, w, True)
            for row in range(n_rows):
                indices[number, at(first_row + first + row)] = w.indices[row]
