"""Order statistics of many float columns at once, on the device that holds them.

CuPy compares subnormal floats as if they were zero. So the columns are sorted and searched as
integer keys, which gives the same results on every device.
"""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gpu_ensembles.device.arrays import (
    Array,
    is_on_gpu,
    module_of,
    sort_in_place,
    spans_of,
    to_host,
)
from gpu_ensembles.device.choice import Device, nearest_device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.memory import within_memory

Result = TypeVar("Result")

# A tile's temporaries fit the cache of a CPU, or take a few hundred megabytes of a GPU.
CPU_TILE_CELLS, GPU_TILE_CELLS = 2**19, 2**23
# A cell's copy, its key, its position, and the buffers of a GPU's sort.
CELL_BYTES = 48
# The results for one column take about as much room as this many cells.
MIN_COLUMN_CELLS = 1024


def map_tiles(
    cpu: Cpu, function: Callable[[Array], list[Result]], values: Array, columns: np.ndarray
) -> list[Result]:
    """A result for each of these ascending columns. `function` gets several, as [column, row]."""
    n_cells, seconds = max(len(values), MIN_COLUMN_CELLS), len(values) * len(columns) * 1e-8

    def apply(span: slice) -> list[Result]:
        own = columns[span]
        adjacent = values[:, int(own[0]) : int(own[-1]) + 1]
        if adjacent.shape[1] == len(own):
            return function(module_of(adjacent).ascontiguousarray(adjacent.T))
        return function(module_of(adjacent).ascontiguousarray(values[:, own].T))

    def on(device: Device) -> list[Result]:
        if isinstance(device, Gpu):
            tile_cells = GPU_TILE_CELLS // device.batch_divisor
            width = min(tile_cells // n_cells, device.batch_size(CELL_BYTES * n_cells))
        else:
            # On a small table, threads would only wait for the GIL.
            n_tiles = cpu.n_threads if seconds > 1e-3 * cpu.n_threads else 1
            width = min(CPU_TILE_CELLS // n_cells, -(-len(columns) // n_tiles))
        tiles = device.map(apply, spans_of(len(columns), max(1, width)), seconds)
        return [result for tile in tiles for result in tile]

    if not is_on_gpu(values):
        return on(cpu)
    # The job's own retries would not help: whatever its device, they would sort here again.
    return within_memory(
        nearest_device(values, cpu), on, lambda: map_tiles(cpu, function, to_host(values), columns)
    )


def missing_key(keys: Array) -> int:
    """The key of NaN, which is above all others."""
    return 2 ** (8 * keys.itemsize - 1) - 1


def keys_of(values: Array) -> Array:
    """Integers that are ordered as these contiguous floats are: their magnitudes' bits, signed."""
    xp, bits = module_of(values), values.view(f"i{values.itemsize}")
    keys, signs = bits & missing_key(bits), bits >> (8 * values.itemsize - 1)
    keys ^= signs
    keys -= signs
    xp.copyto(keys, missing_key(keys), where=xp.isnan(values))
    return keys


def values_of(keys: Array) -> np.ndarray:
    """The floats that have these keys, as float64 on the host."""
    keys = to_host(keys)
    return np.copysign(abs(keys).view(f"f{keys.itemsize}"), keys, dtype=np.float64)


class SortedColumns:
    """Columns sorted end to end. Its methods take and return small host arrays.

    The distinct values are numbered through all the columns: those of column j from `starts[j]`.
    It has `n_distinct[j]` of them in its first `n_known[j]` rows, and then any missing values.
    """

    def __init__(self, keys: Array) -> None:
        """`keys` is a contiguous [column, row] array, which is sorted in place."""
        xp, (n_columns, self.n_rows) = module_of(keys), keys.shape
        sort_in_place(keys)
        is_new = xp.empty(keys.shape, bool)
        is_new[:, 0] = True
        xp.not_equal(keys[:, 1:], keys[:, :-1], out=is_new[:, 1:])
        self._xp, self._keys, self._firsts = xp, keys.ravel(), xp.flatnonzero(is_new)
        bounds = xp.searchsorted(self._firsts, xp.arange(n_columns + 1) * self.n_rows)
        last_firsts = self._firsts[bounds[1:] - 1]
        found = to_host(xp.concatenate([bounds[:-1], bounds[1:], last_firsts, keys[:, -1]]))
        self.starts, ends, last_firsts, last_keys = found.reshape(4, n_columns)
        self.has_missing = last_keys == missing_key(keys)
        self.n_distinct = ends - self.starts - self.has_missing
        self.n_known = np.where(self.has_missing, last_firsts % self.n_rows, self.n_rows)

    def distinct(self, numbers: np.ndarray) -> np.ndarray:
        """The distinct values that have these numbers."""
        return values_of(self._keys.take(self._firsts.take(self._xp.asarray(numbers))))

    def ranks_at(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How many distinct values of each column are below those in its sorted `rows`."""
        return self._ranks(columns, self._xp.asarray(columns[:, None] * self.n_rows + rows))

    def ranks_of(self, columns: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """The same for the last value that is at most each limit, or else for the first."""
        xp, length = self._xp, self.n_rows
        limits = xp.asarray(keys_of(limits.astype(f"f{self._keys.itemsize}")))
        places = xp.asarray((columns[:, None] * length).repeat(limits.shape[1], axis=1))
        # `searchsorted` takes one column, so all the binary searches take each step together.
        while length > 1:
            further = places + length // 2
            xp.copyto(places, further, where=self._keys.take(further) <= limits)
            length -= length // 2
        return self._ranks(columns, places)

    def _ranks(self, columns: np.ndarray, places: Array) -> np.ndarray:
        numbers = to_host(self._xp.searchsorted(self._firsts, places, "right")) - 1
        return numbers - self.starts[columns, None]
