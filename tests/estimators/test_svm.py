"""SVMEnsembleClassifier as its users meet it."""

import pickle
import signal
import sys
import threading
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from gpu_ensembles import SVMEnsembleClassifier, load, save
from gpu_ensembles.datasets import make_threenorm, make_twonorm, make_waveform
from gpu_ensembles.estimators import svm as svm_module
from gpu_ensembles.learners.svm import problems, smo, table
from tests.cuml_svc_double import cuml_svc, svc_double
from tests.devices import assert_same_arrays

Ensemble = partial(SVMEnsembleClassifier, random_state=0, device="cpu")
Fixed = partial(Ensemble, C=1, gamma=0.05)
SMALL_GRID = {"C": [0.5, 8], "gamma": [0.01, 0.1]}


@pytest.mark.parametrize(
    ("strategy", "n_members", "options"),
    [("pose", 51, {}), ("cose", 21, {}), ("rose", 51, SMALL_GRID)],
)
def test_every_strategy_comes_near_the_bayes_error(strategy, n_members, options):
    model = Ensemble(n_members, strategy=strategy, **options).fit(*make_threenorm(random_state=0))
    assert model.score(*make_threenorm(3000, random_state=1)) > 0.84
    assert model.C_.shape == model.gamma_.shape == (n_members,)
    assert len(set(zip(model.C_, model.gamma_, strict=True))) > 1


def test_wrong_labels_are_outvoted(noisy_table):
    X, y, X_test, y_test = noisy_table
    assert Ensemble(31, n_searches=3).fit(X[:800], y[:800]).score(X_test, y_test) > 0.88


def test_pose_deals_its_winners_in_turn():
    model = Ensemble(20, n_searches=5).fit(*make_threenorm(100, random_state=0))
    settings = np.c_[model.C_, model.gamma_].reshape(4, 5, 2)
    assert (settings == settings[0]).all()


@pytest.mark.parametrize("strategy", ["pose", "cose"])
def test_a_search_scores_rows_that_were_left_out(strategy):
    # The larger gamma is perfect on the rows that it was fitted on, and useless elsewhere.
    model = Ensemble(6, strategy=strategy, C=[10], gamma=[0.01, 50], sampling_rate=0.8)
    model.fit(*make_threenorm(400, random_state=0))
    assert (set(model.C_), set(model.gamma_)) == ({10}, {0.01})


def test_the_default_grids_winner_is_raised_by_the_rate(monkeypatch):
    monkeypatch.setitem(svm_module.GRIDS, "C", np.array([3.0]))
    X, y = make_twonorm(100, random_state=0)
    costs = [Ensemble(5, sampling_rate=rate).fit(X, y).C_[0] for rate in (1, 0.5, 0.1)]
    assert costs == [3, 6, 12]


def test_a_search_follows_the_scorer():
    def worst(model, X, y):
        return -np.mean(model.predict(X) == y)

    model = Ensemble(3, C=10, gamma=[0.01, 50], scoring=worst).fit(*make_twonorm(random_state=0))
    assert set(model.gamma_) == {50}


def test_one_member_on_all_rows_is_an_svc():
    (X, y), (X_test, _) = make_waveform(random_state=0), make_waveform(1000, random_state=1)
    peer = make_pipeline(StandardScaler(), SVC(gamma=0.05, break_ties=True)).fit(X, y)
    assert (
        Fixed(1, sampling_rate=1).fit(X, y).predict(X_test) == peer.predict(X_test)
    ).mean() > 0.995


