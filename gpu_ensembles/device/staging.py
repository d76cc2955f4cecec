"""Large copies between the host and a GPU, in pieces, through pinned buffers.

The bus moves pinned memory several times as fast as one thread can fill or empty it, so threads
share that work.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

# CuPy's pool rounds a pinned buffer up to a power of two, and keeps it for the next copy.
PIECE_BYTES = 2**23
COPYING_THREADS = min(8, os.cpu_count() or 1)


def _pinned_bytes(cupy: Any, n_bytes: int) -> np.ndarray:
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(n_bytes), np.uint8, n_bytes)


def upload_pieces(cupy: Any, table: Any, spans: Sequence[slice]) -> Iterator[tuple[slice, Any]]:
    """These spans of a host array's rows on the current GPU. The first must be the longest.

    The threads call nothing of CUDA. The copies go on the caller's stream, which orders them with
    the kernels that read the pieces, and with the reuse of the pieces' memory.
    """

    def stage(rows: slice, buffer: np.ndarray) -> tuple[slice, np.ndarray, np.ndarray]:
        piece = table[rows]
        # Transposing a piece of a column-major table would be far slower.
        by_column = abs(piece.strides[0]) < abs(piece.strides[-1])
        staged = np.ndarray(piece.shape, piece.dtype, buffer, order="F" if by_column else "C")
        np.copyto(staged, piece)
        return rows, staged, buffer

    n_bytes = (spans[0].stop - spans[0].start) * (table.size // len(table)) * table.itemsize
    stream, waiting = cupy.cuda.get_current_stream(), deque(spans)
    with ThreadPoolExecutor(COPYING_THREADS) as pool:
        # One buffer is on the bus while the threads fill the others.
        coming: deque[Future[tuple[slice, np.ndarray, np.ndarray]]] = deque(
            pool.submit(stage, waiting.popleft(), _pinned_bytes(cupy, n_bytes))
            for _ in spans[: COPYING_THREADS + 1]
        )
        while coming:
            rows, staged, buffer = coming.popleft().result()
            piece = cupy.empty(
                staged.shape, staged.dtype, "C" if staged.flags.c_contiguous else "F"
            )
            piece.set(staged)
            copied = stream.record()
            try:
                yield rows, piece
            finally:
                # Until then the buffer may neither be filled again nor go back to CuPy's pool.
                copied.synchronize()
            if waiting:
                coming.append(pool.submit(stage, waiting.popleft(), buffer))


def download(cupy: Any, array: Any) -> np.ndarray:
    """A C-contiguous array of the current GPU, on the host. The threads share the page faults."""
    host, step = np.empty(array.shape, array.dtype), PIECE_BYTES // array.itemsize
    source, target = array.reshape(-1), host.reshape(-1)

    def fetch(firsts: np.ndarray) -> None:
        # On a stream of its own, a copy does not wait for kernels that are launched meanwhile.
        with cupy.cuda.Device(array.device.id), cupy.cuda.Stream(non_blocking=True):
            buffer = _pinned_bytes(cupy, PIECE_BYTES).view(array.dtype)
            for first in firsts.tolist():
                piece = source[first : first + step]
                np.copyto(target[first : first + step], piece.get(out=buffer[: len(piece)]))

    cupy.cuda.get_current_stream().synchronize()
    firsts = np.arange(0, array.size, step)
    with ThreadPoolExecutor(COPYING_THREADS) as pool:
        list(pool.map(fetch, np.array_split(firsts, min(len(firsts), COPYING_THREADS))))
    return host
