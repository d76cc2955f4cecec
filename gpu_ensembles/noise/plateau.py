"""Evidence on flips from the shape of the labels' probability against the model's score.

Where classes overlap, the chance of the predicted label keeps rising with the model's confidence.
Random flips make it level off, in every class, below one. The labels' likelihood tells the two
shapes apart, which the counts on the confident rows alone cannot.
"""

import numpy as np

from gpu_ensembles.noise.calibration import calibrate, softmax
from gpu_ensembles.noise.flip_rates import MAX_EFFECTIVE_ROWS
from gpu_ensembles.noise.noise_matrix import ConfidentCounts, as_matrix

# The evidence is capped in any case, so a sample of so many cells of rows by classes is enough.
MAX_CELLS = 2**17
# Neither shape is ever exact, so a log likelihood ratio d counts as SLOPE * asinh(d) + INTERCEPT.
# The intercept is positive because the confident rows overstate the flips: even a true plateau is
# tried at too low a level. Both were fitted on public tables with and without noise.
SLOPE, INTERCEPT = 4, 5


def plateau_evidence(
    logs: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: ConfidentCounts,
    priors: np.ndarray,
    redundancy: float,
) -> float:
    """The log odds in favour of a plateau at the confident rows' disagreement, against none.

    It is the mean over two plateaus: one at each class's own level, and one that all share.
    """
    n_classes, rates = len(priors), counts.upper_rates()
    rows = np.random.RandomState(0).permutation(len(labels))[: max(2, MAX_CELLS // n_classes)]
    logs, labels, weights = logs[rows], labels[rows], weights[rows] / weights[rows].mean()

    def log_likelihood(matrix: np.ndarray) -> float:
        inverse_temperature, offsets = calibrate(logs, labels, weights, matrix)
        joint = softmax(inverse_temperature * logs + offsets) * matrix.T[labels]
        return float(weights @ np.log(joint.sum(axis=1) + 1e-12))

    identity = np.eye(n_classes)
    own = as_matrix(rates, counts.destinations())
    shared = as_matrix(np.full(n_classes, priors @ rates), (1 - identity) / (n_classes - 1))
    ratios = np.array([log_likelihood(own), log_likelihood(shared)]) - log_likelihood(identity)
    ratios /= redundancy + len(rows) / MAX_EFFECTIVE_ROWS
    return float(SLOPE * np.arcsinh(ratios).mean() + INTERCEPT)
