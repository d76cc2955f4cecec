import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score, make_scorer, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpu_ensembles import SubsampledForestClassifier
from gpu_ensembles.training import scoring
from gpu_ensembles.training.tuning.rate_choice import rate_grid
from tests.devices import assert_same_arrays


def forest(n_estimators=60, **options):
    return SubsampledForestClassifier(n_estimators, **{"random_state": 0} | options)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({}, RandomForestClassifier()),
        ({"max_features": None}, RandomForestClassifier(max_features=None)),
        ({"min_samples_leaf": 10}, RandomForestClassifier(min_samples_leaf=10)),
        ({"max_depth": 4}, RandomForestClassifier(max_depth=4)),
        ({"splitter": "random", "replace": False}, ExtraTreesClassifier()),
    ],
)
def test_accuracy_matches_scikit_learn(options, peer):
    X, y = load_digits(return_X_y=True)
    ours = forest(100, sampling_rate=1.0, **options).fit(X[::2], y[::2])
    peer.set_params(random_state=0).fit(X[::2], y[::2])
    assert ours.score(X[1::2], y[1::2]) == pytest.approx(peer.score(X[1::2], y[1::2]), abs=0.02)
    assert np.corrcoef(ours.feature_importances_, peer.feature_importances_)[0, 1] > 0.95
    assert ours.feature_importances_.sum() == pytest.approx(1)


def test_auto_lowers_the_rate_under_noise_and_gains_by_it(noisy_table):
    X, y, X_test, y_test = noisy_table
    auto, plain = forest(300).fit(X, y), forest(300, sampling_rate=1.0).fit(X, y)
    assert auto.sampling_rate_ <= 0.2
    assert auto.score(X_test, y_test) > plain.score(X_test, y_test) + 0.03
    scores = auto.sampling_rate_scores_
    assert scores[auto.sampling_rate_] == max(scores.values())


def test_auto_keeps_a_high_rate_on_clean_labels():
    assert forest(300).fit(*load_digits(return_X_y=True)).sampling_rate_ >= 0.6


@pytest.mark.parametrize("n_estimators", [3, 200])
def test_auto_gives_the_forest_of_the_rate_it_chose(noisy_table, n_estimators):
    auto = forest(n_estimators, oob_score=True).fit(*noisy_table[:2])
    fixed = forest(n_estimators, oob_score=True, sampling_rate=auto.sampling_rate_)
    assert_same_arrays(auto.model_, fixed.fit(*noisy_table[:2]).model_)
    assert_same_arrays(auto.oob_decision_function_, fixed.oob_decision_function_)
    assert len(auto.model_) == n_estimators


def test_the_grid_reaches_lower_as_the_table_grows():
    assert [min(rate_grid(n, True)) for n in (100, 10_000, 1_000_000)] == [0.1, 0.01, 0.001]


@pytest.mark.parametrize("scored_rows", [100_000, 3000])
def test_auto_does_not_give_away_a_rare_class(monkeypatch, scored_rows):
    monkeypatch.setattr(scoring, "SCORED_ROWS", scored_rows)
    monkeypatch.setattr(scoring, "RARE_ROWS", 300)
    rng = np.random.RandomState(0)
    X = rng.normal(size=(16_000, 3))
    y = (X[:, 0] > 0) ^ (rng.rand(16_000) < 0.35)
    y = np.where(X[:, 1] + X[:, 2] > 3.9, 2, y)

    def rare_recall(**options):
        predicted = forest(200, **options).fit(X[::2], y[::2]).predict(X[1::2])
        return (predicted[y[1::2] == 2] == 2).mean()

    assert rare_recall(scoring="accuracy") < 0.3
    assert rare_recall() > 0.5


def test_auto_keeps_a_class_that_lies_in_one_group(noisy_table):
    X, y, groups = noisy_table[0].copy(), noisy_table[1].copy(), np.arange(1500) // 30
    X[:30], y[:30] = X[:30] + 8, 2
    assert (forest(200).fit(X, y, groups=groups).predict(noisy_table[2][:50] + 8) == 2).mean() > 0.9


def test_scoring_steers_the_choice(noisy_table):
    X, y = noisy_table[:2]
    labels = np.array(["no", "yes"])[y]
    scorer = make_scorer(recall_score, pos_label="yes", greater_is_better=False)
    fitted = forest(scoring=scorer).fit(X, labels)
    assert fitted.sampling_rate_scores_[fitted.sampling_rate_] < 0
    assert fitted.sampling_rate_ != forest().fit(X, labels).sampling_rate_
    fitted = forest(scoring="roc_auc", oob_score=True).fit(X, labels)
    assert fitted.oob_score_ == pytest.approx(roc_auc_score(y, fitted.oob_decision_function_[:, 1]))


def test_a_row_gets_no_out_of_bag_vote_from_a_tree_that_saw_it():
    rng = np.random.RandomState(0)
    X, y = rng.rand(2000, 5), rng.randint(2, size=2000)
    fitted = forest(sampling_rate=1.0, oob_score=True).fit(X, y)
    assert fitted.score(X, y) > 0.99
    assert fitted.oob_score_ == pytest.approx(0.5, abs=0.04)


def test_rows_without_out_of_bag_votes_are_left_out_of_the_score(noisy_table):
    X, y = noisy_table[:2]
    fitted = forest(2, sampling_rate=1.0, oob_score=True).fit(X, y)
    voted = ~np.isnan(fitted.oob_decision_function_[:, 0])
    assert voted.mean() == pytest.approx(1 - 0.632**2, abs=0.05)
    hits = fitted.oob_decision_function_[voted].argmax(axis=1) == y[voted]
    assert fitted.oob_score_ == pytest.approx(hits.mean())


