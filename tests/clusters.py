"""A real Dask cluster of separate processes on loopback, and ways to watch it."""

import contextlib
import os
import signal

from distributed import Client, LocalCluster, WorkerPlugin


@contextlib.contextmanager
def local_cluster(n_workers=2, **options):
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    } | options
    with (
        LocalCluster(n_workers=n_workers, silence_logs=50, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Watcher(WorkerPlugin):
    """Records on each worker the tasks that it ran, and the sizes of what reached it."""

    name = "watcher"

    def setup(self, worker):
        self.worker, worker.ran, worker.received = worker, [], []

    def transition(self, key, start, finish, **_):
        if finish == "executing":
            self.worker.ran.append(str(key))
        elif finish == "memory" and start != "executing":
            self.worker.received.append(getattr(self.worker.data.get(key), "shape", None))


@contextlib.contextmanager
def watching(client):
    """Yields a function that gives each worker's `ran` or `received`."""
    client.register_plugin(Watcher())
    try:
        yield lambda what: list(client.run(lambda dask_worker: vars(dask_worker)[what]).values())
    finally:
        client.unregister_worker_plugin(Watcher.name)


class Killer(WorkerPlugin):
    """The first worker to start its `count`th task of this name dies at once, and leaves `note`."""

    name = "killer"

    def __init__(self, task, count, note):
        self.task, self.count, self.note = task, count, note

    def transition(self, key, start, finish, **_):
        self.count -= finish == "executing" and self.task in str(key)
        if self.count == 0:
            with contextlib.suppress(FileExistsError):
                self.note.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def killing(client, task, count, folder):
    client.register_plugin(Killer(task, count, folder / "killed"))
    try:
        yield
    finally:
        client.wait_for_workers(len(client.cluster.workers), timeout=120)
        client.unregister_worker_plugin(Killer.name)
    assert (folder / "killed").exists()
