"""Choosing the device for a job, and saying why."""

import functools
import os
import re
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

import joblib

from gpu_ensembles.device.arrays import Array, is_on_gpu
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu

Device: TypeAlias = Cpu | Gpu

# Rows times members. A started GPU wins at any size, but below this it would take more than ten
# fits to repay the start.
GPU_WORTHWHILE_WORK = 2_000_000

INSTALL_HINT = (
    "install this package's cuda13 extra, or cuda12 if nvidia-smi shows CUDA 12 "
    '(in a checkout: pip install ".[cuda13]")'
)


class DeviceError(RuntimeError):
    """The GPU that was asked for cannot be used."""


@functools.cache
def why_no_gpu(index: int) -> str | None:
    """What stops this GPU from working, or None. Only a kernel that has run proves that it does."""
    try:
        import cupy
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else f"does not import ({error})"
        return f"CuPy {cause}; {INSTALL_HINT}"
    try:
        n_gpus = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        return f"CuPy finds no working NVIDIA driver and GPU ({error})"
    if index >= n_gpus:
        return f"there is no GPU number {index}: CUDA sees {n_gpus}, numbered from 0"
    try:
        with Gpu(index) as gpu:
            result = gpu.xp.zeros(1, "int64")
            gpu.launch(Path(__file__).with_name("probe.cu"), "probe", 1, 1, (41, result))
            return None if int(result[0]) == 42 else "a test kernel gave a wrong result"
    # CuPy's compile errors share no base class but this.
    except Exception as error:
        return f"a test kernel does not compile or run ({error}); {INSTALL_HINT}"


# CUDA does not survive a fork, so a child must find out for itself.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=why_no_gpu.cache_clear)


@functools.cache
def _count_cores() -> int:
    return joblib.cpu_count()


def check_n_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")


def count_threads(n_jobs: int | None) -> int:
    """Number of threads for `n_jobs`: None and -1 mean all cores, -2 all but one, and so on."""
    if n_jobs is None:
        return _count_cores()
    return n_jobs if n_jobs > 0 else max(1, _count_cores() + 1 + n_jobs)


def nearest_device(table: Array, cpu: Cpu) -> Device:
    """The device that holds `table`, for work that is quicker than moving the table."""
    return Gpu(table.device.id) if is_on_gpu(table) else cpu


def choose_device(
    request: str, n_jobs: int | None, data: Array, work: float, may_fall_back: bool = False
) -> Device:
    """The device for `work` (rows times members) on `data`.

    A named GPU that does not work is an error unless `may_fall_back`, which lets a model trained
    on a GPU predict anywhere.
    """
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", str(request))
    if match is None:
        raise ValueError(f'device must be "auto", "cpu", "cuda" or "cuda:N", not {request!r}.')
    small = work < GPU_WORTHWHILE_WORK and not is_on_gpu(data)
    if request == "cpu" or (request == "auto" and small):
        return Cpu(count_threads(n_jobs))
    index = int(match[1] or (data.device.id if is_on_gpu(data) else 0))
    obstacle = why_no_gpu(index)
    if obstacle is None:
        return Gpu(index)
    if request == "auto" or may_fall_back:
        return Cpu(count_threads(n_jobs))
    raise DeviceError(f"device={request!r} cannot be used: {obstacle}.")
