"""Choosing the sampling rate from the out-of-bag votes of small trial ensembles."""

import math

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.learners.estimator_members import MemberError
from gpu_ensembles.training.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.training.scoring import ScoredRows, Scoring
from gpu_ensembles.training.tuning.racing import Race

# Every trial ensemble gives a row this many out-of-bag votes. With equal numbers of members, a high
# rate would have fewer votes and look worse than it is.
TRIAL_VOTES = 56
MIN_VOTES = 8
# The search goes down the grid until this many rates in a row are significantly worse.
PATIENCE = 2
# A class of at least MIN_ROWS rows in at most FEW_GROUPS groups sets a minimum rate.
MIN_ROWS, FEW_GROUPS = 10, 3


def rate_grid(n_units: int, replace: bool) -> list[float]:
    """Rates down to samples of sqrt(n) units. Without replacement, 1 would leave no row out."""
    steps = (step / 10**decade for decade in range(1, 7) for step in (1, 0.5, 0.2))
    lower = [round(rate, 8) for rate in (0.6, 0.35, 0.2, *steps) if rate * math.sqrt(n_units) >= 1]
    return [1.0 if replace else 0.8, *lower]


def min_rate(data: TrainingSet) -> float:
    """The rate 1 / g, at which most samples include a class that lies in only g groups.

    Out-of-bag votes cannot judge such a class: without its group, a member never sees it.
    """
    if data.groups is None:
        return 0
    rows = slice(None) if data.weights is None else data.weights > 0
    labels, n_classes = data.labels[rows], data.n_classes
    n_groups = data.units_by_class()
    at_risk = (np.bincount(labels, minlength=n_classes) >= MIN_ROWS) & (n_groups <= FEW_GROUPS)
    return 1 / n_groups[at_risk].min() if at_risk.any() else 0


def choose_rate(
    bagger: Bagger,
    scored: ScoredRows,
    scoring: Scoring,
    n_members: int,
    highest: float = math.inf,
    lowest: float = 0,
) -> tuple[Bagging, dict[float, float]]:
    """The winning trial ensemble, and the score of every rate that was tried."""
    sampler = bagger.sampler
    grid = rate_grid(sampler.n_drawable, sampler.replace)
    rates = list(dict.fromkeys(min(rate, highest) for rate in grid if rate >= min(lowest, grid[0])))
    # Members that share a sample vote much alike, so a trial counts samples.
    max_votes = TRIAL_VOTES * bagger.members_per_sample
    votes = min(max_votes, max(MIN_VOTES, n_members * sampler.out_of_bag_fraction(rates[0])))
    sizes = [int(votes / sampler.out_of_bag_fraction(rate)) for rate in rates]
    bagger.progress.begin("Choosing the rate", sum(sizes))
    trials: dict[float, Bagging] = {}
    race: Race[float] = Race(scored, scoring)
    n_worse = 0
    for rate, size in zip(rates, sizes, strict=True):
        out_of_bag = OutOfBag(bagger, scored.rows)
        trial = Bagging(bagger, rate, out_of_bag)
        try:
            trial.grow_to(size)
        except MemberError:
            # Smaller samples would fare no better.
            if not trials:
                raise
            break
        trial.out_of_bag = None
        trials[rate] = trial
        race.enter(rate, out_of_bag.vote_counts())
        best = race.ranking(trials)[0]
        n_worse = n_worse + 1 if race.is_significantly_worse(rate, best) else 0
        if n_worse == PATIENCE:
            break
    return trials[best], race.scores
