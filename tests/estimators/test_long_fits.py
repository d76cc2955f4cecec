"""Progress bars, stopping a fit, and fitting again and again."""

import gc
import inspect
import io
import queue
import signal
import sys
import threading
import time
import tracemalloc
import weakref

import numpy as np
import pytest

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.learners.trees import grow_cpu
from gpu_ensembles.training import progress
from tests.small_models import KINDS, small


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


@pytest.mark.parametrize("kind", KINDS)
def test_an_interrupted_refit_leaves_the_earlier_fit(kind, noisy_table, monkeypatch):
    X, y = (part[:60] for part in noisy_table[:2])
    model, finish = small(kind).fit(X, y), kind._fit
    before = model.predict_proba(X)

    def interrupt_at_the_end(draft, job):
        finish(draft, job)
        raise KeyboardInterrupt

    monkeypatch.setattr(kind, "_fit", interrupt_at_the_end)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], y + 5)
    assert np.array_equal(model.predict_proba(X), before)
    assert model.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("kind", KINDS)
def test_a_refit_lets_go_of_the_earlier_model_and_table(kind, noisy_table):
    X, y = (part[:60].copy() for part in noisy_table[:2])
    model = small(kind).fit(X, y)
    model.predict(X)
    earlier = [weakref.ref(X), weakref.ref(getattr(model, "estimator_", model).model_)]
    X = X + 1
    model.fit(X, y)
    if any(reference() is not None for reference in earlier):
        gc.collect()
    assert all(reference() is None for reference in earlier)


def test_200_refits_leave_memory_and_threads_flat(noisy_table):
    X, y = (part[:300] for part in noisy_table[:2])
    model = small(SubsampledForestClassifier, sampling_rate=1.0, n_jobs=2)

    def held_after(n_fits):
        for seed in range(n_fits):
            model.set_params(random_state=seed).fit(X, y).predict(X)
        gc.collect()
        # Only arrays count: Numba 0.60 keeps a few hundred bytes for each call.
        traces = tracemalloc.take_snapshot().traces
        return sum(each.size for each in traces if each.domain == np.lib.tracemalloc_domain)

    model.fit(X, y).predict(X)
    n_threads = threading.active_count()
    tracemalloc.start()
    early, late = held_after(10), held_after(200)
    tracemalloc.stop()
    # One leaked model in ten would be more.
    assert late - early < 20 * model.model_.members.nodes.nbytes
    assert threading.active_count() <= n_threads
