"""Exact interventional Shapley values of a sum of trees.

Against one background row, a leaf is reached if some a columns come from the explained row and some
other c from the background. With q = a! c! / (a + c)!, a leaf of value v gives v q / a to each of
the first and -v q / c to each of the others. One search of a tree finds all such leaves.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.kernels import at, compiled
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.structure import TreeStructure
from gpu_ensembles.learners.trees.trees import Trees
from gpu_ensembles.models.additive import AdditiveModel
from gpu_ensembles.models.ensemble import Ensemble, Model

# Where a column's value comes from, on the path that the search is on.
UNDECIDED, FROM_ROW, FROM_BACKGROUND = range(3)


@dataclass(frozen=True, eq=False)
class TreeSum:
    """The sum over the trees of `weights[tree]` times a row of `values`.

    That row is the leaf's link if it is below `n_shared`, or else `value_offsets[tree]` later.
    """

    binner: Binner
    trees: TreeStructure
    values: np.ndarray
    value_offsets: np.ndarray
    n_shared: int
    weights: np.ndarray

    @classmethod
    def of_votes(cls, model: Model) -> Self | None:
        """The model's probabilities, if they are the mean vote of trees on bins."""
        if type(model) is not Ensemble:
            return None
        binner, trees, weights = model.transformer, model.members, np.ones(len(model))
        if not (isinstance(binner, Binner) and isinstance(trees, Trees)):
            return None
        if model.votes is not None:
            trees, weights = trees.with_hard_votes(), model.votes.astype(np.float64)
        n_classes = trees.n_classes
        pure, mixed = np.eye(n_classes, dtype=np.float32), trees.probabilities / np.float32(VOTE)
        values, offsets = np.vstack([pure, mixed]), trees.probability_offsets
        return cls(binner, trees, values, offsets, n_classes, weights / weights.sum())

    @classmethod
    def of_scores(cls, model: AdditiveModel) -> Self | None:
        """The model's scores less its intercepts, unless its trees read label statistics too.

        The statistic of a pair of columns belongs to neither of them alone.
        """
        if model.statistics is not None:
            return None
        trees = model.trees
        return cls(
            model.transformer, trees, trees.values, trees.value_offsets, 0, np.ones(len(trees))
        )

    def shap_values(
        self, encoder: TableEncoder, inputs: np.ndarray, rows: np.ndarray, background: np.ndarray
    ) -> np.ndarray:
        """As [row, column, output]. `inputs` is the user's column of each encoded column."""
        bins = (self.binner.transform(Cpu(), each) for each in (rows, background))
        totals = np.zeros((len(rows), encoder.n_inputs, self.values.shape[1]))
        structure = self.trees.nodes, self.trees.node_offsets, inputs[self.binner.sources]
        leaves = self.values, self.value_offsets, self.n_shared, self.weights / len(background)
        _add_shapley_values(*bins, *structure, *leaves, totals)
        return totals


@compiled
def _add_shapley_values(
    row_bins: np.ndarray,
    background_bins: np.ndarray,
    nodes: np.ndarray,
    node_offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    value_offsets: np.ndarray,
    n_shared: int,
    weights: np.ndarray,
    totals: np.ndarray,
) -> None:
    """The search forks where the two rows part on an undecided column, the row's side first.

    `gains` and `losses` are running sums of v q / a and v q / c. A fork's column gets what the
    first grows by on the row's side, less what the second grows by on the background's.
    """
    n_columns, n_outputs = totals.shape[1], at(totals.shape[2])
    sides = np.zeros(n_columns, np.uint8)
    fork_columns, fork_nodes = np.empty(n_columns, np.uint64), np.empty(n_columns, np.int64)
    fork_shares, gains, losses = np.empty(n_columns), np.empty(n_outputs), np.empty(n_outputs)
    for tree in range(len(weights)):
        root = node_offsets[tree]
        for row in range(at(len(row_bins))):
            gains[:], losses[:] = 0, 0
            for other in range(at(len(background_bins))):
                node, depth, n_from_row, share = root, 0, 0, weights[tree]
                while True:
                    rule, link = nodes[at(node), RULE], nodes[at(node), LINK]
                    if rule != LEAF:
                        binned, threshold = at(rule >> 8), rule & 255
                        row_child = root + link + (row_bins[row, binned] > threshold)
                        other_child = root + link + (background_bins[other, binned] > threshold)
                        column = at(columns[binned])
                        side = sides[column]
                        node = other_child if side == FROM_BACKGROUND else row_child
                        if (side == UNDECIDED) & (row_child != other_child):
                            sides[column], fork_columns[at(depth)] = FROM_ROW, column
                            fork_nodes[at(depth)], fork_shares[at(depth)] = other_child, share
                            depth, n_from_row = depth + 1, n_from_row + 1
                            share *= n_from_row / depth
                            for output in range(n_outputs):
                                totals[row, column, output] -= gains[output]
                        continue
                    leaf = at(link + value_offsets[tree] * (link >= n_shared))
                    gain, loss = share / max(n_from_row, 1), share / max(depth - n_from_row, 1)
                    for output in range(n_outputs):
                        gains[output] += gain * values[leaf, output]
                        losses[output] += loss * values[leaf, output]
                    while depth and sides[fork_columns[at(depth - 1)]] == FROM_BACKGROUND:
                        depth -= 1
                        column = fork_columns[at(depth)]
                        sides[column] = UNDECIDED
                        for output in range(n_outputs):
                            totals[row, column, output] -= losses[output]
                    if not depth:
                        break
                    column, node = fork_columns[at(depth - 1)], fork_nodes[at(depth - 1)]
                    sides[column], n_from_row = FROM_BACKGROUND, n_from_row - 1
                    share = fork_shares[at(depth - 1)] * (depth - n_from_row) / depth
                    for output in range(n_outputs):
                        totals[row, column, output] += gains[output] + losses[output]
