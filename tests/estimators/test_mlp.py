"""The network learner against independent references, and the ensemble of networks."""

import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from gpu_ensembles import MLPEnsembleClassifier, load, save
from gpu_ensembles.data.samples import CLASS_BITS, Samples
from gpu_ensembles.datasets import make_threenorm, make_twonorm, make_waveform
from gpu_ensembles.device import products
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.foreign import seeds_of
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.learners.mlp.descent import minimise
from gpu_ensembles.learners.mlp.engine import SklearnNetworkLearner
from gpu_ensembles.learners.mlp.learner import NetworkLearner, Setting
from gpu_ensembles.learners.mlp.loss import Loss
from gpu_ensembles.learners.mlp.networks import Networks, count_outputs
from gpu_ensembles.training import engines
from tests.devices import assert_same_arrays, open_device

QUICK = {"hidden_units": [0, 4], "alpha": [0.4, 25], "n_searches": 3, "random_state": 0}


def samples_of(weights, labels):
    """A sample for each row of whole-number weights."""
    entries = [
        np.flatnonzero(row) << 32 | row[row > 0] << CLASS_BITS | labels[row > 0] for row in weights
    ]
    return Samples(np.concatenate(entries).astype(np.uint64), np.cumsum([0, *map(len, entries)]))


def problem(n_classes, n_members=3, n_rows=90, seed=0):
    rng = np.random.RandomState(seed)
    X, y = rng.randn(n_rows, 4), np.arange(n_rows) % n_classes
    X[:, 0] += y
    weights = rng.poisson(rng.uniform(0.5, 2, (n_members, 1)), (n_members, n_rows))
    return X, y, weights


def random_networks(n_members, n_hidden, n_classes, seed=0):
    rng, n_outputs = np.random.RandomState(seed), count_outputs(n_classes)
    shapes = (n_members, n_hidden + n_outputs, 5), (n_members, n_outputs, n_hidden)
    return Networks(*(rng.randn(*shape).astype(np.float32) for shape in shapes), n_classes)


def plain_shares(first, second, X):
    """One network's class shares, as a textbook would have them."""
    sums, n_hidden = X @ first[:, :-1].T.astype(float) + first[:, -1], second.shape[1]
    scores = sums[:, n_hidden:] + np.tanh(sums[:, :n_hidden]) @ second.T
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(X)), scores])
    return special.softmax(scores, axis=1)


def all_probabilities(networks, X):
    return np.array(
        [plain_shares(*m, X) for m in zip(networks.first, networks.second, strict=True)]
    )


def fit_members(X, y, weights, setting, kind=NetworkLearner, keys=None, **options):
    learner = kind(Cpu(), None, X.astype(np.float32), y.max() + 1, setting, **options)
    keys = np.arange(len(weights)) if keys is None else keys
    return learner.fit(samples_of(weights, y), keys.astype(np.uint64))


@settings(max_examples=20)
@given(st.integers(2, 4), st.integers(0, 4), st.floats(0.01, 50), st.integers(0, 1000))
def test_loss_is_the_textbook_one_and_gradients_match_differences(n_classes, width, alpha, seed):
    X, y, weights = problem(n_classes, seed=seed)
    alphas = alpha * np.arange(1, 4)
    loss = Loss.on_samples(X, n_classes, samples_of(weights, y), np.arange(3), 96, width, alphas)
    networks = random_networks(3, width, n_classes, seed)
    point = np.hstack([networks.first.reshape(3, -1), networks.second.reshape(3, -1)]).astype(float)
    values, gradients = loss(point)
    for k, probabilities in enumerate(all_probabilities(networks, X)):
        squares = (networks.first[k, :, :-1] ** 2).sum() + (networks.second[k] ** 2).sum()
        expected = np.average(-np.log(probabilities[np.arange(len(y)), y]), weights=weights[k])
        expected += alphas[k] / 2 * squares / np.count_nonzero(weights[k])
        assert values[k] == pytest.approx(expected, rel=1e-5)
    nudges = 1e-6 * np.eye(point.shape[1])
    differences = [(loss(point + nudge)[0] - loss(point - nudge)[0]) / 2e-6 for nudge in nudges]
    np.testing.assert_allclose(gradients, np.transpose(differences), atol=1e-6)


