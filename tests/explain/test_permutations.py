"""Permutation sampling, on functions whose Shapley values are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_ensembles.data.encoding import fit_encoder
from gpu_ensembles.data.sparse.rows import EncodedTable
from gpu_ensembles.explain.explainer import MAX_STEPS, Explainer
from tests.explain.reference import enumerated


def sampled(function, X, background, n_permutations=1):
    def predict(table):
        return function(table.values)

    explainer = Explainer(fit_encoder(X, "test")[0], predict, EncodedTable(background), None)
    return explainer.shap_values(EncodedTable(X), n_permutations, n_threads=1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**16), st.integers(1, 6))
def test_a_permutation_and_its_reverse_are_exact_for_pairwise_interactions(seed, n_columns):
    random = np.random.RandomState(seed)
    X, background = random.randint(3, size=(2, 4, n_columns)).astype(float)
    weights = random.normal(size=(n_columns, n_columns, 2))

    def quadratic(rows):
        return np.einsum("ri,rj,ijo->ro", rows, rows, weights)

    expected = enumerated(quadratic, X, background)
    np.testing.assert_allclose(sampled(quadratic, X, background, 2), expected, atol=1e-9)


def test_more_permutations_converge_on_enumeration():
    X, background = np.random.RandomState(0).normal(size=(2, 3, 5))

    def tangled(rows):
        return np.tanh(np.asarray(rows).prod(axis=1, keepdims=True) * 5)

    expected = enumerated(tangled, X, background)
    few, many = (abs(sampled(tangled, X, background, n) - expected).max() for n in (2, 2000))
    assert many < 0.02 < few


@pytest.fixture(scope="module")
def wide():
    """Five columns matter much and the others little. The rows differ in unequal numbers."""
    random = np.random.RandomState(0)
    X = random.normal(size=(4, 9 * MAX_STEPS))
    X[1, 200:], X[2, 50:], X[3] = 0, 0, 0
    weights = random.normal(size=(X.shape[1], 1)) / 1000
    weights[[3, 40, 199, 700, 701]] = 1
    return X, weights


def test_on_a_wide_table_the_large_effects_are_exact_and_all_add_up(wide):
    X, weights = wide
    n_evaluated = []

    def linear(rows):
        n_evaluated.append(len(rows))
        return rows @ weights

    values, exact = sampled(linear, X, 0 * X[:1]), X[:, :, None] * weights
    np.testing.assert_allclose(values.sum(axis=1), X @ weights, atol=1e-9)
    np.testing.assert_allclose(values[:, weights == 1], exact[:, weights == 1], atol=1e-9)
    assert abs(values - exact).max() < 0.01
    assert sum(n_evaluated) < np.count_nonzero(X) / 2


def test_a_rows_values_do_not_depend_on_the_other_rows(wide, monkeypatch):
    monkeypatch.setattr("gpu_ensembles.explain.permutations.CELLS_AT_ONCE", 2**24)
    X, weights = wide

    def curved(rows):
        return np.tanh(rows @ weights)

    alone = [sampled(curved, row[None], 0 * X[:1])[0] for row in X]
    np.testing.assert_allclose(sampled(curved, X, 0 * X[:1]), alone, atol=1e-12)
