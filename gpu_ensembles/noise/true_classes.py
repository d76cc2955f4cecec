"""What the reviews say of the class that a wrong label should have been."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpu_ensembles.noise.error_regression import other_class_shares
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_sample import AuditedRows

# The audit's own shares count for so many reviews: of a true class, and of a cell of the matrix.
PRIOR_REVIEWS = 3
# The fraction of the wrong labels whose true class owes nothing to the features: a beta prior.
SURPRISES, NON_SURPRISES = 1, 9
N_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class TrueClasses:
    """P(true = k | x, the label y is wrong) is in proportion to (s_k + floors[k]) * factors[y, k].

    s is that probability before any review, and zero for the classes that only reviews name.
    """

    floors: np.ndarray
    factors: np.ndarray

    @classmethod
    def fit(cls, noise: NoiseModel, reviewed: AuditedRows, n_classes: int) -> Self:
        """The floors come from EM. A factor is (prior + observed) / (prior + expected) reviews."""
        rows = reviewed.take(reviewed.is_wrong & (reviewed.reviews >= 0))
        n_given, own = len(noise.priors), (np.arange(len(rows)), rows.reviews)
        before = other_class_shares(noise, rows.probabilities, rows.labels)[1]
        observed = np.zeros((n_given, n_classes))
        np.add.at(observed, (rows.labels, rows.reviews), 1)

        foreseen = np.pad(before, ((0, 0), (0, n_classes - n_given)))[own]
        prior = np.pad(SURPRISES * noise.priors, (0, n_classes - n_given))
        floors = np.full(n_classes, SURPRISES / NON_SURPRISES / n_classes)
        for _ in range(N_ROUNDS):
            surprises = floors[rows.reviews] / (floors[rows.reviews] + foreseen)
            counts = prior + np.bincount(rows.reviews, surprises, n_classes)
            floors = counts / (NON_SURPRISES + len(rows) - surprises.sum())

        def expected(factors: np.ndarray) -> np.ndarray:
            counts = np.zeros_like(observed)
            np.add.at(counts, rows.labels, cls(floors, factors).shares(before, rows.labels))
            return counts

        factors = 1 - np.eye(n_given, n_classes)
        factors *= (PRIOR_REVIEWS + observed.sum(0)) / (PRIOR_REVIEWS + expected(factors).sum(0))
        return cls(
            floors, factors * (PRIOR_REVIEWS + observed) / (PRIOR_REVIEWS + expected(factors))
        )

    def shares(self, before: np.ndarray, labels: np.ndarray) -> np.ndarray:
        shares = np.pad(before, ((0, 0), (0, len(self.floors) - before.shape[1])))
        shares += self.floors
        shares *= self.factors.take(labels, axis=0)
        return shares / (shares @ np.ones(len(self.floors)))[:, None]
