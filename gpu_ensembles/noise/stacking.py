"""Weighing candidates by their votes on rows that they never saw."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

# The ridge on a candidate of average variance, against a sum of squared errors.
RIDGE = 15
# A candidate with less than this part of the weight is not worth keeping and evaluating.
LEAST_SHARE = 0.02


def _shares(tally: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals = tally @ np.ones(tally.shape[1], np.float32)
    return (tally / np.maximum(totals, 1)[:, None]).astype(np.float32), totals > 0


def mean_shares(tally: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the rows that have votes."""
    shares, has_votes = _shares(tally)
    voted = weights * has_votes
    return voted @ shares / voted.sum() if voted.any() else np.zeros(tally.shape[1])


def centred_shares(tally: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Class shares less `mean`. A row without votes counts as zero."""
    shares, has_votes = _shares(tally)
    shares -= has_votes[:, None] * mean.astype(np.float32)
    return shares


def skill_of(tally: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The root of the squared error that one candidate would remove, at its best weight."""
    shares = centred_shares(tally, mean_shares(tally, weights))
    spread = weights @ np.einsum("rc,rc->r", shares, shares)
    return float(weights @ shares[np.arange(len(labels)), labels] / np.sqrt(spread + 1e-9))


def stack(tallies: list[np.ndarray], labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Non-negative weights that minimise the Brier score of the pooled shares. One is positive.

    The ridge grows with the square of a candidate's variance. An even ridge would favour the most
    erratic candidates, which reach any given effect with the smallest weight.
    """
    roots = np.sqrt(weights / weights.mean()).astype(np.float32)[:, None]
    centred = (centred_shares(tally, mean_shares(tally, weights)) for tally in tallies)
    design = np.stack([(shares * roots).ravel() for shares in centred])
    targets = (labels[:, None] == np.arange(tallies[0].shape[1])) * roots
    gram, moments = (design @ design.T).astype(np.float64), design @ targets.ravel()
    variances = np.diag(gram) + 1e-9
    gram += np.diag(RIDGE * (variances / variances.mean()) ** 2 + 1e-5 * variances + 1e-6)
    found = _solve(gram, moments)
    if not found.any():
        return 1e-6 * (np.arange(len(found)) == np.argmax(moments / np.sqrt(variances)))
    kept = np.flatnonzero(found >= min(LEAST_SHARE * found.sum(), found.max()))
    found = np.zeros(len(found))
    found[kept] = _solve(gram[np.ix_(kept, kept)], moments[kept]) + 1e-9
    return found


def _solve(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    lower = np.linalg.cholesky(gram)
    return nnls(lower.T, solve_triangular(lower, moments, lower=True), maxiter=100 * len(gram))[0]
