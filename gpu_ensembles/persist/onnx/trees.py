"""Trees as the TreeEnsembleRegressor operator, which adds up a vector from each tree's leaf.

Its successor, TreeEnsemble, has only one number in a leaf.
"""

import numpy as np

from gpu_ensembles.learners.codes import Coded
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.rotated import RotatedTrees
from gpu_ensembles.learners.trees.score_trees import ScoreTrees
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.persist.exporting import (
    leaf_scores,
    leaf_votes,
    raw_thresholds,
    tree_of_each_node,
)
from gpu_ensembles.persist.onnx.features import Binned
from gpu_ensembles.persist.onnx.graph import Tensor

# Upper bounds on what a node, and a value in a leaf, take in the file.
NODE_BYTES, VALUE_BYTES = 42, 17
# The node, the output and the value of each number in the leaves.
Leaves = tuple[np.ndarray, np.ndarray, np.ndarray]
# For each split: its column, the highest value that goes left, and whether a missing one does.
Splits = tuple[np.ndarray, np.ndarray, np.ndarray]


def tree_votes(trees: Trees, features: Binned, weights: np.ndarray) -> Tensor:
    leaves = _weighted_votes(trees, weights)
    return _sum_binned(trees, features, leaves, trees.n_classes)


def tree_scores(trees: ScoreTrees, features: Binned) -> Tensor:
    return _sum_binned(trees, features, leaf_scores(trees), trees.values.shape[1])


def coded_votes(coded: Coded, features: Binned, weights: np.ndarray) -> Tensor:
    """A leaf votes for every class of the group that it predicts."""
    trees = coded.binary
    assert isinstance(trees, Trees)
    nodes, groups, _ = leaf_votes(trees.with_hard_votes())
    members = tree_of_each_node(trees)[nodes]
    rows, classes = np.nonzero(coded.codes[members] == groups[:, None])
    leaves = nodes[rows], classes, VOTE * weights[members[rows]]
    return _sum_binned(trees, features, leaves, coded.n_classes)


def rotated_votes(rotated: RotatedTrees, features: Tensor, weights: np.ndarray) -> Tensor:
    """Only the components that a tree splits on are computed, in float32 as at fit."""
    trees, width = rotated.trees, rotated.axes.shape[1]
    is_split = trees.nodes[:, RULE] != LEAF
    keys = (tree_of_each_node(trees) * width + (trees.nodes[:, RULE] >> 8))[is_split]
    # The first component is always there, so that trees without a split have an input.
    used = np.union1d(keys, [0])
    sources, axes = (each[np.divmod(used, width)].T for each in (rotated.sources, rotated.axes))
    narrow = features.astype(np.float32)
    terms = [narrow.take(source, 1) * axis for source, axis in zip(sources, axes, strict=True)]
    components = sum(terms[1:], terms[0]).astype(np.float64)
    splits = np.searchsorted(used, keys), rotated.thresholds[is_split], np.zeros(len(keys), bool)
    return _sum_leaves(trees, components, splits, _weighted_votes(trees, weights), trees.n_classes)


def _weighted_votes(trees: Trees, weights: np.ndarray) -> Leaves:
    nodes, classes, votes = leaf_votes(trees)
    return nodes, classes, votes * weights[tree_of_each_node(trees)[nodes]]


def _sum_binned(trees: TreeStructure, features: Binned, leaves: Leaves, n_outputs: int) -> Tensor:
    rules = trees.nodes[trees.nodes[:, RULE] != LEAF, RULE]
    splits = features.places[rules >> 8], *raw_thresholds(features.binner, rules)
    return _sum_leaves(trees, features.values, splits, leaves, n_outputs)


def _sum_leaves(
    trees: TreeStructure, values: Tensor, splits: Splits, leaves: Leaves, n_outputs: int
) -> Tensor:
    (columns, thresholds, missing_left), (nodes, outputs, leaf_values) = splits, leaves
    values.graph.count_bytes(NODE_BYTES * len(trees.nodes) + VALUE_BYTES * len(nodes))
    is_split, owners = trees.nodes[:, RULE] != LEAF, tree_of_each_node(trees)
    numbers, lefts = (
        np.arange(len(owners)) - trees.node_offsets[owners],
        trees.nodes[is_split, LINK],
    )

    def on_all_nodes(of_splits: np.ndarray, dtype: type = np.int64) -> np.ndarray:
        padded: np.ndarray = np.zeros(len(is_split), dtype)
        padded[is_split] = of_splits
        return padded

    sums = values.graph.add(
        "TreeEnsembleRegressor",
        [values],
        np.float32,
        n_targets=n_outputs,
        nodes_treeids=owners,
        nodes_nodeids=numbers,
        nodes_modes=np.array([b"LEAF", b"BRANCH_LEQ"], object)[is_split.astype(np.intp)],
        nodes_featureids=on_all_nodes(columns),
        nodes_values_as_tensor=on_all_nodes(thresholds, np.float64),
        nodes_missing_value_tracks_true=on_all_nodes(missing_left),
        nodes_truenodeids=on_all_nodes(lefts),
        nodes_falsenodeids=on_all_nodes(lefts + 1),
        target_treeids=owners[nodes],
        target_nodeids=numbers[nodes],
        target_ids=outputs,
        target_weights=leaf_values.astype(np.float32),
    )
    return sums.astype(np.float64)
