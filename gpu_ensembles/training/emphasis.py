"""How boosting turns the votes so far into the next round's weights.

Weights are kept as base-2 logarithms in fixed point. Integers make them the same on every device,
and subtracting the largest before exponentiating keeps them usable after any number of rounds.
"""

import copy
import math
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of
from gpu_ensembles.device.choice import Device
from gpu_ensembles.device.kernels import at, signed, twin

# The same as in emphasis.cu.
LOG_BITS = 24
SHAPE_BITS = 16
POWER_TABLE_BITS = 12
# The heaviest row's weight is 2**WEIGHT_BITS, so the sum over 2**31 rows still fits an int64.
WEIGHT_BITS = 31
# The logarithm of a weight of zero, with room to add to it.
NEVER = -(2**62)


def fixed_log(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.maximum(np.rint(np.log2(values) * 2**LOG_BITS), NEVER).astype(np.int64)


class Emphasis(Protocol):
    """The log weights of one or more chains of members, as int64 [chain, row]."""

    log_weights: Array

    def update(self, predictions: Array) -> None:
        """Take in the newest member of each chain: its class for every row."""


class Exponentiator:
    def __init__(self, device: Device) -> None:
        self._device = device
        fractions = np.arange(2**POWER_TABLE_BITS) / 2**POWER_TABLE_BITS
        self._powers = device.put(np.rint(2 ** (WEIGHT_BITS - fractions)).astype(np.int64))

    def __call__(self, log_weights: Array) -> Array:
        """Integer weights in the proportions of `2**log_weights`, each chain on its own scale."""
        xp, (n_chains, n_rows) = self._device.xp, log_weights.shape
        weights = xp.empty(log_weights.shape, np.int64)
        # Along an axis, CuPy would reduce a single chain with a single block.
        peaks = log_weights.max(axis=1) if n_chains > 1 else log_weights.max().reshape(1)
        self._device.run(exponentiate, n_rows, n_chains, log_weights, peaks, self._powers, weights)
        return weights


class BetaEmphasis:
    """Vote-boosting: a row's weight is the beta density at its split of votes, whatever its label.

    With v1 and v2 the votes of its two leading classes, p = (v1 + 1) / (v1 + v2 + 2), and the
    weight is prior * (p (1 - p)) ** (shape - 1).

    `priors` are log weights that multiply the emphasis: the user's, and NEVER for held-out rows.
    """

    _BY_CHAIN = "_exponents", "_priors", "vote_counts", "_leads", "log_weights"

    def __init__(
        self, device: Device, shapes: Sequence[float], priors: Array, n_classes: int, n_rounds: int
    ) -> None:
        xp, self._device, self._priors = device.xp, device, priors
        exponents = np.rint((np.array(shapes) - 1) * 2**SHAPE_BITS).astype(np.int64)
        self._exponents = device.put(exponents)
        self._logs = device.put(fixed_log(np.arange(n_rounds + 3)))
        self.vote_counts = xp.zeros((*priors.shape, n_classes), np.uint32)
        # The votes of each row's two leading classes.
        self._leads = xp.zeros((*priors.shape, 2), np.int32)
        self.log_weights = priors.copy()

    def update(self, predictions: Array) -> None:
        n_chains, n_rows, n_classes = self.vote_counts.shape
        inputs = predictions, self._exponents, self._logs, self._priors, n_classes
        self._device.run(
            emphasise, n_rows, n_chains, *inputs, self.vote_counts, self._leads, self.log_weights
        )

    def only(self, chains: np.ndarray) -> Self:
        """A copy with just these chains."""
        other, kept = copy.copy(self), self._device.put(chains)
        for name in self._BY_CHAIN:
            setattr(other, name, getattr(self, name)[kept])
        return other

    def followed_by(self, others: Sequence[Self]) -> Self:
        """A copy with the chains of the others too."""
        joined = copy.copy(self)
        for name in self._BY_CHAIN:
            arrays = [getattr(each, name) for each in (self, *others)]
            setattr(joined, name, self._device.xp.concatenate(arrays))
        return joined


class ErrorEmphasis:
    """AdaBoost (SAMME), for one chain: rows that a member gets wrong gain weight.

    A member with weighted error e among K classes has the vote a = learning_rate *
    (ln((1 - e) / e) + ln(K - 1)), and the weights of the rows that it gets wrong grow by exp(a).
    """

    def __init__(
        self, device: Device, labels: Array, priors: Array, n_classes: int, learning_rate: float
    ) -> None:
        self._labels, self._n_classes, self._learning_rate = labels, n_classes, learning_rate
        self._exponentiate = Exponentiator(device)
        self.log_weights = priors.copy()
        self.errors: list[float] = []
        self.votes: list[float] = []

    def update(self, predictions: Array) -> None:
        """A member no better than chance gets no vote, and changes no weight."""
        wrong, weights = predictions != self._labels, self._exponentiate(self.log_weights)
        sums = module_of(weights).stack([(weights * wrong).sum(), weights.sum()])
        wrong_weight, total_weight = sums.tolist()
        error = wrong_weight / total_weight
        # A flawless member counts as wrong on half a row, which keeps its vote finite.
        floored = error or 0.5 / wrong.size
        odds = (1 - floored) / floored * (self._n_classes - 1)
        vote = self._learning_rate * math.log(max(odds, 1))
        self.errors.append(error)
        self.votes.append(vote)
        self.log_weights += wrong * np.int64(round(vote / math.log(2) * 2**LOG_BITS))


@twin(cell_nanoseconds=2)
def emphasise(
    first_row: int,
    end_row: int,
    n_chains: int,
    predictions: np.ndarray,
    exponents: np.ndarray,
    logs: np.ndarray,
    priors: np.ndarray,
    n_classes: int,
    vote_counts: np.ndarray,
    leads: np.ndarray,
    log_weights: np.ndarray,
) -> None:
    for chain in range(n_chains):
        for row in range(at(first_row), at(end_row)):
            choice = at(predictions[chain, row])
            votes = signed(vote_counts[chain, row, choice]) + 1
            vote_counts[chain, row, choice] = votes
            first, second = signed(leads[chain, row, 0]), signed(leads[chain, row, 1])
            # A class that takes the lead had it, or shared it: the second count stays.
            second = second if votes > first else max(second, votes)
            first = max(first, votes)
            leads[chain, row, 0], leads[chain, row, 1] = first, second
            spread = logs[at(first + 1)] + logs[at(second + 1)] - 2 * logs[at(first + second + 2)]
            log_weights[chain, row] = priors[chain, row] + (exponents[chain] * spread >> SHAPE_BITS)


@twin(cell_nanoseconds=1)
def exponentiate(
    first_row: int,
    end_row: int,
    n_chains: int,
    log_weights: np.ndarray,
    peaks: np.ndarray,
    powers: np.ndarray,
    weights: np.ndarray,
) -> None:
    for chain in range(n_chains):
        for row in range(at(first_row), at(end_row)):
            drop = (peaks[chain] - log_weights[chain, row]) >> LOG_BITS - POWER_TABLE_BITS
            halvings = min(drop >> POWER_TABLE_BITS, WEIGHT_BITS + 1)
            weights[chain, row] = powers[at(drop & 2**POWER_TABLE_BITS - 1)] >> halvings
