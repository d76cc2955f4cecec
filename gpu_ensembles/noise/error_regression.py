"""The regression of "the label was wrong" on the reviewed rows.

It conditions on all that the audit knew of a row, so rows may be chosen for review in any way that
depends only on that, and on earlier reviews.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
from scipy.special import expit, ndtr

from gpu_ensembles.noise.bayesian_logistic import Design, posterior_draws
from gpu_ensembles.noise.noise_model import MAX_PRIOR_RATIO, NoiseModel
from gpu_ensembles.noise.review_sample import SAMPLE_ROWS, AuditedRows, ReviewSample

# No row is surer than this, or on a nearly clean table, than this many times the highest rate.
MIN_CHANCE, MIN_CHANCE_PER_RATE = 1e-3, 0.03
BENDS = -2, -0.5
# Prior scales. The constant's only starts the search: the rate has its own prior.
CONSTANT_SCALE, SLOPE_SCALES, LABEL_SCALE = 2.5, (0.3, 0.2, 0.25, 0.8), 0.7
# The priors have heavy tails, since the model may have learnt a whole class's wrong label.
PRIOR_DEGREES = 3
# Only the labels with the most reviews get a coefficient, which keeps the sampling efficient.
MAX_LABEL_COEFFICIENTS = 16
# The audit's range may be wrong, so the prior blurs its ends: most likely by a small fraction of
# the upper one, and otherwise by a large fraction. Any rate at all keeps a little weight.
BLURS, BLUR_WEIGHTS, ANY_RATE = (0.08, 0.4), (0.7, 0.3), 0.005
# The prior weight of next to no wrong labels, if the range starts at zero and if it does not.
CLEAN_IN_RANGE, CLEAN_OUT_OF_RANGE = 0.3, 0.03


def other_class_shares(
    noise: NoiseModel, probabilities: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Before any review: `p_wrong`, and P(true | x, given label, the label is wrong)."""
    shares = noise.posterior(probabilities, labels) + 1e-200
    shares[np.arange(len(labels)), labels] = 0
    p_wrong = shares @ np.ones(shares.shape[1])
    return p_wrong, shares / p_wrong[:, None]


@dataclass(frozen=True, eq=False)
class ErrorFeatures:
    """The offset is z = logit(p_wrong) before any review.

    The features are a constant; z; the log ratio of the other classes' probability to the given
    one's, each over its prior; how far z is above and below the two `BENDS`, so that neither the
    top suspects nor the safest rows speak for the rest; and an indicator for each of `labels`.
    """

    noise: NoiseModel
    labels: np.ndarray

    @classmethod
    def choose(cls, noise: NoiseModel, sample: ReviewSample) -> Self:
        counts = np.bincount(sample.reviewed.labels, minlength=len(noise.priors)) + noise.priors
        return cls(noise, np.sort(np.argsort(-counts, kind="stable")[:MAX_LABEL_COEFFICIENTS]))

    @property
    def scales(self) -> np.ndarray:
        return np.array([CONSTANT_SCALE, *SLOPE_SCALES, *[LABEL_SCALE] * len(self.labels)])

    def design(self, rows: AuditedRows) -> Design:
        before = other_class_shares(self.noise, rows.probabilities, rows.labels)[0]
        scores = self._scores(before, rows.probabilities, rows.labels)
        indicators = rows.labels[:, None] == self.labels
        return Design(scores[0], np.column_stack([np.ones(len(rows)), *scores, indicators]))

    def p_wrong(
        self,
        coefficients: np.ndarray,
        before: np.ndarray,
        probabilities: np.ndarray,
        labels: np.ndarray,
    ) -> np.ndarray:
        """The same as from `design`, with no matrix of indicators."""
        scores = self._scores(before, probabilities, labels)
        constant, slopes, by_label = np.split(coefficients, [1, 1 + len(scores)])
        constants = np.bincount(self.labels, by_label, len(self.noise.priors)) + constant
        return expit(constants[labels] + scores[0] + slopes @ scores)

    def _scores(
        self, p_wrong: np.ndarray, probabilities: np.ndarray, labels: np.ndarray
    ) -> np.ndarray:
        sizes = np.maximum(self.noise.priors, self.noise.priors.max() / MAX_PRIOR_RATIO)
        own = probabilities[np.arange(len(labels)), labels] / sizes[labels]
        chances = np.stack([p_wrong, 1 - own / (probabilities @ (1 / sizes))])
        lowest = np.clip(MIN_CHANCE_PER_RATE * self.noise.high, MIN_CHANCE**2, MIN_CHANCE)
        chances = chances.clip(lowest, 1 - MIN_CHANCE)
        z, ratio = np.log(chances / (1 - chances))
        return np.stack([z, ratio, np.minimum(z - BENDS[0], 0), np.maximum(z - BENDS[1], 0)])


def rate_density(rates: np.ndarray, low: float, high: float, n_rows: int) -> np.ndarray:
    """The prior on the noise rate, up to a factor: even over the audit's range, with tails."""
    # An exponential whose mean is one wrong label in the table.
    clean = n_rows * np.exp(-n_rows * rates)
    density = ANY_RATE + (CLEAN_OUT_OF_RANGE if low > 0 else CLEAN_IN_RANGE) * clean
    width = high - low + 1 / n_rows
    for fraction, weight in zip(BLURS, BLUR_WEIGHTS, strict=True):
        blur = fraction * high + 1 / n_rows
        density += (
            weight * (ndtr((rates - low) / blur) - ndtr((rates - low - width) / blur)) / width
        )
    return density


def draw_coefficients(
    noise: NoiseModel,
    sample: ReviewSample,
    reviewed: Design,
    unreviewed: Design,
    weights: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """Posterior draws, under Student's t priors on all coefficients but the first, the constant.

    The constant's prior is the one under which the table's expected rate has `rate_density`: that
    density times d rate / d constant, which is the mean of p (1 - p).
    """
    step = 1 + len(sample.reviewed) // SAMPLE_ROWS
    table = Design(
        np.append(reviewed.offsets[::step], unreviewed.offsets),
        np.vstack([reviewed.features[::step], unreviewed.features]),
    )
    weights = np.append(np.full(len(reviewed.offsets[::step]), step), weights) / sample.n_rows

    def log_prior(draws: np.ndarray) -> np.ndarray:
        rates, slopes = table.moments(draws, weights)
        density = rate_density(rates, noise.low, noise.high, sample.n_rows) * slopes
        student = scipy.stats.t
        return student.logpdf(draws[:, 1:] / scales[1:], PRIOR_DEGREES).sum(axis=1) + np.log(
            density + 1e-300
        )

    return posterior_draws(reviewed, sample.reviewed.is_wrong, scales, log_prior)
