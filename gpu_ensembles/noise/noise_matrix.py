"""Estimating P(given label | true class) from the rows whose class is surest."""

import numpy as np
from scipy.special import betaln, gammaln, softmax

# The part of each predicted class that counts as sure is min(0.6, 20 / sqrt(n)).
SURE_SHARE, SURE_SCALE = 0.6, 20
# The surest of those rows counts 1.5 times and the least sure 0.5 times: where classes overlap,
# disagreement falls as sureness rises, and where labels are wrong it does not.
TILT = 0.5
# Classes either have noise rates of their own or share one: the strength of the pull toward the
# pooled rate under each view, and its prior probability.
RATE_VIEWS = {2: 0.3, 1000: 0.7}
# Likewise for where a class's wrong labels go; the likeliest is taken.
DESTINATION_PULLS = (0.5, 2, 8, 32, 128, 1000)
# Standard errors by which a label must lead among its likeliest rows to be fully recognised.
RECOGNITION = 1.5


def count_noise(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The noise matrix, with a row for each true class. `weights` have a mean of one."""
    n_rows, n_classes = scores.shape
    predicted, (second, first) = scores.argmax(axis=1), np.partition(scores, -2, axis=1)[:, -2:].T
    order = np.lexsort((second - first, predicted))
    totals = np.bincount(predicted, weights, n_classes)
    predicted, labels, weights = predicted[order], labels[order], weights[order]
    before = np.cumsum(weights) - weights - (np.cumsum(totals) - totals)[predicted]
    quota = min(SURE_SHARE, SURE_SCALE / np.sqrt(n_rows)) * totals[predicted]
    sure = before < quota
    predicted, labels, weights = predicted[sure], labels[sure], weights[sure]
    tilted = weights * (1 + TILT * (1 - 2 * before[sure] / quota[sure]))

    mass = np.bincount(predicted, tilted, n_classes) + 1e-300
    effective_rows = mass**2 / (np.bincount(predicted, tilted**2, n_classes) + 1e-300)
    disagreeing = np.bincount(predicted, tilted * (labels != predicted), n_classes) / mass
    rates = _pool_rates(disagreeing * effective_rows, effective_rows)
    counts = np.bincount(predicted * n_classes + labels, weights, n_classes**2)
    destinations = _smooth_destinations(counts.reshape(n_classes, n_classes))
    # Past (K - 1) / K a label would say more about the other classes than about its own.
    rates = rates.clip(1e-4, 0.9 * (1 - 1 / n_classes))
    return np.diag(1 - rates) + rates[:, None] * destinations


def _pool_rates(wrong: np.ndarray, rows: np.ndarray) -> np.ndarray:
    pooled = (wrong.sum() + 0.25) / (rows.sum() + 0.5)
    pulls = np.array(list(RATE_VIEWS))[:, None]
    a, b = pulls * pooled, pulls * (1 - pooled)
    evidence = (betaln(wrong + a, rows - wrong + b) - betaln(a, b)).sum(axis=1)
    return softmax(evidence + np.log(list(RATE_VIEWS.values()))) @ ((wrong + a) / (rows + pulls))


def _smooth_destinations(counts: np.ndarray) -> np.ndarray:
    """Each class's wrong labels, pulled toward where wrong labels go overall."""
    np.fill_diagonal(counts, 0)
    usual = (counts.sum(axis=0) + 5) * (1 - np.eye(len(counts)))
    usual /= usual.sum(axis=1, keepdims=True)
    seen, totals = counts > 0, counts.sum(axis=1)

    def evidence(pull: float) -> float:
        cells = gammaln(counts[seen] + pull * usual[seen]) - gammaln(pull * usual[seen])
        return cells.sum() + (gammaln(pull) - gammaln(pull + totals)).sum()

    smoothed = counts + max(DESTINATION_PULLS, key=evidence) * usual
    return smoothed / smoothed.sum(axis=1, keepdims=True)


def recognition(
    shares: np.ndarray, labels: np.ndarray, weights: np.ndarray, matrix: np.ndarray
) -> np.ndarray:
    """For each label, from 0 to 1: how far the model's disagreement with it can be believed.

    A class that is rare, or hidden inside another, is never the likeliest anywhere, and counting
    would put all its rows down to noise. So a label must lead among the rows most likely to have
    it. Failing that it must look like the others, in a table whose noise plainly goes everywhere.
    """
    n_classes = shares.shape[1]
    sizes = np.bincount(labels, minlength=n_classes)
    leads = [_best_lead(shares[:, k], labels, weights, k, sizes[k]) for k in range(n_classes)]
    trust = np.clip(np.array(leads) / RECOGNITION, 0, 1)
    inflows = (matrix.sum(axis=0) - np.diag(matrix)) / (n_classes - 1)
    if (trust == 1).sum() >= 2:
        usual = np.median(inflows[trust == 1])
        if usual * (n_classes - 1) > 0.1:
            typical = np.abs(np.log(inflows / usual)) < np.log(2)
            trust[typical & (sizes > usual * len(labels) / 2)] = 1
    return trust


def _best_lead(
    share: np.ndarray, labels: np.ndarray, weights: np.ndarray, label: int, size: int
) -> float:
    """The label's largest lead over any other in its top 4, 6, 9... rows, in standard errors."""
    n_rows = min(len(share), 4 * size + 4)
    top = np.argpartition(-share, n_rows - 1)[:n_rows]
    top, best, length = top[np.argsort(-share[top], kind="stable")], 0.0, 4
    while length < 1.5 * n_rows:
        rows = top[:length]
        counts = np.bincount(labels[rows], weights[rows] / weights[rows].mean(), label + 1)
        own, counts[label] = counts[label], 0
        best = max(best, (own - counts.max()) / np.sqrt(own + counts.max()))
        length += length // 2
    return best
