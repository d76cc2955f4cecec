"""A stand-in for the part of RMM that we call, on the emulator's memory."""

from types import ModuleType, SimpleNamespace


class CudaMemoryResource:
    pass


class UpstreamResourceAdaptor:
    def __init__(self, upstream_mr):
        self.upstream_mr = upstream_mr

    def get_upstream(self):
        return self.upstream_mr


class PoolMemoryResource(UpstreamResourceAdaptor):
    def __init__(self, upstream_mr, initial_pool_size):
        super().__init__(upstream_mr)
        self._size = initial_pool_size

    def pool_size(self):
        return self._size


def rmm_cupy_allocator(n_bytes):
    raise NotImplementedError("emulated arrays claim their bytes, whatever the allocator")


def rmm_modules(cupy):
    """`rmm` and its allocators, by name. Beyond RMM's names, `room()` is what it can allocate."""
    rmm, allocators = ModuleType("rmm"), ModuleType("rmm.allocators.cupy")
    resources = [CudaMemoryResource()]

    def room():
        """The blocks that CuPy has cached are not RMM's to use."""
        pool = resources[-1]
        pooled = pool.pool_size() if isinstance(pool, PoolMemoryResource) else 0
        return cupy.cuda.Device().mem_info[0] + pooled

    def allocate(*, size):
        if size > room():
            raise MemoryError(f"std::bad_alloc: out_of_memory: failed to allocate {size} bytes")

    rmm.room, rmm.DeviceBuffer, allocators.rmm_cupy_allocator = room, allocate, rmm_cupy_allocator
    rmm.mr = SimpleNamespace(
        CudaMemoryResource=CudaMemoryResource,
        PoolMemoryResource=PoolMemoryResource,
        UpstreamResourceAdaptor=UpstreamResourceAdaptor,
        get_current_device_resource=lambda: resources[-1],
        set_current_device_resource=resources.append,
    )
    return {module.__name__: module for module in (rmm, allocators)}
