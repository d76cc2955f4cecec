"""Array code that treats each row on its own, on tables too long for its temporaries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import Cpu

# Temporaries of this size stay in the cache.
RUN_CELLS = 2**16
SECONDS_PER_CELL = 2e-8


def by_rows(function: Callable[..., np.ndarray], *arrays: Any, n_threads: int = 1) -> np.ndarray:
    """`function(*arrays)`, a run of rows at a time."""
    first = arrays[0]
    like = function(*(np.zeros((0, *array.shape[1:]), array.dtype) for array in arrays))
    result = np.empty((len(first), *like.shape[1:]), like.dtype)

    def fill(rows: slice) -> None:
        result[rows] = function(*(array[rows] for array in arrays))

    with Cpu(n_threads) as cpu:
        runs = spans_of(len(first), 1 + RUN_CELLS // first.shape[1])
        cpu.map(fill, runs, first.size * SECONDS_PER_CELL)
    return result
