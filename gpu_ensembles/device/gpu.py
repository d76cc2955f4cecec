"""A CUDA GPU as a device: CuPy arrays, and kernels compiled from the `.cu` files on first use."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from gpu_ensembles.device import arrays, staging
from gpu_ensembles.device.allocator import allocatable_bytes, pooled_allocations
from gpu_ensembles.device.arrays import Array, is_on_gpu, is_readable_in_place, spans_of, to_host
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
_OTHER_INTEGERS = frozenset({int, bool, np.int32, np.uint32, np.uint64})


def kernel_source(path: Path) -> str:
    """The text that is compiled: the prelude, the folder's headers and the file itself."""
    prelude = Path(__file__).with_name("prelude.cuh")
    parts = dict.fromkeys([prelude, *sorted(path.parent.glob("*.cuh")), path])
    return "\n".join(f'#line 1 "{part.name}"\n{part.read_text("utf-8")}' for part in parts)


@functools.cache
def _load_module(cupy: Any, path: Path, real: str) -> Any:
    return cupy.RawModule(code=kernel_source(path), options=(*COMPILE_OPTIONS, f"-DREAL={real}"))


@functools.cache
def _is_generic(path: Path) -> bool:
    """Whether the file's kernels depend on `real`, which the prelude only defines."""
    return len(re.findall(r"\breal\b", kernel_source(path))) > 1


def as_arguments(values: Sequence[Any]) -> tuple[Any, ...]:
    """Every integer goes to a kernel as an `i64`. Arguments that recur are best converted once."""
    return tuple([np.int64(v) if type(v) in _OTHER_INTEGERS else v for v in values])


def _piece_rows(table: Array) -> int:
    return max(1, staging.PIECE_BYTES // (table.shape[1] * table.itemsize))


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
        # CuPy's copy between GPUs refuses a strided array, and waits for neither one's stream.
        if is_on_gpu(array) and array.device.id != self.index:
            array = to_host(array)
        is_large = isinstance(array, np.ndarray) and array.nbytes >= arrays.LARGE_COPY_BYTES
        # `asarray` would have one thread copy it all into one pinned buffer, which CuPy then keeps.
        if is_large and array.flags.c_contiguous and array.dtype.isnative:
            return self._upload(array.reshape(-1, 1)).reshape(array.shape)
        return self.xp.asarray(array)

    def hold(self, table: Array) -> Array:
        """A large host table on this GPU, if there is room to spare; or else the table itself."""
        n_bytes = table.size * table.itemsize
        if is_on_gpu(table) or n_bytes < arrays.LARGE_COPY_BYTES or self.batch_divisor > 1:
            return table
        if n_bytes > min(self.free_bytes() // 4, MAX_BATCH_BYTES):
            return table
        self.could_shrink = True
        return self._upload(table)

    def _upload(self, table: Array) -> Array:
        whole = self.xp.empty(table.shape, table.dtype)
        spans = spans_of(len(table), _piece_rows(table))
        for rows, piece in staging.upload_pieces(self.xp, table, spans):
            whole[rows] = piece
        return whole

    def pieces(self, table: Array) -> Iterator[tuple[slice, Array]]:
        """Chunks of a table's rows on this device, so the table may be larger than the GPU."""
        is_here = is_on_gpu(table) and table.device.id == self.index and is_readable_in_place(table)
        # The caller still has one piece while the next arrives, and may copy it.
        step = len(table) if is_here else self.chunk_rows(3 * table.shape[1] * table.itemsize)
        step = step if is_here else min(step, _piece_rows(table))
        if len(table) <= step:
            yield slice(0, len(table)), self.put(table[:])
        elif is_on_gpu(table):
            yield from ((rows, self.put(table[rows])) for rows in spans_of(len(table), step))
        else:
            yield from staging.upload_pieces(self.xp, table, spans_of(len(table), step))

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

    def submit(
        self, pool: Executor, function: Callable[..., Result], *arguments: Any
    ) -> Future[Result]:
        """Run `function` in a thread, on a stream of its own, once the work so far is done."""
        done = self.xp.cuda.get_current_stream().record()

        def call() -> Result:
            with self.xp.cuda.Device(self.index), self.xp.cuda.Stream(non_blocking=True):
                done.synchronize()
                return function(*arguments)

        return pool.submit(call)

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
        values, real = as_arguments(arguments), "float"
        if _is_generic(source):
            real = next((C_TYPES[v.dtype] for v in values if v.dtype.kind == "f"), real)
        if (name, real) not in self._kernels:
            self._kernels[name, real] = _load_module(self.xp, source, real).get_function(name)
        self._kernels[name, real]((n_blocks,), (block_size,), values, shared_mem=shared_bytes)
