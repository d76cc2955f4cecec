"""The first stage of cleansing: which labels a forest's out-of-bag votes go against."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpu_ensembles.device.products import one_blas_thread
from gpu_ensembles.noise.noise_fitting import fit_noise_model
from gpu_ensembles.training.scoring import ScoredRows

# No fraction of the votes is above this.
CLEAN_NOTHING = 1.0
NAMED_THRESHOLDS = {"majority": 0.5, "consensus": float(np.nextafter(1, 0))}


@dataclass(frozen=True)
class Suspects:
    """Training rows with their labels, voted classes, and fractions of votes against the label.

    Only rows marked `cleanable` are ever cleaned.
    """

    rows: np.ndarray
    labels: np.ndarray
    voted: np.ndarray
    against: np.ndarray
    cleanable: np.ndarray
    relabel: bool

    @classmethod
    def find(
        cls, given: ScoredRows, probabilities: np.ndarray, relabel: bool, protect: bool
    ) -> Self:
        """`probabilities` are out of bag for the `given` rows, and NaN where no member voted."""
        positions, labels = np.arange(len(probabilities)), given.labels
        has_votes = ~np.isnan(probabilities).any(axis=1)
        own = np.where(has_votes, probabilities[positions, labels], 1)
        # A label that ties for the lead stands.
        voted = np.where(probabilities.max(axis=1) > own, probabilities.argmax(axis=1), labels)
        cleanable = has_votes.copy()
        if protect and has_votes.any():
            voted_on = ScoredRows(None, given.classes, labels, given.weights)
            voted_on = voted_on.take(positions[has_votes])
            cleanable[has_votes] = _within_expected_noise(voted_on, probabilities)
        # Rounding keeps a fraction that equals a threshold from passing it.
        against = (1 - own).round(12)
        rows = positions if given.rows is None else given.rows
        return cls(rows, labels, voted, against, cleanable, relabel)

    def above(self, threshold: float) -> np.ndarray:
        """Which rows would be cleaned without `protect_classes`."""
        is_above = self.against > threshold
        return is_above & (self.voted != self.labels) if self.relabel else is_above

    def touched(self, threshold: float) -> np.ndarray:
        return self.above(threshold) & self.cleanable

    def cleaned(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows to train on, and their labels."""
        touched = self.touched(threshold)
        if self.relabel:
            return self.rows, np.where(touched, self.voted, self.labels)
        return self.rows[~touched], self.labels[~touched]


def _within_expected_noise(voted_on: ScoredRows, all_probabilities: np.ndarray) -> np.ndarray:
    """Marks each label's most doubtful rows, as many as it is expected to have wrong: sum(p_wrong).

    Most votes go against a rare or overlapping class even where its labels are right. A fixed cap
    would not do, since noise can also make up nearly all the rows with a rare label.
    """
    labels, probabilities = voted_on.labels, all_probabilities[voted_on.rows]
    sample = voted_on.thinned(0)
    sizes = np.bincount(labels, minlength=probabilities.shape[1])
    # The optimiser's matrices are tiny: on a busy machine BLAS's threads only wait for each other.
    with one_blas_thread():
        noise = fit_noise_model(
            all_probabilities[sample.rows], sample.labels, sample.weights, None, sizes
        )
    # Only flips that the table shows may cost a class its rows, and not what is merely presumed.
    shown = replace(noise, hard_odds=0.0, base_rate=0.0)
    p_wrong = shown.p_wrong(noise.true_class_probabilities(probabilities), labels)
    quotas = np.minimum(np.bincount(labels, p_wrong, len(sizes)).round(), sizes - 1)
    order, ranks = np.lexsort((-p_wrong, labels)), np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    return ranks < quotas[labels]
