"""What happens when a GPU runs out of memory."""

import gc
import re
from collections.abc import Callable
from typing import TypeVar

from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.device.notices import warn

Result = TypeVar("Result")

# Batches are sized from the free memory, so running out means that another program took some, or
# that an estimate was low. Steep steps keep the attempts few.
BATCH_DIVISORS = (1, 4, 32)
# CuPy, cuBLAS, cuSOLVER, Thrust and RMM each raise their own type, and share only such words.
_SHORTAGE = re.compile(r"out.of.memory|ALLOC_FAILED|cudaErrorMemoryAllocation|bad_alloc", re.I)
_REQUEST = re.compile(r"allocating ([\d,]+) bytes \(allocated so far: ([\d,]+)")


class GpuMemoryError(MemoryError):
    """Even the smallest batch does not fit on the GPU that was asked for."""


class GpuMemoryWarning(UserWarning):
    """The job does not fit on the GPU, and the CPU does it instead."""


def is_gpu_shortage(error: BaseException) -> bool:
    return isinstance(error, MemoryError | RuntimeError) and bool(_SHORTAGE.search(str(error)))


def within_memory(
    device: Device,
    work: Callable[[Device], Result],
    on_cpu: Callable[[], Result] | None,
    expected_bytes: float = 0,
) -> Result:
    """Do the work, again in smaller batches if a GPU runs out of memory, and at last `on_cpu`.

    No result depends on the size of the batches, so starting again loses only time.
    `expected_bytes` is an estimate of the need, since an early failure shows only part of it.
    """
    if not isinstance(device, Gpu):
        with device:
            return work(device)
    for batch_divisor in BATCH_DIVISORS:
        with Gpu(device.index, batch_divisor) as gpu:
            held_before = gpu.used_bytes()
            try:
                return work(gpu)
            except (MemoryError, RuntimeError) as error:
                if not is_gpu_shortage(error):
                    raise
                asked = _bytes_in(error)
            # Only outside the handler does the traceback let go of the arrays.
            gc.collect()
            gpu.xp.get_default_memory_pool().free_all_blocks()
            free = gpu.free_bytes()
        if not gpu.could_shrink:
            break
    needed = max(expected_bytes, max(asked, gpu.min_bytes) - held_before, free)
    shortage = f"This needs {_size(needed)} or more on {gpu.name}, which has {_size(free)} free"
    if on_cpu is None:
        raise GpuMemoryError(
            f'{shortage}. Free some, use smaller samples, or pass device="auto" or "cpu".'
        )
    warn(f"{shortage}, so it runs on the CPU.", GpuMemoryWarning)
    return on_cpu()


def _bytes_in(error: BaseException) -> int:
    """The bytes that CuPy held plus those of the failed request, from its error message."""
    match = _REQUEST.search(str(error))
    return sum(int(number.replace(",", "")) for number in match.groups()) if match else 0


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:.2f} MiB"
