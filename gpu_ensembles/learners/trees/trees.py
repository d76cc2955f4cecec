"""Fitted trees as flat arrays, the form that every engine's trees take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import Array, concatenate, module_of, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.predictions import bag_arguments
from gpu_ensembles.learners.trees.validity import first_broken_tree, probabilities_add_up
from gpu_ensembles.learners.trees.votes import count_tree_votes, list_predictions


@dataclass(frozen=True, eq=False)
class Trees:
    """Tree t owns `nodes[node_offsets[t]:node_offsets[t + 1]]`, root first; so for `probabilities`.

    Links count from the tree's own start. `gains` sums, for each byte column, the fall in Gini
    impurity at its splits. `nodes` and `probabilities` may be on a GPU; the rest is on the host.
    """

    nodes: Array
    node_offsets: np.ndarray
    probabilities: Array
    probability_offsets: np.ndarray
    gains: np.ndarray

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    @property
    def n_classes(self) -> int:
        return self.probabilities.shape[1]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            concatenate([part.nodes for part in parts]),
            offsets_of(np.concatenate([np.diff(part.node_offsets) for part in parts])),
            concatenate([part.probabilities for part in parts]),
            offsets_of(np.concatenate([np.diff(part.probability_offsets) for part in parts])),
            np.sum([part.gains for part in parts], axis=0),
        )

    def part(self, first: int, end: int) -> Self:
        """The gains are those of all the trees, since no tree's own are kept."""
        nodes, probabilities = (
            self.node_offsets[first : end + 1],
            self.probability_offsets[first : end + 1],
        )
        return replace(
            self,
            nodes=self.nodes[int(nodes[0]) : int(nodes[-1])],
            node_offsets=nodes - nodes[0],
            probabilities=self.probabilities[int(probabilities[0]) : int(probabilities[-1])],
            probability_offsets=probabilities - probabilities[0],
        )

    def on(self, device: Device) -> Self:
        return replace(
            self, nodes=device.put(self.nodes), probabilities=device.put(self.probabilities)
        )

    def with_hard_votes(self) -> Self:
        """The same trees, with each mixed leaf's whole vote on its leading class."""
        if len(self.probabilities) == 0:
            return self
        xp = module_of(self.probabilities)
        leads = self.probabilities.argmax(axis=1)[:, None] == xp.arange(self.n_classes)
        return replace(self, probabilities=leads.astype(np.uint16) * np.uint16(VOTE))

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        forest = map(
            device.put,
            (self.nodes, self.node_offsets, self.probabilities, self.probability_offsets),
        )
        arguments = *forest, self.n_classes, *bag_arguments(device, draws, units), vote_counts
        device.run(
            count_tree_votes, len(features), len(self), features, features.shape[1], *arguments
        )

    def predictions(self, device: Device, features: Array) -> Array:
        leaders = (
            self.probabilities.argmax(axis=1) if len(self.probabilities) else np.empty(0, np.int64)
        )
        forest = map(device.put, (self.nodes, self.node_offsets, leaders, self.probability_offsets))
        predictions = device.xp.empty((len(self), len(features)), np.int16)
        arguments = *forest, self.n_classes, predictions
        device.run(
            list_predictions, len(features), len(self), features, features.shape[1], *arguments
        )
        return predictions

    def check(self, n_features: int, n_classes: int) -> None:
        """Raise ValueError unless every walk from a root ends at a leaf, within the arrays."""
        for name, array, dtype, shape in (
            ("nodes", self.nodes, np.int32, (len(self.nodes), 2)),
            ("shares", self.probabilities, np.uint16, (len(self.probabilities), n_classes)),
            ("node_offsets", self.node_offsets, np.int64, (max(len(self), 1) + 1,)),
            ("probability_offsets", self.probability_offsets, np.int64, (len(self) + 1,)),
            ("gains", self.gains, np.int64, (n_features,)),
        ):
            if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
                raise ValueError(f"the trees' {name} have the wrong shape or type")
        for offsets, total, least in (
            (self.node_offsets, len(self.nodes), 1),
            (self.probability_offsets, len(self.probabilities), 0),
        ):
            spans_all = offsets[0] == offsets.min() == 0 and offsets[-1] == offsets.max() == total
            if not spans_all or np.diff(offsets).min() < least:
                raise ValueError("the trees' offsets do not divide their arrays")
        if not probabilities_add_up(self.probabilities):
            raise ValueError("a leaf's class shares do not add up to one")
        forest = self.nodes, self.node_offsets, self.probability_offsets
        if (tree := first_broken_tree(*forest, n_features, n_classes)) >= 0:
            raise ValueError(f"a node of tree {tree} points outside the tree")


def probabilities_of(class_weights: Array) -> Array:
    """Each row of weights as fixed-point shares of one vote."""
    probabilities = module_of(class_weights).empty(class_weights.shape, np.uint16)
    # In pieces, since the int64 temporaries are several times the size of the weights.
    step = 1 + 2**22 // class_weights.shape[1]
    for rows in spans_of(len(probabilities), step):
        weights = class_weights[rows].astype(np.int64)
        totals = weights.sum(axis=1, keepdims=True)
        probabilities[rows] = (weights * VOTE + totals // 2) // totals
    return probabilities