def test_devices_and_engines_agree(cupy):
    X, y = make_waveform(60, random_state=0)
    options = {"n_estimators": 3, "n_searches": 1, "C": [1], "gamma": [0.03, 9], "oob_score": True}
    native = Ensemble(**options).fit(X, y)
    on_gpu = Ensemble(device="cuda", **options).fit(cupy.asarray(X), y)
    assert isinstance(on_gpu.predict(cupy.asarray(X)), cupy.ndarray)
    for model in on_gpu, Ensemble(engine="sklearn", **options).fit(X, y):
        assert set(model.gamma_) == {0.03}
        assert abs(model.predict_proba(X) - native.predict_proba(X)).mean() < 0.01
        assert model.oob_score_ == pytest.approx(native.oob_score_, abs=0.04)
    copy = pickle.loads(pickle.dumps(on_gpu)).set_params(device="cpu")
    assert (copy.predict(X) == on_gpu.predict(X)).mean() > 0.98


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("engine", "most_rows", "expected"),
    [
        ("cuml", 100, "cuml"),
        ("auto", 100, "native"),
        ("auto", 10, "cuml"),
        ("native", 10, "native"),
    ],
)
def test_cuml_fits_when_asked_or_when_members_are_large(monkeypatch, engine, most_rows, expected):
    monkeypatch.setattr(table, "MAX_BATCHED_ROWS", most_rows)
    X, y = make_waveform(50, random_state=0)
    with cuml_svc():
        model = Fixed(3, engine=engine, device="cuda").fit(X, y)
    assert model.engine_ == expected
    assert (
        model.set_params(device="cpu").predict(X) == Fixed(3).fit(X, y).predict(X)
    ).mean() > 0.95


@pytest.mark.gpu
def test_cuml_fits_three_pairs_a_member_and_no_cell_of_the_grid():
    labels = np.arange(48) % 6
    X = np.random.RandomState(0).normal(size=(48, 6)) + 4 * np.eye(6)[labels]
    model = Ensemble(2, n_searches=1, C=1, gamma=[0.1, 9], engine="cuml", device="cuda")
    with svc_double() as cuml:
        model.fit(X, labels)
    assert len(cuml.fits) == 2 * 3
    assert model.set_params(device="cpu").score(X, labels) > 0.85


@pytest.mark.gpu
def test_auto_keeps_large_members_from_cuml_on_a_second_gpu(monkeypatch):
    monkeypatch.setattr(table, "MAX_BATCHED_ROWS", 10)
    with svc_double(n_devices=2):
        assert Fixed(2, device="cuda:1").fit(*make_twonorm(40, random_state=0)).engine_ == "native"


@pytest.mark.parametrize("engine", ["native", "sklearn"])
def test_members_that_stop_at_the_cap_give_one_warning(engine, tmp_path):
    rng = np.random.RandomState(0)
    X, y = rng.rand(200, 3), rng.randint(2, size=200)
    model = Ensemble(8, strategy="rose", C=[1, 1e8], gamma=0.01, engine=engine)
    with pytest.warns(ConvergenceWarning, match=r"with C = 1e\+08 reached the limit") as said:
        model.fit(X, y)
    assert [warning.filename for warning in said] == [__file__]
    save(model, tmp_path / "svm")
    np.testing.assert_array_equal(load(tmp_path / "svm").predict(X), model.predict(X))


def test_a_searchs_winners_get_the_iterations_that_they_need(monkeypatch):
    X, y = load_iris(return_X_y=True)
    y = np.where(np.random.RandomState(1).rand(150) < 0.3, (y + 1) % 2, y)
    with warnings.catch_warnings(action="error"):
        Ensemble(20, random_state=1).fit(X, y)
    monkeypatch.setattr(svm_module, "WINNER_ITERATIONS", 0)
    with pytest.warns(ConvergenceWarning):
        Ensemble(20, random_state=1).fit(X, y)


def test_threads_do_not_change_the_model():
    X, y = make_waveform(400, random_state=0)
    one, three = (Ensemble(12, n_jobs=n, **SMALL_GRID).fit(X, y) for n in (1, 3))
    assert_same_arrays(one.model_, three.model_)


@pytest.mark.parametrize("engine", ["native", "sklearn"])
@pytest.mark.parametrize("favoured", [0, 1, 2])
def test_a_weight_moves_its_own_class(engine, favoured):
    X, y = make_waveform(200, random_state=0)
    plain, weighted = (
        np.bincount(
            Fixed(5, engine=engine, C=0.2, class_weight=weights).fit(X, y).predict(X), None, 3
        )
        for weights in (None, {favoured: 5})
    )
    assert weighted[favoured] > plain[favoured] + 15


def test_rows_of_weight_zero_reach_neither_members_nor_searches():
    X, y = make_twonorm(200, random_state=0)
    weights = np.arange(200) % 2
    first, second = (
        Ensemble(6, n_searches=3).fit(X, labels, weights)
        for labels in (y, np.where(weights, y, 1 - y))
    )
    assert_same_arrays((first.C_, first.gamma_), (second.C_, second.gamma_))
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))


