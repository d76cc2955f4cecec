"""The errors by which Dask says that a worker died together with data that a task needed."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager


class LostWorkerError(RuntimeError):
    pass


@contextmanager
def explaining_lost_workers() -> Iterator[None]:
    try:
        yield
    except (CancelledError, ConnectionError, RuntimeError, OSError) as error:
        from distributed.comm import CommClosedError

        # The scheduler speaks of an actor whenever it withdraws a finished result, of any task.
        is_lost = isinstance(error, CancelledError | ConnectionError | CommClosedError)
        if not (is_lost or "Worker holding Actor was lost" in str(error)):
            raise
        raise LostWorkerError(
            "A Dask worker was lost, and what it held could not be computed again. See the "
            "workers' logs for the cause, such as too little memory, and run this again."
        ) from None
