"""Estimating P(given label | true class) from the rows whose class is surest."""

import numpy as np
from scipy.special import betainc, betaln, gammaln, ndtri, softmax

from gpu_ensembles.ensemble.selection import RARE_SHARE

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
# To call the first of these parts of a label's rows wrong takes no proof that its class exists;
# to call the second part wrong, or any part of a rare label's, takes PROOF standard errors of it.
DOUBTFUL_SHARES = (0.65, 0.85)
PROOF = 3
# The part of each class on which noise into such a label is checked.
FAR_SHARE = 0.15
# Shares have skill if it is this many standard errors, or their correlation with the labels may be
# this high. On a small table that cannot be ruled out.
SKILL_ERRORS, LEAST_CORRELATION = 4, 0.1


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
    shares: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    matrix: np.ndarray,
    wrong: np.ndarray,
) -> np.ndarray:
    """For each label, from 0 to 1: how far to believe that the part `wrong` of its rows is wrong.

    A class that is rare, or hidden inside another, is never the likeliest anywhere, and counting
    would put all its rows down to noise. To be believed in that, the label must lead among the rows
    most likely to have it, and turn up among those least likely; or else look like the others, in a
    table whose noise plainly goes everywhere.
    """
    n_classes = shares.shape[1]
    if not _has_skill(shares, labels, weights):
        return np.zeros(n_classes)
    sizes, trust = np.bincount(labels, minlength=n_classes), np.ones(n_classes)
    needed = np.interp(wrong, DOUBTFUL_SHARES, (0, PROOF))
    needed[np.bincount(labels, weights, n_classes) < RARE_SHARE / n_classes * len(labels)] = PROOF
    predicted = shares.argmax(axis=1)
    for label in np.flatnonzero(needed).tolist():
        column = shares[:, label]
        trust[label] = min(_proof(column, labels, weights, label) / needed[label], 1) ** 2
        trust[label] *= _plateau(column, predicted, labels == label, matrix[:, label], label)
    inflows = (matrix.sum(axis=0) - np.diag(matrix)) / (n_classes - 1)
    if (trust == 1).sum() >= 2:
        usual = np.median(inflows[trust == 1])
        if usual * (n_classes - 1) > 0.1:
            typical = np.abs(np.log(inflows / usual)) < np.log(2)
            trust[typical & (sizes > usual * len(labels) / 2)] = 1
    return trust


def _has_skill(shares: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> bool:
    """False if the shares are shown to say next to nothing, and the labels cannot be judged."""
    n_rows, n_classes = shares.shape
    centred = shares - weights @ shares / n_rows
    priors = np.bincount(labels, weights, n_classes) / n_rows
    agreement = weights * centred[np.arange(n_rows), labels]
    spreads = (weights @ np.square(centred).sum(axis=1) / n_rows) * (1 - priors @ priors)
    errors = agreement.sum() / (np.linalg.norm(agreement) + 1e-300)
    most_correlation = (agreement.mean() + agreement.std() / np.sqrt(n_rows)) / np.sqrt(
        spreads + 1e-300
    )
    return bool(errors > SKILL_ERRORS or most_correlation > LEAST_CORRELATION)


def _proof(share: np.ndarray, labels: np.ndarray, weights: np.ndarray, label: int) -> float:
    """How far beyond chance the label fills its top 4, 6, 9... rows, where it leads among them."""
    is_own = labels == label
    n_rows, chance = min(len(share), 4 * is_own.sum() + 4), np.average(is_own, weights=weights)
    top = np.argpartition(-share, n_rows - 1)[:n_rows]
    top, least_likely, length = top[np.argsort(-share[top], kind="stable")], 0.5, 4
    while length < 1.5 * n_rows:
        rows = top[:length]
        counts = np.bincount(labels[rows], weights[rows] / weights[rows].mean(), label + 1)
        own, counts[label] = counts[label], 0
        if own > counts.max():
            least_likely = min(least_likely, betainc(own, len(rows) - own + 1, chance))
        length += length // 2
    return -ndtri(least_likely)


def _plateau(
    share: np.ndarray, predicted: np.ndarray, is_own: np.ndarray, inflows: np.ndarray, label: int
) -> float:
    """At most what part of the supposed noise shows in the rows of each class least like the label.

    Wrong labels land on those rows as on any others. An overlapping class keeps away from them.
    """
    order, sizes = np.lexsort((share, predicted)), np.bincount(predicted)
    classes = predicted[order]
    ranks = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[classes]
    far = order[(ranks < FAR_SHARE * sizes[classes]) & (classes != label)]
    found, expected = is_own[far].sum(), inflows[predicted[far]].sum()
    return min(1, (found + np.sqrt(found + 1)) / max(expected, 1e-9))
