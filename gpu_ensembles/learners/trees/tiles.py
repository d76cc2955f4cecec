"""Applying a tree's splits to a tile of rows at once, with the processor's vector instructions."""

import numpy as np

from gpu_ensembles.device.kernels import at, inlined, signed
from gpu_ensembles.learners.trees.nodes import LEAF


@inlined
def fill_tile(bins: np.ndarray, first_row: int, n_rows: int, tile: np.ndarray) -> None:
    """Copy these rows to `tile[column, row]`, as `route_tile` reads them."""
    for row in range(at(n_rows)):
        for column in range(at(bins.shape[1])):
            tile[column, row] = bins[at(first_row) + row, column]


@inlined
def list_top_splits(
    tree: np.ndarray, min_nodes: int, splits: np.ndarray, ends: np.ndarray, queue: np.ndarray
) -> int:
    """List the splits with at least `min_nodes` below them, for `route_tile`; return their number.

    The rows that it puts in "leaf" k are then at the node `ends[k]`. A left child keeps its
    parent's number. `tree` has a word for each node, with its rule in the low half.

    A tree that was grown depth first has a node's descendants in one run, which the `queue` holds
    the end of. In another order their count is misjudged, which costs only time.
    """
    ends[0], queue[0, 0], queue[0, 1] = 0, 0, len(tree)
    n_splits = turn = signed(0)
    while turn <= 2 * n_splits and n_splits < len(splits):
        old, end, turn = queue[at(turn), 0], queue[at(turn), 1], turn + 1
        node = tree[ends[at(old)]]
        left = signed(node >> at(32))
        if np.uint32(node) != LEAF and end - left >= min_nodes:
            split, right, n_splits = at(n_splits), tree[at(left + 1)], n_splits + 1
            splits[split, 0], splits[split, 1], splits[split, 2] = old, n_splits, np.int32(node)
            ends[at(old)], ends[at(n_splits)] = left, left + 1
            middle = end if np.uint32(right) == LEAF else signed(right >> at(32))
            last = at(2 * n_splits)
            queue[last - at(1), 0], queue[last - at(1), 1] = old, middle
            queue[last, 0], queue[last, 1] = n_splits, end
    return n_splits
