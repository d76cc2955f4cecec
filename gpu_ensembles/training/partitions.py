"""Values that have one piece for each partition of the user's table.

A table in memory is a single partition. Code that maps a function over the pieces and gathers small
results therefore serves a table on a cluster too.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Partitions:
    items: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def map(self, function: Callable[..., Any], *others: Iterable[Any]) -> Self:
        """`function(item, *others)` for each partition. Each of `others` has a value for each."""
        return replace(self, items=[function(*row) for row in zip(self, *others, strict=True)])

    def gather(self) -> list[Any]:
        """The pieces, in this process."""
        return self.items

    def persist(self) -> Self:
        """The same pieces, computed now and kept where they are."""
        return self

    def split(self, data: Any, what: str) -> Self:
        """The pieces of another input of the same rows, which `what` names in errors."""
        return replace(self, items=[data])

    def to_array(self, lengths: Sequence[float], like: np.ndarray) -> Any:
        """One array, from pieces of these lengths that have the dtype and columns of `like`."""
        return self.items[0]

    def to_frame(self) -> Any:
        """One data frame, from pieces that have the table's index."""
        return self.items[0]
