"""One pass over trees that may come from a damaged file, before any loop trusts their indices."""

import numpy as np

from gpu_ensembles.device.kernels import at, compiled
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE


@compiled
def probabilities_add_up(probabilities: np.ndarray) -> bool:
    """Whether each mixed leaf holds one vote, up to the rounding of its shares."""
    n_leaves, n_classes = probabilities.shape
    for leaf in range(at(n_leaves)):
        total = 0
        for label in range(at(n_classes)):
            total += probabilities[leaf, label]
        if abs(total - VOTE) > n_classes:
            return False
    return True


@compiled
def first_broken_tree(
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    probability_offsets: np.ndarray,
    n_features: int,
    n_classes: int,
) -> int:
    """The first tree with a node that points outside it, or -1. The offsets must be sound."""
    for tree in range(len(node_offsets) - 1):
        own = nodes[node_offsets[tree] : node_offsets[tree + 1]].reshape(-1)
        n_nodes, n_outcomes = (
            len(own) // 2,
            n_classes + probability_offsets[tree + 1] - probability_offsets[tree],
        )
        n_sound = 0
        # Leaves and splits alternate at random, so a branch between them would cost the most.
        for node in range(n_nodes):
            rule, link = own[at(2 * node + RULE)], own[at(2 * node + LINK)]
            known_outcome = (link >= 0) & (link < n_outcomes)
            known_column = (rule >= 0) & (rule >> 8 < n_features)
            # Links that only point forward cannot form a loop.
            points_forward = (link > node) & (link < n_nodes - 1)
            is_leaf = rule == LEAF
            n_sound += (is_leaf & known_outcome) | (~is_leaf & known_column & points_forward)
        if n_sound < n_nodes:
            return tree
    return -1
