"""Comparing settings by their votes on rows that the voters never saw."""

from collections.abc import Iterable
from typing import Generic, TypeVar

import numpy as np

from gpu_ensembles.models.vote_counts import leaders
from gpu_ensembles.training.scoring import ScoredRows, Scoring

Setting = TypeVar("Setting")

# A class is rare when it is given, or predicted, less often than this part of an even share.
RARE_FRACTION = 0.3
# A setting gives a rare class away when it loses this part of the best one's skill on it.
TOLERATED_LOSS = 0.25
SIGNIFICANT_ERRORS = 3
# When one class's labels are wrong more often, accuracy barely tells a good model from one that
# leans toward the swollen class. At this weight, two classes' balanced accuracy counts as much.
SKILL_WEIGHT = 0.5


class Race(Generic[Setting]):
    """The scores of settings. Entering a setting again replaces its score.

    Unless `scoring` names a score, `skill_weight` times the classes' mean skill is added to it.
    """

    def __init__(self, scored: ScoredRows, scoring: Scoring, skill_weight: float = 0) -> None:
        self._scored, self._scoring = scored, scoring
        self._skill_weight = skill_weight if scoring is None else 0
        self.scores: dict[Setting, float] = {}
        self._skills: dict[Setting, np.ndarray] = {}
        self._hits: dict[Setting, np.ndarray] = {}

    def enter(self, setting: Setting, vote_counts: np.ndarray) -> None:
        scored, skills = self._scored, youden_j(*self._scored.voted(vote_counts))
        bonus = self._skill_weight * float(skills[0].mean())
        self.scores[setting], self._skills[setting] = (
            scored.score(vote_counts, self._scoring) + bonus,
            skills,
        )
        self._hits[setting] = leaders(vote_counts) == scored.labels

    def ranking(self, settings: Iterable[Setting]) -> list[Setting]:
        """Best first, and ties in the order given."""
        settings = list(settings)
        scores = np.nan_to_num([self.scores[setting] for setting in settings], nan=-np.inf)
        # Whoever names a score gets the best by that score alone.
        n_lost = np.zeros(len(settings))
        if self._scoring is None:
            n_lost = self.count_lost_classes(settings)
        return [settings[index] for index in np.lexsort((-scores, n_lost))]

    def count_lost_classes(self, settings: list[Setting]) -> np.ndarray:
        return _count_lost_classes(np.array([self._skills[each] for each in settings]))

    def is_significantly_worse(self, setting: Setting, leader: Setting) -> bool:
        """Whether its score trails and, row for row, its accuracy does so beyond doubt."""
        if not self.scores[setting] < self.scores[leader]:
            return False
        losses = self._hits[leader].astype(np.int8) - self._hits[setting]
        losses = losses * (1.0 if self._scored.weights is None else self._scored.weights)
        return bool(losses.sum() > SIGNIFICANT_ERRORS * np.sqrt(np.square(losses).sum()))


def youden_j(vote_counts: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each class: the skill on it, that skill's standard error under guessing, and its rarity.

    Skill is recall less the rate of false alarms. Recall alone would reward a setting for
    repeating wrong labels at random.
    """
    n_classes, predicted = vote_counts.shape[1], leaders(vote_counts)
    weights = weights / weights.sum()
    given = np.bincount(labels, weights, n_classes)
    called = np.bincount(predicted, weights, n_classes)
    hits = np.bincount(labels, weights * (predicted == labels), n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        skill = hits / given - (called - hits) / (1 - given)
        error = np.sqrt(called * (1 - called) / np.bincount(labels, minlength=n_classes))
    return np.nan_to_num([skill, error, np.minimum(given, called)], posinf=0, neginf=0)


def _count_lost_classes(skills: np.ndarray) -> np.ndarray:
    """For each setting, how many rare classes it gives away that another learns."""
    n_classes = skills.shape[2]
    best, error, share = skills[skills[:, 0].argmax(axis=0), :, np.arange(n_classes)].T
    guarded = (share < RARE_FRACTION / n_classes) & (best > SIGNIFICANT_ERRORS * error)
    return (guarded & (best - skills[:, 0] > TOLERATED_LOSS * best + error)).sum(axis=1)
