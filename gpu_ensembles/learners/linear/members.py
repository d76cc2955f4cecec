"""Fitted linear models on sparse rows, and the features that they read."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.data.encoding import TableEncoder
from gpu_ensembles.data.sparse.rows import EncodedTable, SparseRows, are_ascending_positions
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.block_members import BlockMembers, UseBlock
from gpu_ensembles.learners.kernel_ridge import MAX_NUMBER, as_votes
from gpu_ensembles.learners.linear.products import SparseMatrix
from gpu_ensembles.learners.members import check_arrays
from gpu_ensembles.learners.scaled import Scaled


@dataclass(frozen=True, eq=False)
class SparseFeatures:
    """The `features` of a table's sparse rows, then any of its `scaled` dense columns, then a 1."""

    features: np.ndarray
    scaled: Scaled | None

    @property
    def n_outputs(self) -> int:
        return len(self.features) + (0 if self.scaled is None else self.scaled.n_outputs) + 1

    def transform(self, device: Device, table: EncodedTable) -> EncodedTable:
        assert table.sparse_rows is not None
        dense = [device.xp.ones((len(table), 1), np.float32)]
        if self.scaled is not None:
            dense.insert(0, self.scaled.transform(device, table.values))
        rows = table.sparse_rows.only(self.features)
        return EncodedTable(device.xp.concatenate(dense, axis=1), rows)

    def check(self, n_sources: int) -> None:
        if self.scaled is not None:
            self.scaled.check(n_sources)

    def check_sparse(self, encoder: TableEncoder) -> None:
        """Raise ValueError unless the encoder gives sparse rows with all the features."""
        n_features = encoder.n_sparse_features
        if not (n_features and are_ascending_positions(self.features, n_features)):
            raise ValueError("a linear model points outside the sparse features")


def softmax_votes(scores: Array) -> Array:
    """The softmax over the last axis, as votes."""
    return as_votes(module_of(scores).exp(scores - scores.max(axis=-1, keepdims=True)))


@dataclass(frozen=True, eq=False)
class LinearModels(BlockMembers):
    """Each member votes the softmax of the features times its `weights[member, feature, class]`."""

    weights: Array
    hard: bool = False

    STACKED = ON_DEVICE = ("weights",)

    @property
    def n_classes(self) -> int:
        return self.weights.shape[2]

    def with_hard_votes(self) -> Self:
        return replace(self, hard=True)

    def _for_each_block(self, device: Device, features: EncodedTable, use: UseBlock) -> None:
        rows = features.sparse_rows
        assert isinstance(rows, SparseRows)
        terms, counts = (SparseMatrix.put(device, each) for each in (rows.terms, rows.counts))
        for number, weights in enumerate(device.put(self.weights)):
            scores = counts.times(device, terms.times(device, weights[: rows.n_features]))
            # BLAS would round a float32 sum differently in each batch of rows.
            scores = scores + features.values.astype(np.float64) @ weights[rows.n_features :]
            use(slice(number, number + 1), slice(None), scores[None])

    def _predict(self, outputs: Array) -> Array:
        return outputs.argmax(axis=2)

    def _soft_votes(self, outputs: Array) -> Array | None:
        return None if self.hard else softmax_votes(outputs).swapaxes(1, 2)

    def check(self, n_features: int, n_classes: int) -> None:
        shape = max(1, len(self)), n_features, n_classes
        check_arrays("the linear models", (self.weights, np.float32, shape), limit=MAX_NUMBER)
