"""The exact values of tree models, against enumeration and against the shap package."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_ensembles import (
    AdaBoostClassifier,
    GradientBoostingClassifier,
    SubsampledForestClassifier,
    VoteBoostingClassifier,
)
from tests.explain.reference import enumerated, reviews, shop

MODELS = [
    SubsampledForestClassifier(7, sampling_rate=1.0),
    SubsampledForestClassifier(7, sampling_rate=0.5, min_samples_leaf=5),
    SubsampledForestClassifier(3, sampling_rate=1.0, engine="sklearn"),
    AdaBoostClassifier(7),
    VoteBoostingClassifier(7, shape=1.5, max_depth=4),
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_votes_match_enumeration(model, n_classes):
    X, y = shop(200, n_classes)
    model.set_params(random_state=0).fit(X, y)
    values = model.shap_values(X[:6], X[10:15])
    np.testing.assert_allclose(values, enumerated(model.predict_proba, X[:6], X[10:15]), atol=3e-5)
    assert abs(values).max() > 0.05
    assert not values[:, X.columns.get_loc("constant")].any()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosted_scores_match_enumeration(n_classes):
    X, y = shop(300, n_classes)
    model = GradientBoostingClassifier(15, noise=0, random_state=0).fit(X, y)

    def log_odds(rows):
        logs = np.log(model.predict_proba(rows))
        return logs[:, 1:] - logs[:, :1]

    def against_first(scores):
        return scores if n_classes == 2 else scores[..., 1:] - scores[..., :1]

    values = against_first(model.shap_values(X[:6], X[10:15], raw_score=True))
    np.testing.assert_allclose(values, enumerated(log_odds, X[:6], X[10:15]), atol=1e-5)
    base = against_first(model.shap_base_values(X[10:15], raw_score=True))
    np.testing.assert_allclose(base + values.sum(axis=1), log_odds(X[:6]), atol=1e-5)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**16), st.integers(1, 6), st.integers(2, 9))
def test_trees_on_random_labels_match_enumeration(seed, n_columns, n_levels):
    """Such trees are deep, and split one column many times on a path."""
    random = np.random.RandomState(seed)
    X, y = random.randint(n_levels, size=(80, n_columns)).astype(float), np.arange(80) % 2
    X[random.rand(*X.shape) < 0.1] = np.nan
    model = SubsampledForestClassifier(2, sampling_rate=1.0, random_state=seed).fit(X, y)
    expected = enumerated(model.predict_proba, X[:3], X[3:6])
    np.testing.assert_allclose(model.shap_values(X[:3], X[3:6]), expected, atol=3e-5)


def test_a_lone_text_column_gets_all_its_parts():
    X, y = reviews(200)
    X = X.drop(columns="title")
    model = SubsampledForestClassifier(7, sampling_rate=1.0, random_state=0).fit(X, y)
    assert model.encoder_.n_outputs > 10
    expected = enumerated(model.predict_proba, X[:5], X[5:8])
    np.testing.assert_allclose(model.shap_values(X[:5], X[5:8]), expected, atol=1e-6)


def test_the_shap_package_agrees():
    shap = pytest.importorskip("shap")
    random = np.random.RandomState(0)
    X = random.normal(size=(200, 5))
    model = SubsampledForestClassifier(5, sampling_rate=1.0, random_state=0)
    model.fit(X, X[:, 0] * X[:, 1] > X[:, 2])
    expected = shap.KernelExplainer(model.predict_proba, X[10:20])
    found = expected.shap_values(X[:4], l1_reg=False, silent=True)
    np.testing.assert_allclose(model.shap_values(X[:4], X[10:20]), found, atol=1e-6)
    np.testing.assert_allclose(model.shap_base_values(X[10:20]), expected.expected_value)
