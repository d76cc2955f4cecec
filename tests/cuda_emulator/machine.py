"""The state of the pretended machine, and `cupy.cuda`'s view of it."""

import random
import threading
from dataclasses import dataclass, field


@dataclass
class Transfers:
    """Bytes copied each way, and how many times the host waited for a copy from the device."""

    to_device: int = 0
    to_host: int = 0
    downloads: int = 0


class Selection(threading.local):
    """CUDA keeps a current device for each host thread."""

    def __init__(self):
        self.stack = [0]


@dataclass
class Machine:
    order: random.Random
    free_bytes: int
    n_devices: int
    launch_seconds: float
    transfers: Transfers = field(default_factory=Transfers)
    launches: list = field(default_factory=list)
    selection: Selection = field(default_factory=Selection)


# Looked up at each use, because the product caches kernels and arrays from one test to the next.
machines = []


class CUDARuntimeError(RuntimeError):
    pass


def machine():
    if not machines:
        raise CUDARuntimeError("an emulated array or kernel was used outside emulated_cupy()")
    return machines[-1]


def current_device():
    return machine().selection.stack[-1]


def device_properties(device):
    with Device(device):
        return {
            "name": b"Emulated GPU",
            "major": 7,
            "minor": 5,
            "multiProcessorCount": 2,
            "totalGlobalMem": machine().free_bytes,
        }


class Device:
    compute_capability = "75"

    def __init__(self, device=None):
        self.id = current_device() if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __hash__(self):
        return self.id

    def __enter__(self):
        if not 0 <= self.id < machine().n_devices:
            raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")
        machine().selection.stack.append(self.id)
        return self

    def __exit__(self, *exception):
        machine().selection.stack.pop()

    @property
    def mem_info(self):
        with self:
            return machine().free_bytes, machine().free_bytes

    def synchronize(self):
        with self:
            pass
