"""Arrays that may live on the host or on a GPU."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gpu_ensembles.device.staging import COPYING_THREADS, download

# A NumPy or a CuPy array. CuPy is optional, so its type cannot be named.
Array: TypeAlias = Any

LARGE_COPY_BYTES = 2**25


def is_on_gpu(array: object) -> bool:
    """Whether this is a CuPy array. If one exists, CuPy is already imported."""
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def module_of(array: Array) -> ModuleType:
    return sys.modules["cupy"] if is_on_gpu(array) else np


def off_gpu(data: Any) -> Any:
    """CuPy's arrays as NumPy's, and cuDF's containers as pandas'. Anything else stays as it is."""
    if is_on_gpu(data):
        return to_host(data)
    cudf = sys.modules.get("cudf")
    is_cudf = cudf is not None and isinstance(data, (cudf.Series, cudf.DataFrame, cudf.Index))
    return data.to_pandas() if is_cudf else data


def to_host(array: Array) -> np.ndarray:
    if not is_on_gpu(array):
        # cuDF refuses `np.asarray`.
        return np.asarray(off_gpu(array))
    # The copy must follow the current stream of the array's own GPU.
    with array.device:
        if array.nbytes < LARGE_COPY_BYTES or not array.flags.c_contiguous:
            return array.get(order="A")
        return download(module_of(array), array)


def concatenate(parts: Sequence[Array]) -> Array:
    """Concatenate along the first axis. Threads share the page faults of a large host result."""
    if is_on_gpu(parts[0]) or sum(part.nbytes for part in parts) < 8 * LARGE_COPY_BYTES:
        return module_of(parts[0]).concatenate(parts)
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    places = np.split(whole, np.cumsum([len(part) for part in parts[:-1]]))
    with ThreadPoolExecutor(COPYING_THREADS) as pool:
        list(pool.map(np.copyto, places, parts))
    return whole


def sort_in_place(array: Array) -> Array:
    """Sort along the last axis, and return the array."""
    array.sort()
    # Without room for its workspace, CuPy 14.0's sort raises nothing and leaves wrong values.
    if is_on_gpu(array) and (array[..., 1:] < array[..., :-1]).any():
        raise MemoryError("CuPy's sort ran out of memory")
    return array


def is_readable_in_place(matrix: Array) -> bool:
    """Whether a kernel can read the matrix by its strides, without a copy."""
    if is_on_gpu(matrix):
        return matrix.flags.c_contiguous or matrix.flags.f_contiguous
    return (
        isinstance(matrix, np.ndarray)
        and matrix.flags.aligned
        and all(stride >= 0 and stride % matrix.itemsize == 0 for stride in matrix.strides)
    )


def flat_layout(matrix: Array) -> tuple[Array, int, int]:
    """A matrix as a flat array, copied only if need be, and its row and column strides in it."""
    if not is_readable_in_place(matrix):
        matrix = matrix.copy()
    (n_rows, n_columns), size = matrix.shape, matrix.itemsize
    if is_on_gpu(matrix):
        by_row = matrix.flags.c_contiguous
        return (matrix.ravel(), n_columns, 1) if by_row else (matrix.T.ravel(), 1, n_rows)
    row_step, column_step = (stride // size for stride in matrix.strides)
    span = 1 + (n_rows - 1) * row_step + (n_columns - 1) * column_step
    # Always read-only, or Numba would compile each loop for both kinds of array.
    return as_strided(matrix, (span,), (size,), writeable=False), row_step, column_step


def spans_of(n_items: int, step: int) -> list[slice]:
    """Consecutive slices of `step` items that cover `n_items`."""
    return [slice(first, min(first + step, n_items)) for first in range(0, n_items, step)]
