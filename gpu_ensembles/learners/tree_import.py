"""Copying another library's tree, grown on bin codes, into our arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.trees import Trees, gini_gains, probabilities_of, sum_upwards

# Treelite's code for `value <= threshold`.
LESS_OR_EQUAL = 3


@dataclass(frozen=True)
class ForeignTree:
    """Nodes in any order that puts parents first. Rows go left when `value <= threshold`.

    `left` is negative at a leaf. `fractions` (of each class) and `sizes` have a row for each leaf.
    """

    left: np.ndarray
    right: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    fractions: np.ndarray
    sizes: np.ndarray

    @classmethod
    def single_leaf(cls) -> Self:
        none = np.array([-1])
        return cls(none, none, none, np.zeros(1), np.ones((1, 1)), np.ones(1))

    @classmethod
    def from_sklearn(cls, tree: Any) -> Self:
        """`tree` is a fitted classifier's `tree_`."""
        leaves = tree.children_left < 0
        splits = tree.children_left, tree.children_right, tree.feature, tree.threshold
        return cls(*splits, tree.value[leaves, 0], tree.weighted_n_node_samples[leaves])

    @classmethod
    def from_treelite(cls, model: Any, number: int) -> Self:
        accessor = model.get_tree_accessor(number)

        def field(name: str) -> np.ndarray:
            # Fields are views of the model's memory.
            return accessor.get_field(name).copy()

        left = field("cleft")
        leaves = left < 0
        if (field("cmp")[~leaves] != LESS_OR_EQUAL).any():
            raise RuntimeError("This release of cuML exports splits in a form that is not known.")
        starts = field("leaf_vector_begin")[leaves].astype(np.int64)
        width = int(field("leaf_vector_end")[leaves][0]) - starts[0]
        fractions = field("leaf_vector")[starts[:, None] + np.arange(width)]
        splits = left, field("cright"), field("split_index"), field("threshold")
        return cls(*splits, fractions, field("data_count")[leaves])

    def convert(
        self, columns: np.ndarray, n_columns: int, classes: np.ndarray, n_classes: int
    ) -> Trees:
        """The tree as `Trees`. `columns` and `classes` map its own numbers to the table's."""
        splits, leaves = np.flatnonzero(self.left >= 0), np.flatnonzero(self.left < 0)
        left, right = self.left[splits].astype(np.int64), self.right[splits].astype(np.int64)
        # Split j gets the pair of places after those of split j - 1, so parents still come first.
        links = 1 + 2 * np.arange(len(splits))
        places = np.zeros(len(self.left), np.int64)
        places[left], places[right] = links, links + 1
        split_columns = columns[self.columns[splits]]
        thresholds = np.floor(self.thresholds[splits]).astype(np.int64)

        mixed = np.count_nonzero(self.fractions, axis=1) > 1
        leaf_links = classes[self.fractions.argmax(axis=1)]
        leaf_links[mixed] = n_classes + np.arange(mixed.sum())
        fractions = np.zeros((mixed.sum(), n_classes))
        fractions[:, classes] = self.fractions[mixed]

        nodes = np.empty((len(places), 2), np.int32)
        nodes[places[splits], RULE] = split_columns << 8 | thresholds
        nodes[places[splits], LINK] = links
        nodes[places[leaves], RULE] = LEAF
        nodes[places[leaves], LINK] = leaf_links

        weights = np.zeros((len(places), len(classes)))
        weights[places[leaves]] = self.fractions * self.sizes[:, None]
        sum_upwards(nodes, weights)
        gains = gini_gains(nodes, weights, n_columns)
        return Trees.single(nodes, probabilities_of(fractions * 2**30), gains)
