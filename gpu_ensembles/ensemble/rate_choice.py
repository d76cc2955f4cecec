"""Choosing the sampling rate from the out-of-bag votes of small pilot ensembles."""

import math

import numpy as np

from gpu_ensembles.data.training_set import TrainingSet
from gpu_ensembles.ensemble.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.ensemble.scoring import ScoredRows, Scoring
from gpu_ensembles.ensemble.selection import Contest
from gpu_ensembles.learners.estimator_members import MemberError

# Every pilot gives a row the same number of votes. With equal members a high rate would have fewer
# and look worse than it is.
PILOT_VOTES = 56
FEWEST_VOTES = 8
# The search goes down the grid until this many rates in a row are clearly worse than the best.
PATIENCE = 2
# A class of at least so many rows, in at most so many groups, sets a floor under the rate.
FEWEST_ROWS, FEW_GROUPS = 10, 3


def rate_grid(n_units: int, replace: bool) -> list[float]:
    """Down to samples of sqrt(n). Taking all rows without replacement would leave no votes."""
    steps = (step / 10**decade for decade in range(1, 7) for step in (1, 0.5, 0.2))
    lower = [round(rate, 8) for rate in (0.6, 0.35, 0.2, *steps) if rate * math.sqrt(n_units) >= 1]
    return [1.0 if replace else 0.8, *lower]


def lowest_rate(data: TrainingSet) -> float:
    """The rate that puts a class which lies in few groups into most samples.

    Out-of-bag votes cannot speak for such a class: without its group, a member never sees it.
    """
    if data.groups is None:
        return 0
    rows = slice(None) if data.weights is None else data.weights > 0
    labels, n_classes = data.labels[rows], data.n_classes
    n_groups = data.units_by_class()
    at_risk = (np.bincount(labels, minlength=n_classes) >= FEWEST_ROWS) & (n_groups <= FEW_GROUPS)
    return 1 / n_groups[at_risk].min() if at_risk.any() else 0


def choose_rate(
    bagger: Bagger,
    scored: ScoredRows,
    scoring: Scoring,
    n_members: int,
    highest: float = math.inf,
    lowest: float = 0,
) -> tuple[Bagging, dict[float, float]]:
    """The winning pilot, and the score of every rate that was tried."""
    sampler = bagger.sampler
    grid = rate_grid(sampler.n_drawable, sampler.replace)
    rates = list(dict.fromkeys(min(rate, highest) for rate in grid if rate >= min(lowest, grid[0])))
    # Members that share a sample vote much alike, so a pilot counts samples.
    most_votes = PILOT_VOTES * bagger.members_per_sample
    votes = min(most_votes, max(FEWEST_VOTES, n_members * sampler.out_of_bag_share(rates[0])))
    sizes = [int(votes / sampler.out_of_bag_share(rate)) for rate in rates]
    bagger.progress.begin("Choosing the rate", sum(sizes))
    pilots: dict[float, Bagging] = {}
    contest: Contest[float] = Contest(scored, scoring)
    n_hopeless = 0
    for rate, size in zip(rates, sizes, strict=True):
        out_of_bag = OutOfBag(bagger, scored.rows)
        pilot = Bagging(bagger, rate, out_of_bag)
        try:
            pilot.grow_to(size)
        except MemberError:
            # Smaller samples would fare no better.
            if not pilots:
                raise
            break
        pilot.out_of_bag = None
        pilots[rate] = pilot
        contest.enter(rate, out_of_bag.tally())
        best = contest.ranking(pilots)[0]
        n_hopeless = n_hopeless + 1 if contest.is_hopeless(rate, best) else 0
        if n_hopeless == PATIENCE:
            break
    return pilots[best], contest.scores
