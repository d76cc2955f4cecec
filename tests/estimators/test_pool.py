"""The pool as a model, the simplex of mixtures, and the estimator that chooses among them."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from gpu_ensembles import (
    AdaBoostClassifier,
    HeterogeneousEnsembleClassifier,
    MLPEnsembleClassifier,
    SubsampledBaggingClassifier,
    SubsampledForestClassifier,
    SVMEnsembleClassifier,
    load,
    save,
)
from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.datasets import make_twonorm, make_waveform
from gpu_ensembles.device.arrays import to_host
from gpu_ensembles.models.pool import Pool
from gpu_ensembles.models.vote_counts import vote_probabilities
from gpu_ensembles.training.pool.vote_correction import correct_vote
from gpu_ensembles.training.scoring import ScoredRows
from gpu_ensembles.training.subsampling import Plan
from gpu_ensembles.training.tuning import mixture_choice
from gpu_ensembles.training.tuning.mixture_choice import choose_mixture, count_steps
from gpu_ensembles.training.tuning.simplex import Simplex, blend, count_points
from tests.devices import assert_same_arrays, open_device

PARTS = [
    SubsampledForestClassifier(sampling_rate=1.0),
    SVMEnsembleClassifier(C=1, gamma=0.03, sampling_rate=0.2),
    MLPEnsembleClassifier(hidden_units=3, alpha=3, max_passes=12),
]


def small_pool(parts=PARTS, n_estimators=24, **options):
    return HeterogeneousEnsembleClassifier(parts, n_estimators, random_state=0, **options)


def alone(part, n_estimators, X, y, **options):
    parameters = part.get_params() | {"n_estimators": n_estimators, "random_state": 0} | options
    return type(part)(**parameters).fit(X, y)


@pytest.fixture(scope="module")
def three_models():
    X, y = make_waveform(120, random_state=0)
    return X, [alone(part, size, X, y) for part, size in zip(PARTS, (3, 5, 8), strict=True)]


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("weights", [None, np.array([2e-9, 0, 5e-9]), np.array([1.0, 2, 3])])
def test_a_pool_is_the_mean_of_its_parts(three_models, device_name, weights, hard):
    X, models = three_models
    pool = Pool(tuple(model.model_ for model in models), weights)
    pool.check(21, 3)
    probabilities = [
        model.vote_fractions(X) if hard else model.predict_proba(X) for model in models
    ]
    expected = np.average(probabilities, axis=0, weights=[3, 5, 8] if weights is None else weights)
    with open_device(device_name) as device:
        vote_counts = to_host(pool.count_votes(device, X, hard))
    assert (len(pool), vote_counts.dtype) == (16, np.uint32)
    np.testing.assert_allclose(vote_probabilities(vote_counts), expected, atol=1e-4)


@pytest.mark.parametrize(
    "damage",
    [
        {"parts": ()},
        {"parts": (None,)},
        {"weights": np.ones(2)},
        {"weights": np.ones(3, int)},
        {"weights": np.zeros(3)},
        {"weights": np.array([2.0, -1, 1])},
        {"weights": np.array([np.nan, 1, 1])},
        {"weights": np.array([np.inf, 1, 1])},
    ],
)
def test_a_damaged_pool_is_refused(three_models, damage):
    with pytest.raises(ValueError, match="parts"):
        replace(Pool(tuple(model.model_ for model in three_models[1])), **damage).check(21, 3)


@settings(max_examples=40)
@given(st.integers(1, 4), st.integers(1, 200), st.integers(1, 12))
def test_the_simplex_is_whole_and_even(n_parts, n_members, asked):
    n_steps = count_steps(n_parts, n_members, asked)
    simplex = Simplex.regular(n_parts, n_members, n_steps)
    sizes, steps = simplex.compositions, np.diff(simplex.cuts, axis=1)
    assert len(np.unique(sizes, axis=0)) == len(sizes) == count_points(n_parts, n_steps)
    assert (sizes.sum(axis=1) == n_members).all()
    assert (sizes.max(axis=0) == n_members).all()
    assert (abs(sizes - steps * n_members / n_steps) < 1).all()


def test_many_parts_get_fewer_steps():
    assert count_steps(3, 300, None) == 30
    assert count_steps(3, 1001, 77) == 77
    assert count_points(8, count_steps(8, 300, None)) <= mixture_choice.DEFAULT_POINTS


def test_a_part_with_more_votes_out_of_bag_has_no_more_say():
    often, seldom = np.array([[90, 0], [0, 0]]), np.array([[0, 10], [1, 3]])
    np.testing.assert_allclose(blend([(often, 100), (seldom, 120)]), [[100, 120], [30, 90]])


def test_every_point_is_scored_as_its_own_members_would_be(monkeypatch):
    X, y = make_waveform(200, random_state=0)
    weights = np.random.RandomState(0).rand(200)
    model, grown = small_pool(PARTS, 14, n_steps=4, oob_score=True, correct_noise=False), []
    grow = Plan.grow
    monkeypatch.setattr(Plan, "grow", lambda plan, _: grown.append(plan.bagging) or grow(plan))
    model.fit(X, y, weights)

    def votes_of(bagging, k):
        vote_counts = np.zeros((200, 3), np.uint32)
        bagger = bagging.bagger
        bagging.members().part(k, k + 1).add_votes(
            bagger.device, bagger.learner.features, vote_counts
        )
        seen = bagger.draw(range(k, k + 1), bagging.rate).samples.entries >> np.uint64(32)
        vote_counts[seen] = 0
        return vote_counts

    votes = np.array([[votes_of(bagging, k) for k in range(14)] for bagging in grown])
    assert len(model.simplex_) == 15
    for sizes, error in zip(model.simplex_, model.simplex_errors_, strict=True):
        owners = np.repeat(range(3), sizes)
        runs = [votes[j, owners == j].sum(axis=0) for j in range(3)]
        total = sum(
            n * np.nan_to_num(vote_probabilities(run)) for n, run in zip(sizes, runs, strict=True)
        )
        voted = total.any(axis=1)
        wrong = total.round(4).argmax(axis=1) != y
        assert error == pytest.approx(np.average(wrong[voted], weights=weights[voted]), abs=0.011)
        if sizes.tolist() == list(model.composition_.values()):
            np.testing.assert_allclose(
                model.oob_decision_function_, vote_probabilities(total), atol=1e-5
            )
            assert model.oob_score_ == pytest.approx(1 - error)


def test_the_kept_members_are_those_of_the_parts_alone():
    X, y = make_waveform(300, random_state=0)
    model, first = small_pool(correct_noise=False).fit(X, y), 0
    sizes = list(model.composition_.values())
    assert list(model.composition_) == ["forest", "svm", "mlp"]
    assert [len(part) for part in model.model_.parts] == [size for size in sizes if size]
    kept = iter(model.model_.parts)
    for part, size in zip(PARTS, sizes, strict=True):
        if size:
            whole, ours = alone(part, 24, X, y).model_, next(kept)
            with open_device("cpu") as device:
                features = whole.transformer.transform(device, X)
                expected = whole.members.predictions(device, features)[first : first + size]
                np.testing.assert_array_equal(ours.members.predictions(device, features), expected)
        first += size
    assert model.part_choices_["svm"]["sampling_rate_"] == 0.2
    assert not hasattr(PARTS[0], "sampling_rate_")


def choose_among(probabilities, labels, scoring=None):
    """The chosen composition of 30, for parts whose members all give these shares."""
    simplex = Simplex.regular(len(probabilities), 30, 30)
    all_counts = [
        (np.arange(31)[:, None, None] * each * 2**15).astype(np.uint32) for each in probabilities
    ]
    scored = ScoredRows(None, np.arange(2), labels, None)
    point, _, scores = choose_mixture(simplex, all_counts, scored, scoring, 2)
    return simplex.compositions[point], scores[point] == scores.max()


def opinions(labels, strength, rng):
    second = 1 / (1 + np.exp(-strength * (2 * labels - 1) - rng.randn(len(labels))))
    return np.column_stack([1 - second, second])


def test_luck_on_a_small_table_moves_the_mixture_little():
    rng, labels, drifts = np.random.RandomState(0), np.arange(120) % 2, {None: [], "accuracy": []}
    for _ in range(12):
        equals = [opinions(labels, 0.25, rng) for _ in range(3)]
        for scoring, found in drifts.items():
            sizes, is_best = choose_among(equals, labels, scoring)
            assert is_best or scoring is None
            found.append(abs(sizes - 10).max())
    assert np.mean(drifts[None]) < 0.85 * np.mean(drifts["accuracy"])


def test_evidence_moves_it_all_the_way():
    rng, labels = np.random.RandomState(0), np.arange(4000) % 2
    sizes, _ = choose_among([opinions(labels, strength, rng) for strength in (-1, 1, -1)], labels)
    assert sizes[1] >= 28


def test_a_rare_class_is_not_given_away():
    labels = (np.arange(4000) < 80).astype(int)
    alert = np.where(np.arange(4000)[:, None] < 200, [0.4, 0.6], [1, 0])
    blind = np.tile([1.0, 0], (4000, 1))
    assert choose_among([alert, blind], labels)[0][0] >= 25
    assert choose_among([alert, blind], labels, "accuracy")[0][0] <= 25


def test_each_kind_of_problem_gets_its_kind_of_member():
    X = np.random.RandomState(0).rand(900, 12)
    parts = [SubsampledBaggingClassifier(sampling_rate=1.0), PARTS[2]]
    stripes = small_pool(parts).fit(X, (X[:, 0] * 8).astype(int) % 2)
    slope = small_pool(parts).fit(X, X.sum(axis=1) > 6)
    assert stripes.composition_["bagging"] > slope.composition_["bagging"]
    assert slope.composition_["mlp"] > 16


def test_groups_reach_every_part():
    rng, groups = np.random.RandomState(0), np.arange(80).repeat(5)
    X, y = rng.randn(80, 10)[groups], rng.randint(2, size=80)[groups]
    assert small_pool().fit(X, y).simplex_errors_.min() < 0.05
    assert small_pool().fit(X, y, groups=groups).simplex_errors_.min() > 0.3


def test_class_weights_of_the_pool_and_of_a_part_multiply():
    X, y = np.random.RandomState(0).randn(900, 2), np.arange(900) % 2
    part = MLPEnsembleClassifier(hidden_units=0, alpha=1, class_weight={1: 2})
    model = small_pool([part], class_weight={1: 2}).fit(X, y)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.8, abs=0.02)


@pytest.fixture(scope="module")
def one_sided():
    """A table in which 35% of the first class is labelled as the second, and test rows."""
    X, y = make_twonorm(3800, 8, random_state=0)
    return X[:800], y[:800] | (np.random.RandomState(0).rand(800) < 0.35), X[800:], y[800:]


def test_the_vote_is_corrected_for_noise_that_runs_one_way(one_sided, tmp_path):
    X, labels, X_test, y_test = one_sided
    model = small_pool(n_estimators=60, oob_score=True).fit(X, labels)
    plain = clone(model).set_params(correct_noise=False).fit(X, labels)
    assert model.score(X_test, y_test) > max(0.96, plain.score(X_test, y_test) + 0.015)
    assert model.noise_matrix_ == pytest.approx(np.array([[0.65, 0.35], [0, 1]]), abs=0.07)
    assert model.vote_fractions(X_test) == pytest.approx(plain.vote_fractions(X_test), abs=1e-6)
    # The true classes are of one size, and the labels are not.
    assert model.oob_decision_function_[:, 0].mean() == pytest.approx(0.5, abs=0.05)
    assert plain.oob_decision_function_[:, 0].mean() < 0.4
    save(model, tmp_path / "pool")
    assert np.array_equal(load(tmp_path / "pool").predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("prefix", ["", "svm__"])
@pytest.mark.parametrize("option", [{"class_weight": {0: 3}}, {"scoring": "recall"}], ids=str)
def test_the_correction_does_not_undo_what_the_user_asked_for(one_sided, prefix, option):
    options = {prefix + name: value for name, value in option.items()}
    model = clone(small_pool(n_estimators=6)).set_params(**options).fit(*one_sided[:2])
    assert isinstance(model.model_, Pool)
    assert np.array_equal(model.noise_matrix_, np.eye(2))


def test_the_plain_vote_stays_if_the_correction_would_silence_a_class(three_models):
    pool, rng = Pool((three_models[1][0].model_,)), np.random.RandomState(0)

    def is_corrected(second, labels):
        data = TrainingSet(second[:, None], (0,), np.arange(2), labels)
        scored = ScoredRows(None, np.arange(2), labels, None)
        return correct_vote(pool, np.column_stack([1 - second, second]), scored, data) is not pool

    second = rng.rand(4000) ** 8
    assert is_corrected(second, 1 * (rng.rand(4000) < second))
    assert not is_corrected(second, rng.randint(2, size=4000))
    # The plain vote finds half of this rare class, which is never the likelier one.
    assert not is_corrected(second, 1 * (rng.rand(4000) < 0.3 * second))


def test_memory_stays_within_the_budget(monkeypatch):
    monkeypatch.setattr(mixture_choice, "VOTE_CELLS", 2**18)
    X, y = make_twonorm(60_000, random_state=0)
    parts = [MLPEnsembleClassifier(hidden_units=0, alpha=a, max_rows=50) for a in (1, 2, 3)]
    model, X = small_pool(parts, 60, n_jobs=1), X[:, :2].copy()
    model.fit(X[:100], y[:100])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * (3 * 31 * 60_000 * 2 * 4)
    assert list(model.composition_) == ["mlp", "mlp-2", "mlp-3"]


@pytest.mark.parametrize(("parts", "engine"), [(None, "auto"), (PARTS, "sklearn")])
def test_save_and_load(parts, engine, tmp_path):
    X, y = make_waveform(80, random_state=0)
    model = small_pool(parts, 4, engine=engine).fit(X, y)
    save(model, tmp_path / "pool")
    loaded = load(tmp_path / "pool")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.simplex_errors_, model.simplex_errors_)
    assert (loaded.composition_, repr(loaded)) == (model.composition_, repr(model))


def test_threads_change_nothing():
    X, y = make_waveform(400, random_state=0)
    assert_same_arrays(*(small_pool(n_jobs=n).fit(X, y).model_ for n in (1, 3)))


def test_the_gpu_finds_much_the_same_simplex(cupy):
    X, y = make_waveform(150, random_state=0)
    on_cpu = small_pool(n_estimators=9, n_steps=3, device="cpu").fit(X, y)
    model = small_pool(n_estimators=9, n_steps=3, device="cuda", oob_score=True)
    probabilities = model.fit(cupy.asarray(X), y).predict_proba(cupy.asarray(X)).get()
    np.testing.assert_allclose(model.simplex_errors_, on_cpu.simplex_errors_, atol=0.03)
    np.testing.assert_allclose(
        model.set_params(device="cpu").predict_proba(X), probabilities, atol=1e-3
    )


def test_own_estimators_join_and_read_the_table_as_given():
    rng = np.random.RandomState(0)
    X = pd.DataFrame({"size": rng.randn(200), "kind": rng.choice(list("abc"), 200)})
    y = (X["size"] > 1) | (X["kind"] == "a")
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, DecisionTreeClassifier())
    parts = [
        ("pipeline", SubsampledBaggingClassifier(pipeline, sampling_rate=1.0)),
        SubsampledBaggingClassifier(GaussianNB(), sampling_rate=1.0),
        PARTS[0],
    ]
    model = pickle.loads(pickle.dumps(small_pool(parts, 9).fit(X, y)))
    assert list(model.composition_) == ["pipeline", "bagging", "forest"]
    assert 0 < model.composition_["pipeline"] < 9
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parts": []}, "one or more"),
        ({"parts": PARTS[0]}, "must be a list"),
        ({"parts": [GaussianNB()]}, "SubsampledBaggingClassifier"),
        ({"parts": [AdaBoostClassifier()]}, "bagged ensembles"),
        ({"parts": [("a", PARTS[0]), ("a", PARTS[1])]}, "named 'a'"),
        ({"parts": [SVMEnsembleClassifier(sampling_rate=1)]}, "svm. needs rows that are left out"),
        ({"parts": [MLPEnsembleClassifier(alpha=-1)]}, "alpha"),
        ({"correct_noise": "auto"}, "correct_noise"),
        ({"n_steps": 0}, "n_steps"),
        ({"n_steps": 1000, "n_estimators": 1000}, "mixtures"),
    ],
)
def test_wrong_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        small_pool(**options).fit(*make_twonorm(20))


def test_set_params_reaches_the_default_ensembles():
    model = HeterogeneousEnsembleClassifier().set_params(forest__max_depth=3, n_steps=2)
    params = clone(model).get_params()
    assert (params["forest__max_depth"], params["n_steps"], params["svm__n_searches"]) == (3, 2, 10)
    assert model.set_params(svm=SVMEnsembleClassifier(C=2)).get_params()["svm__C"] == 2
    with pytest.raises(ValueError, match="Invalid parameter 'tree'"):
        model.set_params(tree__max_depth=3)


def test_a_grid_search_tunes_an_ensemble_of_the_pool():
    X, y = make_waveform(200, random_state=0)
    forest = SubsampledForestClassifier(sampling_rate=1.0)
    pool = HeterogeneousEnsembleClassifier([forest], 15, correct_noise=False, random_state=0)
    search = GridSearchCV(pool, {"forest__max_depth": [1, 6]}, cv=2).fit(X, y)
    alone = GridSearchCV(clone(forest), {"max_depth": [1, 6]}, cv=2)
    alone.set_params(estimator__n_estimators=15, estimator__random_state=0).fit(X, y)
    scores, expected = (each.cv_results_["mean_test_score"].tolist() for each in (search, alone))
    assert scores == expected
    assert scores[0] != scores[1]
    assert forest.max_depth is None
