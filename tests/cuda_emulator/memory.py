"""Device allocations: poisoned when fresh, with a guard zone at each end."""

import numpy as np

from .machine import current_device, current_stream, machine

ALIGNMENT = 256
# Wide enough that a whole block running over the end damages nothing else.
GUARD_BYTES = 8192
# As an integer of any width, this is far from zero and from the sentinel -1.
POISON = 0xA5
# A different byte, so that copying poison into a guard is noticed.
GUARD = bytes([0xB6]) * GUARD_BYTES


class Allocation:
    def __init__(self, n_bytes):
        self.device, self._pool = current_device(), machine().pool
        self._pool.claim(id(self), n_bytes)
        self.buffer = np.empty(n_bytes + 2 * GUARD_BYTES + ALIGNMENT, np.uint8)
        start = GUARD_BYTES + -(self.buffer.ctypes.data + GUARD_BYTES) % ALIGNMENT
        self.start, self.stop = start, start + n_bytes
        memory = self.buffer.data
        memory[start - GUARD_BYTES : start] = memory[self.stop : self.stop + GUARD_BYTES] = GUARD
        self._written = current_stream().record()

    def read(self):
        self._written.require_before(current_stream()._queue)

    def write(self, pinned_source=None):
        self.read()
        self._written = current_stream()._queue.add(pinned_source)

    def __del__(self):
        if hasattr(self, "_pool"):
            self._pool.live.pop(id(self), None)

    def like(self, array):
        """A view of the memory with the array's shape, type and order."""
        order = "F" if array.flags.fnc else "C"
        return np.ndarray(array.shape, array.dtype, self.buffer, self.start, order=order)

    def poison(self, dtype):
        self.buffer[self.start : self.stop] = 0xFF if dtype.kind in "fc" else POISON  # 0xFF: NaN.

    def damaged_side(self):
        if self.buffer[self.start - GUARD_BYTES : self.start].tobytes() != GUARD:
            return "before the start"
        if self.buffer[self.stop : self.stop + GUARD_BYTES].tobytes() != GUARD:
            return "past the end"
        return None
