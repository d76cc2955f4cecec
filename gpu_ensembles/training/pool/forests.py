"""The ensembles that compete for a place in the pool, each with votes on rows it never saw.

Each starts as a small trial ensemble. All are compared on a bounded number of stacking rows, and
only those that earn a weight grow. Forests train on the whole table.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from gpu_ensembles.device.hashing import random_keys
from gpu_ensembles.models.ensemble import Ensemble
from gpu_ensembles.training.bagging import Bagger, Bagging, OutOfBag
from gpu_ensembles.training.dataset import Dataset
from gpu_ensembles.training.job import Job
from gpu_ensembles.training.partitions import Partitions
from gpu_ensembles.training.tree_options import TreeOptions, bin_table

FOREST_RATES = (0.03, 0.1, 0.35, 1.0)
# A tree cannot vote for a class that its sample lacks.
MIN_DRAWS_PER_CLASS = 1.5
# Trees take as much memory as their samples, so on a long table the rates stop at this many
# draws, or at the second number if that is more.
MAX_DRAWS, LOWEST_TOP_RATE = 1_000_000, 0.1
# Two kinds of forest search half of the columns, but no more than this times their square root.
WIDE_SEARCH = 2.5
# Forests share this many trees by their weights; half as many on a large table.
TREES, LARGE_ROWS = 300, 30_000
# A trial gives each row this many votes; fewer as the table grows, down to the second number.
TRIAL_VOTES = (100, 24)
TRIAL_WORK = 1_000_000
# The trials of the highest rate, and the forests that are kept.
MAX_TREES_HELD = 400
# Trees are added this many at a time under a time limit.
TREES_PER_STEP = 8


class Candidate(Protocol):
    @property
    def name(self) -> str: ...

    def grow(self, fraction: float, deadline: float, max_growth: float) -> None:
        """Grow as far as this contribution deserves, and by at most this factor."""

    def stacking_votes(self) -> np.ndarray: ...

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        """The out-of-bag vote counts of these rows of the sample (None means all)."""

    def all_votes(self, dataset: Dataset) -> Partitions:
        """The same for every labelled row of the table."""

    def ensemble(self) -> Ensemble: ...


class Forest:
    def __init__(
        self, name: str, bagger: Bagger, rate: float, stacking_rows: np.ndarray, n_rows: int
    ) -> None:
        self._trees_in_all = TREES if n_rows < LARGE_ROWS else TREES // 2
        self.name, self._stacking = f"{name}, rate {rate:.2g}", OutOfBag(bagger, stacking_rows)
        self.rate, self._bagging = rate, Bagging(bagger, rate, self._stacking)

    def __len__(self) -> int:
        return len(self._bagging)

    def grow(self, fraction: float, deadline: float, max_growth: float) -> None:
        self.grow_to(round(min(fraction * self._trees_in_all, max_growth * len(self))), deadline)

    def grow_to(self, n_trees: int, deadline: float) -> None:
        step = n_trees if deadline == np.inf else TREES_PER_STEP
        while len(self) < n_trees and (len(self) == 0 or time.monotonic() < deadline):
            self._bagging.grow_to(min(n_trees, len(self) + step))

    def stacking_votes(self) -> np.ndarray:
        return self._stacking.vote_counts()

    def votes_on(self, rows: np.ndarray | None) -> np.ndarray:
        return self._bagging.votes_on(rows)

    def all_votes(self, dataset: Dataset) -> Partitions:
        return dataset.out_of_bag_votes(self._bagging)

    def ensemble(self) -> Ensemble:
        return Ensemble(self._bagging.bagger.learner.transformer, self._bagging.members())


def max_rate(n_rows: int) -> float:
    return max(MAX_DRAWS / n_rows, LOWEST_TOP_RATE) if n_rows > MAX_DRAWS else 1.0


def trial_forests(job: Job, stacking_rows: np.ndarray, deadline: float) -> Iterator[Forest]:
    """The cheapest first. There is always one, whatever the deadline."""
    binned, sampler, n_rows = bin_table(job), job.sampler(), job.dataset.n_rows
    wide = min(0.5, WIDE_SEARCH / math.sqrt(job.data.values.shape[1]))
    kinds = {
        "forest": TreeOptions("sqrt"),
        "randomised forest": TreeOptions(wide, splitter="random"),
        "large-leaved forest": TreeOptions(wide, min_samples_leaf=10),
    }
    learners = {name: options.on_bins(job, *binned) for name, options in kinds.items()}
    votes = min(TRIAL_VOTES[0], max(TRIAL_VOTES[1], TRIAL_WORK / n_rows))
    highest = min(max_rate(n_rows), job.dataset.max_rate(MAX_TREES_HELD))
    lowest = MIN_DRAWS_PER_CLASS * job.data.n_classes / n_rows
    rates = (min(rate, highest) for rate in FOREST_RATES if rate >= min(lowest, 1))
    sizes = {rate: round(votes / sampler.out_of_bag_fraction(rate)) for rate in rates}
    job.progress.begin("Trying forests", len(learners) * sum(sizes.values()))
    seeds = iter(random_keys(job.seed, "forests", range(len(sizes) * len(learners))).tolist())
    for rate, size in sizes.items():
        for name, learner in learners.items():
            bagger = replace(job, seed=next(seeds)).bagger(sampler, learner)
            forest = Forest(name, bagger, rate, stacking_rows, n_rows)
            forest.grow_to(size, deadline)
            yield forest
            if time.monotonic() > deadline:
                return
