"""Assemble the stand-in for `cupy` and put it where `import` finds it."""

import contextlib
import random
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import numpy as np

from . import arrays, names
from .compiler import CompileException
from .launch import RawModule
from .machine import (
    CUDARuntimeError,
    Device,
    Machine,
    OutOfMemoryError,
    Stream,
    current_device,
    current_stream,
    device_properties,
    machine,
    machines,
)
from .streams import PinnedMemory


@contextlib.contextmanager
def emulated_cupy(seed=0, free_bytes=2**30, n_devices=1, launch_seconds=120.0):
    """Make `import cupy` give the stand-in, and yield it.

    `seed` sets the order of threads and blocks, `free_bytes` is what every device reports, and a
    launch that outlasts `launch_seconds` fails. Beyond CuPy's names, the module has `transfers`
    (see `Transfers`), `launches`, the names of the kernels run so far, and `untouched`.
    """
    state = Machine(random.Random(seed), free_bytes, n_devices, launch_seconds)
    modules = _modules()
    cupy = modules["cupy"]
    cupy.transfers, cupy.launches = state.transfers, state.launches
    cupy.untouched = arrays.untouched
    replaced = {name: sys.modules[name] for name in modules if name in sys.modules}
    machines.append(state)
    state.default_stream = Stream()
    sys.modules.update(modules)
    try:
        yield cupy
        for queue in state.queues:
            queue.add().synchronize()
    finally:
        machines.pop()
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(replaced)


def _modules():
    contents = {
        "cupy": {
            **_array_functions(),
            "__version__": "14.0.1",
            "RawModule": RawModule,
            "get_default_memory_pool": lambda: machine().pool,
        },
        "cupy.linalg": {
            **{name: arrays.on_device(getattr(np.linalg, name)) for name in names.LINALG},
            "LinAlgError": np.linalg.LinAlgError,
        },
        "cupy.cuda": {
            "alloc_pinned_memory": PinnedMemory,
            "get_current_stream": current_stream,
            "Stream": Stream,
            "Device": Device,
            "get_allocator": lambda: machine().allocator,
            "set_allocator": lambda allocator: setattr(machine(), "allocator", allocator),
            "is_available": lambda: machine().n_devices > 0,
        },
        "cupy.cuda.compiler": {"CompileException": CompileException},
        "cupy.cuda.memory": {"OutOfMemoryError": OutOfMemoryError},
        "cupy.cuda.runtime": {
            "CUDARuntimeError": CUDARuntimeError,
            "getDevice": current_device,
            "getDeviceCount": lambda: machine().n_devices,
            "getDeviceProperties": device_properties,
        },
    }
    modules = {}
    for name, members in contents.items():
        module = modules[name] = ModuleType(name)
        vars(module).update(members, __spec__=ModuleSpec(name, None))
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules


def _array_functions():
    members = {name: getattr(np, name) for name in names.SHARED}
    for group, adapt in [
        (names.HOST_FUNCTIONS, arrays.on_host),
        (names.CREATORS, arrays.creator),
        (names.FUNCTIONS, arrays.on_device),
        (names.UFUNCS, arrays.ufunc),
    ]:
        members |= {name: adapt(getattr(np, name)) for name in group}
    for name in ("empty", "empty_like"):
        members[name] = arrays.poisoned(members[name])
    for name in ("array", "asarray", "asnumpy", "full", "ndarray"):
        members[name] = getattr(arrays, name)
    return members
