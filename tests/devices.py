"""Running the same test on a real GPU or on the emulator."""

import dataclasses
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from gpu_ensembles.device.choice import choose_device, why_no_gpu

HAS_GPU = why_no_gpu(0) is None


@contextmanager
def emulator(**options):
    if sys.platform != "linux":
        pytest.skip("the emulator needs Linux")
    from tests.cuda_emulator import emulated_cupy

    why_no_gpu.cache_clear()
    try:
        with emulated_cupy(**options) as cupy:
            assert why_no_gpu(0) is None
            yield cupy
    finally:
        why_no_gpu.cache_clear()


@contextmanager
def cuda(seed=0):
    if HAS_GPU:
        import cupy

        yield cupy
    else:
        with emulator(seed=seed) as cupy:
            yield cupy


def open_device(name):
    return choose_device(name, 2, None, 0)


def assert_same_arrays(first, second):
    """Two records, such as models, hold equal arrays of equal types all the way down."""
    if dataclasses.is_dataclass(first):
        for field in dataclasses.fields(first):
            assert_same_arrays(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, tuple):
        for pair in zip(first, second, strict=True):
            assert_same_arrays(*pair)
    else:
        np.testing.assert_array_equal(first, second, strict=True)
