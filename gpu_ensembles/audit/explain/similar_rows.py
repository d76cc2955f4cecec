"""The rows of a sample that are most like a given row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_ensembles.audit.explain.levels import MISSING, N_LEVELS, Scale
from gpu_ensembles.device.arrays import spans_of

N_SIMILAR, N_CANDIDATES = 5, 40
# A column's rarer categories have no coordinate of their own. The leaves still tell them apart.
MAX_CATEGORIES = 24
BATCH_CELLS = 2**20


@dataclass(frozen=True)
class Placed:
    """Rows as `points`, as `leaves[row, tree]`, and by arrays of codes for their `groups`."""

    points: np.ndarray
    leaves: np.ndarray
    groups: Sequence[np.ndarray]


def as_points(scales: Sequence[Scale], levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Coordinates in which the squared distance between two rows is sum(weight * d^2).

    d is the difference in rank, from 0 to 1, or sqrt(1 / 2) between two categories.
    """
    parts = []
    for scale, own, weight in zip(scales, levels.T, weights, strict=True):
        if scale.is_ordered:
            is_missing = own == MISSING
            part = np.column_stack([np.where(is_missing, 0, own / N_LEVELS - 0.5), is_missing / 2])
        else:
            part = (own[:, None] == np.arange(min(len(scale.marks), MAX_CATEGORIES))) / 2
        parts.append((part * np.sqrt(weight)).astype(np.float32))
    return np.hstack(parts)


def most_similar(rows: Placed, sample: Placed) -> tuple[np.ndarray, np.ndarray]:
    """For each row, places in the sample and the fraction of trees in which they share its leaf.

    The nearest N_CANDIDATES outside the row's group are ranked by that fraction (Breiman's
    proximity), and then by distance. The place is -1 where too few rows are left.
    """
    n_rows, n_sampled = len(rows.points), len(sample.points)
    n_candidates = min(N_CANDIDATES, n_sampled)
    varies = np.ptp(sample.points, axis=0) > 0
    points, others = rows.points[:, varies], sample.points[:, varies]
    lengths, others = np.square(others).sum(axis=1), np.ascontiguousarray(-2 * others.T)
    places, proximities = [], []
    for span in spans_of(n_rows, 1 + BATCH_CELLS // n_sampled):
        # A row's own squared length is left out, since it changes no ranking.
        distances = points[span] @ others
        distances += lengths
        for own, theirs in zip(rows.groups, sample.groups, strict=True):
            distances[own[span, None] == theirs] = np.inf
        nearest = np.argpartition(distances, n_candidates - 1, axis=1)[:, :n_candidates]
        distances = np.take_along_axis(distances, nearest, axis=1)
        shared = (sample.leaves[nearest] == rows.leaves[span, None]).mean(axis=2)
        shared[np.isinf(distances)], nearest[np.isinf(distances)] = -1, -1
        order = np.lexsort((nearest, distances, -shared))[:, :N_SIMILAR]
        places.append(np.take_along_axis(nearest, order, axis=1))
        proximities.append(np.take_along_axis(shared, order, axis=1))
    return np.concatenate(places), np.concatenate(proximities)
