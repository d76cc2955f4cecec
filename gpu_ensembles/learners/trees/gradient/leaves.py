"""A new tree's leaf values. Its splits come from a sample, but its values from all the rows."""

import numpy as np

from gpu_ensembles.device.intrinsics import TILE, atomic_add, route_tile
from gpu_ensembles.device.kernels import at, inlined, twin
from gpu_ensembles.learners.trees.gradient.layout import L2, prefetch_tile
from gpu_ensembles.learners.trees.nodes import LEAF, MAX_SCORE_LEAVES

# A block of a GPU sums this many tiles in shared memory before it adds to the totals.
RUN_TILES = 8
# Where a class is rare the Hessian is tiny, and a whole Newton step would overshoot by far.
MAX_STEP = np.float32(4)


@inlined
def _list_splits(rules: np.ndarray, splits: np.ndarray) -> int:
    """Each split's path, the path of its right child, and its rule; parents come first."""
    n_splits, first_at_depth = 0, 1
    for node in range(1, MAX_SCORE_LEAVES):
        first_at_depth <<= node == 2 * first_at_depth
        splits[n_splits, 0], splits[n_splits, 1] = node - first_at_depth, node
        splits[n_splits, 2] = rules[node]
        n_splits += rules[node] != LEAF
    return n_splits


@inlined
def _sum_tile(
    bins: np.ndarray,
    splits: np.ndarray,
    gradients: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    route_tile(bins, 0, splits, leaves)
    for k in range(at(len(gradients))):
        for row in range(TILE):
            leaf, gradient, hessian = leaves[row], gradients[k, 0, row], gradients[k, 1, row]
            sums[k, leaf, 0] += gradient
            sums[k, leaf, 1] += hessian


@twin(cell_nanoseconds=2 * RUN_TILES)
def sum_by_leaf(
    first_run: int,
    end_run: int,
    width: int,
    n_tiles: int,
    bins: np.ndarray,
    n_columns: int,
    n_outputs: int,
    picks: np.ndarray,
    rules: np.ndarray,
    gradients: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Find each row's leaf, and add its gradient and Hessian to `sums[chain, output, leaf]`."""
    splits = np.empty((MAX_SCORE_LEAVES, 3), np.int32)
    own = np.empty((n_outputs, MAX_SCORE_LEAVES, 2), np.int64)
    flat, halves = own.reshape(-1), bins.reshape(-1, TILE // 2)
    for chain in range(width // TILE):
        listed = splits[: _list_splits(rules[chain], splits)]
        for cell in range(len(flat)):
            flat[cell] = 0
        for tile in range(first_run * RUN_TILES, min(end_run * RUN_TILES, n_tiles)):
            prefetch_tile(halves, min(tile + 1, n_tiles - 1) * n_columns, picks[chain])
            _sum_tile(bins[tile], listed, gradients[chain, tile], leaves[chain, tile], own)
        for cell in range(len(flat)):
            if flat[cell]:
                atomic_add(sums, chain * len(flat) + cell, flat[cell])


@twin(cell_nanoseconds=1)
def take_newton_steps(
    first_output: int,
    end_output: int,
    n_leaves: int,
    penalties: np.ndarray,
    learning_rate: np.float32,
    sums: np.ndarray,
    values: np.ndarray,
) -> None:
    """value = -learning_rate * G / (H + l2), on flat arrays. The sums are left at zero."""
    for leaf in range(at(first_output * n_leaves), at(end_output * n_leaves)):
        gradient, hessian = sums[leaf, 0], sums[leaf, 1]
        step = np.float32(-gradient) / (np.float32(hessian + 1) + penalties[L2])
        values[leaf] = learning_rate * min(max(step, -MAX_STEP), MAX_STEP)
        sums[leaf, 0] = sums[leaf, 1] = 0
