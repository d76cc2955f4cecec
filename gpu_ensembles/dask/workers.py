"""A Dask client's workers as the executor of one fit."""

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from distributed import Client, get_client
from distributed.system import MEMORY_LIMIT

from gpu_ensembles.dask.lost_workers import LostWorkerError, explaining_lost_workers
from gpu_ensembles.dask.payloads import LARGE_BYTES, Payload, StaysHome, pack, unpack
from gpu_ensembles.device.arrays import Array, to_host
from gpu_ensembles.device.choice import Device, choose_device
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.memory import within_memory

Result = TypeVar("Result")

# A second round of tasks evens out unequal workers. On a small cluster, tasks that wait are what
# makes it scale up, and what a worker that joins later can take.
TASKS_PER_THREAD, MIN_TASKS = 2, 4
MAX_ATTEMPTS = 4
WAIT_SECONDS = 120

# In a worker: the GPU's copies of the arrays that it holds.
_uploaded: dict[int, Array] = {}


def on_own_device(request: str, work: Callable[[Device], Result]) -> Result:
    """Run in a worker. Dask gives a task one thread, and dask-cuda each worker its own GPU."""
    on_cpu = partial(on_own_device, "cpu", work) if request == "auto" else None
    return within_memory(choose_device(request, 1, None, math.inf), work, on_cpu)


def _upload_once(device: Device, array: np.ndarray) -> Array:
    if isinstance(device, Cpu):
        return np.require(array, requirements="A")
    if id(array) not in _uploaded:
        _uploaded[id(array)] = device.put(array)
        weakref.finalize(array, _uploaded.pop, id(array), None)
    return _uploaded[id(array)]


def _carry_out(request: str, item: Any, skeleton: np.ndarray, *arrays: np.ndarray) -> Payload:
    def work(device: Device) -> Payload:
        function, shared = unpack(
            Payload(skeleton, list(arrays)), device, partial(_upload_once, device)
        )
        return pack(function(shared, item), to_host)

    return on_own_device(request, work)


def _hold(array: np.ndarray) -> None:
    """Never runs."""


class Workers(StaysHome):
    """Use as a context manager, at whose end the workers let go of the table."""

    def __init__(self, client: Any, request: str) -> None:
        """`request` is the estimator's `device`."""
        if client is None:
            try:
                client = get_client()
            except ValueError:
                raise ValueError(
                    "A Dask table needs a cluster: start one with dask.distributed.Client(), or "
                    "pass X.compute()."
                ) from None
        if not isinstance(client, Client):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r}.")
        self.client, self.request = client, str(request).partition(":")[0]
        self._sent: dict[int, list[Any]] = {}
        self._wait_for_a_worker()
        # Some versions of Dask describe only five workers by default.
        described = client.scheduler_info(n_workers=-1)["workers"]
        limits = [worker["memory_limit"] for worker in described.values()]
        self.memory_bytes = min(filter(None, [*limits, MEMORY_LIMIT]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._sent.clear()
        if error is not None:
            with explaining_lost_workers():
                raise error

    def _wait_for_a_worker(self) -> None:
        """A cluster that scales with its load starts a worker only once a task waits for one."""
        if not self.client.nthreads():
            try:
                self.client.submit(int, pure=False).result(WAIT_SECONDS)
            except TimeoutError:
                raise TimeoutError(f"No Dask worker came within {WAIT_SECONDS} seconds.") from None

    @property
    def n_threads(self) -> int:
        """The cluster's threads at this moment, since workers may come and go."""
        return max(1, sum(self.client.nthreads().values()))

    def once(self, value: Any) -> Any:
        """A future of a value that many tasks need. The scheduler keeps it, so none is lost."""
        return self.client.submit(lambda: value, pure=False)

    def divide(self, n_items: int) -> list[range]:
        n_runs = min(n_items, max(MIN_TASKS, self.n_threads * TASKS_PER_THREAD))
        return [range(n_items * k // n_runs, n_items * (k + 1) // n_runs) for k in range(n_runs)]

    def _send(self, array: Array) -> Any:
        if array.nbytes < LARGE_BYTES:
            return to_host(array)
        if id(array) not in self._sent:
            [future] = self.client.scatter([to_host(array)], broadcast=True, hash=False)
            # Between tasks Dask drops all copies but one, unless as many tasks wait for them.
            holds = self.client.map(
                _hold, [future] * len(self.client.nthreads()), pure=False, resources={"never": 1}
            )
            self._sent[id(array)] = [future, *holds]
            weakref.finalize(array, self._sent.pop, id(array), None)
        return self._sent[id(array)][0]

    def map(
        self, device: Device, function: Callable[..., Result], shared: Any, items: Sequence[Any]
    ) -> Iterator[Result]:
        request = "cpu" if isinstance(device, Cpu) else self.request
        waiting, n_attempts = list(items), 0
        while waiting:
            try:
                with explaining_lost_workers():
                    self._wait_for_a_worker()
                    skeleton, arrays = pack((function, shared), self._send)
                    submit = partial(self.client.submit, _carry_out, request, pure=False)
                    futures = [submit(item, skeleton, *arrays) for item in waiting]
                    while futures:
                        yield unpack(futures.pop(0).result(), device, device.put)
                        del waiting[0]
            # Dask reruns a dead worker's tasks, but cannot make the last copy of an array again.
            except LostWorkerError:
                if (n_attempts := n_attempts + 1) == MAX_ATTEMPTS:
                    raise
                self._sent.clear()
