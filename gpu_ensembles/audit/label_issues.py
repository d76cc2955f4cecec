"""From the probabilities of the true classes to a judgement of each label."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from gpu_ensembles.device.arrays import spans_of
from gpu_ensembles.device.cpu import Cpu
from gpu_ensembles.device.rowwise import RUN_CELLS, SECONDS_PER_CELL
from gpu_ensembles.estimators.reviewed import Reviews, labels_of
from gpu_ensembles.noise.noise_model import FLAG_ABOVE, NoiseModel
from gpu_ensembles.noise.review_sample import CONFIRMED, NOT_REVIEWED
from gpu_ensembles.training.dataset import RowLabels

# From P(true | x), the given labels and the reviews' codes to P(true | all of those).
Posterior: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def confirmed_posterior(
    noise: NoiseModel, probabilities: np.ndarray, labels: np.ndarray, reviews: np.ndarray
) -> np.ndarray:
    """The `Posterior` before any review: a confirmed row is right, and teaches nothing."""
    posterior, sure = noise.posterior(probabilities, labels), reviews == CONFIRMED
    posterior[sure] = labels[sure, None] == np.arange(posterior.shape[1])
    return posterior


@dataclass(frozen=True)
class LabelIssues:
    """For one partition. `counts[true, given]` is the expected number of such rows.

    A row without a label has NaN for `p_wrong`, and its review or likeliest class is suggested.
    """

    rows: RowLabels
    suggested: np.ndarray
    p_wrong: np.ndarray
    is_reviewed: np.ndarray
    counts: np.ndarray

    @classmethod
    def find(
        cls,
        posterior_of: Posterior,
        reviews: Reviews,
        n_threads: int,
        rows: RowLabels,
        probabilities: np.ndarray,
    ) -> Self:
        n_classes, labelled = probabilities.shape[1], np.flatnonzero(rows.codes >= 0)
        suggested, p_wrong = rows.codes.copy(), np.full(len(rows.codes), np.nan)
        codes, blank = reviews.of(rows), rows.codes < 0
        guesses = probabilities[blank].argmax(axis=1)
        suggested[blank] = np.where(codes[blank] >= 0, codes[blank], guesses)

        def judge(span: np.ndarray) -> np.ndarray:
            """Fills in these rows, and returns their counts by given label and true class."""
            counts = np.zeros((n_classes, len(reviews.classes)))
            for run in spans_of(len(span), max(RUN_CELLS // n_classes, 1)):
                own = span[run]
                given, places = rows.codes[own], np.arange(len(own) + 1)
                posterior = posterior_of(probabilities.take(own, axis=0), given, codes[own])
                numbered, present = pd.factorize(given)
                by_label = np.ones(len(own)), numbered, places
                sums = sparse.csc_array(by_label, (len(present), len(own))) @ posterior
                counts[present, : sums.shape[1]] += sums
                posterior[places[:-1], given] = 0
                p_wrong[own] = wrong = (posterior @ np.ones(sums.shape[1])).clip(0, 1)
                flagged = np.flatnonzero(wrong > FLAG_ABOVE)
                suggested[own[flagged]] = posterior[flagged].argmax(axis=1)
            return counts

        # One span for each thread, since each holds a matrix of counts.
        spans = np.array_split(labelled, min(n_threads, 1 + len(labelled) // n_classes))
        with Cpu(n_threads) as cpu:
            counts = sum(cpu.map(judge, spans, probabilities.size * SECONDS_PER_CELL))
        is_reviewed = (codes != NOT_REVIEWED) & (codes != CONFIRMED)
        return cls(rows, suggested, p_wrong, is_reviewed, np.transpose(counts))

    def table(self, classes: pd.Series, has_missing: bool, has_reviews: bool) -> pd.DataFrame:
        """The two flags speak of the whole table, so that all partitions get the same columns."""
        columns = {
            "given": labels_of(classes, self.rows.codes, has_missing),
            "suggested": labels_of(classes, self.suggested, False),
            "p_wrong": self.p_wrong,
            "flagged": self.p_wrong > FLAG_ABOVE,
        }
        columns |= {"reviewed": self.is_reviewed} if has_reviews else {}
        return pd.DataFrame(columns, self.rows.index, copy=False)