def test_siblings_do_not_vouch_for_each_other():
    rng = np.random.RandomState(0)
    groups = np.repeat(np.arange(300), 5)
    X = rng.rand(300, 4)[groups] + 1e-3 * rng.rand(1500, 4)
    y = rng.randint(2, size=300)[groups]
    model = forest(sampling_rate=1.0, oob_score=True)
    assert model.fit(X, y).oob_score_ > 0.95
    assert model.fit(X, y, groups=groups).oob_score_ < 0.6


@pytest.mark.parametrize("replace", [True, False])
def test_a_row_of_weight_zero_teaches_nothing(noisy_table, replace):
    X, y = noisy_table[:2]
    weights = np.arange(len(y)) % 2
    first, second = (
        forest(10, replace=replace).fit(X, labels, weights).model_
        for labels in (y, np.where(weights, y, 1 - y))
    )
    assert_same_arrays(first, second)


def test_only_the_ratios_of_weights_matter(noisy_table):
    X, y = noisy_table[:2]
    weights = 1.0 + y
    first, *others = (forest(5).fit(X, y, weights * scale).model_ for scale in (1, 2**-900, 2**900))
    for other in others:
        assert_same_arrays(first, other)
    assert_same_arrays(forest(5).fit(X, y).model_, forest(5).fit(X, y, np.full(len(y), 3)).model_)


def test_balanced_class_weights_raise_the_minoritys_recall():
    X, y = make_classification(6000, weights=[0.95], class_sep=0.7, random_state=0)
    plain, balanced = (
        balanced_accuracy_score(
            y[3000:], forest(class_weight=w).fit(X[:3000], y[:3000]).predict(X[3000:])
        )
        for w in (None, "balanced")
    )
    assert balanced > plain + 0.1


def test_a_shallow_forest_keeps_a_minoritys_probability():
    X, y = np.zeros((1000, 1)), np.arange(1000) < 100
    fitted = forest(sampling_rate=1.0).fit(X, y)
    assert fitted.predict_proba(X[:1])[0] == pytest.approx([0.9, 0.1], abs=0.01)
    assert fitted.vote_fractions(X[:1]).tolist() == [[1, 0]]


def test_threads_and_batches_do_not_change_the_forest(noisy_table, monkeypatch):
    X, y = noisy_table[:2]
    first = forest(n_jobs=1).fit(X, y)
    expected = first.predict_proba(X)
    monkeypatch.setattr("gpu_ensembles.device.cpu.Cpu.batch_size", lambda self, size: 7)
    monkeypatch.setattr("gpu_ensembles.device.cpu.Cpu.chunk_rows", lambda self, size: 400)
    second = forest(n_jobs=3).fit(X, y)
    assert_same_arrays(first.model_, second.model_)
    assert np.array_equal(second.predict_proba(X), expected)
    assert not np.array_equal(forest(random_state=1).fit(X, y).predict_proba(X), expected)


def test_a_table_of_mixed_columns():
    rng = np.random.RandomState(0)
    X = pd.DataFrame(
        {
            "town": rng.choice(list("abcdefgh"), 2000),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.randint(100, size=2000), "D"),
            "income": np.where(rng.rand(2000) < 0.3, np.nan, rng.rand(2000)),
        }
    )
    score = X["town"].isin(list("adg")).astype(int) + (X["day"] > "2024-02-20") + X["income"].isna()
    y = np.where(score >= 2, "high", "low")
    fitted = forest().fit(X[:1500], y[:1500])
    assert fitted.score(X[1500:], y[1500:]) > 0.98
    unseen, missing = (fitted.predict_proba(X.assign(town=town)) for town in ("zz", None))
    assert np.array_equal(unseen, missing)


def test_pipeline_grid_search_and_pickle(noisy_table):
    X, y, X_test, y_test = noisy_table
    grid = {"subsampledforestclassifier__sampling_rate": [0.2, 2.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), forest()), grid, cv=2, n_jobs=2).fit(X, y)
    alone = clone(search).set_params(n_jobs=1).fit(X, y)
    assert_same_arrays(search.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"])
    assert pickle.loads(pickle.dumps(search)).score(X_test, y_test) == search.score(X_test, y_test)


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"n_estimators": 100_001},
        {"sampling_rate": 0},
        {"sampling_rate": np.nan},
        {"sampling_rate": "best"},
        {"sampling_rate": 1.5, "replace": False},
        {"oob_score": True, "sampling_rate": 1, "replace": False},
        {"max_features": 0},
        {"max_features": 1.5},
        {"max_features": "auto"},
        {"max_depth": 0},
        {"min_samples_leaf": 0.5},
        {"splitter": "worst"},
        {"scoring": "luck"},
        {"device": "tpu"},
        {"n_jobs": 0},
    ],
)
def test_a_bad_parameter_is_named(noisy_table, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        forest(**options).fit(*noisy_table[:2])


def test_a_failed_fit_leaves_the_earlier_one_and_a_good_one_leaves_nothing_stale(noisy_table):
    X, y = noisy_table[:2]
    model = forest(5, oob_score=True).fit(X, y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.zeros(len(y)))
    assert np.array_equal(model.predict(X), expected)
    assert not hasattr(model.set_params(oob_score=False).fit(X, y), "oob_score_")
