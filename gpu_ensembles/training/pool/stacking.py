"""Weighing candidates by their votes on rows that they never saw."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

# Two ridges, against a sum of squared errors. The first is for a candidate of average variance,
# and grows with the variance's square, so that erratic candidates are not favoured. The second is
# the same for all: it keeps the rounding of a nearly constant candidate from being magnified.
VARIANCE_RIDGE, WEIGHT_RIDGE = 15, 1
# A candidate that contributes less than this fraction is not worth keeping and evaluating.
MIN_CONTRIBUTION = 0.02


def _probabilities(vote_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals = vote_counts @ np.ones(vote_counts.shape[1], np.float32)
    return (vote_counts / np.maximum(totals, 1)[:, None]).astype(np.float32), totals > 0


def mean_probabilities(vote_counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the rows that have votes."""
    probabilities, has_votes = _probabilities(vote_counts)
    voted = weights * has_votes
    return voted @ probabilities / voted.sum() if voted.any() else np.zeros(vote_counts.shape[1])


def centred_probabilities(vote_counts: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Probabilities less `mean`. A row without votes counts as zero."""
    probabilities, has_votes = _probabilities(vote_counts)
    probabilities -= has_votes[:, None] * mean.astype(np.float32)
    return probabilities


def skill_of(vote_counts: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The root of the squared error that one candidate would remove, at its best weight."""
    probabilities = centred_probabilities(vote_counts, mean_probabilities(vote_counts, weights))
    spread = weights @ np.einsum("rc,rc->r", probabilities, probabilities)
    return float(weights @ probabilities[np.arange(len(labels)), labels] / np.sqrt(spread + 1e-9))


def stack(
    all_counts: list[np.ndarray], labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Non-negative weights that minimise the Brier score, and each candidate's contribution.

    A contribution is the weight times the spread of the candidate's probabilities, as a fraction
    of all. The weight alone would mislead: a nearly constant candidate needs a huge one to have
    any effect. At least one weight is positive.
    """
    gram, moments, spreads = _normal_equations(all_counts, labels, weights)
    found = _solve(gram, moments)
    if not found.any():
        found[np.argmax(moments / spreads)] = 1
    effects = found * spreads
    kept = np.flatnonzero(effects >= min(MIN_CONTRIBUTION * effects.sum(), effects.max()))
    found = np.zeros(len(found))
    found[kept] = _solve(gram[np.ix_(kept, kept)], moments[kept]) + 1e-9
    return found, found * spreads / (found @ spreads)


def worth_their_prices(
    all_counts: list[np.ndarray], labels: np.ndarray, weights: np.ndarray, prices: np.ndarray
) -> list[int]:
    """Drop candidates, the worst bargain first, until each one's gain is above its price.

    A gain is the rise in the stack's squared error without that candidate, over the geometric mean
    of the error that the stack removes and the error that it leaves. Wrong labels shrink the first
    and swell the second, so either alone would make the prices depend on the noise.
    """
    gram, moments, _ = _normal_equations(all_counts, labels, weights)
    frequencies = np.bincount(labels, weights) / weights.sum()
    total = len(labels) * (1 - frequencies @ frequencies)

    def removed(among: list[int]) -> float:
        return float(_solve(gram[np.ix_(among, among)], moments[among]) @ moments[among])

    kept = list(range(len(all_counts)))
    while len(kept) > 1:
        best = removed(kept)
        gains = np.array([best - removed([k for k in kept if k != each]) for each in kept])
        bargains = gains / (np.sqrt(abs(best * (total - best))) + 1e-9) / prices[kept]
        if bargains.min() > 1:
            break
        # Of several that add nothing, the dearest goes.
        del kept[np.lexsort((-prices[kept], bargains.round(3)))[0]]
    return kept


def _normal_equations(
    all_counts: list[np.ndarray], labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Gram matrix with its ridges, the moments, and the spread of each candidate."""
    roots = np.sqrt(weights / weights.mean()).astype(np.float32)[:, None]
    centred = (
        centred_probabilities(vote_counts, mean_probabilities(vote_counts, weights))
        for vote_counts in all_counts
    )
    design = np.stack([(probabilities * roots).ravel() for probabilities in centred])
    targets = (labels[:, None] == np.arange(all_counts[0].shape[1])) * roots
    gram, moments = (design @ design.T).astype(np.float64), design @ targets.ravel()
    variances = np.diag(gram) + 1e-9
    spreads = np.sqrt(variances)
    gram += np.diag(
        VARIANCE_RIDGE * (variances / variances.mean()) ** 2 + 1e-5 * variances + WEIGHT_RIDGE
    )
    return gram, moments, spreads


def _solve(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    lower = np.linalg.cholesky(gram)
    return nnls(lower.T, solve_triangular(lower, moments, lower=True), maxiter=100 * len(gram))[0]
