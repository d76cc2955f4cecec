"""A classifier's correction for label noise, learnt from reviewed rows.

The reviewed rows are no fair sample of the classes, so the classifier is not fitted to them
directly. They give every row a posterior over its true class, and it is fitted to those.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from scipy.special import log_softmax

from gpu_ensembles.data.weights import weights_or_ones
from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.noise.calibration import MANY_CLASSES, OFFSET_RIDGE, TEMPERATURE_RIDGE, softmax
from gpu_ensembles.noise.noise_model import NoiseModel, floored_logs
from gpu_ensembles.noise.review_model import ReviewModel
from gpu_ensembles.noise.review_sample import ReviewSample

# The prior variance of an entry of `mixing`, times the fraction of the reviews that found an error.
MIXING_VARIANCE = 0.5
# Only the classes with the most errors found are mixed, since the cost grows with their square.
MAX_MIXED_CLASSES = 32


@dataclass(frozen=True, eq=False)
class ReviewedNoiseModel(NoiseModel):
    """`log(probabilities + floors) @ mixing` is added to the logits of the true classes.

    People confuse certain classes, so a high score for one may be evidence of another.
    """

    mixing: np.ndarray = field(kw_only=True)

    def true_class_probabilities(
        self, probabilities: Array, class_weights: np.ndarray | None = None
    ) -> Array:
        xp, offsets = module_of(probabilities), self.offsets
        if class_weights is not None:
            offsets = offsets + np.log(class_weights + 1e-300)
        slopes = self.inverse_temperature * np.eye(len(offsets)) + self.mixing
        logs = floored_logs(probabilities, self.floors)
        return softmax(logs @ xp.asarray(slopes) + xp.asarray(offsets))

    def check(self, n_classes: int) -> None:
        super().check(n_classes)
        if self.mixing.shape != self.matrix.shape or not np.isfinite(self.mixing).all():
            raise ValueError("the reviews' correction has the wrong shape or impossible numbers")


def corrected_by_reviews(
    noise: NoiseModel,
    probabilities: np.ndarray,
    labels: np.ndarray,
    reviews: np.ndarray,
    weights: np.ndarray | None = None,
) -> NoiseModel:
    """`noise` was fitted to these out-of-bag `probabilities` and the `labels` as first given.

    The rows may be a weighted sample of a table, but should include all that were reviewed. Each
    class that a review names needs a column. With no reviews, `noise` is returned as it is.
    """
    n_classes, before = probabilities.shape[1], noise.true_class_probabilities(probabilities)
    sample = ReviewSample.of(before, labels, reviews)
    if not len(sample.reviewed):
        return noise
    if reviews.max() >= n_classes:
        raise ValueError("a review names a class that the classifier lacks")
    weights = weights_or_ones(weights, len(labels))
    targets = ReviewModel.fit(noise, sample).posterior(before, labels, reviews)
    targets *= (weights / weights[weights > 0].mean())[:, None]

    found = sample.reviewed.take(sample.reviewed.is_wrong)
    involved = np.append(found.labels, found.reviews[found.reviews >= 0])
    mixed = np.argsort(-np.bincount(involved, minlength=n_classes), kind="stable")
    inverse_temperature, offsets, mixing = _fit_to_targets(
        floored_logs(probabilities.astype(np.float64), noise.floors),
        targets,
        mixed[:MAX_MIXED_CLASSES],
        np.sqrt(MIXING_VARIANCE * len(found) / len(sample.reviewed)),
    )
    counts = 1e-12 * np.eye(n_classes)
    np.add.at(counts.T, labels, targets)
    sizes = counts.sum(axis=1)
    changed = replace(
        noise,
        inverse_temperature=inverse_temperature,
        offsets=offsets,
        matrix=counts / sizes[:, None],
        priors=sizes / sizes.sum(),
    )
    return ReviewedNoiseModel(**vars(changed), mixing=mixing)


def _fit_to_targets(
    logs: np.ndarray, targets: np.ndarray, mixed: np.ndarray, mixing_scale: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Minimises the cross-entropy with `targets`, whose rows add up to their weights.

    The temperature and the offsets have the ridges of `calibrate`, so right labels give its result.
    """
    (n_rows, n_classes), means = logs.shape, logs.mean(axis=0)
    spread, weights = (logs - means).std() + 1e-3, targets.sum(axis=1, keepdims=True)
    scores, centred = logs / spread, mixing_scale * (logs - means)[:, mixed]
    offset_ridge = OFFSET_RIDGE * (1 + n_classes / MANY_CLASSES)
    ridges = np.repeat([TEMPERATURE_RIDGE, offset_ridge, 1], [1, n_classes, len(mixed) ** 2])

    def unpack(parameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        block = parameters[1 + n_classes :].reshape(len(mixed), -1)
        return parameters[0], parameters[1 : 1 + n_classes], block

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, offsets, block = unpack(parameters)
        logits = slope * scores + offsets
        logits[:, mixed] += centred @ block
        predicted = log_softmax(logits, axis=1)
        errors = weights * np.exp(predicted) - targets
        slopes = (scores * errors).sum(), errors.sum(axis=0), (centred.T @ errors[:, mixed]).ravel()
        value = ridges @ parameters**2 / 2 - (targets * predicted).sum()
        return value / n_rows, (np.hstack(slopes) + ridges * parameters) / n_rows

    start = np.pad([min(1.0, 4 * spread)], (0, len(ridges) - 1))
    bounds = [(0, None)] + [(None, None)] * (len(ridges) - 1)
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 80}
    )
    slope, offsets, block = unpack(found.x)
    mixing = np.zeros((n_classes, n_classes))
    mixing[np.ix_(mixed, mixed)] = mixing_scale * block
    return float(slope / spread), offsets - means @ mixing, mixing
