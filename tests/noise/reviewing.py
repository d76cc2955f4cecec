"""Tables whose wrong labels are known, and a reviewer who never errs."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.noise.noise_model import NoiseModel
from gpu_ensembles.noise.review_model import ReviewModel
from gpu_ensembles.noise.review_sample import NOT_REVIEWED, ReviewSample


@dataclass
class Table:
    """`observed` is P(given | x), and `probabilities` the audit's P(true | x)."""

    truth: np.ndarray
    labels: np.ndarray
    observed: np.ndarray
    noise: NoiseModel
    probabilities: np.ndarray

    @property
    def rate(self):
        return np.mean(self.labels != self.truth)

    def suspects(self, k):
        return np.argsort(-self.noise.p_wrong(self.probabilities, self.labels))[:k]

    def reviews(self, rows=slice(0)):
        reviews = np.full(len(self.labels), NOT_REVIEWED)
        reviews[rows] = self.truth[rows]
        return reviews

    def sample(self, reviews, predictions=None):
        return ReviewSample.of(self.probabilities, self.labels, reviews, predictions=predictions)

    def update(self, reviews):
        """The posterior, the noise rate, and the rate that remains."""
        model = ReviewModel.fit(self.noise, self.sample(reviews))
        posterior = model.posterior(self.probabilities, self.labels, reviews)
        right = posterior[np.arange(len(reviews)), self.labels]
        return posterior, *model.noise_rates((1 - right).sum())


def draw(probabilities, rng):
    return (probabilities.cumsum(axis=1) > rng.rand(len(probabilities), 1)).argmax(axis=1)


def make_table(n_rows, matrix, seed=0, separation=2.5, known=None):
    rng = np.random.RandomState(seed)
    chances = softmax(separation * rng.normal(size=(n_rows, len(matrix))), axis=1)
    truth = draw(chances, rng)
    labels, observed = draw(matrix[truth], rng), chances @ matrix
    noise = fit_noise_model(observed[:5000], labels[:5000], None, known)
    return Table(truth, labels, observed, noise, noise.true_class_probabilities(observed))


def flips(rate, n_classes=2):
    return np.where(np.eye(n_classes), 1 - rate, rate / (n_classes - 1))
