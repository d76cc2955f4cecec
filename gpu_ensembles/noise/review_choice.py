"""Which rows to review next: the likeliest errors, and some at random that teach the most."""

import numpy as np

from gpu_ensembles.noise.review_sample import NOT_REVIEWED, highest, uniforms

TOP_FRACTION = 0.62
# The others are drawn in proportion to p (1 - p) plus this, so that any row may come up.
MIN_DRAWING_SIZE = 0.015


def shortlist(
    p_wrong: np.ndarray, reviews: np.ndarray, numbers: np.ndarray, k: int, seed: int
) -> np.ndarray:
    """The positions of the rows of one partition, 2 k at most, that could be among the next k.

    `next_reviews` gives the same rows from all the shortlists as from the whole table.
    """
    rows = np.flatnonzero(reviews == NOT_REVIEWED)
    suspicion, priorities = _keys(p_wrong[rows], numbers[rows], seed)
    return rows[np.union1d(highest(suspicion, k), highest(priorities, k))]


def next_reviews(p_wrong: np.ndarray, numbers: np.ndarray, k: int, seed: int) -> np.ndarray:
    """The positions of k of these shortlisted rows, the likeliest error first.

    The sum of their `p_wrong` is the number of errors that the review should find.
    """
    suspicion, priorities = _keys(p_wrong, numbers, seed)
    priorities[highest(suspicion, round(TOP_FRACTION * k))] = np.inf
    rows = highest(priorities, k)
    return rows[np.argsort(-suspicion[rows])]


def _keys(p_wrong: np.ndarray, numbers: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Ties in `p_wrong` go by chance, since tables are often sorted."""
    chances = uniforms(seed, "review", numbers)
    sizes = p_wrong * (1 - p_wrong) + MIN_DRAWING_SIZE
    return (p_wrong + 1e-100) * (1 - 1e-7 * chances), sizes / chances
