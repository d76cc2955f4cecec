"""The state of the pretended machine, and `cupy.cuda`'s view of it."""

import random
import threading
from dataclasses import dataclass, field

from .streams import Queue


@dataclass
class Transfers:
    """Bytes copied each way, and how many times the host waited for a copy from the device."""

    to_device: int = 0
    to_host: int = 0
    downloads: int = 0


class Selection(threading.local):
    """CUDA keeps a current device and stream for each host thread."""

    def __init__(self):
        self.stack, self.streams = [0], []


class OutOfMemoryError(MemoryError):
    pass


class MemoryPool:
    """Counts the bytes of the live arrays on all devices, and refuses to pass a limit."""

    def __init__(self):
        self.live, self._limit, self.peak = {}, 0, 0

    def claim(self, owner, n_bytes):
        used = self.used_bytes()
        if self._limit and used + n_bytes > self._limit:
            raise OutOfMemoryError(
                f"Out of memory allocating {n_bytes:,} bytes (allocated so far: {used:,} bytes, "
                f"limit set to: {self._limit:,} bytes)."
            )
        self.live[owner], self.peak = n_bytes, max(self.peak, used + n_bytes)

    def malloc(self, n_bytes):
        raise NotImplementedError("emulated arrays claim their bytes, whatever the allocator")

    def used_bytes(self):
        return sum(self.live.copy().values())

    def free_bytes(self):
        return 0

    def set_limit(self, size):
        self._limit = size

    def get_limit(self):
        return self._limit

    def free_all_blocks(self):
        pass


@dataclass
class Machine:
    order: random.Random
    free_bytes: int
    n_devices: int
    launch_seconds: float
    transfers: Transfers = field(default_factory=Transfers)
    pool: MemoryPool = field(default_factory=MemoryPool)
    launches: list = field(default_factory=list)
    selection: Selection = field(default_factory=Selection)

    def __post_init__(self):
        self.allocator = self.pool.malloc
        self.default_stream, self.queues = None, []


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


class Stream:
    """Every stream is taken to be non-blocking, so the default stream waits for no other."""

    def __init__(self, non_blocking=False):
        self._queue = Queue()
        machine().queues.append(self._queue)

    def __enter__(self):
        machine().selection.streams.append(self)
        return self

    def __exit__(self, *exception):
        machine().selection.streams.pop()

    def record(self):
        return self._queue.add()

    def synchronize(self):
        self.record().synchronize()


def current_stream():
    return (machine().selection.streams or [machine().default_stream])[-1]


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
            for queue in machine().queues:
                queue.add().synchronize()
