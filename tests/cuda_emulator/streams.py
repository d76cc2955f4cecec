"""Streams, events and pinned memory.

Work is done at once, but counts as pending until the host waits for it. So two mistakes show:
reading on one stream what another may still be writing, and changing or freeing a pinned buffer
that a copy may still be reading.
"""

import threading
import weakref


class StreamError(Exception):
    """A GPU could give a wrong result here. Not a RuntimeError, which a fallback might swallow."""


class PinnedMemory(bytearray):
    """CuPy's pool hands out buffers with old contents, and rounds their sizes up."""

    def __init__(self, n_bytes):
        super().__init__(b"\xa5" * (1 << max(9, (n_bytes - 1).bit_length())))


def pinned_memory_of(array):
    """The `PinnedMemory` that a NumPy array is a view of, or None."""
    while array is not None and not isinstance(array, PinnedMemory):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array


class Queue:
    """One stream's work. Each operation has a number, and those up to `n_done` are complete."""

    def __init__(self):
        self.n_queued = self.n_done = 0
        self._uploads, self._lock = [], threading.Lock()

    def add(self, pinned_source=None):
        """Queue an operation, and return an event that follows it."""
        with self._lock:
            self.n_queued += 1
            if pinned_source is not None:
                upload = self.n_queued, weakref.ref(pinned_source), bytes(pinned_source)
                self._uploads.append(upload)
            return Event(self, self.n_queued)

    def complete(self, n_done):
        with self._lock:
            self.n_done = max(self.n_done, n_done)
            finished = [upload for upload in self._uploads if upload[0] <= n_done]
            del self._uploads[: len(finished)]
        for _, source, contents in finished:
            if source() != contents:
                raise StreamError("a pinned buffer was changed or freed before its copy was done")


class Event:
    def __init__(self, queue, number):
        self._queue, self._number = queue, number

    def synchronize(self):
        self._queue.complete(self._number)

    def require_before(self, queue):
        if queue is not self._queue and self._queue.n_done < self._number:
            raise StreamError("an array is read while another stream may still be writing it")
