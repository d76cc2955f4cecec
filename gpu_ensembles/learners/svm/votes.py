"""From the decisions between pairs of classes to a member's vote, for NumPy and CuPy alike."""

from collections.abc import Iterator

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of

# The bound on decision values, and the intercept against a class that a member never saw.
CERTAIN = 16
# Soft votes pass a decision through the logistic function at this slope: a row on the margin
# gives its class 95%.
SLOPE = 3


def decisions(sums: Array, intercepts: Array) -> Iterator[tuple[int, Array]]:
    """Each class but the last, with its decisions against the later ones: [later, member, row]."""
    n_classes, pair = len(sums), 0
    for first in range(n_classes - 1):
        values = sums[first, first:] + sums[first + 1 :, first]
        values += intercepts[pair : pair + len(values)]
        pair += len(values)
        yield first, values


def hard_predictions(sums: Array, intercepts: Array) -> Array:
    """Each member's class: the one with most wins and, among those, the largest sum of margins."""
    xp, n_classes = module_of(sums), len(sums)
    if n_classes == 2:
        return (next(decisions(sums, intercepts))[1][0] < 0).astype(np.int16)
    scores = xp.zeros((n_classes, *sums.shape[2:]), np.float32)
    for first, values in decisions(sums, intercepts):
        points = values.clip(-CERTAIN, CERTAIN) * np.float32(1 / (2 * CERTAIN * n_classes))
        points += values >= 0
        scores[first] += points.sum(axis=0)
        scores[first + 1 :] += 1 - points
    return scores.argmax(axis=0).astype(np.int16)


def soft_probabilities(sums: Array, intercepts: Array) -> Array:
    """Class probabilities [class, member, row], by the pairwise coupling of Price et al. (1995).

    p_c is proportional to 1 / (1 + the sum over o != c of exp(-SLOPE * decision(c, o))).
    """
    xp = module_of(sums)
    odds_against = xp.ones((len(sums), *sums.shape[2:]), np.float32)
    for first, values in decisions(sums, intercepts):
        odds = xp.exp(SLOPE * values.clip(-CERTAIN, CERTAIN))
        odds_against[first] += (1 / odds).sum(axis=0)
        odds_against[first + 1 :] += odds
    probabilities = 1 / odds_against
    return probabilities / probabilities.sum(axis=0)
