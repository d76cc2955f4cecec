"""A fitted model that adds up signed scores, as boosted trees do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.block_members import count_outputs
from gpu_ensembles.learners.members import check_arrays, check_offsets
from gpu_ensembles.learners.trees.gradient.label_statistics import LabelStatistics
from gpu_ensembles.learners.trees.nodes import LINK
from gpu_ensembles.learners.trees.score_trees import MAX_VALUE, ScoreTrees
from gpu_ensembles.models.vote_counts import WEIGHTED_TOTAL
from gpu_ensembles.noise.calibration import softmax

# `ScoreTrees.scores` applies every split of every tree, which only more rows than this repay.
MAX_WALKED_ROWS = 4
# A boosted tree takes about this fraction of the work of a forest's tree.
TREE_WORK = 0.05


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """P(class | x) = softmax(intercepts + the sum of the trees' leaf values).

    Two classes have one score, the log odds of the second. The trees read the transformer's
    columns, followed by those of any `statistics`. `trees_per_round` cuts them into rounds.
    """

    transformer: Binner
    trees: ScoreTrees
    intercepts: np.ndarray
    trees_per_round: np.ndarray
    statistics: LabelStatistics | None = None

    def __len__(self) -> int:
        return len(self.trees)

    @property
    def n_classes(self) -> int:
        return max(2, len(self.intercepts))

    def part(self, first: int, end: int) -> Self:
        """The model of only these trees, each a round of its own."""
        trees = self.trees.part(first, end)
        return replace(self, trees=trees, trees_per_round=np.ones(len(trees), np.int64))

    @property
    def n_columns(self) -> int:
        """The number of binned columns that the trees read."""
        return self.transformer.n_outputs + (self.statistics.n_outputs if self.statistics else 0)

    def sum_by_source(self, amounts: np.ndarray, n_sources: int) -> np.ndarray:
        """Add up an amount for each binned column. A pair's is shared equally by its columns."""
        own, others = np.split(amounts, [self.transformer.n_outputs])
        totals = np.bincount(self.transformer.sources, own, n_sources)
        if self.statistics is None:
            return totals
        pairs = self.statistics.sources
        halves = others.reshape(len(pairs), -1).sum(axis=1).repeat(2) / 2
        return totals + np.bincount(pairs.ravel(), halves, n_sources)

    def weighted(self, factors: np.ndarray) -> Self:
        """The model whose probabilities are multiplied by a factor for each class."""
        return replace(self, intercepts=self.intercepts + scores_of_logs(np.log(factors)))

    def row_bytes(self) -> int:
        return 2 * self.n_columns + 32 * (len(self.intercepts) + 2)

    def read(self, X: Any, table: EncodedTable) -> Array:
        return table.values

    def bins(self, device: Device, values: Array) -> Array:
        values = values.values if isinstance(values, EncodedTable) else values
        bins = self.transformer.transform(device, values)
        if self.statistics is None:
            return bins
        return device.xp.concatenate([bins, self.statistics.transform(device, values)], axis=1)

    def scores(self, device: Device, values: Array) -> Array:
        """The signed scores of encoded rows, as float64 [row, output]."""
        bins = self.bins(device, values)
        if len(bins) <= MAX_WALKED_ROWS and isinstance(device, Cpu):
            return self._walked_scores(device, bins) + self.intercepts
        return self.trees.scores(device, bins) + device.put(self.intercepts)

    def _walked_scores(self, cpu: Cpu, bins: np.ndarray) -> np.ndarray:
        """`trees.scores` along each row's own paths. A running sum gives the same bits."""
        trees = self.trees
        leaves = trees.leaf_indices(cpu, bins) + trees.node_offsets[:-1, None]
        links = trees.nodes[leaves, LINK] + trees.value_offsets[:-1, None]
        return trees.values.take(links, axis=0).cumsum(axis=0)[-1]

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        """The probabilities in fixed point. The trees cast no votes, so `hard` changes nothing."""
        return votes_of_scores(self.scores(device, values))

    def staged_vote_counts(self, device: Device, values: Array) -> Iterator[Array]:
        """`count_votes` after each round."""
        bins, scores = self.bins(device, values), device.put(self.intercepts)
        for first, end in pairwise(offsets_of(self.trees_per_round).tolist()):
            scores = scores + self.trees.part(first, end).scores(device, bins)
            yield votes_of_scores(scores)

    def check(self, n_sources: int, n_classes: int) -> None:
        self.transformer.check(n_sources)
        if self.statistics is not None:
            self.statistics.check(n_sources)
        n_outputs, rounds = count_outputs(n_classes), self.trees_per_round
        self.trees.check(self.n_columns, n_outputs)
        check_arrays("the intercepts", (self.intercepts, np.float64, (n_outputs,)), limit=MAX_VALUE)
        check_arrays("the rounds", (rounds, np.int64, (max(len(rounds), 1),)))
        check_offsets("the rounds", offsets_of(rounds), len(self), 1)


def scores_of_logs(logs: np.ndarray) -> np.ndarray:
    """The scores that give the classes these log probabilities, up to a constant."""
    return np.diff(logs) if len(logs) == 2 else logs


def probabilities_of_scores(scores: Array) -> Array:
    xp = module_of(scores)
    if scores.shape[1] == 1:
        # tanh cannot overflow, and is several times faster than a softmax over two columns.
        return 0.5 + xp.tanh(scores / 2) * xp.asarray([-0.5, 0.5])
    return softmax(scores)


def votes_of_scores(scores: Array) -> Array:
    # Adding one keeps rounding from ruling out a class.
    return (probabilities_of_scores(scores) * WEIGHTED_TOTAL + 1).astype(np.uint32)
