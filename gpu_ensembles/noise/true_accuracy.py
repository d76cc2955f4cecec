"""The accuracy of predictions against the true labels, most of which nobody has seen."""

import numpy as np
from scipy.special import logit

from gpu_ensembles.noise.bayesian_logistic import Design, posterior_draws
from gpu_ensembles.noise.error_regression import (
    ErrorFeatures,
    draw_coefficients,
    other_class_shares,
)
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_model import Estimate
from gpu_ensembles.noise.review_sample import WRONG, AuditedRows, ReviewSample
from gpu_ensembles.noise.true_classes import TrueClasses

# Prior scales of what a prediction knows and the audit does not: of whether a label is wrong, and
# then of the true class. Each has a constant, and a slope on the audit's own logit.
DISPUTE_SCALES, HIT_SCALES = np.array([2.0, 0.4]), np.array([1.5, 0.4])


def true_accuracy(noise: NoiseModel, sample: ReviewSample) -> Estimate:
    """Of the predictions in `sample`, with a 95% interval. There need be no reviews.

    A prediction that agrees with the label is right unless the label is wrong. Any other is right
    if the label is wrong and the prediction hits the true class. Both chances are regressions on
    the reviews. The first has the disagreement as a feature, since the predictions may come from a
    better model than the audit's.
    """
    features, (rows, weights) = ErrorFeatures.choose(noise, sample), sample.unreviewed()
    reviewed, scales = sample.reviewed, np.append(features.scales, DISPUTE_SCALES)
    # A reviewer who cannot name the true class leaves the hit open.
    unnamed = reviewed.take((reviewed.reviews == WRONG) & _disputes(reviewed))
    wrong = _with_disputes(features, rows)
    draws = draw_coefficients(
        noise, sample, _with_disputes(features, reviewed), wrong, weights, scales
    )

    named = reviewed.take(reviewed.is_wrong & (reviewed.reviews >= 0) & _disputes(reviewed))
    n_classes = max(len(noise.priors), reviewed.reviews.max(initial=0) + 1)
    classes = TrueClasses.fit(
        noise, reviewed.take(reviewed.reviews >= len(noise.priors)), n_classes
    )
    hit, unnamed_hit, named_hit = (_hits(noise, classes, each) for each in (rows, unnamed, named))
    rng = np.random.RandomState(0)
    hit_draws = posterior_draws(named_hit, named.reviews == named.predictions, HIT_SCALES)
    hit_draws = rng.permutation(hit_draws)

    known = (
        sample.n_agreeing
        + ((reviewed.reviews == reviewed.predictions) & (reviewed.reviews >= 0)).sum()
    )
    means, variances = unnamed_hit.moments(hit_draws, np.ones(len(unnamed)))
    disputes = _disputes(rows)
    for run in wrong.runs():
        chances, weight = wrong.chances(draws, run), weights[run]
        chances *= np.where(disputes[run, None], hit.chances(hit_draws, run), 1)
        means += np.where(disputes[run], weight, -weight) @ chances
        # The labels' own chance, and the error of the sample.
        variances += (
            weight @ (chances * (1 - chances)) + (weight * (weight - 1)).clip(0) @ chances**2
        )
    counts = known + np.round(means + np.sqrt(variances) * rng.standard_normal(len(means)))
    mean = np.clip((known + means.mean()) / sample.n_rows, 0, 1)
    return Estimate.of(mean, (counts / sample.n_rows).clip(0, 1))


def _disputes(rows: AuditedRows) -> np.ndarray:
    return rows.predictions != rows.labels


def _with_disputes(features: ErrorFeatures, rows: AuditedRows) -> Design:
    design, disputes = features.design(rows), _disputes(rows)
    columns = design.features, disputes, disputes * design.offsets
    return Design(design.offsets, np.column_stack(columns))


def _hits(noise: NoiseModel, classes: TrueClasses, rows: AuditedRows) -> Design:
    """The regression of "the prediction is the true class", given that the label is wrong."""
    shares = classes.shares(
        other_class_shares(noise, rows.probabilities, rows.labels)[1], rows.labels
    )
    predicted = (shares * (rows.predictions[:, None] == np.arange(shares.shape[1]))).sum(axis=1)
    # Where only one class is left, the offset is so large that no coefficient matters.
    offsets = logit(predicted.clip(1e-15, 1 - 1e-15))
    return Design(offsets, np.column_stack([np.ones(len(rows)), offsets.clip(-5, 5)]))
