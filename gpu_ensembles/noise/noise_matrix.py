"""Counting which labels the most confident rows of each class were given.

Random flips land on those rows as on any others, while overlapping classes keep away from them. So
their labels bound the noise matrix from above: they are the anchor points of Liu and Tao (2016).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln, log_softmax

# The confident fraction of a class: 60% on small tables, falling as 20 / sqrt(n) on large ones.
MAX_CONFIDENT_FRACTION, CONFIDENT_SCALE = 0.6, 20
MIN_CONFIDENT_ROWS = 3
# The overall rate counts for so many rows in each class's own.
POOLED_ROWS = 25
# The strengths of a Dirichlet prior on where wrong labels go, of which the likeliest is taken.
DESTINATION_PRIORS = (0.5, 2, 8, 32, 128, 1000)


def max_flip_rate(n_classes: int) -> float:
    """Past (K - 1) / K, a label would say more about the other classes than about its own."""
    return 0.9 * (1 - 1 / n_classes)


@dataclass(frozen=True)
class ConfidentCounts:
    """Of `rows[j]` confident rows of class j, `mislabelled[j, k]` have another label k.

    They are about `fraction` of the class. Weighted rows count by their effective number.
    """

    rows: np.ndarray
    mislabelled: np.ndarray
    fraction: float

    @classmethod
    def count(cls, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        """Label k is counted on the rows of class j that look least like class k.

        One set of rows for all labels would not do: the middle of a graded scale overlaps with one
        neighbour or the other everywhere.
        """
        n_rows, n_classes = logits.shape
        fraction = min(MAX_CONFIDENT_FRACTION, CONFIDENT_SCALE / np.sqrt(n_rows))
        # Ties must not go by position, since tables are often sorted by label.
        shuffled = np.random.RandomState(0).permutation(n_rows)
        logs, labels, weights = (
            log_softmax(logits[shuffled], 1),
            labels[shuffled],
            weights[shuffled],
        )
        sizes = weights @ np.exp(logs)
        rows, mislabelled = np.zeros(n_classes), np.zeros((n_classes, n_classes))
        for own in np.flatnonzero(sizes > 0.5).tolist():
            members = _lowest(-logs[:, own], weights, sizes[own])
            given, weight = labels[members], weights[members]
            quota = min(max(fraction * sizes[own], MIN_CONFIDENT_ROWS), weight.sum())
            effective = weight.sum() / (weight @ weight)
            rows[own] = effective * quota
            for other in set(given.tolist()) - {own}:
                far = _lowest(logs[members, other] - logs[members, own], weight, quota)
                mislabelled[own, other] = effective * weight[far][given[far] == other].sum()
        return cls(np.maximum(rows, mislabelled.sum(axis=1)), mislabelled, fraction)

    def divided_by(self, redundancy: float) -> Self:
        return replace(self, rows=self.rows / redundancy, mislabelled=self.mislabelled / redundancy)

    def destinations(self) -> np.ndarray:
        """Where each class's wrong labels go, pulled toward where wrong labels go overall."""
        counts = self.mislabelled
        usual = (counts.sum(axis=0) + 5) * (1 - np.eye(len(counts)))
        usual /= usual.sum(axis=1, keepdims=True)
        cells, totals = np.nonzero(counts), counts.sum(axis=1)

        def evidence(prior: float) -> float:
            seen = gammaln(counts[cells] + prior * usual[cells]) - gammaln(prior * usual[cells])
            return seen.sum() + (gammaln(prior) - gammaln(prior + totals)).sum()

        prior = max(DESTINATION_PRIORS, key=evidence)
        return (counts + prior * usual) / (totals + prior)[:, None]

    def upper_rates(self) -> np.ndarray:
        """Each class's flip rate if all disagreement were noise, pulled toward the overall rate."""
        wrong = self.mislabelled.sum(axis=1)
        overall = (wrong.sum() + 0.25) / (self.rows.sum() + 0.5)
        rates = (wrong + POOLED_ROWS * overall) / (self.rows + POOLED_ROWS)
        return rates.clip(0, max_flip_rate(len(rates)))


def as_matrix(rates: np.ndarray, destinations: np.ndarray) -> np.ndarray:
    """P(given | true), with a row for each true class. No flip is ruled out altogether."""
    rates = rates.clip(1e-4)
    matrix = rates[:, None] * destinations
    np.fill_diagonal(matrix, 1 - rates)
    return matrix


def _lowest(scores: np.ndarray, weights: np.ndarray, total: float) -> np.ndarray:
    """The positions of the lowest scores whose weights add up to about `total`; at least one."""
    order = np.argsort(scores)
    return order[: max(1, np.searchsorted(np.cumsum(weights[order]), total + 0.5))]
