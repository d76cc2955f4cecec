"""Fitted trees as flat arrays, the form that every engine's trees take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import Array, concatenate, module_of, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.choices import bag_arguments
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.validity import first_broken_tree, shares_add_up
from gpu_ensembles.learners.trees.votes import list_choices, tally_votes


@dataclass(frozen=True, eq=False)
class Trees:
    """Tree t owns `nodes[node_offsets[t]:node_offsets[t + 1]]`, root first, and likewise `shares`.

    Links count from the tree's own start. `gains` sums, for each byte column, the fall in Gini
    impurity at its splits. `nodes` and `shares` may be on a GPU; the rest is on the host.
    """

    nodes: Array
    node_offsets: np.ndarray
    shares: Array
    share_offsets: np.ndarray
    gains: np.ndarray

    def __len__(self) -> int:
        return len(self.node_offsets) - 1

    @property
    def n_classes(self) -> int:
        return self.shares.shape[1]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(
            concatenate([part.nodes for part in parts]),
            offsets_of(np.concatenate([np.diff(part.node_offsets) for part in parts])),
            concatenate([part.shares for part in parts]),
            offsets_of(np.concatenate([np.diff(part.share_offsets) for part in parts])),
            np.sum([part.gains for part in parts], axis=0),
        )

    def part(self, first: int, end: int) -> Self:
        """The gains are those of all the trees, since no tree's own are kept."""
        nodes, shares = self.node_offsets[first : end + 1], self.share_offsets[first : end + 1]
        return replace(
            self,
            nodes=self.nodes[int(nodes[0]) : int(nodes[-1])],
            node_offsets=nodes - nodes[0],
            shares=self.shares[int(shares[0]) : int(shares[-1])],
            share_offsets=shares - shares[0],
        )

    def on(self, device: Device) -> Self:
        return replace(self, nodes=device.put(self.nodes), shares=device.put(self.shares))

    def with_hard_votes(self) -> Self:
        """The same trees, with each mixed leaf's whole vote on its leading class."""
        if len(self.shares) == 0:
            return self
        xp = module_of(self.shares)
        leads = self.shares.argmax(axis=1)[:, None] == xp.arange(self.n_classes)
        return replace(self, shares=leads.astype(np.uint16) * np.uint16(VOTE))

    def add_votes(
        self,
        device: Device,
        features: Array,
        tally: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        forest = map(device.put, (self.nodes, self.node_offsets, self.shares, self.share_offsets))
        arguments = *forest, self.n_classes, *bag_arguments(device, draws, units), tally
        device.run(tally_votes, len(features), len(self), features, features.shape[1], *arguments)

    def choices(self, device: Device, features: Array) -> Array:
        leaders = self.shares.argmax(axis=1) if len(self.shares) else np.empty(0, np.int64)
        forest = map(device.put, (self.nodes, self.node_offsets, leaders, self.share_offsets))
        choices = device.xp.empty((len(self), len(features)), np.int16)
        arguments = *forest, self.n_classes, choices
        device.run(list_choices, len(features), len(self), features, features.shape[1], *arguments)
        return choices

    def check(self, n_features: int, n_classes: int) -> None:
        """Raise ValueError unless every walk from a root ends at a leaf, within the arrays."""
        for name, array, dtype, shape in (
            ("nodes", self.nodes, np.int32, (len(self.nodes), 2)),
            ("shares", self.shares, np.uint16, (len(self.shares), n_classes)),
            ("node_offsets", self.node_offsets, np.int64, (max(len(self), 1) + 1,)),
            ("share_offsets", self.share_offsets, np.int64, (len(self) + 1,)),
            ("gains", self.gains, np.int64, (n_features,)),
        ):
            if array.dtype != dtype or array.shape != shape or not array.flags.c_contiguous:
                raise ValueError(f"the trees' {name} have the wrong shape or type")
        for offsets, total, least in (
            (self.node_offsets, len(self.nodes), 1),
            (self.share_offsets, len(self.shares), 0),
        ):
            spans_all = offsets[0] == offsets.min() == 0 and offsets[-1] == offsets.max() == total
            if not spans_all or np.diff(offsets).min() < least:
                raise ValueError("the trees' offsets do not divide their arrays")
        if not shares_add_up(self.shares):
            raise ValueError("a leaf's class shares do not add up to one")
        forest = self.nodes, self.node_offsets, self.share_offsets
        if (tree := first_broken_tree(*forest, n_features, n_classes)) >= 0:
            raise ValueError(f"a node of tree {tree} points outside the tree")


def shares_of(class_weights: Array) -> Array:
    """Each row of weights as fixed-point shares of one vote."""
    shares = module_of(class_weights).empty(class_weights.shape, np.uint16)
    # In pieces, since the int64 temporaries are several times the size of the weights.
    step = 1 + 2**22 // class_weights.shape[1]
    for rows in spans_of(len(shares), step):
        weights = class_weights[rows].astype(np.int64)
        totals = weights.sum(axis=1, keepdims=True)
        shares[rows] = (weights * VOTE + totals // 2) // totals
    return shares
