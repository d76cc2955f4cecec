"""Array code that treats each row on its own, on tables too long for its temporaries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import Cpu

# Temporaries of this size stay in the cache.
RUN_CELLS = 2**16
SECONDS_PER_CELL = 2e-8


def by_rows(function: Callable[..., np.ndarray], *arrays: Any, n_threads: int = 1) -> Any:
    """`function(*arrays)`, a run of rows at a time. Dask arrays give a Dask array."""
    first = arrays[0]
    is_partitioned = not isinstance(first, np.ndarray)
    like = function(*(np.zeros((0, *array.shape[1:]), array.dtype) for array in arrays))
    if is_partitioned:
        chunks = first.chunks[0], *((size,) for size in like.shape[1:])
        return first.map_blocks(function, *arrays[1:], chunks=chunks, meta=like)
    result = np.empty((len(first), *like.shape[1:]), like.dtype)

    def fill(rows: slice) -> None:
        result[rows] = function(*(array[rows] for array in arrays))

    with Cpu(n_threads) as cpu:
        runs = spans_of(len(first), 1 + RUN_CELLS // first.shape[1])
        cpu.map(fill, runs, first.size * SECONDS_PER_CELL)
    return result
