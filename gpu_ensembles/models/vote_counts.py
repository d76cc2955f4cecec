"""Predictions and probabilities from vote counts, which have a column for each class."""

from collections.abc import Iterable

import numpy as np

from gpu_ensembles.device.arrays import Array, module_of

# What a row's weighted votes add up to. It leaves a uint32 room for rounding.
WEIGHTED_TOTAL = 2**31


def weighted_sum(terms: Iterable[tuple[Array, Array]]) -> Array:
    """The sum of weight * vote_counts over (weight, vote_counts), each term rounded to uint32."""
    return sum(module_of(c).rint(c * weight).astype(np.uint32) for weight, c in terms)


def leaders(vote_counts: np.ndarray) -> np.ndarray:
    """Each row's first class with the most votes. `argmax` is slow on two columns."""
    return (
        (vote_counts[:, 1] > vote_counts[:, 0]).view(np.uint8)
        if vote_counts.shape[1] == 2
        else vote_counts.argmax(axis=1)
    )


def vote_probabilities(vote_counts: np.ndarray) -> np.ndarray:
    """Each row of the vote counts divided by its sum; NaN for a row without votes."""
    with np.errstate(invalid="ignore"):
        return vote_counts / vote_counts.sum(axis=1, keepdims=True, dtype=np.float64)


def observed_probabilities(noise_matrix: np.ndarray, vote_counts: Array) -> Array:
    """P(given label | x) = P(true class | x) @ noise_matrix, from votes for the true class."""
    return vote_probabilities(vote_counts) @ module_of(vote_counts).asarray(noise_matrix)
