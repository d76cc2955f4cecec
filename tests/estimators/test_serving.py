"""What shipping a model relies on. scripts/check_install.py covers the installed package."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import gpu_ensembles
from gpu_ensembles import load, save
from gpu_ensembles.device import cpu, products
from gpu_ensembles.device.kernels import compiled
from tests.forking import exit_code_of, needs_fork
from tests.small_models import KINDS, small

# For whichever estimators have these parameters.
QUICK = {"n_estimators": 6, "n_searches": 1, "max_passes": 5, "n_jobs": 1, "random_state": 0}
METHODS = ("predict", "predict_proba", "vote_fractions")

RNG = np.random.RandomState(0)
CODES = RNG.randint(3, size=90)
LABELS = np.array(["NA", "é", "007"], object)[CODES]
TABLE = pd.DataFrame(
    {
        "size": np.where(RNG.rand(90) < 0.1, np.nan, CODES + RNG.randn(90) / 2),
        "town": RNG.choice(["a", "b", "c"], 90),
        "day": pd.date_range("2024-01-01", periods=90),
    }
)
NEW_ROWS = TABLE.assign(size=TABLE["size"] + 0.1, town=TABLE["town"].replace("c", "unseen"))


def fit(kind, table=TABLE, **options):
    known = kind().get_params(deep=False)
    quick = {name: value for name, value in QUICK.items() if name in known}
    return kind(**quick, **options).fit(table, LABELS)


@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_predicts_the_same_after_loading(kind, tmp_path):
    model = fit(kind)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (type(loaded), vars(loaded).keys()) == (kind, vars(model).keys())
    assert loaded.get_params() == model.get_params()
    for method in METHODS:
        answers = (getattr(each, method)(NEW_ROWS) for each in (loaded, model))
        np.testing.assert_array_equal(*answers, strict=True)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if "estimator" in kind().get_params()])
def test_a_users_own_estimator_is_pointed_to_pickle(kind, tmp_path):
    table = TABLE[["size"]]
    model = fit(kind, table, estimator=DecisionTreeClassifier(max_depth=2))
    with pytest.raises(TypeError, match=r"DecisionTreeClassifier cannot .* use pickle"):
        save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())
    restored = pickle.loads(pickle.dumps(model))
    assert np.array_equal(restored.predict_proba(table), model.predict_proba(table))


@pytest.fixture(params=KINDS)
def served(request, monkeypatch):
    """A model that has yet to predict, and a copy that says what it should answer."""
    model = small(request.param).fit(TABLE, LABELS).set_params(n_jobs=2)
    # Even these few rows are then spread over the model's own threads.
    monkeypatch.setattr(cpu, "MIN_TASK_SECONDS", 1e-9)
    return model, pickle.loads(pickle.dumps(model))


def test_many_threads_share_a_model_from_its_first_prediction(served):
    (model, copy), start = served, threading.Barrier(6)

    def ask(asked, number):
        return getattr(asked, METHODS[number % 3])(NEW_ROWS[10 * number :]).tolist()

    def ask_together(number):
        start.wait(60)
        return ask(model, number)

    with ThreadPoolExecutor(start.parties) as pool:
        answers = list(pool.map(ask_together, range(start.parties)))
    assert answers == [ask(copy, number) for number in range(start.parties)]


@needs_fork
def test_a_forked_child_predicts_whether_or_not_its_parent_has(served):
    model, copy = served
    answer = copy.predict_proba(NEW_ROWS)

    def predict():
        assert np.array_equal(model.predict_proba(NEW_ROWS), answer)

    assert exit_code_of(predict) == 0
    predict()
    assert exit_code_of(predict) == 0


@needs_fork
def test_a_fork_waits_for_a_thread_that_is_limiting_blas():
    model = small(gpu_ensembles.MLPEnsembleClassifier).fit(TABLE, LABELS)
    products._lock.acquire()
    threading.Timer(0.2, products._lock.release).start()
    assert exit_code_of(lambda: model.predict(NEW_ROWS)) == 0


def test_code_compiles_where_no_cache_can_be_written():
    # Numba finds no place to cache a function without a file, as on a read-only system.
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        increment = compiled(eval("lambda x: x + 1"))
    assert increment(1) == 2
