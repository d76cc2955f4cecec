"""Trees with a vector of signed scores in each leaf."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.intrinsics import TILE, route_tile
from gpu_ensembles.device.kernels import at, inlined, twin
from gpu_ensembles.learners.members import check_arrays
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, MAX_SCORE_LEAVES, RULE
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.tiles import fill_tile

# No sum of leaf values below this overflows a float32.
MAX_VALUE = 1e20


@dataclass(frozen=True, eq=False)
class ScoreTrees(TreeStructure):
    """A leaf of tree t holds the float32 vector `values[value_offsets[t] + its link]`.

    A tree has at most MAX_SCORE_LEAVES leaves, each with a link of its own.
    """

    values: Array
    value_offsets: np.ndarray

    RAGGED = TreeStructure.RAGGED | {"values": "value_offsets"}
    ON_DEVICE = ("nodes", "values")

    def scores(self, device: Device, bins: Array) -> Array:
        """The sum of the leaves that each row reaches, as float32 [row, output].

        The trees are added in order, so every device gives the same bits.
        """
        scores = device.xp.zeros((len(bins), self.values.shape[1]), np.float32)
        values = device.put(self.values), device.put(self.value_offsets)
        self._traverse(device, sum_leaf_values, bins, *values, scores.shape[1], scores)
        return scores

    def split_columns(self) -> np.ndarray:
        """The binned column of each split, in order."""
        rules = self.nodes[:, RULE]
        return rules[rules != LEAF] >> 8

    def reading(self, columns: np.ndarray) -> Self:
        """The same trees, for a table of only these ascending columns."""
        nodes, is_split = self.nodes.copy(), self.nodes[:, RULE] != LEAF
        places = np.searchsorted(columns, self.split_columns())
        nodes[is_split, RULE] = places << 8 | nodes[is_split, RULE] & 0xFF
        return replace(self, nodes=nodes)

    def take(self, trees: np.ndarray) -> Self:
        """These trees, in this order."""
        fields = {}
        for name, offsets_name in self.RAGGED.items():
            old = getattr(self, offsets_name)
            sizes = np.diff(old)[trees]
            fields[offsets_name] = new = offsets_of(sizes)
            places = np.arange(new[-1]) + np.repeat(old[trees] - new[:-1], sizes)
            fields[name] = getattr(self, name).take(places, axis=0)
        return replace(self, **fields)

    def check(self, n_features: int, n_outputs: int) -> None:
        """Raise ValueError if the arrays, which may come from a damaged file, are inconsistent."""
        expected = self.values, np.float32, (len(self.values), n_outputs)
        check_arrays("the trees", expected, limit=MAX_VALUE)
        self._check_links(n_features, self.values, self.value_offsets)
        if np.diff(self.value_offsets).max() > MAX_SCORE_LEAVES:
            raise ValueError(f"a tree has more than {MAX_SCORE_LEAVES} leaves")


@inlined
def _list_splits(nodes: np.ndarray, names: np.ndarray, splits: np.ndarray) -> int:
    """Name each node after its leftmost leaf, and list the splits for `route_tile`."""
    for node in range(len(nodes) - 1, -1, -1):
        link = nodes[node, LINK]
        names[node] = link if nodes[node, RULE] == LEAF else names[link]
    n_splits = 0
    for node in range(len(nodes)):
        if nodes[node, RULE] != LEAF:
            splits[n_splits, 0], splits[n_splits, 1] = names[node], names[nodes[node, LINK] + 1]
            splits[n_splits, 2] = nodes[node, RULE]
            n_splits += 1
    return n_splits


@inlined
def _add_tree(
    tile: np.ndarray,
    root_name: int,
    splits: np.ndarray,
    values: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    route_tile(tile, root_name, splits, leaves)
    if scores.shape[1] == 1:
        for row in range(at(len(scores))):
            scores[row, 0] += values[leaves[row], 0]
        return
    for row in range(at(len(scores))):
        leaf = leaves[row]
        for output in range(at(scores.shape[1])):
            scores[row, output] += values[leaf, output]


@twin(cell_nanoseconds=1.5)
def sum_leaf_values(
    first_row: int,
    end_row: int,
    n_trees: int,
    bins: np.ndarray,
    n_columns: int,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    values: np.ndarray,
    value_offsets: np.ndarray,
    n_outputs: int,
    scores: np.ndarray,
) -> None:
    """Every split is applied to a whole tile of rows at once.

    On trees this small, that takes far fewer instructions than following each row's own path.
    """
    names, splits = np.empty(len(nodes), np.uint8), np.empty((len(nodes), 3), np.int32)
    starts = np.empty(n_trees + 1, np.int64)
    starts[0] = 0
    for tree in range(n_trees):
        root, end = node_offsets[tree], node_offsets[tree + 1]
        n_splits = _list_splits(nodes[root:end], names[root:end], splits[starts[tree] :])
        starts[tree + 1] = starts[tree] + n_splits
    tile, leaves = np.empty((n_columns, TILE), np.uint8), np.empty(TILE, np.uint8)
    for first in range(first_row, end_row, TILE):
        own = scores[first : min(first + TILE, end_row)]
        fill_tile(bins, first, len(own), tile)
        for tree in range(n_trees):
            listed, root_name = splits[starts[tree] : starts[tree + 1]], names[node_offsets[tree]]
            _add_tree(tile, root_name, listed, values[value_offsets[tree] :], leaves, own)
