"""A CUDA GPU as a device: CuPy arrays, and kernels compiled from the `.cu` files on first use."""

import functools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from gpu_ensembles.device.allocator import allocatable_bytes, pooled_allocations
from gpu_ensembles.device.arrays import Array, is_on_gpu, is_readable_in_place, spans_of
from gpu_ensembles.device.kernels import Twin

Item = TypeVar("Item")
Result = TypeVar("Result")

WARP = 32
BLOCK = 256
# Kernels stride over their cells, so a grid need only be large enough to fill any card.
MAX_BLOCKS = 2**20
# A fused multiply-add rounds once where the CPU rounds twice.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")
C_TYPES = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
# Batches take half of the free memory, up to a size that keeps their positions within 32 bits.
MAX_BATCH_BYTES = 2**33
# CuPy stages an upload in pinned memory, which takes one thread longer than the transfer takes.
PIECE_BYTES, UPLOADING_THREADS = 2**23, 8
_OTHER_INTEGERS = frozenset({int, bool, np.int32, np.uint32, np.uint64})


def kernel_source(path: Path) -> str:
    """The text that is compiled: the prelude, the folder's headers and the file itself."""
    prelude = Path(__file__).with_name("prelude.cuh")
    parts = dict.fromkeys([prelude, *sorted(path.parent.glob("*.cuh")), path])
    return "\n".join(f'#line 1 "{part.name}"\n{part.read_text("utf-8")}' for part in parts)


@functools.cache
def _load_module(cupy: Any, path: Path, real: str) -> Any:
    return cupy.RawModule(code=kernel_source(path), options=(*COMPILE_OPTIONS, f"-DREAL={real}"))


def as_arguments(values: Sequence[Any]) -> tuple[Any, ...]:
    """Every integer goes to a kernel as an `i64`. Arguments that recur are best converted once."""
    return tuple([np.int64(v) if type(v) in _OTHER_INTEGERS else v for v in values])


class Gpu:
    """A GPU. Use it as a context manager, which makes it CuPy's current device.

    `batch_divisor` divides the size of every batch. `min_bytes` is the peak memory that the work so
    far would need even in batches of one.
    """

    def __init__(self, index: int = 0, batch_divisor: int = 1) -> None:
        import cupy

        self.xp: Any = cupy
        self.index = index
        self.name = f"cuda:{index}"
        self.batch_divisor, self.min_bytes, self.could_shrink = batch_divisor, 0, False
        self._context = cupy.cuda.Device(index)
        self._entries: list[ExitStack] = []
        self._kernels: dict[tuple[str, str], Any] = {}

    def __enter__(self) -> Self:
        with ExitStack() as entry:
            entry.enter_context(self._context)
            entry.enter_context(pooled_allocations(self.xp))
            self._entries.append(entry.pop_all())
        return self

    def __exit__(self, *_: object) -> None:
        self._entries.pop().close()

    def put(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def pieces(self, table: Array) -> Iterator[tuple[slice, Array]]:
        """Chunks of a table's rows on this device, so the table may be larger than the GPU."""
        is_here = is_on_gpu(table) and table.device.id == self.index and is_readable_in_place(table)
        row_bytes = table.shape[1] * table.itemsize
        step = len(table) if is_here else self.chunk_rows(row_bytes * (UPLOADING_THREADS + 2))
        if is_here or len(table) <= (step := min(step, 1 + PIECE_BYTES // row_bytes)):
            yield slice(0, len(table)), self.put(table[:])
            return

        def upload(rows: slice) -> tuple[slice, Array]:
            piece = table[rows]
            # CuPy would transpose a piece of a column-major table, which is far slower.
            if not is_on_gpu(piece) and piece.strides[0] < piece.strides[1]:
                piece = np.asfortranarray(piece)
            with self.xp.cuda.Device(self.index) as context:
                piece = self.put(piece)
                context.synchronize()
            return rows, piece

        spans = deque(spans_of(len(table), step))
        with ThreadPoolExecutor(UPLOADING_THREADS) as pool:
            coming: deque[Any] = deque()
            while spans or coming:
                while spans and len(coming) < UPLOADING_THREADS:
                    coming.append(pool.submit(upload, spans.popleft()))
                yield coming.popleft().result()
                # The threads may be on other streams, and will reuse this piece's memory.
                self._context.synchronize()

    def used_bytes(self) -> int:
        return self.xp.get_default_memory_pool().used_bytes()

    def free_bytes(self) -> int:
        return allocatable_bytes(self.xp, self._context.mem_info[0])

    def batch_size(self, bytes_each: float) -> int:
        """How many members to handle at once."""
        size = int(min(self.free_bytes() // 2, MAX_BATCH_BYTES) // self.batch_divisor // bytes_each)
        self.min_bytes = max(self.min_bytes, self.used_bytes() + int(bytes_each))
        self.could_shrink = size > 1
        return max(1, size)

    # Rows to predict are budgeted as members are.
    chunk_rows = batch_size

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], seconds: float
    ) -> list[Result]:
        return [function(item) for item in items]

    def run(self, kernel: Twin, n_items: int, width: int, *arguments: Any) -> None:
        self.launch_over(kernel.source, kernel.name, n_items * width, (n_items, width, *arguments))

    def launch_over(self, source: Path, name: str, n_cells: int, arguments: Sequence[Any]) -> None:
        """Launch a kernel that loops with FOR_EACH_CELL."""
        self.launch(source, name, min(MAX_BLOCKS, -(-n_cells // BLOCK)), BLOCK, arguments)

    def launch(
        self,
        source: Path,
        name: str,
        n_blocks: int,
        block_size: int,
        arguments: Sequence[Any],
        shared_bytes: int = 0,
    ) -> None:
        """In the kernel, `real` is the type of the first floating-point argument."""
        if n_blocks == 0:
            return
        values = as_arguments(arguments)
        real = next((C_TYPES[v.dtype] for v in values if v.dtype.kind == "f"), "float")
        if (name, real) not in self._kernels:
            self._kernels[name, real] = _load_module(self.xp, source, real).get_function(name)
        self._kernels[name, real]((n_blocks,), (block_size,), values, shared_mem=shared_bytes)
