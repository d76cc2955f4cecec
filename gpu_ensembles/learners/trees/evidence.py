"""Trees as Bayesian hypotheses: Dirichlet-smoothed leaves, and each tree's marginal likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.trees import Trees, probabilities_of

# The deepest tree that is scored. Every leaf gets a row of probabilities, which this bounds.
MAX_DEPTH = 14
# Weights are rounded to this step, so that their sums are exact in any order.
WEIGHT_STEP = 2.0**-20


def as_counts(data: TrainingSet) -> np.ndarray:
    """The sample weights, scaled to add up to the number of rows with a nonzero weight."""
    if data.weights is None:
        return np.ones(data.n_rows)
    counts = data.weights * (np.count_nonzero(data.weights) / data.weights.sum())
    return np.rint(counts / WEIGHT_STEP) * WEIGHT_STEP


def log_prior(tree: Trees, n_columns: int) -> float:
    """ln P(tree), where each node splits with probability 1/2, on a uniformly chosen column."""
    return float(-len(tree.nodes) * np.log(2) - len(tree.nodes) // 2 * np.log(n_columns))


@dataclass(frozen=True)
class Evidence:
    """Scores trees whose leaves have a symmetric Dirichlet prior of a = `smoothing` for each class.

    With n_k rows of class k in a leaf, n in all and K classes, the posterior mean is
    (n_k + a) / (n + K a), and the marginal likelihood is the product over the leaves of
    Gamma(K a) / Gamma(n + K a) * prod_k Gamma(n_k + a) / Gamma(a).
    """

    device: Device
    data: TrainingSet
    bins: Array
    smoothing: float

    def __call__(self, trees: Trees) -> Iterator[tuple[Trees, float]]:
        """Each tree with its leaves' posterior means, and its log marginal likelihood."""
        data, present, prior = self.data, self.data.present_classes(), self.smoothing
        for tree, counts in self._count(trees):
            counts = counts[:, present]
            sizes = counts.sum(axis=1, keepdims=True) + prior * len(present)
            log_likelihood = (gammaln(counts + prior) - gammaln(prior)).sum() - (
                gammaln(sizes) - gammaln(prior * len(present))
            ).sum()
            probabilities = np.zeros((len(counts), data.n_classes), np.uint16)
            # Rounding must not rule out a class that the prior allows.
            means = probabilities_of((counts + prior) / sizes * 2**30)
            probabilities[:, present] = np.maximum(means, 1)
            nodes = tree.nodes.copy()
            nodes[nodes[:, RULE] == LEAF, LINK] = data.n_classes + np.arange(len(counts))
            yield Trees.single(nodes, probabilities, tree.gains), float(log_likelihood)

    def _count(self, trees: Trees) -> Iterator[tuple[Trees, np.ndarray]]:
        """Each tree, and the weight of all the training rows in it, as [leaf, class]."""
        device, n_classes = self.device, self.data.n_classes
        labels, weights = device.put(self.data.labels), device.put(as_counts(self.data))
        for span in spans_of(len(trees), device.batch_size(4 * len(labels))):
            batch = trees.part(span.start, span.stop)
            for number, leaves in enumerate(batch.leaf_indices(device, self.bins)):
                tree, cells = batch.part(number, number + 1), leaves.astype(np.int64) * n_classes
                counts = device.xp.bincount(cells + labels, weights, len(tree.nodes) * n_classes)
                yield tree, to_host(counts).reshape(-1, n_classes)[tree.nodes[:, RULE] == LEAF]
