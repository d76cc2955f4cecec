"""The interfaces between the training loops, a learner, and the ensemble members that it fits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from gpu_ensembles.data.samples import Samples, offsets_of
from gpu_ensembles.device.arrays import Array, concatenate
from gpu_ensembles.device.choice import Device

# One member's vote in fixed point. The votes of the largest allowed ensemble fit a uint32.
VOTE = 2**15


class Transformer(Protocol):
    """Turns the encoded table into the features that members read."""

    def transform(self, device: Device, values: Array) -> Array: ...

    @property
    def n_outputs(self) -> int: ...

    def check(self, n_sources: int) -> None:
        """Raise ValueError if the arrays, which may come from a damaged file, are inconsistent."""


@dataclass(frozen=True, eq=False)
class MemberArrays:
    """Several members in flat arrays. A subclass names its fields, and can then be cut and joined.

    `STACKED` fields have an item for each member. `RAGGED` maps a field to the field of its
    offsets: member k owns `field[offsets[k]:offsets[k + 1]]`. `ON_DEVICE` fields may be on a GPU.
    """

    STACKED: ClassVar[tuple[str, ...]] = ()
    RAGGED: ClassVar[dict[str, str]] = {}
    ON_DEVICE: ClassVar[tuple[str, ...]] = ()

    def __len__(self) -> int:
        return len(getattr(self, self.STACKED[0]))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The members of all the parts, in order."""
        if len(parts) == 1:
            return parts[0]
        fields = {}
        for name in *cls.STACKED, *cls.RAGGED:
            each = [getattr(part, name) for part in parts]
            fields[name] = (join if isinstance(each[0], Members) else concatenate)(each)
        for name in set(cls.RAGGED.values()):
            fields[name] = offsets_of(np.concatenate([np.diff(getattr(p, name)) for p in parts]))
        return replace(parts[0], **fields)

    def part(self, first: int, end: int) -> Self:
        """The members from `first` up to `end`."""
        fields = {}
        for name in self.STACKED:
            value = getattr(self, name)
            fields[name] = (
                value.part(first, end) if isinstance(value, Members) else value[first:end]
            )
        for name, offsets_name in self.RAGGED.items():
            offsets = getattr(self, offsets_name)[first : end + 1]
            fields[name] = getattr(self, name)[int(offsets[0]) : int(offsets[-1])]
            fields[offsets_name] = offsets - offsets[0]
        return replace(self, **fields)

    def on(self, device: Device) -> Self:
        """A shallow copy whose large arrays are on `device`."""
        fields = {}
        for name in self.ON_DEVICE:
            value = getattr(self, name)
            fields[name] = value.on(device) if isinstance(value, Members) else device.put(value)
        return replace(self, **fields)


class Members(MemberArrays, ABC):
    """Fitted classifiers of one kind."""

    # A field in some subclasses, so the property must not exist at run time.
    if TYPE_CHECKING:

        @property
        def n_classes(self) -> int: ...

    def with_hard_votes(self) -> Self:
        """The same members, each giving its whole vote to the class that it predicts."""
        return self

    def with_importance_weight(self, weight: float) -> Self:
        """The same members, counting `weight` in the feature importances once they are joined."""
        return self

    @abstractmethod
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
        A row's unit is what the sampler draws: the row itself, or its group.
        """

    @abstractmethod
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


class LearnerWrapper:
    """Base of a dataclass that is a learner on the same table as its field `inner`."""

    inner: Any

    def __post_init__(self) -> None:
        self.transformer: Transformer = self.inner.transformer
        self.features: Array = self.inner.features
        self.n_classes: int = self.inner.n_classes


def join(parts: Sequence[Members]) -> Members:
    """Members of one kind, concatenated."""
    return type(parts[0]).concatenate(parts)


def check_arrays(
    owner: str, *expected: tuple[np.ndarray, type, tuple[int, ...]], limit: float = np.inf
) -> None:
    """Raise ValueError unless each array has its type and shape, and no float reaches `limit`."""
    for array, dtype, shape in expected:
        if array.dtype != dtype or array.shape != shape:
            raise ValueError(f"an array of {owner} has the wrong shape or type")
        if array.dtype.kind == "f" and not (abs(array) < limit).all():
            raise ValueError(f"{owner} hold an impossible number")


def check_offsets(owner: str, offsets: np.ndarray, total: int, min_size: int = 0) -> None:
    """Raise ValueError unless `offsets` cut `total` items into runs of at least `min_size`."""
    spans_all = offsets[0] == offsets.min() == 0 and offsets[-1] == offsets.max() == total
    if not spans_all or np.diff(offsets).min() < min_size:
        raise ValueError(f"the offsets of {owner} do not divide their arrays")
