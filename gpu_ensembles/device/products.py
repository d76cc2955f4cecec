"""Running array code that is mostly matrix products, within the device's threads and cache."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu

Item = TypeVar("Item")
Result = TypeVar("Result")

# What one thread works on at a time. Less would leave NumPy's fixed cost per call in charge.
CACHE_BYTES = 6 * 2**20
# Rows are padded to a multiple of this. BLAS takes another route, which rounds differently, for a
# few rows, and a row's votes should not depend on the rows beside it.
ROW_MULTIPLE = 16

_lock = threading.Lock()
_limits: list[Any] = []
# A child must not inherit the lock from a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last caller out lifts it."""
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if (limit := _limits.pop()) is not None:
                limit.restore_original_limits()


def map_products(
    device: Device, function: Callable[[Item], Result], items: Sequence[Item], seconds: float
) -> list[Result]:
    """`device.map`, with no threads but the device's own."""
    with one_blas_thread():
        return device.map(function, items, seconds)


def spans_in_cache(
    device: Device, n_items: int, bytes_each: float, cache_bytes: int | None = None
) -> list[slice]:
    """Equal slices of items: to fit the cache on a CPU, and the free memory on a GPU."""
    cache_bytes = cache_bytes or CACHE_BYTES
    size = cache_bytes // bytes_each if isinstance(device, Cpu) else device.batch_size(bytes_each)
    n_spans = -(-n_items // max(1, int(size)))
    return [slice(n_items * k // n_spans, n_items * (k + 1) // n_spans) for k in range(n_spans)]
