"""Kernel regressions, networks, linear models and SVMs as matrix products.

Each member's vote is rounded as in Python, so that a tie there is a tie here.

No product reads a transpose directly: ONNX Runtime 1.20 would fuse the two into an operator that
it lacks for doubles, and refuse the file.
"""

from itertools import pairwise

import numpy as np

from gpu_ensembles.data.samples import offsets_of
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.kernel_ridge import KernelRidges
from gpu_ensembles.learners.linear.members import LinearModels, SparseFeatures
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.mlp.networks import Networks
from gpu_ensembles.learners.svm.blocks import Block
from gpu_ensembles.learners.svm.machines import Svms, blocks_of
from gpu_ensembles.learners.svm.votes import CERTAIN, SLOPE
from gpu_ensembles.persist.onnx.features import features_of
from gpu_ensembles.persist.onnx.graph import Tensor, add_up


def ridge_votes(ridges: KernelRidges, features: Tensor, weights: np.ndarray) -> Tensor:
    centres, coefficients = ridges.centres, ridges.coefficients.transpose(0, 2, 1)
    norms = np.square(centres, dtype=np.float64).sum(axis=1, keepdims=True)
    left = np.hstack([centres, norms, np.ones_like(norms)])
    distances = (left @ _distance_factor(features)).apply("Max", 0)
    if ridges.is_laplacian:
        distances = distances.apply("Sqrt")
    kernel = (distances * (-1 / ridges.width)).apply("Exp")
    estimates = coefficients[:, :, :-1] @ kernel + coefficients[:, :, -1:]
    if ridges.hard:
        return _add_hard_votes(estimates, weights, ridges.n_classes)
    return _add_soft_votes(estimates.apply("Max", 1e-9).normalised(1), weights)


def network_votes(networks: Networks, features: Tensor, weights: np.ndarray) -> Tensor:
    points, n_hidden = features.transpose(1, 0), networks.n_hidden
    with_ones = features.graph.concatenate([points, points.take([0], 0) * 0 + 1], 0)

    def layer(rows: np.ndarray) -> Tensor:
        return (rows.reshape(-1, rows.shape[2]) @ with_ones).reshape(*rows.shape[:2], -1)

    scores = layer(networks.first[:, n_hidden:])
    if n_hidden:
        scores += networks.second @ layer(networks.first[:, :n_hidden]).apply("Tanh")
    if networks.n_classes == 2:
        scores *= [[0], [1]]
    if networks.hard:
        return _add_hard_votes(scores, weights, networks.n_classes)
    return _add_soft_votes(scores.apply("Softmax", axis=1), weights)


def linear_votes(
    models: LinearModels, reader: SparseFeatures, values: Tensor, weights: np.ndarray
) -> Tensor:
    """`values` is the encoded table, whose graph also has its sparse rows."""
    graph, scaled, n_sparse = values.graph, reader.scaled, len(reader.features)
    assert graph.sparse_product is not None
    # A column for each member and class.
    flat = models.weights.transpose(1, 0, 2).reshape(reader.n_outputs, -1)
    scores = graph.sparse_product(reader.features, flat[:n_sparse]) + flat[-1]
    if scaled is not None:
        dense = flat[n_sparse:-1]
        scores += graph.in_chunks(values, lambda rows: features_of(scaled, rows) @ dense)
    scores = scores.transpose(1, 0).reshape(len(weights), models.n_classes, -1)
    if models.hard:
        return _add_hard_votes(scores, weights, models.n_classes)
    return _add_soft_votes(scores.apply("Softmax", axis=1), weights)


def svm_votes(svms: Svms, features: Tensor, weights: np.ndarray) -> Tensor:
    """By the same blocks of members as in Python; see `learners/svm/votes.py` for the formulas."""
    right, n_classes = _distance_factor(features), svms.n_classes
    # These give each class the sum over the pairs in which it is the first, or the second.
    as_first, as_second = (
        np.arange(n_classes)[:, None] == c for c in np.triu_indices(n_classes, 1)
    )

    def block_votes(block: Block) -> Tensor:
        decisions = _decisions(block, right, n_classes).apply("Clip", -CERTAIN, CERTAIN)
        if svms.soft:
            odds = (decisions * SLOPE).apply("Exp")
            odds_against = as_first @ odds.apply("Reciprocal") + as_second @ odds + 1
            probabilities = odds_against.apply("Reciprocal").normalised(1)
            return _add_soft_votes(probabilities, weights[block.members])
        wins = decisions / (2 * CERTAIN * n_classes) + decisions.apply("GreaterOrEqual", 0)
        scores = (1 * as_first - as_second) @ wins + as_second.sum(axis=1, keepdims=True)
        return _add_hard_votes(scores, weights[block.members], n_classes)

    gammas = svms.settings[:, 1]
    groups = (np.flatnonzero(gammas == gamma) for gamma in np.unique(gammas))
    return add_up(block_votes(block) for each in groups for block in blocks_of(Cpu(), svms, each))


def _distance_factor(features: Tensor) -> Tensor:
    """A column (-2 x, 1, |x|^2) for each row x. Its product with (c, |c|^2, 1) is |x - c|^2."""
    points = features.transpose(1, 0)
    norms = (points * points).sum(0, keepdims=True)
    return features.graph.concatenate([points * -2, norms * 0 + 1, norms], 0)


def _decisions(block: Block, right: Tensor, n_classes: int) -> Tensor:
    """The decision values as [member, pair of classes, row]."""
    graph, n_members = right.graph, len(block.members)
    # The coefficients add up to zero only to float32, so the kernel is centred as in Python.
    level = (block.centre[None] @ right).apply("Min", 0).apply("Exp")
    bounds = pairwise(offsets_of(np.array([matrix.shape[1] for matrix in block.coefficients])))
    by_class = [
        matrix @ ((block.factors[first:end] @ right).apply("Min", 0).apply("Exp") - level)
        if end > first
        else level * np.zeros((len(matrix), 1))
        for matrix, (first, end) in zip(block.coefficients, bounds, strict=True)
    ]
    sums = graph.concatenate(by_class, 0)
    rows = np.arange(n_classes * (n_classes - 1) * n_members).reshape(n_classes, -1, n_members)
    first, second = np.triu_indices(n_classes, 1)
    decisions = sums.take(rows[first, second - 1].T, 0) + sums.take(rows[second, first].T, 0)
    return decisions + block.intercepts.transpose(1, 0, 2)


def _add_soft_votes(probabilities: Tensor, weights: np.ndarray) -> Tensor:
    """From [member, class, row] to the vote counts [row, class]."""
    votes = (probabilities * VOTE).apply("Round")
    return (votes * weights[:, None, None]).sum(0).transpose(1, 0)


def _add_hard_votes(scores: Tensor, weights: np.ndarray, n_classes: int) -> Tensor:
    is_best = scores.argmax(1).apply("Equal", np.arange(n_classes)[:, None])
    return _add_soft_votes(is_best.astype(np.float64), weights)
