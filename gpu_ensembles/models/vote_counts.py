"""Predictions and probabilities from vote counts, which have a column for each class."""

import numpy as np


def leaders(vote_counts: np.ndarray) -> np.ndarray:
    """Each row's first class with the most votes. NumPy's `argmax` is slow on rows of two."""
    return (
        (vote_counts[:, 1] > vote_counts[:, 0]).view(np.uint8)
        if vote_counts.shape[1] == 2
        else vote_counts.argmax(axis=1)
    )


def vote_probabilities(vote_counts: np.ndarray) -> np.ndarray:
    """Each row of the vote counts divided by its sum; NaN for a row without votes."""
    with np.errstate(invalid="ignore"):
        return vote_counts / vote_counts.sum(axis=1, keepdims=True, dtype=np.float64)
