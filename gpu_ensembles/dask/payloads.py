"""Sending objects that belong to one device to a process with another."""

import io
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from gpu_ensembles.device.arrays import Array, is_on_gpu
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.training.progress import Progress

# An array of this size travels apart from the object that holds it, and so can travel just once.
LARGE_BYTES = 2**16


class StaysHome:
    """What is of no use in another process, and arrives there as None."""


class Payload(NamedTuple):
    """A pickle, without its large arrays and those on a GPU."""

    skeleton: Any
    arrays: list[Any]


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.arrays: dict[int, tuple[int, Array]] = {}

    def persistent_id(self, item: Any) -> Any:
        if is_on_gpu(item) or (
            type(item) is np.ndarray and item.nbytes >= LARGE_BYTES and not item.dtype.hasobject
        ):
            number, _ = self.arrays.setdefault(id(item), (len(self.arrays), item))
            return number, is_on_gpu(item)
        for name, kind in ("device", Cpu | Gpu), ("progress", Progress), ("none", StaysHome):
            if isinstance(item, kind):
                return name
        return None


def pack(contents: Any, send: Callable[[Array], Any]) -> Payload:
    """`send` gives what stands for an array on the way: its host copy, or a future of that."""
    packer = _Packer(file := io.BytesIO())
    packer.dump(contents)
    skeleton = np.frombuffer(file.getvalue(), np.uint8)
    return Payload(send(skeleton), [send(array) for _, array in packer.arrays.values()])


def unpack(payload: Payload, device: Device, put: Callable[[np.ndarray], Array]) -> Any:
    """`put` places the arrays that were on a GPU."""
    stand_ins = {"device": device, "progress": Progress(), "none": None}

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: Any) -> Any:
            if name in stand_ins:
                return stand_ins[name]
            array, was_on_gpu = payload.arrays[name[0]], name[1]
            # Dask cuts arrays out of one buffer, at any offset.
            return put(array) if was_on_gpu else np.require(array, requirements="A")

    return Unpacker(io.BytesIO(payload.skeleton)).load()
