"""From a model's probabilities of the given labels to those of the true classes."""

from dataclasses import dataclass

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.noise.calibration import softmax

# A little under a half, because a missed wrong label costs more than a needless look.
FLAG_ABOVE = 0.4
# The odds of a mistake on a hard row are half their highest where the other classes are HARD_RATIO
# times likelier. That is judged against the classes' sizes, so that a rare class is not doubted for
# being rare, but a rare rival counts at most MAX_PRIOR_RATIO times.
HARD_RATIO, HARD_POWER, MAX_PRIOR_RATIO = 6, 1.5, 10


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """The true classes' probabilities, and the probability that a given label is wrong.

    p = P(true | x) = softmax(inverse_temperature * log(probabilities + floors) + offsets).

    `matrix[true, given]` is the chance of a random flip, and `priors` are the true classes' sizes.
    With r_k = p_k / p_y, the odds that a row's label y is wrong are `odds_scales[y]` times

        sum(r_k * matrix[k, y]) / matrix[y, y]  +  hard_odds / (1 + (HARD_RATIO / R) ^ HARD_POWER),

    where R = sum(r_k * min(priors[y] / priors[k], MAX_PRIOR_RATIO)), and sums are over the other
    classes. The second term allows for people, who err on the rows that are hard for a model too.

    That holds with probability `trust[y]`. Otherwise the label cannot be judged, and is wrong with
    probability `base_rate`. The fraction of wrong labels lies between `low` and `high`.
    """

    inverse_temperature: float
    offsets: np.ndarray
    floors: np.ndarray
    matrix: np.ndarray
    priors: np.ndarray
    trust: np.ndarray
    odds_scales: np.ndarray
    hard_odds: float = 0.0
    base_rate: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @property
    def flip_rate(self) -> float:
        return float(self.priors @ (1 - np.diag(self.matrix)))

    def true_class_probabilities(
        self, probabilities: Array, class_weights: np.ndarray | None = None
    ) -> Array:
        offsets = self.offsets
        if class_weights is not None:
            offsets = offsets + np.log(class_weights + 1e-300)
        logits = self.inverse_temperature * floored_logs(probabilities, self.floors)
        return softmax(logits + module_of(probabilities).asarray(offsets))

    def posterior(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """P(true | x, given label), from P(true | x)."""
        rows, trust = np.arange(len(labels)), self.trust[labels]
        ratios = (probabilities + 1e-12) / (probabilities[rows, labels, None] + 1e-12)
        ratios[rows, labels] = 0
        odds = ratios * self.matrix.T[labels] / self.matrix[labels, labels, None]
        ratios *= np.minimum(self.priors[labels, None] / self.priors, MAX_PRIOR_RATIO)
        ones = np.ones(len(self.matrix))
        against = ratios @ ones + 1e-100
        hard = self.hard_odds / (1 + (HARD_RATIO / against) ** HARD_POWER) + 1e-100
        odds += ratios * (hard / against)[:, None]
        total = odds @ ones
        judged = 1 - 1 / (1 + self.odds_scales[labels] * total)
        # However noisy the table, a label that cannot be judged is not flagged.
        wrong = trust * judged + (1 - trust) * self.base_rate
        wrong = np.where(trust > FLAG_ABOVE, wrong, np.minimum(wrong, 0.99 * FLAG_ABOVE))
        odds *= (wrong / total)[:, None]
        odds[rows, labels] = 1 - wrong
        return odds

    def p_wrong(self, probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return 1 - self.posterior(probabilities, labels)[np.arange(len(labels)), labels]

    def check(self, n_classes: int) -> None:
        vectors = self.offsets, self.floors, self.priors, self.trust, self.odds_scales
        if (
            any(vector.shape != (n_classes,) for vector in vectors)
            or self.matrix.shape != (n_classes, n_classes)
            or not (np.isfinite(vectors).all() and np.isfinite(self.matrix).all())
        ):
            raise ValueError("the noise model has the wrong shape or impossible numbers")
        if not 0 <= self.inverse_temperature < np.inf or self.floors.min() < 1e-30:
            raise ValueError("the noise model has an impossible inverse temperature or floor")


def floored_logs(probabilities: Array, floors: np.ndarray) -> Array:
    xp = module_of(probabilities)
    return xp.log(probabilities.clip(0, None) + xp.asarray(floors, probabilities.dtype))
