"""Bayesian logistic regression with a few coefficients, by adaptive importance sampling.

A normal approximation would not do: reviews are often all right or all wrong, and the posterior
then has a cliff on one side and only the prior on the other.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from gpu_ensembles.device.arrays import spans_of

N_DRAWS, MAX_ROUNDS = 1500, 8
# The proposal is a multivariate t, whose tails are heavier than the posterior's.
DEGREES_OF_FREEDOM = 6
# The proposal is good enough once the effective draws are this fraction of all.
ENOUGH_DRAWS = 0.3
MAX_NEWTON_STEPS, MAX_LOGIT_STEP = 60, 3
# Rows are taken so many at a time, so that their logits under all draws stay in the cache.
RUN_ROWS = 64


@dataclass(frozen=True, eq=False)
class Design:
    """Each row's logit is `offsets + features @ coefficients`."""

    offsets: np.ndarray
    features: np.ndarray

    def logits(self, coefficients: np.ndarray) -> np.ndarray:
        return self.offsets + self.features @ coefficients

    def runs(self) -> list[slice]:
        return list(spans_of(len(self.offsets), RUN_ROWS))

    def chances(self, draws: np.ndarray, rows: slice) -> np.ndarray:
        """With a row for each of these rows, and a column for each draw."""
        logits = self.features[rows].astype(np.float32) @ draws.T.astype(np.float32)
        logits += self.offsets[rows, None].astype(np.float32)
        # Several times as fast as `expit`, which is not vectorised.
        return 1 / (1 + np.exp(-logits.clip(-40, 40)))

    def moments(self, draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each draw, the mean and the variance of the number of rows whose outcome is 1."""
        sums, weights = np.zeros((2, len(draws))), weights.astype(np.float32)
        for rows in self.runs():
            chances = self.chances(draws, rows)
            sums += weights[rows] @ chances, weights[rows] @ (chances * (1 - chances))
        return sums

    def mean_chances(self, draws: np.ndarray) -> np.ndarray:
        means = np.empty(len(self.offsets))
        for rows in self.runs():
            means[rows] = self.chances(draws, rows).mean(axis=1)
        return means

    def log_likelihoods(self, draws: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        signs, sums = np.where(outcomes, 1.0, -1.0), np.zeros(len(draws))
        observed = Design(signs * self.offsets, signs[:, None] * self.features)
        for rows in self.runs():
            sums += np.log(observed.chances(draws, rows)).sum(axis=0)
        return sums


def posterior_mode(
    design: Design, outcomes: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode and the inverse Hessian, under normal priors. Outcomes may be probabilities."""
    features, mode = design.features, np.zeros(len(scales))
    for _ in range(MAX_NEWTON_STEPS):
        chances = expit(design.logits(mode))
        gradient = (weights * (outcomes - chances)) @ features - mode / scales**2
        hessian = features.T * (weights * chances * (1 - chances)) @ features + np.diag(scales**-2)
        step = np.linalg.solve(hessian, gradient)
        change = np.abs(features @ step).max(initial=0)
        mode += step / max(1, change / MAX_LOGIT_STEP)
        if change < 1e-6:
            break
    return mode, np.linalg.inv(hessian)


def posterior_draws(
    design: Design,
    outcomes: np.ndarray,
    scales: np.ndarray,
    log_prior: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """Equally likely coefficients, one draw in each row.

    The prior is normal with standard deviations `scales`, unless `log_prior(draws)` replaces it.
    The search then only starts from the normal one.
    """
    centre, covariance = posterior_mode(design, outcomes, np.ones(len(outcomes)), scales)
    rng = np.random.RandomState(0)
    for _ in range(MAX_ROUNDS):
        steps = _student_steps(len(scales), rng)
        draws = centre + steps @ np.linalg.cholesky(covariance).T
        distances = np.square(steps).sum(axis=1) / DEGREES_OF_FREEDOM
        logs = _normal_logs(draws, scales) if log_prior is None else log_prior(draws)
        logs += design.log_likelihoods(draws, outcomes)
        logs += (DEGREES_OF_FREEDOM + len(scales)) / 2 * np.log1p(distances)
        if _effective(logs) > ENOUGH_DRAWS * N_DRAWS:
            break
        # Flattened weights move the proposal part of the way, where a few draws would collapse it.
        power = 1.0
        while _effective(power * logs) < N_DRAWS / 8:
            power *= 0.7
        weights = softmax(power * logs)
        centre = weights @ draws
        covariance = (draws - centre).T * weights @ (draws - centre)
    evenly = (np.arange(N_DRAWS) + 0.5) / N_DRAWS
    return draws[np.searchsorted(np.cumsum(softmax(logs)), evenly)]


def _normal_logs(draws: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return -np.square(draws / scales).sum(axis=1) / 2


def _student_steps(n_coefficients: int, rng: np.random.RandomState) -> np.ndarray:
    steps = rng.standard_normal((N_DRAWS, n_coefficients))
    return steps / np.sqrt(rng.chisquare(DEGREES_OF_FREEDOM, (N_DRAWS, 1)) / DEGREES_OF_FREEDOM)


def _effective(logs: np.ndarray) -> float:
    return float(1 / np.square(softmax(logs)).sum())
