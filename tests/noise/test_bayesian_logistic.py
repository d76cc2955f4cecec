"""The sampler and the mode, against quadrature and scikit-learn."""

import numpy as np
import pytest
from scipy.special import expit, log_expit, softmax
from sklearn.linear_model import LogisticRegression

from gpu_ensembles.noise.bayesian_logistic import Design, posterior_draws, posterior_mode


def test_the_mode_is_that_of_ridge_logistic_regression():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(300, 3))
    y, weights = rng.rand(300) < expit(X @ [2, -1, 0]), rng.rand(300)
    reference = LogisticRegression(C=0.25, fit_intercept=False, tol=1e-10).fit(X, y, weights)
    mode = posterior_mode(Design(np.zeros(300), X), y, weights, np.full(3, 0.5))[0]
    np.testing.assert_allclose(mode, reference.coef_[0], atol=1e-5)


@pytest.mark.parametrize("chance", [0, 0.3, 1])
@pytest.mark.parametrize("has_own_prior", [False, True])
def test_draws_match_quadrature_even_when_all_outcomes_are_alike(chance, has_own_prior):
    rng, scales = np.random.RandomState(0), np.array([2.5, 0.5])
    design = Design(rng.normal(size=60), np.column_stack([np.ones(60), rng.normal(size=60)]))
    outcomes = rng.rand(60) < chance

    def log_prior(draws):
        if has_own_prior:
            return -np.abs(draws - [-3, 1]) @ [1, 3]
        return -np.square(draws / scales).sum(axis=1) / 2

    grid = np.stack(np.meshgrid(np.linspace(-18, 18, 300), np.linspace(-4, 4, 80)), -1)
    grid = grid.reshape(-1, 2)
    logits = (design.offsets + grid @ design.features.T) * np.where(outcomes, 1, -1)
    exact = softmax(log_prior(grid) + log_expit(logits).sum(axis=1))
    mean = exact @ grid
    deviation = np.sqrt(exact @ (grid - mean) ** 2)
    draws = posterior_draws(design, outcomes, scales, log_prior if has_own_prior else None)
    assert (np.abs(draws.mean(axis=0) - mean) < 0.15 * deviation).all()
    np.testing.assert_allclose(draws.std(axis=0), deviation, rtol=0.12)