def test_descent_follows_a_curved_valley_from_each_start():
    def rosenbrock(points):
        return optimize.rosen(points.T), np.array([optimize.rosen_der(each) for each in points])

    starts = np.array([[-1.2, 1], [2, 2], [0, -1], [1, 1]])
    np.testing.assert_allclose(minimise(rosenbrock, starts, 300), 1, atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_hidden_units_is_logistic_regression(n_classes):
    X, y, weights = problem(n_classes)
    networks = fit_members(X, y, weights, [Setting(0, 2.0)])
    for probabilities, own in zip(all_probabilities(networks, X), weights, strict=True):
        reference = LogisticRegression(C=0.5, tol=1e-8).fit(X, y, own / own[own > 0].mean())
        np.testing.assert_allclose(probabilities, reference.predict_proba(X), atol=0.01)


@settings(max_examples=8)
@given(st.permutations(range(8)), st.integers(1, 8), st.integers(2, 3))
def test_a_member_does_not_depend_on_its_batch(order, n_kept, n_classes):
    X, y, weights = problem(n_classes, 8)
    grid, kept = [Setting(0, 1), Setting(3, 0.5), Setting(5, 2)], np.array(order[:n_kept])
    whole = fit_members(X, y, weights, grid, max_passes=25)
    some = fit_members(X, y, weights[kept], grid, keys=kept, max_passes=25)
    np.testing.assert_allclose(
        all_probabilities(some, X), all_probabilities(whole, X)[kept], atol=1e-3
    )


def test_keys_give_networks_their_own_starts():
    X, y, weights = problem(2, 1)
    networks = fit_members(X, y, weights.repeat(2, axis=0), [Setting(3, 0.1)])
    assert not np.allclose(*networks.first, atol=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("width", [0, 3])
@pytest.mark.parametrize("present", [[0, 1], [0, 2], [0, 2, 3], [0, 1, 2, 3]])
def test_scikit_learn_networks_are_copied_exactly(width, present):
    X, y, _ = problem(2 if present == [0, 1] else 4)
    X, kept = X.astype(np.float32), np.isin(y, present)
    networks = fit_members(X, y, kept[None] * 1, [Setting(width, 1.0)], SklearnNetworkLearner)
    options = {"solver": "lbfgs", "alpha": 1.0, "max_iter": 60, "random_state": seeds_of(0, 1)[0]}
    reference = MLPClassifier([width] * bool(width), "tanh", **options).fit(X[kept], y[kept])
    networks.check(4, y.max() + 1)
    probabilities = all_probabilities(networks, X)[0]
    np.testing.assert_allclose(probabilities[:, present], reference.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("kind", [NetworkLearner, SklearnNetworkLearner])
@pytest.mark.parametrize(("n_classes", "only"), [(2, 0), (2, 1), (3, 1)])
def test_a_sample_of_one_class_votes_for_it(kind, n_classes, only):
    X, y, _ = problem(n_classes)
    networks = fit_members(X, y, (y == only)[None] * 1, [Setting(3, 0.1)], kind)
    networks.check(4, n_classes)
    assert all_probabilities(networks, X)[0, :, only].min() > 0.99


@pytest.mark.parametrize("n_classes", [2, 5])
def test_votes_and_choices_are_those_of_each_network(device_name, n_classes, monkeypatch):
    monkeypatch.setattr(products, "CACHE_BYTES", 2**18)
    parts = [random_networks(40, width, n_classes, width) for width in (2, 0, 7)]
    X, _, draws = problem(2, 120)
    probabilities = np.concatenate([all_probabilities(part, X) for part in parts])
    networks, units = Networks.concatenate(parts), np.arange(90, dtype=np.int32) // 2
    with open_device(device_name) as device:
        features = device.put(X.astype(np.float32))

        def count_votes(members, *bags):
            result = device.xp.zeros((90, n_classes), np.uint32)
            members.add_votes(device, features, result, *map(device.put, bags))
            return to_host(result) / VOTE

        np.testing.assert_allclose(count_votes(networks), probabilities.sum(axis=0), atol=2e-3)
        np.testing.assert_allclose(
            count_votes(networks.part(35, 45)), probabilities[35:45].sum(0), atol=1e-3
        )
        left_out = (probabilities * (draws[:, units] == 0)[..., None]).sum(axis=0)
        np.testing.assert_allclose(count_votes(networks, draws, units), left_out, atol=2e-3)
        predictions = to_host(networks.predictions(device, features))
        np.testing.assert_array_equal(predictions, probabilities.argmax(axis=2))
        hard = np.eye(n_classes)[predictions].sum(axis=0)
        np.testing.assert_array_equal(count_votes(networks.with_hard_votes()), hard)


@pytest.mark.parametrize(
    "damage",
    [
        lambda n: {"first": n.first[:, :, 1:]},
        lambda n: {"first": n.first.astype(float)},
        lambda n: {"first": n.first * np.float32("nan")},
        lambda n: {"second": n.second * np.float32(1e30)},
        lambda n: {"second": n.second[1:]},
        lambda n: {"second": n.second[0]},
        lambda n: {"first": n.first[:0], "second": n.second[:0]},
        lambda n: {"n_classes": 2},
    ],
)
def test_damaged_networks_are_refused(damage):
    networks = random_networks(3, 2, 3)
    networks.check(4, 3)
    with pytest.raises(ValueError, match="network"):
        replace(networks, **damage(networks)).check(4, 3)


def test_searches_find_curves_and_distrust_noise():
    curved = MLPEnsembleClassifier(20, **QUICK).fit(*make_threenorm(1500, random_state=0))
    assert (curved.hidden_units_ == 4).all()
    assert curved.score(*make_threenorm(3000, random_state=1)) > 0.86
    X, y = make_twonorm(400, random_state=0)
    noisy = MLPEnsembleClassifier(20, **QUICK).fit(X, y ^ (np.arange(400) % 3 == 0))
    assert (noisy.alpha_ == 25).all()


def test_winners_take_turns_and_the_attributes_tell_the_truth():
    model = MLPEnsembleClassifier(12, hidden_units=[1, 2, 3], alpha=6, n_searches=6, random_state=0)
    widths = model.fit(*make_waveform(150, random_state=0)).hidden_units_
    assert len(set(widths)) > 1
    np.testing.assert_array_equal(widths[:6], widths[6:])
    np.testing.assert_array_equal(model.model_.members.second.any(axis=1).sum(axis=1), widths)


def test_searches_do_not_depend_on_the_batches(monkeypatch):
    model = MLPEnsembleClassifier(6, hidden_units=[1, 2], alpha=[3, 6], n_searches=6)
    X, y = make_waveform(150, random_state=0)
    expected = model.set_params(random_state=0).fit(X, y).model_
    monkeypatch.setattr(Cpu, "batch_size", lambda *_: 5)
    assert_same_arrays(model.fit(X, y).model_, expected)


def test_searches_use_the_named_score():
    def worst(model, X, y):
        return -np.mean(model.predict(X) == y)

    model = MLPEnsembleClassifier(5, scoring=worst, **QUICK)
    assert (model.fit(*make_threenorm(1500, random_state=0)).hidden_units_ == 0).all()


def test_groups_keep_siblings_from_vouching_in_searches_too():
    rng, groups = np.random.RandomState(0), np.arange(60).repeat(6)
    X, y = rng.randn(60, 10)[groups], rng.randint(2, size=60)[groups]
    model = MLPEnsembleClassifier(20, **QUICK | {"hidden_units": 8}, oob_score=True)
    assert (model.fit(X, y).alpha_ == 0.4).all()
    assert model.oob_score_ > 0.9
    assert (model.fit(X, y, groups=groups).alpha_ == 25).all()
    assert model.oob_score_ < 0.7


@pytest.mark.parametrize("replace", [True, False])
@pytest.mark.parametrize("engine", ["native", "sklearn"])
def test_weights_move_their_own_class(replace, engine):
    X, y = np.random.RandomState(0).randn(600, 2), np.arange(600) % 3
    model = MLPEnsembleClassifier(8, sampling_rate=0.6, replace=replace, engine=engine, **QUICK)
    model.fit(X, y, sample_weight=np.array([1e9, 3e9, 0])[y])
    np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), [0.25, 0.75, 0], atol=0.04)


@pytest.mark.parametrize("rate", [1.0, "auto"])
def test_samples_are_capped(rate):
    model = MLPEnsembleClassifier(5, sampling_rate=rate, max_rows=100, **QUICK)
    assert model.fit(*make_twonorm(2000, random_state=0)).sampling_rate_ <= 0.05


def test_threads_change_nothing_and_blas_adds_none(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in products._blas().info()}

    def watched(*arguments):
        seen.append((threading.current_thread().name, blas_threads()))
        return minimise(*arguments)

    monkeypatch.setattr("gpu_ensembles.learners.mlp.learner.minimise", watched)
    (X, y), seen = make_waveform(600, random_state=0), []
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        models = [MLPEnsembleClassifier(12, n_jobs=n, **QUICK).fit(X, y) for n in (1, 3)]
        assert threadpool_info() == before
    assert all(counts <= {1} for _, counts in seen)
    assert_same_arrays(*(model.model_ for model in models))


@pytest.mark.parametrize("engine", ["native", "sklearn"])
def test_a_raw_table_is_saved_and_loaded(engine, tmp_path):
    rng = np.random.RandomState(0)
    X = pd.DataFrame({"size": 1e12 * rng.randn(300), "kind": rng.choice(["a", "b", None], 300)})
    y = np.where((X["size"] > 0) ^ (X["kind"] == "a"), "yes", "no")
    X.loc[::30, "size"] = np.nan
    model = MLPEnsembleClassifier(8, engine=engine, **QUICK).fit(X, y)
    assert model.score(X, y) > 0.9
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_the_gpu_trains_much_the_same_ensemble(cupy):
    X, y = make_waveform(300, random_state=0)
    model = MLPEnsembleClassifier(10, max_passes=12, oob_score=True, **QUICK)
    expected, score = model.set_params(device="cpu").fit(X, y).predict_proba(X), model.oob_score_
    model.set_params(device="cuda").fit(cupy.asarray(X), y)
    assert isinstance(model.model_.members.first, np.ndarray)
    np.testing.assert_allclose(model.predict_proba(cupy.asarray(X)).get(), expected, atol=0.02)
    assert model.oob_score_ == pytest.approx(score, abs=0.02)


@pytest.mark.filterwarnings("ignore::gpu_ensembles.training.engines.EngineFallbackWarning")
def test_the_cuml_engine_runs_everywhere(device_name, monkeypatch):
    monkeypatch.setattr(engines, "why_no_cuml", lambda: None)
    monkeypatch.setattr(engines, "_announced", set())
    model = MLPEnsembleClassifier(2, hidden_units=2, alpha=1, engine="cuml", device=device_name)
    model.fit(*make_twonorm(60, random_state=0))
    assert model.engine_ == {"cpu": "sklearn", "cuda": "native"}[device_name]


@pytest.mark.parametrize(
    "wrong",
    [
        {"hidden_units": -1},
        {"hidden_units": []},
        {"hidden_units": [2.5]},
        {"alpha": 0},
        {"alpha": "auto"},
        {"n_searches": 0},
        {"max_passes": 1},
        {"max_rows": 0},
    ],
    ids=str,
)
def test_wrong_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        MLPEnsembleClassifier(**wrong).fit(*make_twonorm(20))
