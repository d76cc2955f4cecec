"""From a model's shares for the given labels to probabilities of the true class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize

from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.ensemble.selection import RARE_SHARE
from gpu_ensembles.noise.noise_matrix import count_noise, recognition

# Added to the shares, over all classes, before their logarithm: a zero share is not certainty.
FLOOR = 0.4
LOWEST_FLOOR, CLEARLY_LIKELIER = 0.01, 3
TEMPERATURE_RIDGE, OFFSET_RIDGE = 0.2, 0.1


def even_floors(n_classes: int) -> np.ndarray:
    return np.full(n_classes, FLOOR / n_classes)


def _softmax(scores: Array) -> Array:
    powers = module_of(scores).exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def _log_shares(shares: Array, floors: np.ndarray) -> Array:
    xp = module_of(shares)
    return xp.log(shares.clip(0, None) + xp.asarray(floors, shares.dtype))


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """P(true | x) is the softmax of `sharpness * log(shares + floors) + offsets`.

    `matrix[true, given]` is P(given | true), and `trust` is each label's `recognition`.
    """

    sharpness: float
    offsets: np.ndarray
    matrix: np.ndarray
    trust: np.ndarray
    floors: np.ndarray

    @classmethod
    def fit(cls, shares: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> Self:
        """`shares` must come from members that never saw their rows."""
        weights = weights_or_ones(weights, len(labels))
        kept = weights > 0
        shares, labels = shares[kept].astype(np.float64), labels[kept]
        floors = even_floors(shares.shape[1])
        weights, logs = weights[kept] / weights[kept].mean(), _log_shares(shares, floors)
        # Noise that depends on the class moves the boundaries, and so which rows are the surest.
        # The second pass counts them where the first has put the boundaries back.
        matrix = count_noise(shares, labels, weights)
        first = cls(
            *_calibrate(logs, labels, weights, matrix)[1:], matrix, np.ones(len(matrix)), floors
        )
        probabilities = first.true_class_probabilities(shares)
        right = first.posterior(probabilities, labels)[np.arange(len(labels)), labels]
        given = np.bincount(labels, weights, len(matrix))
        wrong = 1 - np.bincount(labels, weights * right, len(matrix)) / np.maximum(given, 1e-300)
        trust = recognition(shares, labels, weights, matrix, wrong)
        matrix = _discount(
            count_noise(first.sharpness * logs + first.offsets, labels, weights), trust
        )
        loss, sharpness, offsets = _calibrate(logs, labels, weights, matrix)
        # An even floor can be more than a rare class's whole share, and drown what is known of it.
        lower = floors * np.sqrt(given / given.mean() / RARE_SHARE).clip(LOWEST_FLOOR, 1)
        if (lower < floors).any():
            other = _calibrate(_log_shares(shares, lower), labels, weights, matrix)
            if other[0] < loss - CLEARLY_LIKELIER:
                return cls(*other[1:], matrix, trust, lower)
        return cls(sharpness, offsets, matrix, trust, floors)

    def true_class_probabilities(self, shares: Array) -> Array:
        offsets = module_of(shares).asarray(self.offsets)
        return _softmax(self.sharpness * _log_shares(shares, self.floors) + offsets)

    def posterior(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """P(true | x, given label), from P(true | x)."""
        rows, joint = np.arange(len(labels)), probabilities * self.matrix.T[labels]
        joint[rows, labels] += 1e-300
        joint *= (self.trust[labels] / joint.sum(axis=1))[:, None]
        joint[rows, labels] += 1 - self.trust[labels]
        return joint

    def check(self, n_classes: int) -> None:
        for array, n_axes in (
            (self.offsets, 1),
            (self.matrix, 2),
            (self.trust, 1),
            (self.floors, 1),
        ):
            if array.shape != (n_classes,) * n_axes or not np.isfinite(array).all():
                raise ValueError("the noise model has the wrong shape or impossible numbers")
        if not 0 <= self.sharpness < np.inf or self.floors.min() < 1e-30:
            raise ValueError("the noise model has an impossible sharpness or floor")


def _discount(matrix: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The matrix with less noise into and out of classes that are not recognised.

    Discounting only one direction would move the boundary toward the other.
    """
    discounted = matrix * np.minimum(trust, trust[:, None])
    np.fill_diagonal(discounted, 0)
    return discounted + np.diag(1 - discounted.sum(axis=1))


def _calibrate(
    logs: np.ndarray, labels: np.ndarray, weights: np.ndarray, matrix: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The least log loss of the given labels through the matrix, and its sharpness and offsets."""
    (n_rows, n_classes), mean = logs.shape, logs.mean(axis=0)
    spread = (logs - mean).std() + 1e-3
    # Classes along the first axis, where NumPy sums a few of them far faster.
    scores, chances = np.ascontiguousarray(logs.T) / spread, matrix[:, labels]
    ridges = np.append(TEMPERATURE_RIDGE, np.full(n_classes, OFFSET_RIDGE))

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = _softmax((parameters[0] * scores + parameters[1:, None]).T).T
        joint = probabilities * chances
        likelihoods = joint.sum(axis=0) + 1e-12
        slopes = (probabilities - joint / likelihoods) * weights
        gradient = np.append((scores * slopes).sum(), slopes.sum(axis=1)) + ridges * parameters
        return (
            ridges @ parameters**2 / 2 - weights @ np.log(likelihoods)
        ) / n_rows, gradient / n_rows

    start, bounds = (
        np.append(min(1, 4 * spread), np.zeros(n_classes)),
        [(0, None)] + [(None, None)] * n_classes,
    )
    found = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}
    )
    return found.fun * n_rows, float(found.x[0] / spread), found.x[1:]
