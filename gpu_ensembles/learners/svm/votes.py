"""From the decisions between pairs of classes to a member's vote, for NumPy and CuPy alike."""

from collections.abc import Iterator

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.learners.members import VOTE

# Decisions are cut off here. It is the intercept against a class that a member never saw.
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
    """[class, member, row], by the coupling of pairwise odds of Price and others (1995)."""
    xp = module_of(sums)
    odds_against = xp.ones((len(sums), *sums.shape[2:]), np.float32)
    for first, values in decisions(sums, intercepts):
        odds = xp.exp(SLOPE * values.clip(-CERTAIN, CERTAIN))
        odds_against[first] += (1 / odds).sum(axis=0)
        odds_against[first + 1 :] += odds
    probabilities = 1 / odds_against
    return probabilities / probabilities.sum(axis=0)


def summed_votes(sums: Array, intercepts: Array, soft: bool, voting: Array | None) -> Array:
    """The fixed-point votes [row, class] of the members that are `voting[member, row]`, or all."""
    xp = module_of(sums)
    if soft:
        votes = (soft_probabilities(sums, intercepts) * VOTE + 0.5).astype(np.uint32)
    else:
        votes = (
            hard_predictions(sums, intercepts)
            == xp.arange(len(sums), dtype=np.int16)[:, None, None]
        )
    totals = (votes if voting is None else votes * voting).sum(axis=1, dtype=np.uint32)
    return totals.T * np.uint32(1 if soft else VOTE)
