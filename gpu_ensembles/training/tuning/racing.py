"""Racing: comparing settings by held-out votes, and dropping those significantly worse."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from gpu_ensembles.models.vote_counts import leaders
from gpu_ensembles.training.scoring import ScoredRows, Scoring

Setting = TypeVar("Setting")

# A class is rare if it is given, or predicted, on less than RARE_FRACTION / n_classes of the rows.
RARE_FRACTION = 0.3
# A setting loses a rare class if its Youden's J on it is lower than the best by this fraction.
TOLERATED_LOSS = 0.25
# A difference of this many standard errors is significant.
SIGNIFICANT_ERRORS = 3
# When one class's labels are wrong more often, accuracy barely tells a good model from one that
# favours the class which gains them. At this weight, two classes' balanced accuracy counts as much.
J_WEIGHT = 0.5


def adjusted_accuracy(accuracy: float, j: np.ndarray) -> float:
    """Accuracy + J_WEIGHT * the mean over the classes of Youden's J."""
    return accuracy + J_WEIGHT * float(j.mean())


class Race(Generic[Setting]):
    """The scores of settings. Entering a setting again replaces its score.

    With `adjusted`, the default score is `adjusted_accuracy`.
    """

    def __init__(self, scored: ScoredRows, scoring: Scoring, adjusted: bool = False) -> None:
        self._scored, self._scoring = scored, scoring
        self._adjusted = adjusted and scoring is None
        self.scores: dict[Setting, float] = {}
        self._by_class: dict[Setting, np.ndarray] = {}
        self._hits: dict[Setting, np.ndarray] = {}

    def enter(self, setting: Setting, vote_counts: np.ndarray) -> None:
        score = self._scored.score(vote_counts, self._scoring)
        by_class = self._by_class[setting] = youden_j(*self._scored.voted(vote_counts))
        self.scores[setting] = adjusted_accuracy(score, by_class[0]) if self._adjusted else score
        self._hits[setting] = leaders(vote_counts) == self._scored.labels

    def ranking(self, settings: Iterable[Setting]) -> list[Setting]:
        """Best first, and ties in the order given."""
        settings = list(settings)
        scores = np.nan_to_num([self.scores[setting] for setting in settings], nan=-np.inf)
        # A user's own scorer decides alone.
        n_lost = np.zeros(len(settings))
        if self._scoring is None:
            n_lost = self.count_lost_classes(settings)
        return [settings[index] for index in np.lexsort((-scores, n_lost))]

    def count_lost_classes(self, settings: list[Setting]) -> np.ndarray:
        """For each setting, on how many rare classes J < (1 - TOLERATED_LOSS) best J - its error.

        A class counts only if the best setting's J on it is significantly above zero.
        """
        by_class = np.array([self._by_class[each] for each in settings])
        j, n_classes = by_class[:, 0], by_class.shape[2]
        best, error, frequency = by_class[j.argmax(axis=0), :, np.arange(n_classes)].T
        guarded = (frequency < RARE_FRACTION / n_classes) & (best > SIGNIFICANT_ERRORS * error)
        return (guarded & (best - j > TOLERATED_LOSS * best + error)).sum(axis=1)

    def is_significantly_worse(self, setting: Setting, leader: Setting) -> bool:
        """Whether its score is lower, and McNemar's test finds its accuracy lower too.

        With d = weight * (leader is right - setting is right), that is sum(d) > 3 sqrt(sum(d^2)).
        """
        if not self.scores[setting] < self.scores[leader]:
            return False
        losses = self._hits[leader].astype(np.int8) - self._hits[setting]
        losses = losses * (1.0 if self._scored.weights is None else self._scored.weights)
        return bool(losses.sum() > SIGNIFICANT_ERRORS * np.sqrt(np.square(losses).sum()))


def youden_j(vote_counts: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each class: J = recall - false positive rate, its standard error, and a frequency.

    The error is that of guessing, sqrt(q (1 - q) / n), for a class of n rows that is predicted on a
    fraction q of all rows. The frequency is the lesser of q and the class's own fraction. Recall
    alone would reward a setting for repeating wrong labels at random.
    """
    n_classes, predicted = vote_counts.shape[1], leaders(vote_counts)
    weights = weights / weights.sum()
    given = np.bincount(labels, weights, n_classes)
    called = np.bincount(predicted, weights, n_classes)
    hits = np.bincount(labels, weights * (predicted == labels), n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        j = hits / given - (called - hits) / (1 - given)
        error = np.sqrt(called * (1 - called) / np.bincount(labels, minlength=n_classes))
    return np.nan_to_num([j, error, np.minimum(given, called)], posinf=0, neginf=0)
