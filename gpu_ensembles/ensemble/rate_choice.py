"""Choosing the sampling rate from the out-of-bag votes of small pilot ensembles."""

import math

import numpy as np

from gpu_ensembles.ensemble.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.ensemble.scoring import ScoredRows, Scoring

# Every pilot gives a row the same number of votes. With equal members a high rate would have fewer
# and look worse than it is.
PILOT_VOTES = 56
FEWEST_VOTES = 8
# A class is rare when it is given, or predicted, less often than this part of an even share.
RARE_SHARE = 0.3
# A rate gives a rare class away when it loses this part of the best rate's skill on it.
TOLERATED_LOSS = 0.25
SIGNIFICANT_ERRORS = 3


def rate_grid(n_units: int, replace: bool) -> list[float]:
    """Down to samples of sqrt(n). Taking all rows without replacement would leave no votes."""
    steps = (step / 10**decade for decade in range(1, 7) for step in (1, 0.5, 0.2))
    lower = [round(rate, 8) for rate in (0.6, 0.35, 0.2, *steps) if rate * math.sqrt(n_units) >= 1]
    return [1.0 if replace else 0.8, *lower]


def choose_rate(
    bagger: Bagger, scored: ScoredRows, scoring: Scoring, n_members: int
) -> tuple[Bagging, dict[float, float]]:
    """The winning pilot, and the score of every rate."""
    sampler = bagger.sampler
    rates = rate_grid(sampler.n_drawable, sampler.replace)
    votes = min(PILOT_VOTES, max(FEWEST_VOTES, n_members * sampler.out_of_bag_share(rates[0])))
    sizes = [int(votes / sampler.out_of_bag_share(rate)) for rate in rates]
    bagger.progress.begin("Choosing the rate", sum(sizes))
    pilots, scores, skills = [], [], []
    for rate, size in zip(rates, sizes, strict=True):
        out_of_bag = OutOfBag(bagger, scored.rows)
        pilots.append(Bagging(bagger, rate, out_of_bag))
        pilots[-1].grow_to(size)
        pilots[-1].out_of_bag = None
        tally = out_of_bag.tally()
        scores.append(scored.score(tally, scoring))
        skills.append(_class_skills(*scored.voted(tally)))
    # Whoever names a score gets the best by that score alone.
    n_lost = _count_lost_classes(np.array(skills)) if scoring is None else np.zeros(len(rates))
    best = np.lexsort((-np.nan_to_num(scores, nan=-np.inf), n_lost))[0]
    return pilots[best], dict(zip(rates, scores, strict=True))


def _class_skills(tally: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each class: the skill on it, that skill's standard error under guessing, and its rarity.

    Skill is recall less the rate of false alarms. Recall alone would reward a high rate for
    repeating wrong labels at random.
    """
    n_classes, predicted = tally.shape[1], tally.argmax(axis=1)
    weights = weights / weights.sum()
    given = np.bincount(labels, weights, n_classes)
    called = np.bincount(predicted, weights, n_classes)
    hits = np.bincount(labels, weights * (predicted == labels), n_classes)
    with np.errstate(divide="ignore", invalid="ignore"):
        skill = hits / given - (called - hits) / (1 - given)
        error = np.sqrt(called * (1 - called) / np.bincount(labels, minlength=n_classes))
    return np.nan_to_num([skill, error, np.minimum(given, called)], posinf=0, neginf=0)


def _count_lost_classes(skills: np.ndarray) -> np.ndarray:
    """For each rate, how many rare classes it gives away that another rate learns."""
    n_classes = skills.shape[2]
    best, error, share = skills[skills[:, 0].argmax(axis=0), :, np.arange(n_classes)].T
    guarded = (share < RARE_SHARE / n_classes) & (best > SIGNIFICANT_ERRORS * error)
    return (guarded & (best - skills[:, 0] > TOLERATED_LOSS * best + error)).sum(axis=1)
