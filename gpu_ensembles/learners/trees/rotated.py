"""Trees that each split on their own linear combinations of a few features."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.intrinsics import TILE
from gpu_ensembles.device.kernels import at, inlined, signed, twin
from gpu_ensembles.learners.members import VOTE, Members, check_arrays
from gpu_ensembles.learners.predictions import bag_arguments
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.traversal import add_leaf_vote
from gpu_ensembles.learners.trees.trees import Trees

# Rows that stay in the cache while each of their components is computed.
ROW_TILE = 128


@dataclass(frozen=True, eq=False)
class RotatedTrees(Members):
    """Column c of tree t is the sum over k of `axes[t, c, k] * features[sources[t, c, k]]`.

    A row goes left where that is at most the node's entry in `thresholds`. So predicting computes
    only the components along a row's path, and bins nothing. All arrays may be on a GPU.
    """

    trees: Trees
    thresholds: Array
    sources: Array
    axes: Array

    STACKED = ON_DEVICE = ("trees", "thresholds", "sources", "axes")

    @property
    def n_classes(self) -> int:
        return self.trees.n_classes

    def part(self, first: int, end: int) -> Self:
        nodes = self.trees.node_offsets[first : end + 1].tolist()
        return replace(super().part(first, end), thresholds=self.thresholds[nodes[0] : nodes[-1]])

    def with_hard_votes(self) -> Self:
        return replace(self, trees=self.trees.with_hard_votes())

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        trees = self.trees
        forest = trees.nodes, trees.node_offsets, trees.probabilities, trees.probability_offsets
        arrays = map(device.put, (*forest, self.thresholds, self.sources, self.axes))
        sizes = *self.axes.shape[1:], self.n_classes
        arguments = features, *arrays, *sizes, *bag_arguments(device, draws, units), vote_counts
        device.run(count_rotated_votes, len(features), len(self), *arguments)

    def predictions(self, device: Device, features: Array) -> Array:
        predictions = device.xp.empty((len(self), len(features)), np.int16)
        for member in range(len(self)):
            vote_counts = device.xp.zeros((len(features), self.n_classes), np.uint32)
            self.part(member, member + 1).add_votes(device, features, vote_counts)
            predictions[member] = vote_counts.argmax(axis=1).astype(np.int16)
        return predictions

    def check(self, n_features: int, n_classes: int) -> None:
        self.trees.check(n_features, n_classes)
        rotations = len(self), n_features, max(1, self.axes.shape[-1])
        check_arrays(
            "the rotations",
            (self.thresholds, np.float32, (len(self.trees.nodes),)),
            (self.sources, np.int32, rotations),
            (self.axes, np.float32, rotations),
        )
        if not (self.sources.flags.c_contiguous and self.axes.flags.c_contiguous):
            raise ValueError("the rotations are not stored row by row")
        if self.sources.min() < 0 or self.sources.max() >= n_features:
            raise ValueError("a rotation points outside the table")


@inlined
def _component(
    features: np.ndarray, row: int, sources: np.ndarray, axes: np.ndarray, column: int
) -> np.float32:
    """Growing and predicting share this order of operations, so a row takes one path in both."""
    value = np.float32(0)
    for term in range(sources.shape[1]):
        value += axes[at(column), term] * features[at(row), at(sources[at(column), term])]
    return value


@twin(cell_nanoseconds=2)
def rotate_rows(
    first_row: int,
    end_row: int,
    n_columns: int,
    features: np.ndarray,
    rows: np.ndarray,
    sources: np.ndarray,
    axes: np.ndarray,
    group_size: int,
    components: np.ndarray,
) -> None:
    for tile in range(first_row, end_row, ROW_TILE):
        for column in range(n_columns):
            for place in range(at(tile), at(min(tile + ROW_TILE, end_row))):
                components[column, place] = _component(features, rows[place], sources, axes, column)


@twin(cell_nanoseconds=50)
def count_rotated_votes(
    first_row: int,
    end_row: int,
    n_trees: int,
    features: np.ndarray,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    probabilities: np.ndarray,
    probability_offsets: np.ndarray,
    thresholds: np.ndarray,
    sources: np.ndarray,
    axes: np.ndarray,
    n_columns: int,
    group_size: int,
    n_classes: int,
    draws: np.ndarray,
    n_units: int,
    units: np.ndarray,
    vote_counts: np.ndarray,
) -> None:
    walking, reached = np.empty(TILE, np.int64), np.empty(TILE, np.int64)
    for tree in range(n_trees):
        root, own_sources, own_axes = node_offsets[tree], sources[tree], axes[tree]
        for first in range(first_row, end_row, TILE):
            n_rows, n_walking = min(TILE, end_row - first), 0
            for row in range(n_rows):
                votes = n_units == 0 or draws[tree, at(units[at(first + row)])] == 0
                walking[at(n_walking)], reached[row] = row, root if votes else -1
                n_walking += votes and nodes[root, RULE] != LEAF
            # As in `traversal.py`, the rows step together, and no branch depends on the data.
            while n_walking:
                n_left = 0
                for walker in range(n_walking):
                    row = walking[walker]
                    node = at(reached[at(row)])
                    column = nodes[node, RULE] >> 8
                    value = _component(features, first + row, own_sources, own_axes, column)
                    child = root + nodes[node, LINK] + signed(value > thresholds[node])
                    walking[at(n_left)], reached[at(row)] = row, child
                    n_left += nodes[at(child), RULE] != LEAF
                n_walking = n_left
            for row in range(n_rows):
                if reached[row] >= 0:
                    link, offset = nodes[at(reached[row]), LINK], probability_offsets[tree]
                    add_leaf_vote(vote_counts, first + row, link, VOTE, probabilities, offset)