def test_siblings_do_not_vouch_for_each_other():
    rng, groups = np.random.RandomState(0), np.arange(400) // 5
    X, y = rng.randn(80, 5)[groups] + 0.01 * rng.randn(400, 5), rng.randint(2, size=80)[groups]
    model = Ensemble(15, C=10, gamma=[0.001, 5], oob_score=True)
    assert model.fit(X, y).oob_score_ > 0.95
    assert set(model.gamma_) == {5}
    assert model.fit(X, y, groups=groups).oob_score_ < 0.7
    assert 0.001 in model.gamma_


@pytest.mark.parametrize("strategy", ["pose", "cose", "rose"])
@pytest.mark.parametrize("labels", ["ab", "aaaaaaab", "abcde"])
def test_tiny_tables_and_classes_of_one_row(strategy, labels):
    X = np.arange(len(labels))[:, None]
    model = Ensemble(5, strategy=strategy, n_searches=2, oob_score=True).fit(X, list(labels))
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_samples_are_capped_and_no_large_matrix_is_built():
    X, y = make_twonorm(40_000, 4, random_state=0)
    Ensemble(2, max_rows=50, **SMALL_GRID).fit(X[:100], y[:100])
    tracemalloc.start()
    model = Ensemble(10, max_rows=200, n_searches=2, n_jobs=1, **SMALL_GRID).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
    assert model.sampling_rate_ == 200 / 40_000
    assert model.score(X, y) > 0.96


def test_the_cap_holds_for_large_groups_and_for_auto():
    X, y = make_twonorm(600, random_state=0)
    model = Fixed(5, max_rows=90, gamma=5).fit(X, y, groups=np.arange(600) % 2)
    assert np.diff(model.model_.members.support_offsets).tolist() == [90] * 5
    assert max(Fixed(9, max_rows=90, sampling_rate="auto").fit(X, y).sampling_rate_scores_) == 0.15


def test_what_is_too_large_is_refused(monkeypatch):
    X, y = make_twonorm(600, random_state=0)
    with pytest.raises(ValueError, match="every pair of classes"):
        Fixed(2).fit(X, np.arange(600) % 290)
    monkeypatch.setattr(table, "MAX_SHARED_ROWS", 100)
    monkeypatch.setattr(table, "MAX_MATRIX_ROWS", 200)
    with pytest.raises(ValueError, match="Lower max_rows"):
        Fixed(2, max_rows=None).fit(X, y)


def test_a_raw_table_survives_saving(tmp_path):
    rng = np.random.RandomState(0)
    frame = pd.DataFrame({"size": rng.lognormal(9, 2, 300), "colour": rng.choice(list("rgb"), 300)})
    y = np.where((frame["size"] > 8000) ^ (frame["colour"] == "r"), "yes", "no")
    frame.loc[:9, "size"] = np.nan
    model = Ensemble(11, n_searches=2, gamma=np.array([0.1, 2])).fit(frame, y)
    assert model.score(frame, y) > 0.9
    save(model, tmp_path / "svm")
    loaded = load(tmp_path / "svm")
    assert_same_arrays((loaded.model_, loaded.C_), (model.model_, model.C_))
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.vote_fractions(frame))


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "all"},
        {"n_searches": 0},
        {"max_rows": 0.5},
        {"C": 0},
        {"C": []},
        {"C": [1, np.inf]},
        {"gamma": "scale"},
        {"strategy": "cose", "sampling_rate": 1},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Ensemble(**options).fit([[0], [1]], [0, 1])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_solver(monkeypatch, n_jobs):
    rng = np.random.RandomState(0)
    X, y = rng.rand(2000, 3), rng.randint(2, size=2000)
    model = Fixed(200, C=1e9, gamma=0.001, n_jobs=n_jobs)
    Fixed(1).fit(X[:20], y[:20])
    solve, first, sent = smo.solve_problems, threading.Lock(), []

    def interrupt_then_solve(*arguments):
        if first.acquire(blocking=False):
            sent.append(time.perf_counter())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        solve(*arguments)

    monkeypatch.setattr(problems, "SPARE_ITERATIONS", 10**8)
    monkeypatch.setattr(smo, "solve_problems", interrupt_then_solve)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert time.perf_counter() - sent[0] < 2
    assert not hasattr(model, "model_")
