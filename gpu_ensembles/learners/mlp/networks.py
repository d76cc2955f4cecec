"""Fitted networks as flat arrays, whichever engine trained them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.products import ROW_MULTIPLE, map_products, spans_in_cache
from gpu_ensembles.learners.block_members import BlockMembers, UseBlock, count_outputs
from gpu_ensembles.learners.members import VOTE, check_arrays

# Members that are evaluated together, which leaves room in the cache for long runs of rows.
WEIGHT_ROWS_AT_ONCE = 512
# With features of bounded size, no sum of such weights overflows.
MAX_MAGNITUDE = 1e12


def forward(sums: Array, second: Array) -> tuple[Array, Array]:
    """Turn the first layer's sums [member, unit, row], in place, into activations and scores."""
    xp, n_hidden = module_of(sums), second.shape[2]
    hidden, scores = sums[:, :n_hidden], sums[:, n_hidden:]
    if n_hidden:
        scores += second @ xp.tanh(hidden, out=hidden)
    return hidden, scores


@dataclass(frozen=True, eq=False)
class Networks(BlockMembers):
    """Networks with tanh units, whose inputs also reach the outputs directly.

    `first[member]` has a row for each hidden unit and then for each output, with a weight for
    each feature and then a bias. `second[member, output, unit]` completes the outputs. A narrower
    member is padded with zero weights. With `hard`, members vote for one class each.
    """

    first: Array
    second: Array
    n_classes: int
    hard: bool = False

    STACKED = ON_DEVICE = ("first", "second")

    @property
    def n_hidden(self) -> int:
        return self.second.shape[2]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        n_hidden = max(part.n_hidden for part in parts)
        return super().concatenate([part._widened(n_hidden) for part in parts])

    def _widened(self, n_hidden: int) -> Self:
        if n_hidden == self.n_hidden:
            return self
        xp, added, none = module_of(self.first), (n_hidden - self.n_hidden, 0), (0, 0)
        first = xp.pad(self.first, (none, added, none))
        return replace(self, first=first, second=xp.pad(self.second, (none, none, added)))

    def take(self, members: slice | np.ndarray) -> Self:
        return replace(self, first=self.first[members], second=self.second[members])

    def with_hard_votes(self) -> Self:
        return replace(self, hard=True)

    def _for_each_block(self, device: Device, features: Array, use: UseBlock) -> None:
        """The outputs are scores [member, output, row]."""
        first, second = device.put(self.first), device.put(self.second)
        n_features, n_units = features.shape[1], first.shape[1]
        step = min(len(self), max(1, WEIGHT_ROWS_AT_ONCE // n_units))

        def evaluate(rows: slice) -> None:
            n_rows = rows.stop - rows.start
            inputs = device.xp.ones((n_features + 1, n_rows + -n_rows % ROW_MULTIPLE), np.float32)
            inputs[:-1, :n_rows] = features[rows].T
            for members in spans_of(len(self), step):
                sums = first[members].reshape(-1, n_features + 1) @ inputs
                _, scores = forward(sums.reshape(-1, n_units, inputs.shape[1]), second[members])
                use(members, rows, scores[:, :, :n_rows])

        spans = spans_in_cache(device, len(features), 4 * n_features + 16 * step * n_units)
        seconds = len(features) * len(self) * n_units * (2 + n_features / 32) * 1e-9
        map_products(device, evaluate, spans, seconds)

    def _predict(self, outputs: Array) -> Array:
        return outputs[:, 0] > 0 if self.n_classes == 2 else outputs.argmax(axis=1)

    def _soft_votes(self, outputs: Array) -> Array | None:
        """The logistic function of one score, or the softmax of several."""
        if self.hard:
            return None
        xp = module_of(outputs)
        if self.n_classes == 2:
            votes = (xp.tanh(outputs / 2) + 1) * (VOTE / 2)
        else:
            votes = xp.exp(outputs - outputs.max(axis=1, keepdims=True))
            votes *= VOTE / votes.sum(axis=1, keepdims=True)
        return xp.rint(votes, out=votes).astype(np.uint32)

    def check(self, n_features: int, n_classes: int) -> None:
        if self.n_classes != n_classes or self.second.ndim != 3 or self.hard is not False:
            raise ValueError("the networks do not fit the classes")
        n_members, n_outputs = max(len(self.second), 1), count_outputs(n_classes)
        check_arrays(
            "the networks",
            (self.first, np.float32, (n_members, self.n_hidden + n_outputs, n_features + 1)),
            (self.second, np.float32, (n_members, n_outputs, self.n_hidden)),
            limit=MAX_MAGNITUDE,
        )
