"""Pruned CART: minimal cost-complexity pruning, with the penalty chosen on held-out rows.

A third of each sample's distinct rows is held out while the tree grows. Only the weights in its
nodes come to the host, where the tree is cut back.
"""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.data.samples import Samples, class_of, row_of, weight_of
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import compiled, twin
from gpu_ensembles.learners.members import Learner
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.rules import GAIN_SCALE
from gpu_ensembles.learners.trees.trees import Trees, probabilities_of

# Penalties for a leaf, in misclassified rows, rise by this factor from a quarter of a row.
PENALTY_STEP = 2**0.5


@dataclass
class PrunedTreeLearner:
    """Prunes the trees of any engine's learner."""

    device: Device
    grower: Learner

    def __post_init__(self) -> None:
        grower = self.grower
        self.transformer, self.features, self.n_classes = (
            grower.transformer,
            grower.features,
            grower.n_classes,
        )

    def working_bytes(self, n_rows: float) -> float:
        return self.grower.working_bytes(n_rows) + n_rows * (40 + 16 * self.n_classes)

    def fit(self, samples: Samples, keys: np.ndarray) -> Trees:
        device, xp = self.device, self.device.xp
        offsets, held = device.put(samples.offsets), self._hold_out(samples, keys)
        grown = self.grower.fit(samples.where(~held), keys)
        assert isinstance(grown, Trees)

        weights = xp.zeros((len(grown.nodes), 2, self.n_classes), np.int32)
        table = self.features, self.features.shape[1], samples.entries, offsets, held.view(np.uint8)
        forest = device.put(grown.nodes), device.put(grown.node_offsets), self.n_classes
        device.run(
            weigh_leaves, len(grown), int(np.diff(samples.offsets).max()), *table, *forest, weights
        )
        nodes, weights = to_host(grown.nodes), to_host(weights)
        spans = map(slice, grown.node_offsets[:-1], grown.node_offsets[1:])
        return Trees.concatenate(
            [prune(nodes[s], weights[s], self.features.shape[1]) for s in spans]
        )

    def _hold_out(self, samples: Samples, keys: np.ndarray) -> Array:
        held = samples.randoms(keys) < np.uint64(2**64 // 3)
        # Every tree keeps a row to grow on.
        held[self.device.put(samples.offsets[:-1])] = False
        return held


def prune(nodes: np.ndarray, leaf_weights: np.ndarray, n_columns: int) -> Trees:
    """One tree, cut back. `leaf_weights[node, side, class]` has the held-out rows on side 1."""
    weights = leaf_weights.astype(np.int64)
    _sum_upwards(nodes, weights)
    leads = weights[:, 0].argmax(axis=1)
    errors = weights.sum(axis=2) - weights[np.arange(len(nodes)), :, leads]
    kept = _best_subtree(nodes, errors)

    order = np.concatenate([[0], (nodes[kept, LINK, None] + np.arange(2)).ravel()])
    splits, totals = kept[order], weights.sum(axis=1)
    pruned = np.stack([nodes[order, RULE], 2 * np.cumsum(kept)[order] - 1], axis=1).astype(np.int32)
    pruned[~splits, RULE] = LEAF
    pruned[~splits, LINK] = totals.shape[1] + np.arange((~splits).sum())
    probabilities = probabilities_of(totals[order[~splits]])

    sizes = np.maximum(totals.sum(axis=1), 1)
    impurity = sizes - np.square(totals).sum(axis=1) / sizes
    falls = impurity[kept] - impurity[nodes[kept, LINK]] - impurity[nodes[kept, LINK] + 1]
    gains = np.bincount(nodes[kept, RULE] >> 8, falls.clip(0) * GAIN_SCALE, n_columns).astype(
        np.int64
    )
    return Trees(
        pruned, np.array([0, len(pruned)]), probabilities, np.array([0, len(probabilities)]), gains
    )


@compiled
def _sum_upwards(nodes: np.ndarray, weights: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, RULE] != LEAF:
            for side in range(2):
                for label in range(weights.shape[2]):
                    left = nodes[node, LINK]
                    weights[node, side, label] = (
                        weights[left, side, label] + weights[left + 1, side, label]
                    )


@compiled
def _best_subtree(nodes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The splits to keep: of the cheapest subtrees for each penalty, the best on held-out rows."""
    costs, held_errors = np.empty(len(nodes)), np.empty(len(nodes), np.int64)
    splits, best = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
    fewest, penalty = errors[0, 1] + 1, 0.25
    while True:
        for node in range(len(nodes) - 1, -1, -1):
            costs[node], held_errors[node], splits[node] = (
                errors[node, 0] + penalty,
                errors[node, 1],
                False,
            )
            left = nodes[node, LINK]
            if nodes[node, RULE] != LEAF and costs[left] + costs[left + 1] < costs[node]:
                costs[node], splits[node] = costs[left] + costs[left + 1], True
                held_errors[node] = held_errors[left] + held_errors[left + 1]
        if held_errors[0] <= fewest:
            fewest, best, splits = held_errors[0], splits, best
            splits[0] = best[0]
        if not splits[0]:
            break
        penalty *= PENALTY_STEP
    for node in range(len(nodes)):
        if nodes[node, RULE] != LEAF and not best[node]:
            best[nodes[node, LINK]] = best[nodes[node, LINK] + 1] = False
    return best


@twin(cell_nanoseconds=40)
def weigh_leaves(
    first_tree: int,
    end_tree: int,
    most_entries: int,
    bins: np.ndarray,
    n_columns: int,
    entries: np.ndarray,
    offsets: np.ndarray,
    held: np.ndarray,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    n_classes: int,
    weights: np.ndarray,
) -> None:
    for tree in range(first_tree, end_tree):
        for index in range(offsets[tree], offsets[tree + 1]):
            entry, node = entries[index], node_offsets[tree]
            while nodes[node, RULE] != LEAF:
                goes_right = bins[row_of(entry), nodes[node, RULE] >> 8] > nodes[node, RULE] & 0xFF
                node = node_offsets[tree] + nodes[node, LINK] + goes_right
            weights[node, held[index], class_of(entry)] += weight_of(entry)
