"""Arrays that may live on the host or on a GPU."""

import mmap
import sys
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

# A NumPy or a CuPy array. CuPy is optional, so its type cannot be named.
Array: TypeAlias = Any

LARGE_COPY_BYTES = 2**25
TOUCHING_THREADS = 8


def is_on_gpu(array: object) -> bool:
    """Whether this is a CuPy array. Never imports CuPy: whoever holds one has done so."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def module_of(array: Array) -> ModuleType:
    return sys.modules["cupy"] if is_on_gpu(array) else np


def to_host(array: Array) -> np.ndarray:
    if not is_on_gpu(array):
        return np.asarray(array)
    if array.nbytes < LARGE_COPY_BYTES or not array.flags.c_contiguous:
        return array.get(order="A")
    # Faulting fresh pages in takes several times as long as the copy, but threads can share it.
    host = np.empty(array.shape, array.dtype)
    pages = host.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE]
    with ThreadPoolExecutor(TOUCHING_THREADS) as pool:
        pool.map(lambda part: np.copyto(part, 0), np.array_split(pages, TOUCHING_THREADS))
    return array.get(out=host)


def flat_layout(matrix: Array) -> tuple[Array, int, int]:
    """A matrix's cells, in place if they are contiguous, and the steps between rows and columns."""
    if matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return matrix.T.ravel(), 1, len(matrix)
    return module_of(matrix).ascontiguousarray(matrix).ravel(), matrix.shape[1], 1
