"""What the training loops ask of a learner, and what they get back."""

from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from gpu_ensembles.data.samples import Samples
from gpu_ensembles.device.arrays import Array
from gpu_ensembles.device.choice import Device

# One whole vote in fixed point. The votes of the most members allowed fit a uint32.
VOTE = 2**15


class Transformer(Protocol):
    """Turns the encoded table into the features that members read."""

    def transform(self, device: Device, values: Array) -> Array: ...

    @property
    def n_outputs(self) -> int: ...

    def check(self, n_sources: int) -> None:
        """Raise ValueError if the arrays, which may come from a damaged file, are inconsistent."""


class Members(Protocol):
    """Fitted members of one kind."""

    def __len__(self) -> int: ...

    @property
    def n_classes(self) -> int: ...

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self: ...

    def part(self, first: int, end: int) -> Self:
        """The members from `first` up to `end`."""

    def on(self, device: Device) -> Self: ...

    def with_hard_votes(self) -> Self: ...

    def add_votes(
        self,
        device: Device,
        features: Array,
        vote_counts: Array,
        draws: Array | None = None,
        units: Array | None = None,
    ) -> None:
        """Add each member's vote on each row to `vote_counts`, a uint32 matrix of rows by classes.

        Given `draws`, a member votes only out of bag: where `draws[member, units[row]]` is zero.
        """

    def predictions(self, device: Device, features: Array) -> Array:
        """Each member's class for each row, as int16 [member, row]."""

    def check(self, n_features: int, n_classes: int) -> None:
        """Raise ValueError if the arrays, which may come from a damaged file, are inconsistent."""


class Learner(Protocol):
    """Fits members on samples of one table, whose `features` it holds."""

    transformer: Transformer
    features: Array
    n_classes: int

    def working_bytes(self, n_rows: float) -> float:
        """The memory that fitting one member of a batch on this many rows takes."""

    def fit(self, samples: Samples, keys: np.ndarray) -> Members:
        """A member for each sample, whose randomness comes from its key alone."""


def join(parts: Sequence[Members]) -> Members:
    """Members of one kind, in one piece."""
    return type(parts[0]).concatenate(parts)
