from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from gpu_ensembles import GradientBoostingClassifier, load, save
from gpu_ensembles.data.weights import limit_heavy_rows
from tests.devices import assert_same_arrays


def boosting(n_estimators=2000, **options):
    return GradientBoostingClassifier(n_estimators, **{"random_state": 0, "noise": 0} | options)


def problem(n_classes, n_rows=3000):
    shape = {"n_informative": 5, "n_redundant": 0, "n_classes": n_classes, "class_sep": 1.5}
    X, y = make_classification(2 * n_rows, 8, flip_y=0, shuffle=False, random_state=0, **shape)
    return X[::2], y[::2], X[1::2], y[1::2]


def shops(n_rows=4000):
    rng = np.random.RandomState(0)
    shop, x = rng.randint(n_rows // 15, size=n_rows), rng.randn(n_rows)
    y = (rng.randn(n_rows)[shop] + x / 2 > 0).astype(int)
    return pd.DataFrame({"shop": [f"shop {k}" for k in shop], "x": np.where(x < 2, x, np.nan)}), y


@pytest.mark.parametrize("n_classes", [2, 6])
def test_it_is_as_accurate_as_scikit_learns_boosting(n_classes):
    X, y, X_test, y_test = problem(n_classes, 1500)
    peer = HistGradientBoostingClassifier(max_iter=50, random_state=0).fit(X, y)
    model = boosting().fit(X, y)
    ours, theirs = (log_loss(y_test, each.predict_proba(X_test)) for each in (model, peer))
    assert ours < 1.05 * theirs
    assert model.validation_loss_[-1] == pytest.approx(ours, rel=0.3)
    assert model.feature_importances_[:5].min() > model.feature_importances_[5:].max()


def test_random_labels_stop_it_at_once():
    X, y = shops()
    model = boosting().fit(X, np.random.RandomState(0).permutation(y))
    assert model.n_estimators_ < 5
    assert model.validation_loss_.min() > np.log(2) - 0.005


def test_groups_keep_a_shared_label_from_leaking():
    rng, groups = np.random.RandomState(0), np.arange(2000) // 10
    X, y = rng.randn(200, 4)[groups], rng.randint(2, size=200)[groups]
    # The rows of a group are related, but are no copies.
    X = np.column_stack([X[:, :3], rng.randn(2000, 6)])
    assert boosting(100).fit(X, y).validation_loss_[-1] < 0.45
    assert boosting(100).fit(X, y, groups=groups).validation_loss_[-1] > 0.65


@pytest.mark.parametrize("noise", ["auto", 0.15, [[0.7, 0.3], [0, 1]]])
def test_the_noise_matrix_keeps_wrong_labels_from_steering_it(noise):
    X, y, X_test, y_test = problem(2)
    given = y | (np.random.RandomState(0).rand(len(y)) < 0.3)
    plain, model = (boosting(noise=each, n_chains=3).fit(X, given) for each in (0, noise))
    assert model.noise_matrix_ == pytest.approx(np.array([[0.7, 0.3], [0, 1]]), abs=0.08)
    losses = [log_loss(y_test, each.predict_proba(X_test)) for each in (plain, model)]
    assert losses[1] < 0.7 * losses[0]
    assert model.predict_observed_proba(X_test)[:, 1].mean() == pytest.approx(0.65, abs=0.03)


def test_clean_labels_are_taken_as_given():
    X, y, _, _ = problem(2, 1000)
    assert_same_arrays(boosting(60, noise="auto").fit(X, y).model_, boosting(60).fit(X, y).model_)


def test_stages_end_at_the_model_and_pass_through_shorter_fits():
    X, y, X_test, _ = problem(3, 400)
    model, shorter = (boosting(size, early_stopping=False).fit(X, y) for size in (20, 7))
    stages = list(model.staged_predict_proba(X_test))
    assert len(stages) == model.n_estimators_ == 20
    assert stages[6] == pytest.approx(shorter.predict_proba(X_test), abs=1e-6)
    assert stages[-1] == pytest.approx(model.predict_proba(X_test), abs=1e-6)
    assert (list(model.staged_predict(X_test))[-1] == model.predict(X_test)).all()


def test_one_chain_that_does_not_stop_trains_on_every_row():
    X, y = np.arange(12.0)[:, None], np.arange(12) % 2
    free = {"l2_regularization": 0, "min_child_weight": 0, "subsample": 1, "learning_rate": 1}
    model = boosting(30, n_chains=1, early_stopping=False, **free).fit(X, y)
    assert (model.score(X, y), len(model.validation_loss_)) == (1, 0)


def test_class_weights_multiply_the_probabilities():
    X, y, _, _ = problem(3, 300)
    plain, model = (boosting(10, class_weight=each).fit(X, y) for each in (None, {0: 5, 2: 0}))
    expected = plain.predict_proba(X) * [5, 1, 0]
    assert model.predict_proba(X) == pytest.approx(expected / expected.sum(1)[:, None], abs=1e-6)
    assert model.predict_observed_proba(X) == pytest.approx(plain.predict_proba(X), abs=1e-6)


@pytest.mark.parametrize(("n_heavy", "weight"), [(1, 1e3), (1, 1e6), (1, 1e200), (5, 1e6)])
def test_a_few_heavy_rows_are_fitted_and_so_are_the_others(n_heavy, weight):
    X, y, X_test, y_test = problem(2, 1000)
    given, weights = y.copy(), np.ones(len(y))
    given[:n_heavy], weights[:n_heavy] = 1 - y[:n_heavy], weight
    model = boosting(200).fit(X, given, sample_weight=weights)
    assert (model.predict(X[:n_heavy]) == given[:n_heavy]).all()
    assert model.score(X_test, y_test) > boosting(200).fit(X, y).score(X_test, y_test) - 0.04


def test_weights_that_balance_a_rare_class_or_vary_widely_are_left_alone():
    labels = (np.arange(10_000) < 10).astype(int)
    for weights in (np.where(labels, 1, 1e-3), np.random.RandomState(0).exponential(size=10_000)):
        limited, is_heavy = limit_heavy_rows(weights / weights.max(), labels)
        assert (limited == weights / weights.max()).all()
        assert not is_heavy.any()


def test_a_wide_category_is_learnt_and_saved(tmp_path):
    X, y = shops()
    model = boosting().fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.86
    assert model.feature_importances_[0] > 0.6
    save(model, tmp_path / "model")
    assert_same_arrays(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("field", "damage"),
    [("sources", lambda a: a + 2), ("offsets", lambda a: a[::-1]), ("bins", lambda a: a[1:])],
)
def test_damaged_statistics_are_noticed(field, damage):
    model = boosting(2).fit(*shops(1000)).model_
    statistics = replace(model.statistics, **{field: damage(getattr(model.statistics, field))})
    with pytest.raises(ValueError, match="label statistic"):
        replace(model, statistics=statistics).check(2, 2)


def test_one_seed_gives_one_model_on_any_device_or_threads(cupy):
    X, y = shops(500)
    options = {"max_depth": 2, "n_chains": 2, "learning_rate": 1, "l2_regularization": 0}
    first, *others = (
        boosting(40, device=device, n_jobs=n_jobs, **options).fit(X, y)
        for device, n_jobs in [("cpu", 1), ("cpu", 4), ("cuda", 1)]
    )
    assert first.model_.statistics is not None
    assert first.n_estimators_ < 16
    for other in others:
        assert_same_arrays(first.model_, other.model_)
        assert other.predict_proba(X) == pytest.approx(first.predict_proba(X), abs=1e-8)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_depth", 9),
        ("max_depth", None),
        ("learning_rate", 0),
        ("l2_regularization", -1),
        ("min_child_weight", np.nan),
        ("subsample", 1.5),
        ("n_chains", 0),
        ("max_features", "all"),
        ("early_stopping", "auto"),
        ("noise", 1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        boosting(**{name: value}).fit([[0], [1]], [0, 1])


def test_groups_that_are_the_classes_are_not_held_out_whole():
    X, y = np.arange(40.0)[:, None], np.arange(40) // 20
    with pytest.warns(UserWarning, match="Each class lies in one group"):
        assert boosting(64).fit(X, y, groups=y).score(X, y) > 0.9


def test_copies_do_not_make_random_labels_look_learnable():
    rng = np.random.RandomState(0)
    X, y = np.tile(rng.randn(300, 6), (3, 1)), np.tile(rng.randint(2, size=300), 3)
    assert boosting().fit(X, y).validation_loss_.min() > 0.66
