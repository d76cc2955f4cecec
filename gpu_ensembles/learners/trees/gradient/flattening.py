"""From trees as they grow, with a place for every possible node, to compact `ScoreTrees`."""

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.learners.trees.gradient.layout import MAX_DEPTH
from gpu_ensembles.learners.trees.nodes import LEAF
from gpu_ensembles.learners.trees.score_trees import ScoreTrees


def _breadth_first() -> tuple[np.ndarray, np.ndarray]:
    """Every node's number and path, in the order in which place i has the children 2i+1, 2i+2."""
    paths: list[np.ndarray] = [np.zeros(1, np.int64)]
    for depth in range(MAX_DEPTH):
        paths.append((paths[-1][:, None] + [0, 1 << depth]).ravel())
    numbers = [path + (1 << depth) for depth, path in enumerate(paths[:-1])]
    return np.concatenate(numbers), np.concatenate(paths)


NUMBERS, PATHS = _breadth_first()


def flatten(
    rules: np.ndarray, values: np.ndarray, gains: np.ndarray
) -> tuple[ScoreTrees, np.ndarray]:
    """The trees, and the gains of their splits in order.

    `rules` and `gains` are [tree, node], and `values` is [tree, output, path].
    """
    ordered = np.full((len(rules), len(PATHS)), LEAF, np.int32)
    ordered[:, : len(NUMBERS)] = rules[:, NUMBERS]
    exists = np.ones(ordered.shape, np.bool_)
    exists[:, 1:] = (ordered[:, : len(NUMBERS)] != LEAF).repeat(2, axis=1)
    trees, places = np.nonzero(exists)
    node_rules, n_nodes = ordered[exists], exists.sum(axis=1)
    is_leaf, value_offsets = node_rules == LEAF, offsets_of(n_nodes // 2 + 1)
    node_offsets = offsets_of(n_nodes)
    leaves_before = np.cumsum(is_leaf) - is_leaf - value_offsets[trees]
    splits_before = np.arange(len(trees)) - node_offsets[trees] - leaves_before
    links = np.where(is_leaf, leaves_before, 1 + 2 * splits_before)
    nodes = np.column_stack([node_rules, links.astype(np.int32)])
    leaf_values = np.ascontiguousarray(values[trees[is_leaf], :, PATHS[places[is_leaf]]])
    split_gains = gains[trees[~is_leaf], NUMBERS[places[~is_leaf]]]
    return ScoreTrees(nodes, node_offsets, leaf_values, value_offsets), split_gains
