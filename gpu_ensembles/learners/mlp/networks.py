"""Fitted networks as flat arrays, the form that every engine's networks take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.products import ROW_MULTIPLE, map_products, spans_in_cache
from gpu_ensembles.learners.members import VOTE

# Members that are evaluated together, which leaves room in the cache for long runs of rows.
WEIGHT_ROWS_AT_ONCE = 512
# With features of bounded size, no sum of such weights overflows.
LARGEST_WEIGHT = 1e12


def count_outputs(n_classes: int) -> int:
    """Two classes need only the log odds of the second."""
    return 1 if n_classes == 2 else n_classes


def forward(sums: Array, second: Array) -> tuple[Array, Array]:
    """Turn the first layer's sums [member, unit, row], in place, into activations and scores."""
    xp, n_hidden = module_of(sums), second.shape[2]
    hidden, scores = sums[:, :n_hidden], sums[:, n_hidden:]
    if n_hidden:
        scores += second @ xp.tanh(hidden, out=hidden)
    return hidden, scores


@dataclass(frozen=True, eq=False)
class Networks:
    """Networks with tanh units, whose inputs also reach the outputs directly.

    `first[member]` has a row for each hidden unit and then for each output, with a weight for
    each feature and then a bias. `second[member, output, unit]` completes the outputs. A narrower
    member is padded with idle units. With `hard`, no member divides its vote.
    """

    first: Array
    second: Array
    n_classes: int
    hard: bool = False

    def __len__(self) -> int:
        return len(self.first)

    @property
    def n_hidden(self) -> int:
        return self.second.shape[2]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        xp, n_hidden = module_of(parts[0].first), max(part.n_hidden for part in parts)
        firsts, seconds = zip(*(part._widened(n_hidden) for part in parts), strict=True)
        return replace(parts[0], first=xp.concatenate(firsts), second=xp.concatenate(seconds))

    def _widened(self, n_hidden: int) -> tuple[Array, Array]:
        if n_hidden == self.n_hidden:
            return self.first, self.second
        xp, idle, none = module_of(self.first), (n_hidden - self.n_hidden, 0), (0, 0)
        return xp.pad(self.first, (none, idle, none)), xp.pad(self.second, (none, none, idle))

    def take(self, members: slice | np.ndarray) -> Self:
        return replace(self, first=self.first[members], second=self.second[members])

    def part(self, first: int, end: int) -> Self:
        return self.take(slice(first, end))

    def on(self, device: Device) -> Self:
        return replace(self, first=device.put(self.first), second=device.put(self.second))

    def with_hard_votes(self) -> Self:
        return replace(self, hard=True)

    def _scores(self, features: Array) -> Iterator[tuple[slice, Array]]:
        """Some members at a time, and their scores [member, output, row]."""
        xp, (n_rows, n_features) = module_of(features), features.shape
        inputs = xp.ones((n_features + 1, n_rows + -n_rows % ROW_MULTIPLE), np.float32)
        inputs[:-1, :n_rows] = features.T
        n_units = self.first.shape[1]
        step = max(1, WEIGHT_ROWS_AT_ONCE // n_units)
        for members in spans_of(len(self), step):
            sums = self.first[members].reshape(-1, n_features + 1) @ inputs
            _, scores = forward(sums.reshape(-1, n_units, inputs.shape[1]), self.second[members])
            yield members, scores[:, :, :n_rows]

    def _row_spans(self, device: Device, features: Array) -> tuple[list[slice], float]:
        """Runs of rows to evaluate at once, and a guess at the seconds that all of them take."""
        (n_rows, n_features), n_units = features.shape, self.first.shape[1]
        units_at_once = min(len(self) * n_units, max(n_units, WEIGHT_ROWS_AT_ONCE))
        spans = spans_in_cache(device, n_rows, 4 * n_features + 16 * units_at_once)
        return spans, n_rows * len(self) * n_units * (2 + n_features / 32) * 1e-9

    def _leaders(self, scores: Array) -> Array:
        return scores[:, 0] > 0 if self.n_classes == 2 else scores.argmax(axis=1)

    def _votes(self, scores: Array) -> Array:
        """In fixed point, for each output."""
        xp = module_of(scores)
        if self.hard:
            classes = xp.arange(self.n_classes)[-scores.shape[1] :, None]
            return (self._leaders(scores)[:, None] == classes) * np.uint32(VOTE)
        if self.n_classes == 2:
            votes = (xp.tanh(scores / 2) + 1) * (VOTE / 2)
        else:
            votes = xp.exp(scores - scores.max(axis=1, keepdims=True))
            votes *= VOTE / votes.sum(axis=1, keepdims=True)
        return xp.rint(votes, out=votes).astype(np.uint32)

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        networks = self.on(device)

        def add(rows: slice) -> None:
            for members, scores in networks._scores(features[rows]):
                votes, n_voters = self._votes(scores), len(scores)
                if draws is not None and units is not None:
                    out_of_bag = draws[members].take(units[rows], axis=1) == 0
                    votes *= out_of_bag[:, None]
                    n_voters = out_of_bag.sum(axis=0, dtype=np.uint32)
                totals = votes.sum(axis=0, dtype=np.uint32).T
                vote_counts[rows, -totals.shape[1] :] += totals
                if self.n_classes == 2:
                    vote_counts[rows, 0] += n_voters * np.uint32(VOTE) - totals[:, 0]

        map_products(device, add, *self._row_spans(device, features))

    def predictions(self, device: Device, features: Array) -> Array:
        networks, predictions = (
            self.on(device),
            device.xp.empty((len(self), len(features)), np.int16),
        )

        def choose(rows: slice) -> None:
            for members, scores in networks._scores(features[rows]):
                predictions[members, rows] = self._leaders(scores)

        map_products(device, choose, *self._row_spans(device, features))
        return predictions

    def check(self, n_features: int, n_classes: int) -> None:
        """Raise ValueError unless the layers fit each other, the features and the classes."""
        if self.n_classes != n_classes or self.second.ndim != 3 or self.hard is not False:
            raise ValueError("the networks do not fit the classes")
        n_members, n_outputs = max(len(self.second), 1), count_outputs(n_classes)
        for layer, shape in (
            (self.first, (n_members, self.n_hidden + n_outputs, n_features + 1)),
            (self.second, (n_members, n_outputs, self.n_hidden)),
        ):
            if layer.dtype != np.float32 or layer.shape != shape:
                raise ValueError("a layer of the networks has the wrong shape or type")
            if not (np.abs(layer) <= LARGEST_WEIGHT).all():
                raise ValueError("a network holds an impossible weight")
