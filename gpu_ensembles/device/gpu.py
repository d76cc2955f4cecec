"""A CUDA GPU as a device: CuPy arrays, and kernels compiled from the `.cu` files on first use."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from gpu_ensembles.device.arrays import Array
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
    """Use as a context manager, which makes it CuPy's current device."""

    def __init__(self, index: int = 0) -> None:
        import cupy

        self.xp: Any = cupy
        self.index = index
        self.name = f"cuda:{index}"
        self._context = cupy.cuda.Device(index)
        self._kernels: dict[tuple[str, str], Any] = {}

    def __enter__(self) -> Self:
        self._context.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._context.__exit__(*error)

    def put(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def free_bytes(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self._context.mem_info[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def batch_size(self, bytes_each: float) -> int:
        """How many members to handle at once. The cap keeps positions in a batch within 32 bits."""
        return max(1, int(min(self.free_bytes() // 2, 2**33) // bytes_each))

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
