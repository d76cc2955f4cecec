"""Declaring inner loops: a Numba function and the CUDA kernel that is its twin."""

import functools
import gc
import inspect
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable


class _CompilationNotice(event.Listener):
    """Explains the wait when one of our `cached` functions is not in the cache yet."""

    def __init__(self) -> None:
        self.cached: set[Any] = set()
        self.is_given = False

    def on_start(self, compilation: Any) -> None:
        if self.is_given or compilation.data["dispatcher"] not in self.cached:
            return
        self.is_given = True
        # Each worker of a search or a cluster would repeat it.
        if multiprocessing.parent_process() is None and sys.stderr is not None:
            message = "note: Compiling gpu_ensembles for this machine, which happens only once."
            print(message, file=sys.stderr, flush=True)

    def on_end(self, compilation: Any) -> None:
        pass


class _CollectorPause(event.Listener):
    """Holds the garbage collector back while our functions compile, of which it took an eighth.

    Numba compiles under one lock, so these calls do not overlap.
    """

    def __init__(self) -> None:
        self.paused_for: Any = None

    def on_start(self, compilation: Any) -> None:
        if gc.isenabled() and compilation.data["dispatcher"] in _notice.cached:
            self.paused_for = compilation.data["dispatcher"]
            gc.disable()

    def on_end(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is self.paused_for:
            self.paused_for = None
            gc.enable()


_notice = _CompilationNotice()
event.register("numba:compile", _notice)
event.register("numba:compile", _CollectorPause())


def compiled(function: Callable[..., Any]) -> Any:
    # Without the GIL, plain threads run these side by side, which stays safe under fork, joblib and
    # Dask. There is no fastmath: it would reorder operations, and the GPU must get the same bits.
    jit = functools.partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        dispatcher = jit(cache=True)(function)
    # Neither the package's folder nor the user's cache can be written, as in a locked container.
    except RuntimeError:
        warnings.warn(
            "gpu_ensembles has nowhere to cache compiled code, so every process compiles it anew. "
            "Set NUMBA_CACHE_DIR to a folder that can be written.",
            stacklevel=1,
        )
        return jit()(function)
    _notice.cached.add(dispatcher)
    return dispatcher


# Helpers allocate nothing, so they skip reference counts, which can cost more than their work.
# As overloads they are compiled once for each signature, and with no entry point for Python, where
# `njit` would compile them again for each constant that a variable starts from.
inlined = register_jitable(forceinline=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)


@dataclass(frozen=True)
class Twin:
    """One loop over `n_items` by `width` cells, written twice: for Numba and for CUDA.

    The Numba function takes `(first_item, end_item, width, *arguments)`. The kernel has the same
    name, is in the `.cu` file beside it, and takes `(n_items, width, *arguments)`.
    """

    on_cpu: Callable[..., None]
    name: str
    source: Path
    cell_nanoseconds: float


def twin(cell_nanoseconds: float) -> Callable[[Callable[..., Any]], Twin]:
    """Pair a function with its kernel. The rough CPU cost of a cell sizes the threads' tasks."""

    def pair(function: Callable[..., Any]) -> Twin:
        source = Path(inspect.getfile(function)).with_suffix(".cu")
        return Twin(compiled(function), function.__name__, source, cell_nanoseconds)

    return pair


# Casts for compiled code. An unsigned index spares Numba the test for negative ones; but mixing it
# with a signed integer gives a float, so arithmetic casts back.
at: Any = np.uint64
signed: Any = np.int64
