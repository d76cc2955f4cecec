"""The CPU as a device: NumPy arrays, and Numba functions on a pool of threads."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

import numpy as np

from gpu_ensembles.device.arrays import Array, is_on_gpu, is_readable_in_place, spans_of, to_host
from gpu_ensembles.device.kernels import Twin

Item = TypeVar("Item")
Result = TypeVar("Result")

# Shorter work is done before a thread would wake; longer tasks would delay Ctrl-C.
MIN_TASK_SECONDS = 3e-4
MAX_TASK_SECONDS = 0.2
PIECE_CELLS = 2**21


class Cpu:
    """The CPU. As a context manager it stops its threads on exit, so a later fork is safe."""

    name = "cpu"
    xp: Any = np

    def __init__(self, n_threads: int = 1) -> None:
        self.n_threads = n_threads
        # Compiled loops that can run for long poll this, since signals do not reach them.
        self.interrupted = np.zeros(1, np.bool_)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.interrupted[0] = error_type is not None
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
            self._pool = None

    def put(self, array: Array) -> np.ndarray:
        return to_host(array)

    def pieces(self, table: Array) -> Iterator[tuple[slice, Array]]:
        """Chunks of a table's rows, on this device. A table is never copied whole."""
        is_here = not is_on_gpu(table) and is_readable_in_place(table)
        step = 1 + (len(table) if is_here else PIECE_CELLS // table.shape[1])
        return ((rows, self.put(table[rows])) for rows in spans_of(len(table), step))

    def batch_size(self, bytes_each: float) -> int:
        """How many members to handle at once. More than keeps the threads busy gains nothing."""
        return self.n_threads * max(1, int(2**24 // bytes_each))

    def chunk_rows(self, bytes_each: float) -> int:
        """How many rows to predict at once."""
        return max(1, int(2**28 // bytes_each))

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> list[Result]:
        """Apply `function` to each item; `seconds` is a guess at the total on one thread."""
        alone = self.n_threads == 1 or len(items) == 1
        if seconds < (MAX_TASK_SECONDS if alone else 2 * MIN_TASK_SECONDS):
            return [function(item) for item in items]
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.n_threads, "gpu_ensembles")
        # In a short job, starting and waking a thread takes as long as its task, so this one helps.
        n_own = int(len(items) <= self.n_threads and seconds < MAX_TASK_SECONDS)
        futures = [self._pool.submit(function, item) for item in items[n_own:]]
        own = [function(item) for item in items[:n_own]]
        # On Windows a wait without a timeout ignores Ctrl-C.
        while wait(futures, MAX_TASK_SECONDS).not_done:
            pass
        return own + [future.result() for future in futures]

    def split(self, n_items: int, seconds: float) -> list[tuple[int, int]]:
        """Equal ranges of items, the same number for each thread."""
        rounds = math.ceil(seconds / self.n_threads / MAX_TASK_SECONDS)
        n_tasks = min(n_items, self.n_threads * rounds, int(seconds / MIN_TASK_SECONDS)) or 1
        return [(n_items * k // n_tasks, n_items * (k + 1) // n_tasks) for k in range(n_tasks)]

    def run(self, kernel: Twin, n_items: int, width: int, *arguments: Any) -> None:
        seconds = n_items * width * kernel.cell_nanoseconds * 1e-9
        spans = self.split(n_items, seconds)
        self.map(lambda span: kernel.on_cpu(*span, width, *arguments), spans, seconds)
