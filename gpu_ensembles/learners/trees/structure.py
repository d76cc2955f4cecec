"""The splits of decision trees, apart from what their leaves predict."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import Twin, at, compiled
from gpu_ensembles.learners.members import MemberArrays, check_arrays, check_offsets
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.traversal import find_leaves


@dataclass(frozen=True, eq=False)
class TreeStructure(MemberArrays):
    """Tree t is `nodes[node_offsets[t]:node_offsets[t + 1]]`, root first; see `nodes.py`.

    Links count from the tree's own root. A subclass adds the values that the leaves link to.
    """

    nodes: Array
    node_offsets: np.ndarray

    RAGGED: ClassVar[dict[str, str]] = {"nodes": "node_offsets"}
    ON_DEVICE: ClassVar[tuple[str, ...]] = ("nodes",)

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    def leaf_indices(self, device: Device, bins: Array) -> Array:
        """The leaf that each row reaches, as int32 [tree, row]: its index in the tree's nodes."""
        leaves = device.xp.empty((len(self), len(bins)), np.int32)
        self._traverse(device, find_leaves, bins, leaves)
        return leaves

    def _traverse(self, device: Device, kernel: Twin, bins: Array, *arguments: Any) -> None:
        """Run one of the kernels of `traversal.py`, which share their first arguments."""
        structure = device.put(self.nodes), device.put(self.node_offsets)
        device.run(kernel, len(bins), len(self), bins, bins.shape[1], *structure, *arguments)

    def _check_links(
        self, n_features: int, values: np.ndarray, value_offsets: np.ndarray, first_link: int = 0
    ) -> None:
        """Raise ValueError unless every path from a root ends at a leaf, within the arrays.

        A leaf may link to a number below `first_link`, or to that plus a row of its tree's values.
        """
        check_arrays(
            "the trees",
            (self.nodes, np.int32, (len(self.nodes), 2)),
            (self.node_offsets, np.int64, (max(len(self), 1) + 1,)),
            (value_offsets, np.int64, (len(self) + 1,)),
        )
        if not (self.nodes.flags.c_contiguous and values.flags.c_contiguous):
            raise ValueError("the trees are not stored row by row")
        check_offsets("the trees", self.node_offsets, len(self.nodes), 1)
        check_offsets("the trees", value_offsets, len(values))
        n_links = first_link + np.diff(value_offsets)
        if (tree := _first_broken_tree(self.nodes, self.node_offsets, n_features, n_links)) >= 0:
            raise ValueError(f"a node of tree {tree} points outside the tree")


@compiled
def _first_broken_tree(
    nodes: np.ndarray, node_offsets: np.ndarray, n_features: int, n_leaf_links: np.ndarray
) -> int:
    """The first tree with a node that points outside it, or -1. The offsets must be valid."""
    for tree in range(len(node_offsets) - 1):
        own = nodes[node_offsets[tree] : node_offsets[tree + 1]].reshape(-1)
        n_nodes, n_links, n_valid = len(own) // 2, n_leaf_links[tree], 0
        # Leaves and splits alternate at random, so a branch between them would be mispredicted.
        for node in range(n_nodes):
            rule, link = own[at(2 * node + RULE)], own[at(2 * node + LINK)]
            known_value = (link >= 0) & (link < n_links)
            known_column = (rule >= 0) & (rule >> 8 < n_features)
            # Links that only point forward cannot form a loop.
            points_forward = (link > node) & (link < n_nodes - 1)
            is_leaf = rule == LEAF
            n_valid += (is_leaf & known_value) | (~is_leaf & known_column & points_forward)
        if n_valid < n_nodes:
            return tree
    return -1
