"""Whether a model recognises each class well enough to judge its labels."""

import numpy as np
from scipy.special import expit

# Trust is one half at so many standard errors. The whole table needs more than one class does,
# because its model was chosen among many on these same labels.
TABLE_Z, CLASS_Z, STEEPNESS = 3, 1.5, 3
# With thousands of classes, a sample has next to no rows of each. Up to so many of a class's rows
# outside the sample are taken to be like the sample's average row.
MAX_PRESUMED_ROWS = 8


def label_trust(
    probabilities: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_unsampled: np.ndarray,
    redundancy: float,
) -> np.ndarray:
    """For each label, from 0 to 1: the evidence that it is correlated with its probability.

    The covariance is a sum of one term for each row, and z is that sum over the root of the sum of
    their squares. It cannot pass the root of the class's rows, so one lucky row proves nothing.
    """
    n_rows, n_classes = probabilities.shape
    own = np.arange(n_rows), labels
    centred = weights[:, None] * (probabilities - weights @ probabilities / n_rows)
    terms = centred * -np.bincount(labels, weights / n_rows, n_classes)
    terms[own] += centred[own]
    by_row, presumed = terms.sum(axis=1), np.minimum(n_unsampled, MAX_PRESUMED_ROWS)
    sums = terms.sum(axis=0) + presumed * terms[own].mean()
    squares = np.square(terms).sum(axis=0) + presumed * np.square(terms[own]).mean()
    table_z = by_row.sum() / np.sqrt(redundancy * (by_row @ by_row) + 1e-300)
    class_z = sums / np.sqrt(redundancy * squares + 1e-300)
    return expit(STEEPNESS * (table_z - TABLE_Z)) * expit(STEEPNESS * (class_z - CLASS_Z))
