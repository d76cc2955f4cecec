"""Tables that are long, memory-mapped, or larger than the GPU."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone

from gpu_ensembles import (
    MLPEnsembleClassifier,
    RobustClassifier,
    SubsampledForestClassifier,
    SVMEnsembleClassifier,
    VoteBoostingClassifier,
    audit_labels,
)
from gpu_ensembles.data import converted, edge_rows, sorted_columns
from gpu_ensembles.data.binning import Binner
from gpu_ensembles.data.samples import CLASS_BITS, Samples
from gpu_ensembles.device import cpu, gpu, memory
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.memory import GpuMemoryError, GpuMemoryWarning
from gpu_ensembles.learners.trees.native import NativeTreeLearner
from gpu_ensembles.learners.trees.rules import growth_rules
from gpu_ensembles.training.pool import forests as candidates
from tests.devices import HAS_GPU, assert_same_arrays, open_device


def table(n_rows, n_columns, dtype=np.float32):
    rng = np.random.RandomState(0)
    X = rng.randint(100, size=(n_rows, n_columns)).astype(dtype)
    return X, (X[:, 0] > 50) ^ (rng.rand(n_rows) < 0.1)


def forest(n_trees=4, rate=0.5, **options):
    return SubsampledForestClassifier(n_trees, sampling_rate=rate, random_state=0, **options)


@contextlib.contextmanager
def capped(cupy, n_bytes):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.used_bytes() + n_bytes)
    try:
        yield
    finally:
        pool.set_limit(size=0)


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_sample_for_the_edges_misses_no_rare_value(device_name, monkeypatch, order):
    monkeypatch.setattr(edge_rows, "SAMPLED_ROWS", 500)
    rng = np.random.RandomState(0)
    X = np.array([rng.choice([0, 10_000], 5000), rng.normal(size=5000), np.ones(5000)]).T.copy(
        order
    )
    X[7, 0], X[8, 1], X[9, 1], X[10, 2] = 5, 40, np.nan, 2
    with open_device("cpu") as host, open_device(device_name) as device:
        rows = edge_rows.edge_rows(host, device, device.put(X))
        assert_same_arrays(to_host(rows), edge_rows.edge_rows(host, host, X))
        bins = Binner.fit(host, rows, [0, 0, 0]).transform(host, X)
    assert len(rows) < 2500
    for row, column in (7, 0), (8, 1), (9, 1), (10, 3):
        assert (bins[:, column] == bins[row, column]).sum() == 1


@pytest.mark.parametrize("layout", ["float32", "float64 slice", "Fortran", "uint8", "big-endian"])
def test_a_memory_map_is_not_copied(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(edge_rows, "SAMPLED_ROWS", 1000)
    monkeypatch.setattr(converted, "LARGE_CELLS", 1000)
    monkeypatch.setattr(cpu, "PIECE_CELLS", 10_000)
    X, y = table(40_000, 101)
    dtype = {"float64 slice": "f8", "uint8": "u1", "big-endian": ">f4"}.get(layout, "f4")
    np.save(tmp_path / "X.npy", X.astype(dtype, order="F" if layout == "Fortran" else "C"))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    if layout == "float64 slice":
        mapped, X = mapped[:, :-1], X[:, :-1].astype(np.float64)
    expected = forest(2, 0.05, device="cpu").fit(X, y)
    tracemalloc.start()
    model = forest(2, 0.05, device="cpu").fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The bins take one byte for each cell, and a copy as floats four more.
    assert peak < 2.5 * X.size
    assert_same_arrays(model.model_, expected.model_)
    assert np.array_equal(model.predict(mapped), expected.predict(X))


def test_an_infinity_is_found_in_any_layout(monkeypatch):
    monkeypatch.setattr(converted, "LARGE_CELLS", 10)
    X, y = table(300_000, 3)
    X[299_000, 2] = np.inf
    for layout in X, np.asfortranarray(X), X.astype(np.float16), np.hstack([X, X])[:, :3]:
        with pytest.raises(ValueError, match="'x2' holds infinity in row 299000"):
            forest().fit(layout, y)


def test_cells_past_two_to_the_31(device_name):
    """Only the last rows are ever touched, so the table's pages cost the host nothing."""
    n_rows, n_columns, n_used = 2**21 + 64, 1024, 60
    codes = np.random.RandomState(0).randint(200, size=(n_used, n_columns)).astype(np.uint8)
    labels = np.arange(n_used) % 2
    rules, keys = growth_rules(np.arange(n_columns), 2, 0, 4), np.ones(1, np.uint64)

    def grow_and_vote(device, bins):
        bins[-n_used:] = device.put(codes)
        rows = np.arange(len(bins) - n_used, len(bins))
        entries = device.put((rows << 32 | 1 << CLASS_BITS | labels).astype(np.uint64))
        learner = NativeTreeLearner(device, None, bins, 2, rules)
        trees = learner.fit(Samples(entries, np.array([0, n_used])), keys)
        # The emulator would take a minute over two million rows.
        walked = bins if device.name == "cpu" or HAS_GPU else bins[-n_used:]
        return to_host(trees.nodes), to_host(trees.predictions(device, walked))[0, -n_used:]

    with open_device(device_name) as device:
        if device_name == "cpu" or HAS_GPU:
            large = device.xp.zeros((n_rows, n_columns), np.uint8)
        else:
            large = device.xp.untouched((n_rows, n_columns), np.uint8)
        nodes, choices = grow_and_vote(device, large)
        assert_same_arrays(nodes, grow_and_vote(device, device.put(codes.copy()))[0])
    assert np.array_equal(choices, labels)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_table_larger_than_the_card_trains_and_predicts(cupy, order):
    X, y = table(4000, 60, np.float64)
    X, on_cpu = X.copy(order), forest(device="cpu", rate=0.05).fit(X, y)
    with capped(cupy, X.nbytes * 2 // 3):
        on_gpu = forest(device="cuda", rate=0.05).fit(X, y)
        predicted = on_gpu.predict_proba(X)
    assert_same_arrays(on_gpu.model_, on_cpu.model_)
    assert np.array_equal(predicted, on_cpu.predict_proba(X))


@pytest.mark.parametrize(
    "model",
    [forest(12, oob_score=True), VoteBoostingClassifier(3, shape=2.0, random_state=0)],
    ids=["forest", "boosting"],
)
def test_batches_shrink_when_memory_runs_out_and_the_model_is_the_same(cupy, monkeypatch, model):
    X, y = table(1500, 4)
    expected = clone(model).set_params(device="cpu").fit(X, y)
    # As when another program takes the memory after the batches were sized.
    monkeypatch.setattr(gpu.Gpu, "free_bytes", lambda self: 2**21)
    with capped(cupy, 450_000):
        fitted = clone(model).set_params(device="cuda").fit(X, y)
    assert fitted.device_ == "cuda:0"
    assert_same_arrays(fitted.model_, expected.model_)


@pytest.mark.parametrize("cell_bytes", [0.1, 6, 14, 19])
def test_a_shortage_of_memory_changes_no_bin_edge(cupy, monkeypatch, cell_bytes):
    X, _ = table(10_000, 8)
    expected, on_gpu = Binner.fit(cpu.Cpu(), X, [0] * 8), cupy.asarray(X)
    # As with an RMM pool, all of which counts as free.
    monkeypatch.setattr(gpu.Gpu, "free_bytes", lambda self: 2**33)
    monkeypatch.setattr(sorted_columns, "GPU_TILE_CELLS", X.size)
    warned = pytest.warns(GpuMemoryWarning) if cell_bytes < 1 else contextlib.nullcontext()
    with capped(cupy, int(cell_bytes * X.size)), warned:
        assert_same_arrays(Binner.fit(cpu.Cpu(), on_gpu, [0] * 8), expected)


def test_auto_goes_on_on_the_cpu_and_cuda_says_what_it_needs(cupy, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.device.choice.GPU_WORTHWHILE_WORK", 0)
    X, y = table(30_000, 10)
    expected, pool = forest(device="cpu").fit(X, y), cupy.get_default_memory_pool()
    with capped(cupy, 100_000):
        held = pool.used_bytes()
        with pytest.warns(GpuMemoryWarning, match="so it runs on the CPU"):
            fitted = forest().fit(X, y)
        with pytest.warns(GpuMemoryWarning):
            assert np.array_equal(fitted.predict(X), expected.predict(X))
        with pytest.raises(GpuMemoryError, match=r"needs 1\.\d\d MiB or more .* 0\.\d\d MiB free"):
            forest(device="cuda").fit(X, y)
        assert pool.used_bytes() == held
    assert fitted.device_ == "cpu"
    assert_same_arrays(fitted.model_, expected.model_)


def test_a_shortage_on_the_host_is_not_blamed_on_the_gpu(cupy, monkeypatch):
    monkeypatch.setattr(Binner, "fit", lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(MemoryError, match="Unable to allocate"):
        forest(device="cuda").fit(*table(50, 2))


def test_a_long_table_bounds_the_samples_of_the_pool(monkeypatch):
    monkeypatch.setattr(candidates, "MAX_DRAWS", 300)
    names = RobustClassifier(random_state=0).fit(*table(1500, 3)).composition_
    rates = [float(name.split("rate ")[1]) for name in names if "forest" in name]
    assert 0 < max(rates) <= 0.2


def test_the_audit_does_not_depend_on_how_rows_are_divided(monkeypatch):
    X, y = table(600, 3)
    expected = audit_labels(X, y, confirmed=[5, 599])
    monkeypatch.setattr("gpu_ensembles.device.rowwise.RUN_CELLS", 50)
    monkeypatch.setattr("gpu_ensembles.audit.label_issues.RUN_CELLS", 50)
    audit = audit_labels(X, y, confirmed=[5, 599])
    np.testing.assert_allclose(audit.table["p_wrong"], expected.table["p_wrong"], atol=1e-6)
    np.testing.assert_allclose(audit.noise_matrix, expected.noise_matrix, atol=1e-6)
    assert audit.noise_rate == pytest.approx(audit.table["p_wrong"].mean())


@pytest.mark.parametrize("kind", [SVMEnsembleClassifier, MLPEnsembleClassifier])
def test_the_cap_on_a_members_rows_keeps_a_small_class(device_name, kind):
    rng = np.random.RandomState(0)
    X = rng.normal(size=(8000, 3))
    y = np.where(np.arange(8000) < 12, 2, X[:, 0] > 0)
    X[:12, 1] += 8
    fixed = {"C": 1, "gamma": 0.1} if kind is SVMEnsembleClassifier else {"alpha": 1.0}
    model = kind(9, max_rows=200, n_searches=1, oob_score=True, device=device_name, **fixed)
    unseen = model.set_params(random_state=0).fit(X, y).oob_decision_function_.argmax(axis=1)
    assert (unseen[:12] == 2).mean() > 0.8
    assert (unseen[12:] == 2).mean() < 0.002


def test_real_cupys_errors_are_told_apart():
    real = pytest.importorskip("cupy")
    shortage, fault = (
        real.cuda.memory.OutOfMemoryError(1000, 2000),
        real.cuda.runtime.CUDARuntimeError,
    )
    assert (memory.is_gpu_shortage(shortage), memory._bytes_in(shortage)) == (True, 3000)
    assert (memory.is_gpu_shortage(fault(2)), memory.is_gpu_shortage(fault(700))) == (True, False)
