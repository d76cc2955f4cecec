import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from gpu_ensembles import RobustClassifier
from gpu_ensembles.datasets import make_twonorm
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.learners.kernel_ridge import JITTER, fit_ridges
from gpu_ensembles.learners.members import VOTE
from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.training import scoring
from gpu_ensembles.training.pool import forests as candidates
from gpu_ensembles.training.pool import robust
from gpu_ensembles.training.pool import smooth_models as smooth
from gpu_ensembles.training.pool.stacking import stack


@pytest.mark.parametrize("is_laplacian", [False, True])
@pytest.mark.parametrize("n_folds", [60, 25, 4, 2])
def test_kernel_ridge_equals_refitting_without_each_row_or_fold(is_laplacian, n_folds, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.learners.kernel_ridge.MAX_SOLVED_GROUP", 20)
    rng = np.random.RandomState(0)
    X, weights = rng.normal(size=(60, 3)).astype("f4"), rng.uniform(0.2, 2, 60).astype("f4")
    targets, weights = np.eye(3, dtype="f4")[rng.randint(3, size=60)], weights / weights.mean()
    folds = np.arange(60) % n_folds
    kernel = np.exp(
        -euclidean_distances(X.astype(float), X[:25].astype(float), squared=not is_laplacian) / 2
    )
    values, vectors = np.linalg.eigh(kernel[:25] + JITTER * np.eye(25))
    basis = kernel @ vectors / np.sqrt(values)

    def as_shares(estimates):
        return estimates.clip(0) / estimates.clip(0).sum(axis=1, keepdims=True)

    fits = fit_ridges(
        Cpu(),
        X,
        X[:25],
        2,
        is_laplacian,
        targets,
        weights,
        None if n_folds == 60 else folds,
        [0.1, 3],
    )
    for penalty, (_, member, left_out, freedom) in zip([0.1, 3], fits, strict=True):
        centred = (basis - np.average(basis, 0, weights)) * np.sqrt(weights)[:, None]
        spectrum = np.linalg.svd(centred, compute_uv=False) ** 2
        assert freedom == pytest.approx((spectrum / (spectrum + penalty)).sum(), rel=1e-3)
        options = {"groups": folds, "cv": LeaveOneGroupOut(), "params": {"sample_weight": weights}}
        expected = cross_val_predict(Ridge(penalty), basis, targets, **options)
        assert left_out / VOTE == pytest.approx(as_shares(expected), abs=1e-3)
        vote_counts = np.zeros((60, 3), np.uint32)
        member.add_votes(Cpu(), X, vote_counts)
        expected = Ridge(penalty).fit(basis, targets, weights).predict(basis)
        assert vote_counts / VOTE == pytest.approx(as_shares(expected), abs=1e-3)
        assert np.array_equal(member.predictions(Cpu(), X)[0], expected.argmax(axis=1))


def test_stacking_recovers_a_known_mixture():
    rng = np.random.RandomState(0)
    probabilities = rng.rand(3, 50_000)
    labels = (rng.rand(50_000) < 0.7 * probabilities[0] + 0.3 * probabilities[1]) * 1
    all_counts = [
        (np.stack([1 - share, share], axis=1) * VOTE).astype(np.uint32) for share in probabilities
    ]
    assert stack(all_counts, labels, np.ones(50_000))[0] == pytest.approx([0.7, 0.3, 0], abs=0.02)


def test_probabilities_are_for_the_true_class_under_one_sided_noise():
    X, y, posterior = make_twonorm(6000, 10, return_posterior=True, random_state=0)
    given_labels = np.where(np.random.RandomState(0).rand(6000) < 0.35, 1, y)[:3000]
    model = RobustClassifier(random_state=0).fit(X[:3000], given_labels)
    assert model.noise_matrix_ == pytest.approx(np.array([[0.65, 0.35], [0, 1]]), abs=0.05)
    assert np.abs(model.predict_proba(X[3000:]) - posterior[3000:]).mean() < 0.03
    assert sum(model.composition_.values()) == pytest.approx(1)
    peer = RandomForestClassifier(30, random_state=0).fit(X[:3000], given_labels)
    assert model.score(X[3000:], y[3000:]) > peer.score(X[3000:], y[3000:]) + 0.05


@pytest.mark.parametrize("group_size", [None, 4, 500])
def test_past_the_stacking_rows_no_row_is_judged_by_a_model_that_saw_it(monkeypatch, group_size):
    monkeypatch.setattr(robust, "STACKING_ROWS", 400)
    monkeypatch.setattr(scoring, "SCORED_ROWS", 1500)
    monkeypatch.setattr(scoring, "RARE_ROWS", 10)
    rng, units = np.random.RandomState(0), np.arange(2000) // (4 if group_size else 1)
    X = rng.normal(size=(2000, 6))[units] + 1e-3 * rng.normal(size=(2000, 6))
    y = (X[:, 0] > 0) ^ (rng.rand(2000) < 0.25)[units]
    groups = group_size and np.arange(2000) // group_size
    model = RobustClassifier(oob_score=True, random_state=0).fit(X, y, groups=groups)
    assert 0.68 < model.oob_score_ < 0.78
    predictions = model.predict_proba(X)
    model.set_params(oob_score=False).fit(X, y, groups=groups)
    assert model.predict_proba(X) == pytest.approx(predictions, abs=0.05)


def test_with_a_group_for_each_class_the_labels_are_taken_as_given():
    X, y = make_twonorm(400, random_state=0)
    assert (
        RobustClassifier(random_state=0)
        .fit(X[:200], y[:200], groups=y[:200])
        .score(X[200:], y[200:])
        > 0.9
    )


def test_rows_of_weight_zero_teach_nothing(noisy_table):
    X, y, weights = noisy_table[0][:300], noisy_table[1][:300], np.arange(300) % 3
    first, second = (
        RobustClassifier(random_state=0).fit(X, labels, weights).predict_proba(X)
        for labels in (y, np.where(weights, y, 1 - y))
    )
    assert first == pytest.approx(second)


@pytest.mark.parametrize("ticks", [1e-9, 60, 300, 10**6])
def test_a_time_limit_leaves_models_out_and_still_gives_one(noisy_table, monkeypatch, ticks):
    clock = itertools.count()
    monkeypatch.setattr(candidates.time, "monotonic", lambda: next(clock))
    X, y, X_test, y_test = noisy_table
    model = RobustClassifier(time_limit=ticks, n_jobs=1, random_state=0).fit(X, y)
    assert next(clock) < ticks + 30
    assert model.score(X_test, y_test) > 0.6


@settings(max_examples=25)
@given(
    seed=st.integers(0, 10**6),
    n_rows=st.sampled_from([2, 3, 9, 12, 60]),
    n_classes=st.sampled_from([2, 3, 12]),
    cells=st.sampled_from([[0], [0, 1, np.nan], [-1e300, 0, 1e-300, 1e300], list(range(50))]),
    weighted=st.booleans(),
    grouped=st.booleans(),
)
def test_odd_tables_give_proper_probabilities(seed, n_rows, n_classes, cells, weighted, grouped):
    rng = np.random.RandomState(seed)
    X, y = rng.choice(cells, (n_rows, 3)), rng.randint(n_classes, size=n_rows)
    y[:2] = 0, 1
    weights = 10.0 ** rng.randint(-30, 30, n_rows) if weighted else None
    groups = np.arange(n_rows) % max(2, n_rows // 3) if grouped else None
    model = RobustClassifier(oob_score=True, random_state=seed).fit(X, y, weights, groups)
    for probabilities in (
        model.predict_proba(X),
        model.oob_decision_function_,
        model.noise_matrix_,
    ):
        assert probabilities.min() >= 0
        assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("n_centres", [10, 300])
def test_a_ridge_gets_more_centres_only_if_it_uses_those_it_has(monkeypatch, n_centres):
    monkeypatch.setattr(smooth, "TRIAL_CENTRES", n_centres)
    X, y = make_moons(600, noise=0.3, random_state=0)
    refined, refine = [], smooth.Ridge.refine
    monkeypatch.setattr(smooth.Ridge, "refine", lambda ridge: refined.append(refine(ridge)))
    RobustClassifier(random_state=0).fit(X, y)
    assert len(refined) == (n_centres == 10)


def test_a_rare_class_that_gets_a_minority_of_votes_is_still_predicted():
    rng = np.random.RandomState(0)
    labels = np.where(np.arange(30_000) < 20, 2, rng.randint(2, size=30_000))
    lean = np.where(labels == 1, 1, -1) + rng.normal(0, 0.4, len(labels))
    rare = np.where(labels == 2, rng.uniform(0.15, 0.45, len(labels)), 0)
    probabilities = np.column_stack(
        [(1 - rare) * expit(-3 * lean), (1 - rare) * expit(3 * lean), rare]
    )
    predicted = (
        fit_noise_model(probabilities, labels, None)
        .true_class_probabilities(probabilities)
        .argmax(axis=1)
    )
    assert (predicted[:20] == 2).mean() > 0.9
    assert not (predicted[20:] == 2).any()
