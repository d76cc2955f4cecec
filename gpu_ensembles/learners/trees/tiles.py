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
    tree: np.ndarray, max_splits: int, splits: np.ndarray, ends: np.ndarray, queue: np.ndarray
) -> int:
    """List a tree's first splits, level by level, for `route_tile`, and return their number.

    The rows that it puts in "leaf" k are then at the node `ends[k]`. A left child keeps its
    parent's number. `tree` has a word for each node, with its rule in the low half.
    """
    ends[0] = queue[0] = 0
    n_splits = turn = signed(0)
    while turn <= 2 * n_splits and n_splits < max_splits:
        old, turn = queue[at(turn)], turn + 1
        node = tree[ends[old]]
        if np.uint32(node) != LEAF:
            split, n_splits = at(n_splits), n_splits + 1
            splits[split, 0], splits[split, 1], splits[split, 2] = old, n_splits, np.int32(node)
            ends[old], ends[at(n_splits)] = node >> at(32), (node >> at(32)) + at(1)
            queue[at(2 * n_splits - 1)], queue[at(2 * n_splits)] = old, n_splits
    return n_splits
