"""Pruned CART: minimal cost-complexity pruning, with the penalty chosen on held-out rows.

A third of each sample's distinct rows is held out while the tree grows. Only the weights in its
nodes come to the host, where the tree is pruned. For a penalty a, the best subtree minimises
(misclassified training weight) + a * (number of leaves), as in Breiman et al. (1984).
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from gpu_ensembles.data.samples import CLASS_BITS, MAX_WEIGHT, Samples
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import compiled
from gpu_ensembles.learners.members import Learner, LearnerWrapper
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.trees import Trees, gini_gains, probabilities_of, sum_upwards

# The penalties that are tried start at 0.25 and rise by this factor.
PENALTY_STEP = 2**0.5


@dataclass
class PrunedTreeLearner(LearnerWrapper):
    """Prunes the trees of any engine's learner."""

    device: Device
    inner: Learner

    def working_bytes(self, n_rows: float) -> float:
        return self.inner.working_bytes(n_rows) + n_rows * (40 + 16 * self.n_classes)

    def fit(self, samples: Samples, keys: np.ndarray) -> Trees:
        held = self._hold_out(samples, keys)
        grown, pruned = self.inner.fit(samples.where(~held), keys), []
        assert isinstance(grown, Trees)
        for number, span in enumerate(samples.spans()):
            tree, own = grown.part(number, number + 1), samples.entries[span].view(np.int64)
            leaves = tree.leaf_indices(self.device, self.features.take(own >> 32, axis=0))[0]
            shape, labels = (len(tree.nodes), 2, self.n_classes), own & (2**CLASS_BITS - 1)
            cells = (2 * leaves.astype(np.int64) + held[span]) * shape[2] + labels
            weights = self.device.xp.bincount(cells, own >> CLASS_BITS & MAX_WEIGHT, prod(shape))
            counts = to_host(weights).reshape(shape)
            pruned.append(prune(to_host(tree.nodes), counts, self.features.shape[1]))
        return Trees.concatenate(pruned)

    def _hold_out(self, samples: Samples, keys: np.ndarray) -> Array:
        held = samples.randoms(keys) < np.uint64(2**64 // 3)
        # Every tree keeps a row to grow on.
        held[self.device.put(samples.offsets[:-1])] = False
        return held


def prune(nodes: np.ndarray, leaf_weights: np.ndarray, n_columns: int) -> Trees:
    """Prune one tree. `leaf_weights[node, side, class]` has the held-out rows on side 1."""
    weights = leaf_weights.astype(np.int64)
    sum_upwards(nodes, weights.reshape(len(nodes), -1))
    majority = weights[:, 0].argmax(axis=1)
    errors = weights.sum(axis=2) - weights[np.arange(len(nodes)), :, majority]
    kept = _best_subtree(nodes, errors)

    order = np.concatenate([[0], (nodes[kept, LINK, None] + np.arange(2)).ravel()])
    splits, totals = kept[order], weights.sum(axis=1)
    pruned = np.stack([nodes[order, RULE], 2 * np.cumsum(kept)[order] - 1], axis=1).astype(np.int32)
    pruned[~splits, RULE] = LEAF
    pruned[~splits, LINK] = totals.shape[1] + np.arange((~splits).sum())
    probabilities = probabilities_of(totals[order[~splits]])
    return Trees.single(pruned, probabilities, gini_gains(pruned, totals[order], n_columns))


@compiled
def _best_subtree(nodes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The splits to keep: of the cheapest subtrees for each penalty, the best on held-out rows."""
    costs, held_errors = np.empty(len(nodes)), np.empty(len(nodes), np.int64)
    splits, best = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
    best_errors, penalty = errors[0, 1] + 1, 0.25
    while True:
        for node in range(len(nodes) - 1, -1, -1):
            costs[node], held_errors[node] = errors[node, 0] + penalty, errors[node, 1]
            splits[node] = False
            left = nodes[node, LINK]
            if nodes[node, RULE] != LEAF and costs[left] + costs[left + 1] < costs[node]:
                costs[node], splits[node] = costs[left] + costs[left + 1], True
                held_errors[node] = held_errors[left] + held_errors[left + 1]
        if held_errors[0] <= best_errors:
            best_errors, best, splits = held_errors[0], splits, best
            splits[0] = best[0]
        if not splits[0]:
            break
        penalty *= PENALTY_STEP
    for node in range(len(nodes)):
        if nodes[node, RULE] != LEAF and not best[node]:
            best[nodes[node, LINK]] = best[nodes[node, LINK] + 1] = False
    return best
