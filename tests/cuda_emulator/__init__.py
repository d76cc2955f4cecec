"""Run CUDA kernels and their CuPy launch code on the CPU, strictly. Needs Linux and g++.

    with emulated_cupy(seed=1) as cupy:
        ...  # `import cupy` now gives the stand-in

This shows a kernel's logic. It does not show its speed, its use of registers, or the memory
model: threads switch only at barriers and warp operations, so a race between two of those (a
`+=` that should be atomic) goes unseen. Writes just outside an allocation are caught; reads there
only return garbage. `streams.py` says which misuses of streams and pinned memory are caught.
"""

from .compiler import CompileException
from .launch import KernelFault, LaunchError
from .module import emulated_cupy
from .streams import StreamError

__all__ = ["CompileException", "KernelFault", "LaunchError", "StreamError", "emulated_cupy"]
