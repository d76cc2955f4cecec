"""What a few reviewed rows say about all the labels of a table."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gpu_ensembles.noise.bayesian_logistic import posterior_mode
from gpu_ensembles.noise.error_regression import (
    ErrorFeatures,
    draw_coefficients,
    other_class_shares,
)
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_sample import CONFIRMED, WRONG, ReviewSample
from gpu_ensembles.noise.true_classes import TrueClasses

QUANTILES = 0.025, 0.975
# The coefficients that reproduce the posterior means are all but unpenalised.
LOOSE_SCALE = 100.0


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, mean: float, draws: np.ndarray) -> Self:
        """The interval holds 95% of the draws, and the mean."""
        low, high = np.quantile(draws, QUANTILES)
        return cls(float(mean), float(min(low, mean)), float(max(high, mean)))


@dataclass(frozen=True, eq=False)
class ReviewModel:
    """A `NoiseModel`'s estimates, corrected by the reviews.

    `coefficients` reproduce each row's posterior mean, so no row needs the draws. `n_found` labels
    were found wrong. `moments` has each draw's mean and variance of the number not yet found.
    """

    features: ErrorFeatures
    coefficients: np.ndarray
    true_classes: TrueClasses
    moments: np.ndarray
    n_rows: int
    n_unreviewed: int
    n_found: int

    @classmethod
    def fit(cls, noise: NoiseModel, sample: ReviewSample) -> Self:
        """`noise` is the audit's first model, and `sample` has all the reviews so far."""
        features, (rows, weights) = ErrorFeatures.choose(noise, sample), sample.unreviewed()
        reviewed, unreviewed = features.design(sample.reviewed), features.design(rows)
        draws = draw_coefficients(noise, sample, reviewed, unreviewed, weights, features.scales)
        means, loose = unreviewed.mean_chances(draws), LOOSE_SCALE * features.scales
        n_classes = max(len(noise.priors), sample.reviewed.reviews.max(initial=0) + 1)
        return cls(
            features,
            posterior_mode(unreviewed, means, weights, loose)[0],
            TrueClasses.fit(noise, sample.reviewed, n_classes),
            unreviewed.moments(draws, weights),
            sample.n_rows,
            sample.n_unreviewed,
            int(sample.reviewed.is_wrong.sum()),
        )

    def posterior(
        self, probabilities: np.ndarray, labels: np.ndarray, reviews: np.ndarray
    ) -> np.ndarray:
        """P(true | x, given label, all reviews), with a column too for each class that they add."""
        before, shares = other_class_shares(self.features.noise, probabilities, labels)
        p_wrong = self.features.p_wrong(self.coefficients, before, probabilities, labels)
        p_wrong[reviews == WRONG], p_wrong[reviews == CONFIRMED] = 1, 0
        posterior = self.true_classes.shares(shares, labels) * p_wrong[:, None]
        posterior[np.arange(len(labels)), labels] = 1 - p_wrong
        known = np.flatnonzero(reviews >= 0)
        posterior[known] = 0
        posterior[known, reviews[known]] = 1
        return posterior

    def noise_rates(self, expected_wrong: float) -> tuple[Estimate, Estimate]:
        """The rate among the labels as given, and what remains once the reviewed are corrected.

        `expected_wrong` is the sum of the new `p_wrong` over all rows, the reviewed included. The
        draws are scaled to it, which removes the sample's own error. Each then gives a binomial
        count with its mean and variance, so the interval is for this table's labels.
        """
        unfound = float(np.clip(expected_wrong - self.n_found, 0, self.n_unreviewed))
        means, variances = self.moments + 1e-100
        scaled = (means * unfound / means.mean()).clip(0, self.n_unreviewed)
        trials = np.ceil(scaled / (1 - variances / means).clip(1e-9)).clip(
            1, self.n_unreviewed or 1
        )
        counts = np.random.RandomState(0).binomial(trials.astype(np.int64), scaled / trials)
        given, remaining = (
            Estimate.of((found + unfound) / self.n_rows, (found + counts) / self.n_rows)
            for found in (self.n_found, 0)
        )
        return given, remaining
