"""`cupy.RawModule`: check each launch against the kernel's signature, then run it."""

import ctypes
import functools
import math
import operator

import numpy as np

from . import compiler
from .arrays import ndarray, require_current_device
from .machine import machine
from .restrict import check_restrict

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_SHARED_BYTES = 48 * 1024


class LaunchError(Exception):
    """A launch that a GPU would refuse, or would run on misread arguments."""


class KernelFault(Exception):
    """A kernel misbehaved. Not a RuntimeError, so that no fallback to the CPU swallows it."""


class _Parameter(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char),
        ("is_pointer", ctypes.c_bool),
        ("size", ctypes.c_int),
        ("alignment", ctypes.c_int),
    )


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("call", ctypes.c_void_p),
        ("parameters", ctypes.POINTER(_Parameter)),
        ("n_parameters", ctypes.c_int),
        ("max_threads", ctypes.c_int),
    )


@functools.cache
def _scheduler():
    # PyDLL keeps the GIL, so launches from several threads take turns.
    launch = ctypes.PyDLL(compiler.scheduler_library()).launch
    launch.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int, ctypes.c_uint64, ctypes.c_double]
    launch.restype = ctypes.c_char_p
    return launch


class RawModule:
    def __init__(self, *, code, options=()):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.options = code, options

    @functools.cached_property
    def _path(self):
        check_restrict(self.code)
        return compiler.module_library(self.code, self.options)

    def compile(self):
        _ = self._path

    def get_function(self, name):
        return Function(self._path, name)


class Function:
    def __init__(self, path, name):
        self.name = name
        self._library = ctypes.PyDLL(path)
        try:
            self._kernel = _Kernel.in_dll(self._library, f"emu_kernel_{name}")
        except ValueError:
            raise LaunchError(f'no extern "C" kernel is named {name}') from None
        self._parameters = self._kernel.parameters[: self._kernel.n_parameters]
        self._static_bytes = compiler.static_shared_bytes(path, name)

    def __call__(self, grid, block, args, *, shared_mem=0):
        grid = self._dimensions("grid", grid, MAX_GRID)
        block = self._dimensions("block", block, MAX_BLOCK)
        if math.prod(block) > self._kernel.max_threads:
            raise LaunchError(
                f"{self.name}: block {block} has over {self._kernel.max_threads} threads"
            )
        if not 0 <= operator.index(shared_mem) <= MAX_SHARED_BYTES - self._static_bytes:
            raise LaunchError(
                f"{self.name}: {shared_mem} dynamic and {self._static_bytes} static bytes "
                "of shared memory do not fit in 48 KB"
            )
        if not isinstance(args, tuple) or len(args) != len(self._parameters):
            raise LaunchError(f"{self.name} takes a tuple of {len(self._parameters)} arguments")

        slots = (ctypes.c_uint64 * len(args))()
        for i, (parameter, value) in enumerate(zip(self._parameters, args, strict=True)):
            try:
                slots[i] = (_address if parameter.is_pointer else _bits)(parameter, value)
            except ValueError as error:
                raise LaunchError(f"{self.name}, argument {i}: {error}") from None
        first = ctypes.addressof(slots)

        machine().launches.append(self.name)
        self._library.emu_allocate_shared()
        fault = _scheduler()(
            ctypes.byref(self._kernel),
            (ctypes.c_void_p * len(args))(*range(first, first + 8 * len(args), 8)),
            (ctypes.c_uint * 6)(*grid, *block),
            shared_mem,
            machine().order.getrandbits(64),
            machine().launch_seconds,
        )
        if fault:
            raise KernelFault(f"{self.name}: {fault.decode()}")
        for i, value in enumerate(args):
            if isinstance(value, ndarray) and (side := value._allocation.damaged_side()):
                raise KernelFault(f"{self.name} wrote {side} of argument {i}")

    def _dimensions(self, what, sizes, limits):
        if not isinstance(sizes, tuple) or not 1 <= len(sizes) <= 3:
            raise LaunchError(f"{self.name}: the {what} must be a tuple of one to three sizes")
        padded = (*map(operator.index, sizes), 1, 1)[:3]
        if not all(1 <= size <= limit for size, limit in zip(padded, limits, strict=True)):
            raise LaunchError(f"{self.name}: {what} {sizes} is empty or beyond {limits}")
        return padded


def _dtype(parameter):
    return np.dtype(f"{parameter.kind.decode()}{parameter.size}")


def _bits(parameter, value):
    if parameter.kind == b"s":
        raise ValueError("a struct passed by value is not emulated")
    # CuPy copies a scalar's bytes without looking at the signature.
    if not isinstance(value, np.generic) or value.dtype != _dtype(parameter):
        raise ValueError(f"expected a NumPy {_dtype(parameter)} scalar, got {type(value)}")
    return int.from_bytes(value.tobytes(), "little")


def _address(parameter, value):
    if not isinstance(value, ndarray):
        raise ValueError(f"expected a device array, got {type(value)}")
    require_current_device(value)
    value._allocation.write()
    if not value._values.flags.c_contiguous:
        raise ValueError("the array is not C-contiguous")
    if parameter.kind == b"s":
        if value.size and math.prod(value.shape[-1:]) * value.itemsize != parameter.size:
            raise ValueError(f"the last axis must span the struct's {parameter.size} bytes")
    elif parameter.kind != b"v" and value.dtype != _dtype(parameter):
        raise ValueError(f"expected an array of {_dtype(parameter)}, got {value.dtype}")
    address = value.data.ptr
    if address % parameter.alignment:
        raise ValueError(f"the array is not aligned to {parameter.alignment} bytes")
    return address
