"""One seed gives one forest, whichever device grows it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_classification

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.device import arrays, staging
from gpu_ensembles.device.gpu import Gpu
from gpu_ensembles.learners.trees import grow_gpu
from tests.devices import HAS_GPU, assert_same_arrays, cuda, emulator

GROWING_KERNELS = {
    "grow_subtrees",
    "split_medium",
    "count_large",
    "decide_large",
    "partition_large",
    "write_nodes",
    "weigh_mixed_leaves",
}


def assert_devices_agree(X, y, fit_options=None, **options):
    options = {"n_estimators": 3, "sampling_rate": 1.0, "random_state": 0} | options
    on_cpu, on_gpu = (
        SubsampledForestClassifier(device=device, **options).fit(X, y, **fit_options or {})
        for device in ("cpu", "cuda")
    )
    assert (on_cpu.device_, on_gpu.device_) == ("cpu", "cuda:0")
    assert_same_arrays(on_cpu.model_, on_gpu.model_)
    assert np.array_equal(on_cpu.predict_proba(X), on_gpu.predict_proba(X))
    assert np.array_equal(on_cpu.vote_fractions(X), on_gpu.vote_fractions(X))
    assert on_cpu.sampling_rate_scores_ == on_gpu.sampling_rate_scores_
    if on_cpu.oob_score:
        assert_same_arrays(on_cpu.oob_decision_function_, on_gpu.oob_decision_function_)


def shrink_paths(patch, tiny, small, large, small_batch=0):
    patch.setattr(grow_gpu, "TINY_ROWS", tiny)
    patch.setattr(grow_gpu, "SMALL_ROWS", small)
    patch.setattr(grow_gpu, "SMALL_BATCH", small_batch)
    patch.setattr(grow_gpu, "LARGE_ROWS", (large, large))


@pytest.mark.gpu
@settings(max_examples=120)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([2, 5, 31, 32, 33, 64, 130, 300]),
    n_columns=st.sampled_from([1, 2, 5, 20]),
    n_values=st.sampled_from([2, 6, 1000]),
    n_classes=st.sampled_from([2, 2, 3, 5, 13]),
    missing=st.sampled_from([0, 0.3]),
    paths=st.sampled_from([(32, 256, 1024), (32, 40, 60), (8, 16, 40), (1, 3, 20), (0, 0, 150)]),
    small_batch=st.sampled_from([0, 10**6]),
    weighted=st.booleans(),
    grouped=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "sampling_rate": st.sampled_from([0.3, 0.9]),
            "replace": st.booleans(),
            "max_features": st.sampled_from(["sqrt", 1, 0.6, None]),
            "splitter": st.sampled_from(["best", "random"]),
            "max_depth": st.sampled_from([None, None, 1, 4]),
            "min_samples_leaf": st.sampled_from([1, 1, 2, 9]),
        }
    ),
)
def test_any_table_gives_the_same_trees_and_votes(
    seed,
    n_rows,
    n_columns,
    n_values,
    n_classes,
    missing,
    paths,
    small_batch,
    weighted,
    grouped,
    options,
):
    rng = np.random.RandomState(seed)
    X = rng.randint(n_values, size=(n_rows, n_columns)).astype(rng.choice(["f4", "f8"]))
    y = np.where(
        rng.rand(n_rows) < 0.5, X[:, 0] * n_classes // n_values, rng.randint(n_classes, size=n_rows)
    )
    y[:2] = 0, 1
    X[rng.rand(*X.shape) < missing] = np.nan
    fit_options = {
        "sample_weight": rng.lognormal(size=n_rows) if weighted else None,
        "groups": np.arange(n_rows) % max(2, n_rows // 3) if grouped else None,
    }
    with cuda(seed), pytest.MonkeyPatch.context() as patch:
        shrink_paths(patch, *paths, small_batch)
        assert_devices_agree(X, y, fit_options, n_estimators=2, oob_score=True, **options)


@pytest.mark.parametrize("n_classes", [2, 9])
def test_the_shipped_sizes_reach_every_path(cupy, n_classes):
    n_rows = 300_000 if HAS_GPU else 4000
    X, y = make_classification(
        n_rows, 12, n_informative=8, n_classes=n_classes, flip_y=0.3, random_state=0
    )
    X[:50] = X[50:100]
    assert_devices_agree(X.round(), y, n_estimators=20 if HAS_GPU else 2)
    assert HAS_GPU or set(cupy.launches) >= GROWING_KERNELS


def test_large_nodes_look_past_constant_columns(cupy, monkeypatch):
    shrink_paths(monkeypatch, 4, 8, 30)
    rng = np.random.RandomState(0)
    assert_devices_agree(rng.rand(400, 30) < 0.01, rng.randint(3, size=400), max_features=2)


def test_hundreds_of_classes_and_thousands_of_columns(cupy):
    rng = np.random.RandomState(0)
    assert_devices_agree(rng.rand(500, 3), np.arange(500) % 400, n_estimators=1)
    assert_devices_agree(rng.rand(40, 1500), np.arange(40) % 2, n_estimators=1)


def test_a_frame_and_the_choice_of_rate(cupy):
    rng = np.random.RandomState(0)
    X = pd.DataFrame({"size": rng.rand(200), "town": rng.choice([*"abcdefg", None], 200)})
    assert_devices_agree(X, rng.choice(["yes", "no"], 200), sampling_rate="auto", n_estimators=30)


def test_the_batch_size_does_not_matter(cupy, monkeypatch, noisy_table):
    monkeypatch.setattr(Gpu, "free_bytes", lambda self: 60_000)
    assert_devices_agree(noisy_table[0][:150], noisy_table[1][:150], n_estimators=7, oob_score=True)


def test_batches_leave_in_order_while_the_next_grow(cupy, monkeypatch, noisy_table):
    monkeypatch.setattr(Gpu, "batch_size", lambda self, bytes_each: 2)
    monkeypatch.setattr(arrays, "LARGE_COPY_BYTES", 1000)
    monkeypatch.setattr(staging, "PIECE_BYTES", 512)
    with cupy.cuda.Stream(non_blocking=True):
        X, y = noisy_table[0][:300].round(), noisy_table[1][:300]
        assert_devices_agree(X, y, n_estimators=7, oob_score=True)


def test_a_small_batch_waits_for_the_gpu_once_in_several_levels(monkeypatch, noisy_table):
    waits = []
    for n_levels in (1, grow_gpu.LEVELS_AT_ONCE):
        monkeypatch.setattr(grow_gpu, "LEVELS_AT_ONCE", n_levels)
        with emulator() as cupy:
            forest = SubsampledForestClassifier(1, sampling_rate=1, device="cuda", random_state=0)
            forest.fit(*noisy_table[:2])
            waits.append(cupy.transfers.downloads)
    assert waits[1] < waits[0] / 2


def test_cupy_input_gives_cupy_output_where_the_labels_allow(cupy, noisy_table):
    X, y = noisy_table[0][:200], noisy_table[1][:200]
    forest = SubsampledForestClassifier(5, sampling_rate=0.5, random_state=0)
    expected = forest.fit(X, y).predict(X)
    X_gpu, y_gpu = cupy.asarray(X), cupy.asarray(y)
    forest.fit(X_gpu, y_gpu)
    assert forest.device_ == "cuda:0"
    assert isinstance(forest.predict_proba(X_gpu), cupy.ndarray)
    assert np.array_equal(forest.predict(X_gpu).get(), expected)
    assert forest.score(X_gpu, y_gpu) == (expected == y).mean()
    assert np.array_equal(forest.set_params(device="cpu").predict(X_gpu).get(), expected)
    assert forest.fit(X_gpu, y.astype(str)).predict(X_gpu).tolist() == expected.astype(str).tolist()


def test_a_cupy_table_stays_on_the_device(monkeypatch):
    monkeypatch.setattr("gpu_ensembles.data.edge_rows.SAMPLED_ROWS", 2000)
    X, y = make_classification(40_000, 5, random_state=0)
    with emulator() as cupy:
        X = cupy.asarray(X)
        SubsampledForestClassifier(2, sampling_rate=0.01).fit(X, y).predict_proba(X)
        assert cupy.transfers.to_host < X.nbytes / 4


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("has_room", [True, False])
def test_a_host_table_goes_up_once_and_its_edges_are_found_there(monkeypatch, order, has_room):
    monkeypatch.setattr("gpu_ensembles.data.edge_rows.SAMPLED_ROWS", 1000)
    monkeypatch.setattr(arrays, "LARGE_COPY_BYTES", 100_000)
    monkeypatch.setattr(staging, "PIECE_BYTES", 2**15)
    X, y = make_classification(8000, 10, random_state=0)
    X[::50, 0] = np.nan
    forest = SubsampledForestClassifier(2, sampling_rate=0.05, random_state=0, device="cpu")
    expected = forest.fit(X, y).model_
    with emulator(free_bytes=X.nbytes * (5 if has_room else 3)) as cupy:
        forest.set_params(device="cuda").fit(X.copy(order), y)
        assert ("mark_unseen" in cupy.launches) == has_room
        assert cupy.transfers.to_device < 1.5 * X.nbytes
    assert_same_arrays(forest.model_, expected)


def test_a_large_array_comes_back_whole(cupy, monkeypatch):
    monkeypatch.setattr(arrays, "LARGE_COPY_BYTES", 1000)
    values = np.arange(1, 60_001, dtype=np.int32).reshape(-1, 2)
    assert_same_arrays(arrays.to_host(cupy.asarray(values)), values)
    assert_same_arrays(arrays.concatenate(np.split(values, [5, 5, 900])), values)


def test_a_second_gpu_is_used_when_named(noisy_table):
    X, y = noisy_table[0][:100], noisy_table[1][:100]
    with emulator(n_devices=2) as cupy:
        forest = SubsampledForestClassifier(2, sampling_rate=1, device="cuda:1").fit(X, y)
        assert forest.device_ == "cuda:1"
        assert forest.predict(X).shape == (100,)
        assert cupy.cuda.runtime.getDevice() == 0


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_a_table_may_be_on_a_gpu_that_is_not_current(noisy_table, device):
    X, y = np.nan_to_num(100 * noisy_table[0][:60]).astype(np.int64), noisy_table[1][:60]
    forest = SubsampledForestClassifier(2, sampling_rate=1, random_state=0, device="cpu")
    expected = forest.fit(X, y).predict_proba(X)
    with emulator(n_devices=2) as cupy:
        with cupy.cuda.Device(1):
            table = cupy.asarray(X)
        found = forest.set_params(device=device).fit(table, y).predict_proba(table)
        assert cupy.cuda.runtime.getDevice() == 0
        assert_same_arrays(arrays.to_host(found), expected)
