"""Fitted classification trees as flat arrays, whichever engine grew them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import at, compiled
from gpu_ensembles.learners.members import VOTE, Members, check_arrays
from gpu_ensembles.learners.predictions import bag_arguments
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.rules import GAIN_SCALE
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.traversal import count_tree_votes, list_predictions


@dataclass(frozen=True, eq=False)
class Trees(TreeStructure, Members):
    """A tree structure whose leaves hold class probabilities.

    A pure leaf's link is its class, which takes no room and no second load. A mixed leaf of tree t
    has `probabilities[probability_offsets[t] + link - n_classes]`, uint16 that add up to VOTE.
    `gains` is each binned column's decrease in Gini impurity, summed over all the trees.
    """

    probabilities: Array
    probability_offsets: np.ndarray
    gains: np.ndarray

    RAGGED = TreeStructure.RAGGED | {"probabilities": "probability_offsets"}
    ON_DEVICE = ("nodes", "probabilities")

    @property
    def n_classes(self) -> int:
        return self.probabilities.shape[1]

    @classmethod
    def single(cls, nodes: np.ndarray, probabilities: np.ndarray, gains: np.ndarray) -> Self:
        """One tree."""
        node_offsets, probability_offsets = np.array([[0, len(nodes)], [0, len(probabilities)]])
        return cls(nodes, node_offsets, probabilities, probability_offsets, gains)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return replace(super().concatenate(parts), gains=np.sum([p.gains for p in parts], axis=0))

    def part(self, first: int, end: int) -> Self:
        """Each tree takes an equal share of the gains, so that parts add up to the whole again.

        Each tree's own gains would take more room than the trees do on a wide table.
        """
        share, rest = np.divmod(self.gains, len(self))
        end = min(end, len(self))
        gains = share * (end - first) + rest * (first == 0)
        return replace(super().part(first, end), gains=gains)

    def with_hard_votes(self) -> Self:
        if len(self.probabilities) == 0:
            return self
        xp = module_of(self.probabilities)
        is_largest = self.probabilities.argmax(axis=1)[:, None] == xp.arange(self.n_classes)
        return replace(self, probabilities=is_largest.astype(np.uint16) * np.uint16(VOTE))

    def with_importance_weight(self, weight: float) -> Self:
        """The gains become weight * gains / sum(gains), in fixed point."""
        scale = weight * 2**32 / max(self.gains.sum(), 1)
        return replace(self, gains=(self.gains * scale).astype(np.int64))

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        leaves = device.put(self.probabilities), device.put(self.probability_offsets)
        arguments = *leaves, self.n_classes, *bag_arguments(device, draws, units), vote_counts
        self._traverse(device, count_tree_votes, features, *arguments)

    def predictions(self, device: Device, features: Array) -> Array:
        mixed = self.probabilities
        classes = mixed.argmax(axis=1) if len(mixed) else np.empty(0, np.int64)
        leaves = device.put(classes), device.put(self.probability_offsets)
        predictions = device.xp.empty((len(self), len(features)), np.int16)
        self._traverse(device, list_predictions, features, *leaves, self.n_classes, predictions)
        return predictions

    def check(self, n_features: int, n_classes: int) -> None:
        check_arrays(
            "the trees",
            (self.probabilities, np.uint16, (len(self.probabilities), n_classes)),
            (self.gains, np.int64, (n_features,)),
        )
        self._check_links(n_features, self.probabilities, self.probability_offsets, n_classes)
        if not _add_up_to_one(self.probabilities):
            raise ValueError("a leaf's class probabilities do not add up to one")


def probabilities_of(class_weights: Array) -> Array:
    """Each row of weights divided by its sum, as uint16 that add up to about VOTE."""
    probabilities = module_of(class_weights).empty(class_weights.shape, np.uint16)
    # In pieces, since the int64 temporaries are several times the size of the weights.
    step = 1 + 2**22 // class_weights.shape[1]
    for rows in spans_of(len(probabilities), step):
        weights = class_weights[rows].astype(np.int64)
        totals = weights.sum(axis=1, keepdims=True)
        probabilities[rows] = (weights * VOTE + totals // 2) // totals
    return probabilities


def gini_gains(nodes: np.ndarray, weights: np.ndarray, n_columns: int) -> np.ndarray:
    """One tree's `Trees.gains`, from `weights[node, class]`.

    A split gains I(parent) - I(left) - I(right), where I = sum(w) - sum(w^2) / sum(w).
    """
    sizes = weights.sum(axis=1)
    impurity = sizes - np.square(weights).sum(axis=1) / np.where(sizes > 0, sizes, 1)
    splits = np.flatnonzero(nodes[:, RULE] != LEAF)
    gains = impurity[splits] - impurity[nodes[splits, LINK]] - impurity[nodes[splits, LINK] + 1]
    totals = np.bincount(nodes[splits, RULE] >> 8, gains.clip(0) * GAIN_SCALE, n_columns)
    return totals.astype(np.int64)


@compiled
def sum_upwards(nodes: np.ndarray, weights: np.ndarray) -> None:
    """Set each split's row of `weights` to the sum of its children's, from the leaves up."""
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, RULE] != LEAF:
            left = nodes[node, LINK]
            for column in range(weights.shape[1]):
                weights[node, column] = weights[left, column] + weights[left + 1, column]


@compiled
def _add_up_to_one(probabilities: np.ndarray) -> bool:
    """Whether every row adds up to VOTE, allowing for rounding."""
    n_leaves, n_classes = probabilities.shape
    for leaf in range(at(n_leaves)):
        total = 0
        for label in range(at(n_classes)):
            total += probabilities[leaf, label]
        if abs(total - VOTE) > n_classes:
            return False
    return True
