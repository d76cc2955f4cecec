"""Trees as hypotheses: Dirichlet-smoothed leaves, and the probability of the data under each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.device.arrays import Array, spans_of, to_host
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.trees.nodes import LEAF, LINK, RULE
from gpu_ensembles.learners.trees.trees import Trees, probabilities_of

# `Trees.choices` then gives every leaf's number as an int16.
MAX_DEPTH = 14
# Weights are rounded to this step, so that their sums are exact in any order.
WEIGHT_STEP = 2.0**-20


def as_counts(data: TrainingSet) -> np.ndarray:
    """The weights, scaled to add up to the number of rows that have any."""
    if data.weights is None:
        return np.ones(data.n_rows)
    counts = data.weights * (np.count_nonzero(data.weights) / data.weights.sum())
    return np.rint(counts / WEIGHT_STEP) * WEIGHT_STEP


def log_prior(tree: Trees, n_columns: int) -> float:
    """Each node splits with chance 1/2, on any of the table's columns."""
    return float(-len(tree.nodes) * np.log(2) - len(tree.nodes) // 2 * np.log(n_columns))


@dataclass(frozen=True)
class Evidence:
    """Every leaf has a symmetric Dirichlet prior, worth `smoothing` rows of each present class."""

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
            probabilities[:, present] = np.maximum(
                probabilities_of((counts + prior) / sizes * 2**30), 1
            )
            nodes, offsets = (
                _numbered(tree, data.n_classes),
                offsets_of(np.array([len(probabilities)])),
            )
            smoothed = replace(
                tree, nodes=nodes, probabilities=probabilities, probability_offsets=offsets
            )
            yield smoothed, float(log_likelihood)

    def _count(self, trees: Trees) -> Iterator[tuple[Trees, np.ndarray]]:
        """Each tree, and the weight of all the training rows by its leaves and their classes."""
        device, n_classes = self.device, self.data.n_classes
        labels, weights = device.put(self.data.labels), device.put(as_counts(self.data))
        step = device.batch_size(2 * len(labels))
        for span in spans_of(len(trees), step):
            batch = trees.part(span.start, span.stop)
            singles = [batch.part(member, member + 1) for member in range(len(batch))]
            # Trees that have a class for each leaf, and so choose the leaf that a row reaches.
            finders = replace(
                batch,
                nodes=np.concatenate([_numbered(tree, 0) for tree in singles]),
                probabilities=np.empty((0, 2**MAX_DEPTH), np.uint16),
            )
            for tree, leaves in zip(singles, finders.predictions(device, self.bins), strict=True):
                cells = leaves.astype(np.int64) * n_classes + labels
                counts = device.xp.bincount(cells, weights, (len(tree.nodes) // 2 + 1) * n_classes)
                yield tree, to_host(counts).reshape(-1, n_classes)


def _numbered(tree: Trees, first: int) -> np.ndarray:
    """One tree's nodes, with the leaves' outcomes counting up from `first`."""
    nodes = tree.nodes.copy()
    is_leaf = nodes[:, RULE] == LEAF
    nodes[is_leaf, LINK] = first + np.arange(is_leaf.sum())
    return nodes
