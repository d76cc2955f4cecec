"""Dividing the disagreement on confident rows between flipped labels and overlapping classes.

The table alone cannot settle that, so this is a Bayesian average. With K classes, a confident row
of class k has another label with probability

    flip_k + overlap_k * (1 - flip_k * K / (K - 1)).

Overlap is expected where a class is hard to tell from the others even once all the disagreement is
put down to flips. With `error_k` the expected error on class k under that correction, and `f` the
confident fraction,

    logit(overlap_k) = logit(error_k) + 0.8 log(min(f, 0.45)) - 0.6 + u + u_k,

where u is shared by all classes, and both u and u_k follow Student's t. The coefficients were
fitted on public tables with and without injected noise.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from scipy.special import betainc, expit, logit, ndtr, softmax

from gpu_ensembles.noise.noise_matrix import ConfidentCounts, max_flip_rate

OVERLAP_INTERCEPT, FRACTION_SLOPE = -0.6, 0.8
# On a small table f is high, but so is an error that comes from having few rows to learn from.
MAX_FRACTION = 0.45
OVERLAP_SCALE, DEGREES_OF_FREEDOM = 0.55, 5
# The prior on flips. Either there are none, or the classes' rates are drawn from a beta
# distribution whose concentration makes them unrelated, similar or equal, with these chances.
NO_FLIPS, CONCENTRATIONS, CHANCES = 0.14, (1, 15, np.inf), np.array([0.56, 0.07, 0.23])
# Its mean is Beta(1, DECAY + slope * error^2), with a slope for each concentration: where even the
# corrected model errs often, weak features are a likelier cause of disagreement than heavy noise.
DECAY, DECAY_SLOPES = 1.5, np.array([9, 15, 15])
# The error is a fraction of that of guessing. Weak normal scores already reach this one.
MAX_TABLE_ERROR = 0.75
# Real noise is never exactly of this form, so no count weighs more than this many rows.
MAX_EFFECTIVE_ROWS = 1500
# The grids over which the integrals are taken. Rates are fractions of `max_flip_rate`.
RATES, OVERLAP_LOGITS, SHARED_SHIFTS = (
    np.linspace(0, 1, 46),
    np.linspace(-12, 6, 55),
    np.linspace(-4, 6, 21),
)


@dataclass(frozen=True)
class FlipRates:
    """The posterior, as a mixture of hypotheses on the shared shift and the classes' rates.

    Under hypothesis h, class k has the mean rate `rates[k, h]`, and the rate over all rows has the
    mean `totals[h]` and the standard deviation `spreads[h]`.
    """

    log_weights: np.ndarray
    rates: np.ndarray
    totals: np.ndarray
    spreads: np.ndarray

    @classmethod
    def infer(cls, counts: ConfidentCounts, priors: np.ndarray, errors: np.ndarray) -> Self:
        """`priors` and `errors` are each class's size and expected error, fully corrected."""
        flips = RATES * max_flip_rate(len(priors))
        table_error = min(priors @ errors / max(1 - priors @ priors, 1e-9), MAX_TABLE_ERROR)
        centres = (
            logit(errors.clip(0.005, 0.995))
            + FRACTION_SLOPE * np.log(min(counts.fraction, MAX_FRACTION))
            + OVERLAP_INTERCEPT
        )
        overlap = _student(OVERLAP_LOGITS - centres[:, None, None] - SHARED_SHIFTS[:, None])
        # The axes are class, shared shift and flip rate; then class, shift and distribution.
        likelihood = overlap @ _likelihood(counts, flips)
        distributions, chances = _rate_distributions(), _prior_chances(table_error)
        evidence, first, second = (likelihood @ (distributions * flips**n).T for n in range(3))
        rates = (first / evidence).reshape(len(priors), -1)
        variances = (second / evidence).reshape(len(priors), -1) - rates**2
        prior = np.log(_student(SHARED_SHIFTS)[:, None] * chances)
        spreads = np.sqrt(priors**2 @ variances.clip(0) + (flips[1] / 3) ** 2)
        return cls((prior + np.log(evidence).sum(axis=0)).ravel(), rates, priors @ rates, spreads)

    def mean(self) -> np.ndarray:
        """Each class's expected flip rate."""
        return self.rates @ softmax(self.log_weights)

    def given_total(self, total: float) -> np.ndarray:
        """The same, if this fraction of all labels is known to be flipped."""
        fit = np.square((total - self.totals) / self.spreads) / 2 + np.log(self.spreads)
        weights = softmax(self.log_weights - fit)
        return (self.rates @ weights + 1e-9) * total / (self.totals @ weights + 1e-9)

    def rise_with(self, log_odds: float, level: float) -> float:
        """How far the expected rate over all rows rises on evidence that all classes have flips.

        A hypothesis gets the whole `log_odds` if its lowest rate reaches `level`, and else a part
        in proportion. A plateau in one class alone is common among recorded outcomes.
        """
        reach = np.minimum(self.rates.min(axis=0) / level, 1)
        informed = softmax(self.log_weights + log_odds * reach)
        return float(self.totals @ (informed - softmax(self.log_weights)))

    def quantile(self, level: float) -> float:
        """Of the flip rate over all rows."""
        grid = np.linspace(0, 1, 401)
        below = ndtr((grid[:, None] - self.totals) / self.spreads) @ softmax(self.log_weights)
        return float(np.interp(level, below, grid))


def _student(deviations: np.ndarray) -> np.ndarray:
    """Probabilities over the last axis."""
    squares = np.square(deviations / OVERLAP_SCALE) / DEGREES_OF_FREEDOM
    density = (1 + squares) ** (-(DEGREES_OF_FREEDOM + 1) / 2)
    return density / density.sum(axis=-1, keepdims=True)


def _likelihood(counts: ConfidentCounts, flips: np.ndarray) -> np.ndarray:
    """The binomial likelihood by class, overlap and flip rate, up to a factor for each class."""
    n_classes, overlap = len(counts.rows), expit(OVERLAP_LOGITS)[:, None]
    chance = flips + overlap * (1 - flips * n_classes / (n_classes - 1))
    wrong = counts.mislabelled.sum(axis=1)
    outcomes = np.stack([wrong, counts.rows - wrong]) / (1 + counts.rows / MAX_EFFECTIVE_ROWS)
    logs = np.tensordot(outcomes.T, np.log([chance, 1 - chance]), 1)
    return np.exp((logs - logs.max(axis=(1, 2), keepdims=True)).clip(-70))


@cache
def _rate_distributions() -> np.ndarray:
    """Each distribution that the classes' rates may be drawn from: no flips, then by mean."""
    means, points = RATES[1:-1, None], np.eye(len(RATES))
    edges = np.concatenate([[0], (RATES[1:] + RATES[:-1]) / 2, [1]])
    distributions = [
        np.diff(betainc(size * means, size * (1 - means), edges)) if size < np.inf else points[1:-1]
        for size in CONCENTRATIONS
    ]
    return np.vstack([points[0], *distributions]).clip(0)


def _prior_chances(table_error: float) -> np.ndarray:
    """Of each of `_rate_distributions`."""
    density = (1 - RATES[1:-1]) ** (DECAY + DECAY_SLOPES[:, None] * table_error**2 - 1)
    return np.append(NO_FLIPS, CHANCES[:, None] * density / density.sum(axis=1, keepdims=True))
