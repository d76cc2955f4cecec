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
C_TYPES = {"float32": "float", "float64": "double"}


def kernel_source(path: Path) -> str:
    """The text that is compiled: the prelude, the folder's headers and the file itself."""
    prelude = Path(__file__).with_name("prelude.cuh")
    parts = dict.fromkeys([prelude, *sorted(path.parent.glob("*.cuh")), path])
    return "\n".join(f'#line 1 "{part.name}"\n{part.read_text("utf-8")}' for part in parts)


@functools.cache
def _load_module(cupy: Any, path: Path, options: tuple[str, ...]) -> Any:
    return cupy.RawModule(code=kernel_source(path), options=options)


class Gpu:
    """Use as a context manager, which makes it CuPy's current device."""

    def __init__(self, index: int = 0) -> None:
        import cupy

        self.xp: Any = cupy
        self.index = index
        self.name = f"cuda:{index}"
        self._context = cupy.cuda.Device(index)

    def __enter__(self) -> Self:
        self._context.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._context.__exit__(*error)

    def put(self, array: Array) -> Array:
        return self.xp.asarray(array)

    def free_bytes(self) -> int:
        return self._context.mem_info[0] + self.xp.get_default_memory_pool().free_bytes()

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
        """Every integer goes as an `i64`; `real` is the type of the first floating-point array."""
        if n_blocks == 0:
            return
        values = tuple(np.int64(a) if isinstance(a, int | np.integer) else a for a in arguments)
        real = next((C_TYPES[v.dtype.name] for v in values if v.dtype.kind == "f"), "float")
        module = _load_module(self.xp, source, (*COMPILE_OPTIONS, f"-DREAL={real}"))
        module.get_function(name)((n_blocks,), (block_size,), values, shared_mem=shared_bytes)
