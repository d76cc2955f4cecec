"""The interface of fitted models, and the plain kind: a transformer and its members."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.device.arrays import Array, spans_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.learners.estimator_inputs import AsGiven
from gpu_ensembles.learners.linear.members import SparseFeatures
from gpu_ensembles.learners.members import Members, Transformer
from gpu_ensembles.learners.predictions import add_predictions

# Copies of members made for predicting, by device and kind of vote. Kept outside the models, so
# that they are never pickled or saved.
_device_copies: "weakref.WeakKeyDictionary[Ensemble, dict[tuple[str, bool], Members]]" = (
    weakref.WeakKeyDictionary()
)


class Model(Protocol):
    """An estimator's `model_`: host arrays that predict on any device."""

    def __len__(self) -> int:
        """The number of members."""

    def row_bytes(self) -> int:
        """The working memory that predicting takes for each row."""

    def read(self, X: Any, table: EncodedTable) -> Array:
        """The input of `count_votes`, from a table and its encoding."""

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        """The votes on each row, by class, as uint32. With `hard`, a member picks one class."""

    def check(self, n_sources: int, n_classes: int) -> None:
        """Raise ValueError if the arrays, which may come from a damaged file, are inconsistent."""


def fixed_votes(weights: np.ndarray) -> np.ndarray:
    """Weights as integers of at least 1, whose sum fits a uint32."""
    return 1 + (weights / (weights.sum() or 1) * 2**31).astype(np.uint32)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Members vote equally, or cast hard votes weighted by `votes`, from `fixed_votes`."""

    transformer: Transformer
    members: Members
    votes: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.members)

    @property
    def n_classes(self) -> int:
        return self.members.n_classes

    def row_bytes(self) -> int:
        return 4 * self.transformer.n_outputs + 24 * self.members.n_classes

    def read(self, X: Any, table: EncodedTable) -> Array:
        return self.transformer.read(X) if isinstance(self.transformer, AsGiven) else table.values

    def _members_on(self, device: Device, hard: bool = False) -> Members:
        copies = _device_copies.setdefault(self, {})
        if (device.name, hard) not in copies:
            members = self.members.on(device)
            copies[device.name, hard] = members.with_hard_votes() if hard else members
        return copies[device.name, hard]

    def features(self, device: Device, values: Array) -> Array:
        """What the members read."""
        if isinstance(values, EncodedTable) and not isinstance(self.transformer, SparseFeatures):
            values = values.values
        return self.transformer.transform(device, values)

    def count_votes(self, device: Device, values: Array, hard: bool = False) -> Array:
        return self.count_votes_on(device, self.features(device, values), hard)

    def count_votes_on(self, device: Device, features: Array, hard: bool = False) -> Array:
        """`count_votes` from the `features`, which the parts of a pool may share."""
        if self.votes is not None:
            step = device.batch_size(2 * len(features))
            *_, vote_counts = self._staged_vote_counts(device, features, step)
            return vote_counts
        vote_counts = device.xp.zeros((len(features), self.members.n_classes), np.uint32)
        self._members_on(device, hard).add_votes(device, features, vote_counts)
        return vote_counts

    def staged_vote_counts(self, device: Device, values: Array, step: int = 1) -> Iterator[Array]:
        """The running counts of hard votes: one array, yielded again after every `step` members."""
        yield from self._staged_vote_counts(device, self.features(device, values), step)

    def _staged_vote_counts(self, device: Device, features: Array, step: int) -> Iterator[Array]:
        members = self._members_on(device)
        vote_counts = device.xp.zeros((len(features), members.n_classes), np.uint32)
        for span in spans_of(len(members), step):
            predictions = members.part(span.start, span.stop).predictions(device, features)
            votes = None if self.votes is None else self.votes[span]
            add_predictions(device, predictions, vote_counts, weights=votes)
            yield vote_counts

    def check(self, n_sources: int, n_classes: int) -> None:
        self.transformer.check(n_sources)
        self.members.check(self.transformer.n_outputs, n_classes)
        votes = self.votes
        if votes is not None and (votes.dtype != np.uint32 or votes.shape != (len(self),)):
            raise ValueError("the members' votes have the wrong shape or type")
