"""Progress bars, and stopping a fit."""

import inspect
import io
import queue
import signal
import sys
import threading
import time

import numpy as np
import pytest

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.ensemble import progress
from gpu_ensembles.learners.trees import grow_cpu


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "verbose", "quiet_seconds", "shown"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 1000, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 1000, True),
    ],
)
def test_who_sees_a_bar(noisy_table, monkeypatch, stream, verbose, quiet_seconds, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
    SubsampledForestClassifier(20, sampling_rate=0.5, verbose=verbose).fit(*noisy_table[:2])
    assert ("20/20" in sys.stderr.getvalue()) == shown


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_reaches_the_loops_that_grow_a_tree(monkeypatch, n_jobs):
    rng = np.random.RandomState(0)
    X, y = rng.rand(50_000, 20), rng.randint(2, size=50_000)
    grow_trees, sizes, first = grow_cpu._grow_trees, queue.Queue(), threading.Lock()

    def interrupt_then_grow(*arguments):
        named = inspect.signature(grow_trees.py_func).bind(*arguments).arguments
        if first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(1000):
            if not named["interrupted"][0]:
                time.sleep(0.01)
        grow_trees(*arguments)
        sizes.put(np.diff(named["node_offsets"]).max())

    monkeypatch.setattr(grow_cpu, "_grow_trees", interrupt_then_grow)
    model = SubsampledForestClassifier(
        sampling_rate=1, max_features=None, n_jobs=n_jobs, device="cpu"
    )
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert sizes.get(timeout=30) == 1
    assert not hasattr(model, "model_")
