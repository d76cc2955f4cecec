"""The few rows of a table that learning from reviews needs: those reviewed, and a weighted sample.

A row's review is the code of its true class, or one of the negative codes below. Classes that the
labels lack take the codes after the last column of the probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gpu_ensembles.device.hashing import random_keys

NOT_REVIEWED = -1
# The label is wrong, but the reviewer cannot say what is right.
WRONG = -2
# The label is right, but wrong ones that were seen may have gone unreported, so it teaches nothing.
CONFIRMED = -3

SAMPLE_ROWS = 4096
# A row is sampled in proportion to this plus the probability of the other classes, so that a few
# errors in a long table are not missed.
MIN_SAMPLING_SIZE = 0.1


def uniforms(seed: int, purpose: str, numbers: np.ndarray) -> np.ndarray:
    """A random number between 0 and 1, exclusive, for each row number."""
    return ((random_keys(seed, purpose, numbers) >> np.uint64(12)) + 0.5) / 2**52


def highest(keys: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k highest keys, in any order."""
    return np.argpartition(-keys, k)[:k] if k < len(keys) else np.arange(len(keys))


@dataclass(frozen=True, eq=False)
class AuditedRows:
    """Rows with their numbers in the whole table, labels as first given, P(true | x) and reviews.

    `predictions` are class codes, for `true_accuracy`; any other number is a class that no row has.
    """

    numbers: np.ndarray
    labels: np.ndarray
    probabilities: np.ndarray
    reviews: np.ndarray
    predictions: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """In the order of their numbers, so that results do not depend on the partitions."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        rows = cls(*map(np.concatenate, columns))
        return rows.take(np.argsort(rows.numbers))

    @property
    def is_wrong(self) -> np.ndarray:
        """Whether a review found the label wrong."""
        return (self.reviews == WRONG) | ((self.reviews >= 0) & (self.reviews != self.labels))

    def sampling_sizes(self) -> np.ndarray:
        return MIN_SAMPLING_SIZE + 1 - self.probabilities[np.arange(len(self)), self.labels]

    def priorities(self) -> np.ndarray:
        return self.sampling_sizes() / uniforms(0, "unseen", self.numbers)


@dataclass(frozen=True, eq=False)
class ReviewSample:
    """Every reviewed row, and a priority sample (Duffield, Lund and Thorup 2007) of the others.

    Merging the samples of any partitions gives the sample of the whole table. Confirmed rows are
    only counted. `n_agreeing` rows are predicted as labelled and are unreviewed or confirmed.
    """

    reviewed: AuditedRows
    candidates: AuditedRows
    n_rows: int
    n_unreviewed: int
    n_agreeing: int

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        labels: np.ndarray,
        reviews: np.ndarray,
        numbers: np.ndarray | None = None,
        predictions: np.ndarray | None = None,
    ) -> Self:
        """Of one partition, whose rows have these `numbers`, or by default of a whole table."""
        numbers = np.arange(len(labels)) if numbers is None else numbers
        predictions = labels if predictions is None else predictions
        rows = AuditedRows(numbers, labels, probabilities, reviews, predictions)
        is_open, is_reviewed = reviews == NOT_REVIEWED, (reviews >= 0) | (reviews == WRONG)
        n_open = int(is_open.sum())
        # One more row is kept, since its priority sets the weights of the others.
        kept = highest(rows.priorities() * is_open, min(SAMPLE_ROWS + 1, n_open))
        return cls(
            rows.take(np.flatnonzero(is_reviewed)),
            rows.take(np.sort(kept)),
            len(rows),
            n_open,
            int(((predictions == labels) & ~is_reviewed).sum()),
        )

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        candidates = AuditedRows.concatenate([part.candidates for part in parts])
        return cls(
            AuditedRows.concatenate([part.reviewed for part in parts]),
            candidates.take(np.sort(highest(candidates.priorities(), SAMPLE_ROWS + 1))),
            sum(part.n_rows for part in parts),
            sum(part.n_unreviewed for part in parts),
            sum(part.n_agreeing for part in parts),
        )

    def unreviewed(self) -> tuple[AuditedRows, np.ndarray]:
        """The sampled rows, and how many unreviewed rows each stands for."""
        if len(self.candidates) == self.n_unreviewed:
            return self.candidates, np.ones(self.n_unreviewed)
        priorities = self.candidates.priorities()
        rows = self.candidates.take(priorities > priorities.min())
        weights = np.maximum(1, priorities.min() / rows.sampling_sizes())
        return rows, weights * self.n_unreviewed / weights.sum()
