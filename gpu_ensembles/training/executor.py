"""What the training loops ask of other processes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from gpu_ensembles.device.choice import Device

Result = TypeVar("Result")


class Executor(Protocol):
    def divide(self, n_items: int) -> list[range]:
        """Ranges of the items, enough to keep every worker busy."""

    def map(
        self, device: Device, function: Callable[..., Result], shared: Any, items: Sequence[Any]
    ) -> Iterator[Result]:
        """`function(shared, item)` for each item, in order.

        `shared` belongs to `device`, and is rebuilt on each worker's own; the results come back to
        `device`. A worker keeps the large arrays of `shared`, so nobody may change them.
        """


def map_over(
    executor: Executor | None,
    device: Device,
    function: Callable[..., Result],
    shared: Any,
    items: Sequence[Any],
) -> Iterator[Result]:
    """`Executor.map`, or without an executor the same in this process."""
    if executor is None:
        return (function(shared, item) for item in items)
    return executor.map(device, function, shared, items)
