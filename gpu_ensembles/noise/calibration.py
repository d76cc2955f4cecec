"""Calibrating a model's scores to the true classes, from labels that went through a noise matrix.

This is temperature scaling with an offset for each class, under the forward correction of Patrini
et al. (2017): the parameters maximise the sum of log (P(true | x) @ matrix)[given label].
"""

import numpy as np
import scipy

from gpu_ensembles.device.arrays import Array, module_of

TEMPERATURE_RIDGE, OFFSET_RIDGE = 0.5, 0.3
# The offsets' ridge doubles by this many classes, since each then has fewer rows to go by.
MANY_CLASSES = 30
MAX_LOG_FACTOR = 50


def softmax(scores: Array) -> Array:
    """Over each row, on either device."""
    powers = module_of(scores).exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def calibrate(
    logs: np.ndarray, labels: np.ndarray, weights: np.ndarray, matrix: np.ndarray
) -> tuple[float, np.ndarray]:
    """The inverse temperature and the offsets. `weights` have a mean of one."""
    (n_rows, n_classes), mean = logs.shape, logs.mean(axis=0)
    spread = (logs - mean).std() + 1e-3
    # Classes along the first axis, where NumPy sums a few of them far faster.
    scores, chances = np.ascontiguousarray(logs.T) / spread, matrix[:, labels]
    offset_ridge = OFFSET_RIDGE * (1 + n_classes / MANY_CLASSES)
    ridges = np.append(TEMPERATURE_RIDGE, np.full(n_classes, offset_ridge))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax((parameters[0] * scores + parameters[1:, None]).T).T
        joint = probabilities * chances
        likelihoods = joint.sum(axis=0) + 1e-12
        slopes = (probabilities - joint / likelihoods) * weights
        gradient = np.append((scores * slopes).sum(), slopes.sum(axis=1)) + ridges * parameters
        value = ridges @ parameters**2 / 2 - weights @ np.log(likelihoods)
        return value / n_rows, gradient / n_rows

    start = np.append(min(1, 4 * spread), np.zeros(n_classes))
    bounds = [(0, None)] + [(None, None)] * n_classes
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}
    )
    return float(found.x[0] / spread), found.x[1:]


def scale_odds(probabilities: np.ndarray, factor: float) -> np.ndarray:
    probabilities = probabilities.clip(0, 1 - 1e-12)
    return factor * probabilities / (1 - probabilities + factor * probabilities)


def odds_factor(probabilities: np.ndarray, weights: np.ndarray, mean: float) -> float:
    """The factor on the odds that brings the probabilities' weighted mean nearest to `mean`."""

    def excess(log_factor: float) -> float:
        return weights @ scale_odds(probabilities, np.exp(log_factor)) - mean * weights.sum()

    if excess(-MAX_LOG_FACTOR) >= 0:
        return 0.0
    if excess(MAX_LOG_FACTOR) <= 0:
        return float(np.exp(MAX_LOG_FACTOR))
    return float(np.exp(scipy.optimize.brentq(excess, -MAX_LOG_FACTOR, MAX_LOG_FACTOR, xtol=1e-6)))
