"""Sharing a GPU's memory with RMM, which importing cuML or cuDF makes CuPy's allocator."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any


def _rmm_resource(cupy: Any) -> Any:
    """The RMM resource that CuPy allocates from on the current device, or None."""
    allocators = sys.modules.get("rmm.allocators.cupy")
    if allocators is None or cupy.cuda.get_allocator() is not allocators.rmm_cupy_allocator:
        return None
    return sys.modules["rmm"].mr.get_current_device_resource()


@contextmanager
def pooled_allocations(cupy: Any) -> Iterator[None]:
    """Use CuPy's pool in place of RMM's default, under which every temporary is a `cudaMalloc`.

    Any other allocator is the user's choice, and stays. The change is process-wide, because
    importing cuML fails inside CuPy's thread-local `using_allocator`.
    """
    resource = _rmm_resource(cupy)
    with ExitStack() as undo:
        if resource is not None and type(resource) is sys.modules["rmm"].mr.CudaMemoryResource:
            earlier, pool = cupy.cuda.get_allocator(), cupy.get_default_memory_pool()
            # CuPy refuses if the user has set an allocator for this thread.
            with suppress(ValueError):
                cupy.cuda.set_allocator(pool.malloc)
                undo.callback(cupy.cuda.set_allocator, earlier)
                undo.callback(pool.free_all_blocks)
        yield


def allocatable_bytes(cupy: Any, unclaimed: int) -> int:
    """What CuPy can still allocate, given the bytes that the driver reports as free.

    An RMM pool does not tell how much of it is in use, so all of it counts. If that is too much,
    the work starts again in smaller batches.
    """
    resource = _rmm_resource(cupy)
    if resource is None:
        pool = cupy.get_default_memory_pool()
        free = unclaimed + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free
    kinds = sys.modules["rmm"].mr
    while not isinstance(resource, kinds.PoolMemoryResource):
        if not isinstance(resource, kinds.UpstreamResourceAdaptor):
            return unclaimed
        resource = resource.get_upstream()
    return unclaimed + resource.pool_size()
